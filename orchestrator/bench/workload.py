"""The buffers on which kernels and programs are timed, and the check of a kernel's result."""

import mmap
from math import prod
from pathlib import Path

import numpy as np

from orchestrator.bench.native import Library, NativeCall
from orchestrator.bench.timer import Timer, compile_trampoline
from orchestrator.errors import BuildError
from orchestrator.ir.sizes import round_up
from orchestrator.kernels.operand import Operand
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.manifest import ProgramRecord
from orchestrator.names import PACK_B_SUFFIX, PACK_SUFFIX, RESET_SUFFIX
from orchestrator.reference.kernels import Array, expect
from orchestrator.target.model import Target

ALIGNMENT = 64
_COUNTER_BYTES = 8


def allocate(*sizes: int) -> list[Array]:
    """Aligned byte buffers that follow each other from the start of a page, so that every run uses
    the same cache sets."""
    starts = np.cumsum([0, *(round_up(size, ALIGNMENT) for size in sizes)])
    memory = np.frombuffer(mmap.mmap(-1, int(starts[-1]), access=mmap.ACCESS_COPY), np.uint8)
    return [memory[start : start + size] for start, size in zip(starts[:-1], sizes, strict=True)]


class Workload:
    """A kernel's seeded operands, shared by all functions that are compared. It must outlive their
    calls."""

    def __init__(self, spec: Spec, count: int = 1) -> None:
        """`count` is what a kernel with a run-time size is called with."""
        self._count = [count] if spec.runtime_key else []
        self._packed_b_bytes = spec.packed_b_bytes
        self._packed: list[Array] = []
        spec = spec.with_count(count)
        self._operands = spec.operands()
        memory = allocate(*(operand.bytes for operand in self._operands))
        self._buffers = {
            operand.name: buffer.view(operand.dtype.numpy_name)
            for operand, buffer in zip(self._operands, memory, strict=True)
        }
        random = np.random.default_rng(0)
        bound = 1 if spec.dtype.is_float else 100
        for buffer in self._buffers.values():
            buffer[:] = random.uniform(-bound, bound, buffer.size)
            if isinstance(spec, Reduce) and spec.fn == "prod":
                # A long product would otherwise end among the slow subnormal numbers.
                buffer[:] = np.copysign(1, buffer)
        self._output = next(operand for operand in self._operands if operand.is_written)
        self._old_output = self._buffers[self._output.name].copy()
        self._expected = expect(spec, {each.name: self._elements(each) for each in self._operands})

    @property
    def pointers(self) -> dict[str, int]:
        """Each operand's address, in the order of the parameters."""
        return {name: buffer.ctypes.data for name, buffer in self._buffers.items()}

    def kernel_call(self, timer: Timer, library: Library, symbol: str) -> NativeCall:
        """The call of one of orch's kernels. If it takes a packed b, this packs it first."""
        pointers = self.pointers
        if self._packed_b_bytes:
            self._packed += allocate(self._packed_b_bytes)
            timer.run(
                library.call(symbol + PACK_B_SUFFIX, pointers["b"], self._packed[-1].ctypes.data)
            )
            pointers["b"] = self._packed[-1].ctypes.data
        return library.call(symbol, *pointers.values(), *self._count)

    def check(self, timer: Timer, name: str, call: NativeCall) -> None:
        self._buffers[self._output.name][:] = self._old_output
        timer.run(call)
        got, (value, tolerance) = self._elements(self._output), self._expected
        wrong = ~(np.abs(got.astype(np.float64) - value) <= tolerance)
        if wrong.any():
            index = tuple(map(int, np.argwhere(wrong)[0]))
            raise BuildError(
                f"{name} is not timed, because it is wrong: {self._output.name}{list(index)} "
                f"is {got[index]}, expected {value[index]}"
            )

    def _elements(self, operand: Operand) -> Array:
        buffer = self._buffers[operand.name]
        strides = [stride * buffer.itemsize for stride in operand.strides]
        return np.lib.stride_tricks.as_strided(buffer, operand.shape, strides)


class ProgramWorkload:
    """A program's seeded arguments, its results and its memories. It must outlive the call. Its
    results are not checked here, since the build has been verified."""

    def __init__(self, record: ProgramRecord, frames: int = 1, flat: Array | None = None) -> None:
        """Only a stream heeds `frames`. `flat` has the weights, if the program loads them."""
        ports = [*record.arguments, *record.results]
        shapes = [[frames if a == p.time_axis else n for a, n in enumerate(p.shape)] for p in ports]
        sizes = [prod(shape) * port.dtype.size for port, shape in zip(ports, shapes, strict=True)]
        sizes += [each.size for each in record.memories]
        if record.counters is not None:
            sizes.append(_COUNTER_BYTES * len(record.counters))
        self._record, self._flat = record, flat
        self._buffers = allocate(*sizes)
        addresses = [buffer.ctypes.data for buffer in self._buffers]
        self._memories = addresses[len(ports) :][: len(record.memories)]
        self._ports, self._others = addresses[: len(ports)], addresses[len(ports) :]
        self._frames, self._arguments = frames, list[Array]()
        self.tensors = [
            buffer.view(port.dtype.numpy_name).reshape(shape)
            for port, shape, buffer in zip(ports, shapes, self._buffers, strict=False)
        ]
        """The arguments, then the results."""
        random = np.random.default_rng(0)
        for tensor in self.tensors[: len(record.arguments)]:
            tensor[...] = random.uniform(-1, 1, tensor.shape) if tensor.dtype.kind == "f" else 1

    def prepare(self, library: Library) -> None:
        """Calls any pack and reset."""
        symbol = self._record.symbol
        if self._flat is not None:
            library.run(symbol + PACK_SUFFIX, self._flat.ctypes.data, self._memories[0])
        if self._record.state is not None:
            library.run(symbol + RESET_SUFFIX, *self._memories)

    def call(self, library: Library, target: Target, folder: Path, frames: int = 0) -> NativeCall:
        """The call of the prepared program, perhaps with fewer `frames` than there is room for. If
        it has more arguments than the timer can pass, the call goes through a trampoline, which is
        compiled into `folder`."""
        self.prepare(library)
        symbol, sizes = self._record.symbol, [frames or self._frames] * self._record.is_stream
        direct = library.call(symbol, *self._ports, *sizes, *self._others)
        path = folder / f"spread-{symbol}-{len(self._arguments)}.so"
        if not (trampoline := compile_trampoline(len(direct.arguments), target, path)):
            return direct
        self._arguments.append(np.array(direct.arguments, np.uintp))
        return trampoline.call("spread", direct.function, self._arguments[-1].ctypes.data)
