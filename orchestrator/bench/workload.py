"""The buffers on which a kernel is timed, and the check that comes before the timing."""

import mmap

import numpy as np

from orchestrator.bench.native import Call, Library
from orchestrator.bench.timer import Timer
from orchestrator.errors import BuildError
from orchestrator.kernels.operand import Operand
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.reference.kernels import Array, expect

ALIGNMENT = 64


def allocate(*sizes: int) -> list[Array]:
    """Aligned byte buffers, end to end from a page's start: every run meets the same cache sets."""
    starts = np.cumsum([0, *(size + -size % ALIGNMENT for size in sizes)])
    memory = np.frombuffer(mmap.mmap(-1, int(starts[-1]), access=mmap.ACCESS_COPY), np.uint8)
    return [memory[start : start + size] for start, size in zip(starts[:-1], sizes, strict=True)]


class Workload:
    """Seeded operands, which all contestants share, and which must outlive their calls."""

    def __init__(self, spec: Spec, count: int = 1) -> None:
        """`count` is what a kernel with a run-time size is called with."""
        self._count = [count] if spec.runtime_key else []
        self._packed_b_bytes = spec.packed_b_bytes
        self._packed: list[Array] = []
        spec = spec.with_count(count)
        self._operands = spec.operands()
        memory = allocate(*(operand.extent * spec.dtype.size for operand in self._operands))
        self._buffers = {
            operand.name: buffer.view(spec.dtype.numpy_name)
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

    def kernel_call(self, timer: Timer, library: Library, symbol: str) -> Call:
        """Packs b beforehand, where the kernel wants that."""
        pointers = self.pointers
        if self._packed_b_bytes:
            self._packed += allocate(self._packed_b_bytes)
            timer.run(library.call(f"{symbol}_pack_b", pointers["b"], self._packed[-1].ctypes.data))
            pointers["b"] = self._packed[-1].ctypes.data
        return library.call(symbol, *pointers.values(), *self._count)

    def check(self, timer: Timer, name: str, call: Call) -> None:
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
