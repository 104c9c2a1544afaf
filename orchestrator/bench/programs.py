"""The buffers on which a program is timed. Verification has judged its answers."""

from pathlib import Path

import numpy as np

from orchestrator.bench.native import Call, Library, compile_library
from orchestrator.bench.timer import MOST_ARGUMENTS
from orchestrator.bench.workload import allocate
from orchestrator.manifest import ProgramRecord
from orchestrator.target.model import Target

_COUNTER_BYTES = 8


class ProgramWorkload:
    """Seeded arguments, and all else that a call needs. It must outlive the call."""

    def __init__(self, record: ProgramRecord) -> None:
        ports = [*record.arguments, *record.results]
        sizes = [*(port.size_bytes for port in ports), record.scratch_bytes]
        if record.counters is not None:
            sizes.append(_COUNTER_BYTES * len(record.counters))
        self._symbol = record.symbol
        self._buffers = allocate(*sizes)
        self._pointers = np.array([buffer.ctypes.data for buffer in self._buffers], np.uintp)
        self.tensors = [
            buffer.view(port.dtype.numpy_name).reshape(port.shape)
            for port, buffer in zip(ports, self._buffers, strict=False)
        ]
        """The arguments, then the results."""
        random = np.random.default_rng(0)
        for tensor in self.tensors[: len(record.arguments)]:
            tensor[...] = random.uniform(-1, 1, tensor.shape)

    def call(self, library: Library, target: Target, folder: Path) -> Call:
        """More pointers than the timer passes go through a function, compiled into `folder`."""
        direct = library.call(self._symbol, *map(int, self._pointers))
        count = len(direct.arguments)
        if count <= MOST_ARGUMENTS:
            return direct
        types, values = ", ".join(["void *"] * count), ", ".join(f"p[{i}]" for i in range(count))
        source = f"void spread(void (*f)({types}), void **p) {{ f({values}); }}"
        spreader = Library(compile_library(source, target, folder / f"spread-{self._symbol}.so"))
        return spreader.call("spread", direct.function, self._pointers.ctypes.data)
