"""The calls that put one kernel to the test."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.reference import Array, expect
from orchestrator.kernels.spec import Spec
from orchestrator.manifest import KernelRecord
from orchestrator.verify import operands
from orchestrator.verify.operands import POISON, Placement, Values
from orchestrator.verify.protocol import Buffer, Call, Case, Report
from orchestrator.verify.reduce_inputs import extra_rounds, reduce_input
from orchestrator.verify.trial import Trial

_PACKED = "packed b"
_LARGE_WORK = 1 << 24
_DENSE_COUNTS = {"m": 66, "n": 130, "batch": 5}
"""Twice the widest tile that a planner picks, and a little more."""
_SPARSE_COUNTS = (2, 3, 7, 16, 31, 65, 127, 261)


_ROUNDS = (
    (Values.INTEGERS, Placement.END),
    (Values.RANDOM, Placement.START),
    (Values.INTEGERS, Placement.OFFSET),
)


def kernel_symbols(symbol: str, spec: Spec) -> list[str]:
    """In the order in which they are called."""
    return [f"{symbol}_pack_b", symbol] if spec.packed_b_bytes else [symbol]


def kernel_trials(
    kernel: KernelRecord, spec: Spec, functions: Mapping[str, int]
) -> Iterator[Trial]:
    random = np.random.default_rng(zlib.crc32(kernel.symbol.encode()))
    spreads = spec.dtype.is_float and not kernel.options.get("fast_math")
    for turn, (count, values, placement) in enumerate(_schedule(spec, spreads)):
        bound = spec if count is None else spec.with_count(max(count, 1))
        memories = {
            operand.name: operands.make_memory(operand, spec.dtype, values, random)
            for operand in bound.operands()
        }
        if isinstance(spec, Reduce):
            memories["x"] = reduce_input(spec, memories["x"], values, turn, random)
        pointers = {operand.name: operand.name for operand in bound.operands()}
        description = f"{values.value}, {placement.value}"
        for operand in bound.operands():
            if operand.may_be_result and placement is Placement.OFFSET:
                result = pointers[operand.name] = bound.operands()[-1].name
                memories[result] = memories[operand.name]
                description += f", {operand.name} in {result}"
        calls = _calls(kernel.symbol, spec, [*pointers.values()], count, functions)
        case = Case(_buffers(spec, memories, placement), calls, _work(bound), kernel.stack_bytes)
        yield Trial(
            description if count is None else f"{spec.runtime_key} = {count}, {description}",
            case,
            _Judge(bound, memories, does_nothing=count == 0),
        )


def _schedule(spec: Spec, spreads: bool) -> Iterator[tuple[int | None, Values, Placement]]:
    counts = _counts(spec)
    for count in counts:
        # Remainders are where a kernel runs off an end, so each count meets both guard pages.
        for values, placement in _ROUNDS if count in (None, 1, counts[-1]) else _ROUNDS[:2]:
            yield count, values, placement
    if isinstance(spec, Reduce):
        yield from [(None, Values.RANDOM, Placement.END)] * extra_rounds(spec, _LARGE_WORK)
    if spreads and _work(spec) <= _LARGE_WORK:
        yield counts[len(counts) // 2], Values.NOT_FINITE, Placement.END


def _counts(spec: Spec) -> Sequence[int | None]:
    """Every count up to two tiles while that is cheap, and a few beyond."""
    if spec.runtime_key is None:
        return [None]
    unit = _work(spec.with_count(2)) - _work(spec.with_count(1))
    affordable = math.isqrt(_LARGE_WORK // max(unit, 1))
    dense = range(2, min(_DENSE_COUNTS[spec.runtime_key], affordable) + 1)
    sparse = (count for count in _SPARSE_COUNTS if count <= 3 or count * unit <= 2 * _LARGE_WORK)
    # A leading dimension or a stride in the recipe can put a limit on the count.
    allowed = (n for n in {*dense, *sparse} if not any(spec.with_count(n).mistakes()))
    return [0, 1, *sorted(allowed)]


def _work(spec: Spec) -> int:
    """Each result is a sum along the first operand's last axis; and all memory is moved once."""
    every = spec.operands()
    if isinstance(spec, Reduce):
        return 2 * every[0].extent
    results = sum(math.prod(operand.shape) for operand in every if operand.is_written)
    return results * every[0].shape[-1] + sum(operand.extent for operand in every)


def _calls(
    symbol: str, spec: Spec, buffers: Sequence[str], count: int | None, functions: Mapping[str, int]
) -> tuple[Call, ...]:
    *packers, kernel = (functions[name] for name in kernel_symbols(symbol, spec))
    pointers = [_PACKED if packers and name == "b" else name for name in buffers]
    counts = [] if count is None else [count]
    return (*(Call(f, ("b", _PACKED)) for f in packers), Call(kernel, (*pointers, *counts)))


def _buffers(spec: Spec, memories: Mapping[str, Array], placement: Placement) -> tuple[Buffer, ...]:
    poison = POISON[spec.dtype]
    contents = {name: memory.tobytes() for name, memory in memories.items()}
    if spec.packed_b_bytes:
        contents[_PACKED] = poison * (spec.packed_b_bytes // len(poison))
    offset = placement.offset(len(poison))
    return tuple(Buffer(name, content, poison, offset) for name, content in contents.items())


class _Judge:
    def __init__(self, spec: Spec, before: Mapping[str, Array], does_nothing: bool) -> None:
        self._spec, self._before, self._does_nothing = spec, before, does_nothing

    def __call__(self, report: Report, _: Sequence[int]) -> str | None:
        return next(filter(None, self._findings(report)), None)

    def _findings(self, report: Report) -> Iterator[str | None]:
        spec, before = self._spec, self._before
        inputs = {o.name: operands.elements(before[o.name], o) for o in spec.operands()}
        for operand in spec.operands():
            after = np.frombuffer(report.contents[operand.name], spec.dtype.numpy_name)
            writes = operand.is_written and not self._does_nothing
            if writes:
                # A batch of one is how a gemm says that there is no batch.
                hides_batch = isinstance(spec, Gemm) and operand.shape[:-2] == (1,)
                yield operands.wrong_element(operand, after, expect(spec, inputs), hides_batch)
            yield operands.forbidden_change(operand, before[operand.name], after, writes)
