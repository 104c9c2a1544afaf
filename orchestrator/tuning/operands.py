"""The buffers on which the plans for a matmul run, and the check of each plan's answer."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.bench.workload import ALIGNMENT, allocate
from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Groups, Matmul, Matrix
from orchestrator.ir.packing import Packing
from orchestrator.ir.sizes import at_count
from orchestrator.ir.strides import Layout
from orchestrator.program.passes.folding import evaluate
from orchestrator.tuning.jobs import Job

Array = NDArray[Any]

_PAGE_BYTES = 4096
_LARGEST_INTEGER = 8
_ROUNDING_ERRORS = 32
"""In units of eps times the sum of the terms' magnitudes. With random signs, rounding errors stay
far below that, however long the sum."""


class Operands:
    """Seeded values for each of a matmul's pointers. It must outlive the calls on them.

    The buffer of a packed B has room for every layout, and all plans are timed on it as it is.
    """

    def __init__(self, job: Job, placement: int = 0) -> None:
        """Each `placement` puts the buffers at other distances, and so in other cache sets."""
        matmul = job.matmul
        self.matmul, self._count = matmul, job.count
        random = np.random.default_rng(placement)
        matrices = {each.name: each for each in matmul.matrices}
        sizes = []
        for name in matmul.parameters:
            gap = ALIGNMENT * int(random.integers(_PAGE_BYTES // ALIGNMENT)) if placement else 0
            sizes += [gap, self._length(matrices[name]) * matrices[name].dtype.size]
        self.buffers = {
            name: memory.view(matrices[name].dtype.numpy_name)
            for name, memory in zip(matmul.parameters, allocate(*sizes)[1::2], strict=True)
        }
        for name, buffer in self.buffers.items():
            if name in job.constants:
                known = job.constants[name][: buffer.nbytes]
                buffer.view(np.uint8)[: known.size] = known
            elif matrices[name].dtype.is_float:
                # Sums stay near 1, where no activation is flat.
                bound = 1 / math.sqrt(matmul.k) if name == matmul.b.name else 1
                buffer[:] = random.uniform(-bound, bound, buffer.size)
            elif matrices[name].dtype is DType.I8:
                buffer[:] = random.integers(
                    -128 + matrices[name].has_narrow_range, 128, buffer.size
                )
            else:
                # An epilogue may take its input for a shift, or for a bool.
                is_of_epilogue = matrices[name] in matmul.epilogue_inputs
                bounds = (0, 2) if is_of_epilogue else (-_LARGEST_INTEGER, _LARGEST_INTEGER)
                buffer[:] = random.integers(*bounds, buffer.size)

    @property
    def arguments(self) -> list[int]:
        pointers = [buffer.ctypes.data for buffer in self.buffers.values()]
        return [*pointers, self._count] if self._count else pointers

    def elements(self, matrix: Matrix, buffer: Array | None = None) -> Array:
        """A view of its own buffer, or of one like it: the batch's axes, rows and columns."""
        buffer = self.buffers[matrix.name] if buffer is None else buffer
        layout = self._layout(matrix)
        strides = [stride * buffer.itemsize for stride in layout.strides]
        return np.lib.stride_tricks.as_strided(buffer, layout.shape, strides)

    def pack(self, packing: Packing) -> None:
        """Overwrites the packable matrix with its packed copy."""
        memory = self.buffers[packing.source.name]
        packed = packing.apply(memory)
        memory[: packed.size] = packed

    def _length(self, matrix: Matrix) -> int:
        layout = self._layout(matrix)
        # Where a matrix's rows or copies overlap, its packed copy is the longer one.
        distinct = math.prod(
            n for n, step in zip(layout.shape, layout.strides, strict=True) if step
        )
        if not matrix.is_packable:
            return layout.extent
        matmul = self.matmul
        if matmul.widens:
            distinct = distinct // matmul.run * Groups.most_column_bytes(matmul.run)
        return max(layout.extent, distinct)

    def _layout(self, matrix: Matrix) -> Layout:
        matmul = self.matmul
        if window := matrix.window:
            # A row has one window, or one for each column, with an axis for each of its loops.
            columns = matmul.n if matrix.n else 1
            lengths, steps = zip(*window.taps, (window.run, matrix.k), strict=True)
            return Layout(
                (*matmul.batch, matmul.m, columns, *lengths), (*matrix.strides[:-1], *steps)
            )
        if matrix is matmul.a:
            sizes, strides = (matmul.m, matmul.k), (matrix.m, matrix.k)
        elif matrix is matmul.b:
            sizes, strides = (matmul.k, matmul.n), (matrix.k, matrix.n)
        else:
            sizes, strides = (matmul.m, matmul.n), (matrix.m, matrix.n)
        count = self._count or 0
        return Layout(
            tuple(at_count(each, count) for each in (*matmul.batch, *sizes)),
            tuple(at_count(each, count) for each in (*matrix.batch, *strides)),
        )


class Answer:
    """What C's buffer must hold after one call on these operands, as they are now.

    It keeps a wrong plan out of the race. Only the verification of a build says `passed`.
    """

    def __init__(self, operands: Operands) -> None:
        matmul = operands.matmul
        self._result = operands.buffers[matmul.c.name]
        self._value = self._result.astype(np.float64)
        self._tolerance = np.zeros_like(self._value)  # The padding must stay as it is.
        with np.errstate(all="ignore"):
            value, tolerance = _sums(operands)
            if matmul.epilogue:
                value, tolerance = _after_epilogue(operands, value, tolerance)
        operands.elements(matmul.c, self._value)[...] = value
        operands.elements(matmul.c, self._tolerance)[...] = tolerance

    def is_met(self) -> bool:
        """Elements outside the epilogue's domain are not judged."""
        with np.errstate(all="ignore"):
            is_close = np.abs(self._result - self._value) <= self._tolerance
            return bool(np.all(is_close | ~np.isfinite(self._value + self._tolerance)))


def _sums(operands: Operands) -> tuple[Array, Array]:
    matmul = operands.matmul
    a, b = (operands.elements(each).astype(np.float64) for each in (matmul.a, matmul.b))
    addends = [(scale, operands.elements(matrix)) for scale, matrix, _ in matmul.addends]
    if not matmul.accumulator.is_float:
        # Exact in int64, and the cast wraps as the code does.
        exact = int(matmul.alpha) * _product(matmul, a, b).astype(np.int64)
        exact += sum(int(scale) * each.astype(np.int64) for scale, each in addends)
        return exact.astype(matmul.accumulator.numpy_name), np.zeros(exact.shape)
    total = matmul.alpha * _product(matmul, a, b)
    magnitude = abs(matmul.alpha) * _product(matmul, np.abs(a), np.abs(b))
    for scale, each in addends:
        total += scale * each
        magnitude += np.abs(scale * each)
    return total, _ROUNDING_ERRORS * np.finfo(matmul.accumulator.numpy_name).eps * magnitude


def _product(matmul: Matmul, a: Array, b: Array) -> Array:
    if not matmul.window:
        return np.asarray(a @ b)
    windows = a.reshape(*matmul.batch, matmul.m, -1, matmul.k)
    return np.asarray(np.einsum("...mnk,...kn->...mn", windows, b))


def _after_epilogue(operands: Operands, sums: Array, tolerance: Array) -> tuple[Array, Array]:
    """The tolerance is how far the epilogue moves over that of the sums, and its own rounding."""
    matmul = operands.matmul
    assert matmul.epilogue
    expr = matmul.epilogue.function.expr
    inputs = [operands.elements(each) for each in matmul.epilogue.inputs]
    low, value, high = (
        evaluate(expr, [each.astype(matmul.accumulator.numpy_name), *inputs]).astype(np.float64)
        for each in (sums - tolerance, sums, sums + tolerance)
    )
    spread = np.maximum(np.abs(low - value), np.abs(high - value))
    if not expr.dtype.is_float:
        return value, spread
    rounding = _ROUNDING_ERRORS * np.finfo(expr.dtype.numpy_name).eps * (1 + np.abs(value))
    return value, spread + rounding
