"""The calls that put one kernel to the test."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, starmap
from typing import NamedTuple

import numpy as np

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.manifest import KernelRecord
from orchestrator.reference.bit_exact import expect_in_order
from orchestrator.reference.kernels import Array, expect_blocks
from orchestrator.verify.cases import operands
from orchestrator.verify.cases.kernel_memory import OperandMemory
from orchestrator.verify.cases.operands import POISON, Placement, Values
from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report
from orchestrator.verify.inputs.bit_exact import (
    SUBNORMAL_SLOWDOWN,
    ValuePattern,
    canonical_bytes,
    fill_bit_exact,
)
from orchestrator.verify.inputs.counts import LARGE_WORK, bit_exact_count, counts_for, work_of
from orchestrator.verify.inputs.matmul import (
    END_TERMS,
    FEW_TERMS,
    NOT_FINITE,
    WIDE_EXPONENTS,
    adapt_inputs,
    is_smooth,
    stays_finite,
)
from orchestrator.verify.inputs.reduce import adapt_reduce_input, extra_rounds

_PACKED = "packed b"
_ROUNDS = (
    (Values.INTEGERS, Placement.END),
    (Values.RANDOM, Placement.START),
    (Values.INTEGERS, Placement.OFFSET),
)
_SCALED_ROUNDS, _SMALL_WORK = 32, 1 << 20
"""For faults that only some bit patterns show."""
_MOST_REPEATS = 1 << 23
_BIT_EXACT_ROUNDS = (
    # Operands take the kinds in turn. A large kernel gets the first three rounds only.
    (ValuePattern.SIGNED,),
    (ValuePattern.SPRINKLED,),
    (
        ValuePattern.MINUS_ZERO,
        ValuePattern.POSITIVE,
        ValuePattern.MINUS_ZERO,
        ValuePattern.MINUS_ZERO,
    ),
    (ValuePattern.SMALL, ValuePattern.SIGNED),
    (ValuePattern.SUBNORMAL, ValuePattern.SIGNED, ValuePattern.SUBNORMAL, ValuePattern.SUBNORMAL),
    (
        ValuePattern.NEARLY_SUBNORMAL,
        ValuePattern.NEARLY_SUBNORMAL,
        ValuePattern.ZEROS,
        ValuePattern.SUBNORMAL,
    ),
    (ValuePattern.ZEROS,),
    (ValuePattern.WIDE,),
    (ValuePattern.NEAR_ONE,),
    (ValuePattern.NOT_FINITE,),
)


class _Round(NamedTuple):
    size: int | None
    """The run-time count."""
    placement: Placement
    values: str
    memories: dict[str, OperandMemory]
    is_exception_free: bool
    is_for_digest: bool = False


def kernel_symbols(symbol: str, spec: Spec) -> list[str]:
    """In the order in which they are called."""
    return [f"{symbol}_pack_b", symbol] if spec.packed_b_bytes else [symbol]


def kernel_trials(
    kernel: KernelRecord, spec: Spec, functions: Mapping[str, int], contract: int
) -> Iterator[Trial]:
    make = partial(_trial, kernel, spec, functions)
    yield from map(make, _seeded_rounds(kernel, spec))
    if kernel.options.get("bit_exact"):
        yield from map(make, _bit_exact_rounds(spec))
    if spec.runtime_key and contract >= 1:
        yield _trial_without_memory(kernel, spec, functions[kernel.symbol])


def _trial_without_memory(kernel: KernelRecord, spec: Spec, function: int) -> Trial:
    """A count of 0 allows no access at all, so any that is made through these pointers faults."""
    call = DriverCall(function, (*(0 for _ in spec.operands()), 0))
    case = Case((), (call,), 0, kernel.stack_bytes, is_exception_free=True)
    return Trial(f"{spec.runtime_key} = 0, null pointers", case, lambda *_: None)


def _seeded_rounds(kernel: KernelRecord, spec: Spec) -> Iterator[_Round]:
    """Each is made in a call of its own, so that nothing here keeps its memory afterwards."""
    random = np.random.default_rng(zlib.crc32(kernel.symbol.encode()))

    def make(turn: int, count: int | None, values: Values, placement: Placement) -> _Round:
        bound = spec.with_count(count or 1)
        memories, inputs = _memories(bound)
        for each in inputs.values():
            operands.fill(each.elements, values, random)
        if isinstance(bound, Reduce):
            adapt_reduce_input(bound, inputs["x"].array, values, turn, random)
        else:
            adapt_inputs(bound, inputs, values, turn, random)
        return _Round(count, placement, values.value, memories, _finish(bound, memories))

    return (make(turn, *planned) for turn, planned in enumerate(_schedule(kernel, spec)))


def _schedule(kernel: KernelRecord, spec: Spec) -> Iterator[tuple[int | None, Values, Placement]]:
    counts = counts_for(spec, kernel.count_span or 1)
    for count in counts:
        # Remainders are where a kernel runs off an end, so each count meets both guard pages.
        for values, placement in _ROUNDS if count in (None, 1, counts[-1]) else _ROUNDS[:2]:
            yield count, values, placement
        if isinstance(spec, Gemm) and spec.activation == "relu":
            yield count, Values.POSITIVE, Placement.END
    if not isinstance(spec, Reduce) and spec.dtype.is_float and spec.k > 2 * FEW_TERMS:
        yield counts[-1], Values.SPARSE, Placement.START
    if cheap := [count for count in counts if work_of(spec.with_count(count or 1)) <= LARGE_WORK]:
        has_nan = spec.dtype.is_float and not kernel.options.get("fast_math")
        for values, rounds in _further_rounds(spec.with_count(cheap[-1] or 1), has_nan):
            yield from [(cheap[-1], values, Placement.END)] * rounds


def _further_rounds(spec: Spec, has_nan: bool) -> Iterator[tuple[Values, int]]:
    """How many calls with which values a kernel can afford that is not large."""
    yield Values.NOT_FINITE, has_nan
    if isinstance(spec, Reduce):
        rounds = extra_rounds(spec, LARGE_WORK)
        yield Values.RANDOM, rounds
        yield Values.NO_FINITE_RESULT, has_nan * min(rounds, spec.terms)
    elif spec.dtype.is_float:
        if_small = _SMALL_WORK // work_of(spec)
        yield Values.SCALED, min(if_small, _SCALED_ROUNDS)
        yield Values.INFINITE_TERM, has_nan * min(if_small, 2 * spec.k, 2 * END_TERMS)
        if is_smooth(spec):
            yield Values.WIDE, min(LARGE_WORK // work_of(spec), len(WIDE_EXPONENTS))
        if isinstance(spec, Gemm) and spec.activation:
            # Comparisons are what can lose a NaN, and each lane has its own.
            yield Values.NO_FINITE_RESULT, has_nan * len(NOT_FINITE)


def _bit_exact_rounds(spec: Spec) -> Iterator[_Round]:
    count = bit_exact_count(spec)
    bound = spec.with_count(count or 1)
    is_large = work_of(bound) > LARGE_WORK or not spec.dtype.is_float
    # These factors are not kept in range, so a product may overflow and then meet a zero.
    is_product = isinstance(bound, Reduce) and bound.fn == "prod"

    def make(number: int, kinds: Sequence[ValuePattern]) -> _Round:
        memories, inputs = _memories(bound)
        for (name, each), kind in zip(inputs.items(), cycle(kinds)):
            # A matrix that many batches share would be drawn whole for each of them.
            is_much_repeated = each.elements.size > each.array.size + _MOST_REPEATS
            fill_bit_exact(
                each.array if is_much_repeated else each.elements,
                kind,
                spec.dtype,
                f"{number} {name}",
            )
        is_exception_free = _finish(bound, memories) and not is_product
        return _Round(
            count, Placement.END, f"bit_exact values {number}", memories, is_exception_free, True
        )

    return starmap(make, enumerate(_BIT_EXACT_ROUNDS[:3] if is_large else _BIT_EXACT_ROUNDS))


def _memories(spec: Spec) -> tuple[dict[str, OperandMemory], dict[str, OperandMemory]]:
    """Each operand's memory, and that of those that are read."""
    memories = {each.name: OperandMemory(each, spec.dtype) for each in spec.operands()}
    return memories, {name: each for name, each in memories.items() if each.operand.is_read}


def _finish(spec: Spec, memories: Mapping[str, OperandMemory]) -> bool:
    """Readies the memories for the driver. Returns whether their values can raise no exception."""
    for each in memories.values():
        each.finish()
    return stays_finite(spec, _inputs(memories))


def _inputs(memories: Mapping[str, OperandMemory]) -> dict[str, Array]:
    return {name: each.elements for name, each in memories.items() if each.operand.is_read}


def _trial(kernel: KernelRecord, spec: Spec, functions: Mapping[str, int], given: _Round) -> Trial:
    count, placement, values, memories, is_exception_free, is_for_digest = given
    bound = spec.with_count(count or 1)
    pointers = {operand.name: operand.name for operand in bound.operands()}
    description = f"{values}, {placement.value}"
    for operand in bound.operands():
        if operand.may_be_result and placement is Placement.OFFSET:
            result = pointers[operand.name] = bound.operands()[-1].name
            memories[result].array = memories[operand.name].array
            description += f", {operand.name} in {result}"
    calls = _calls(kernel.symbol, spec, [*pointers.values()], count, functions)
    work = work_of(bound) * (SUBNORMAL_SLOWDOWN if is_for_digest else 1)
    judge = _Judge(kernel, bound, memories, does_nothing=count == 0)
    return Trial(
        description if count is None else f"{spec.runtime_key} = {count}, {description}",
        Case(
            _buffers(spec, memories, placement), calls, work, kernel.stack_bytes, is_exception_free
        ),
        judge,
        judge.output_bytes if is_for_digest else None,
    )


def _calls(
    symbol: str, spec: Spec, buffers: Sequence[str], count: int | None, functions: Mapping[str, int]
) -> tuple[DriverCall, ...]:
    *packers, kernel = (functions[name] for name in kernel_symbols(symbol, spec))
    pointers = [_PACKED if packers and name == "b" else name for name in buffers]
    counts = [] if count is None else [count]
    return (
        *(DriverCall(f, ("b", _PACKED)) for f in packers),
        DriverCall(kernel, (*pointers, *counts)),
    )


def _buffers(
    spec: Spec, memories: Mapping[str, OperandMemory], placement: Placement
) -> tuple[DriverBuffer, ...]:
    poison = POISON[spec.dtype]
    offset = placement.offset(len(poison))
    buffers = [each.buffer(offset) for each in memories.values()]
    if spec.packed_b_bytes:
        count = spec.packed_b_bytes // len(poison) if memories["b"].operand.is_read else 0
        buffers.append(DriverBuffer(_PACKED, poison * count, poison, offset))
    return tuple(buffers)


class _Judge:
    def __init__(
        self,
        kernel: KernelRecord,
        spec: Spec,
        before: Mapping[str, OperandMemory],
        does_nothing: bool,
    ) -> None:
        self._kernel, self._spec = kernel, spec
        self._before, self._does_nothing = before, does_nothing

    def __call__(self, report: Report, _: Sequence[int]) -> str | None:
        return next(filter(None, self._findings(report)), None)

    def output_bytes(self, report: Report) -> bytes:
        result = self._before[self._spec.operands()[-1].name]
        return canonical_bytes(operands.elements(result.after(report), result.operand))

    def _findings(self, report: Report) -> Iterator[str | None]:
        for memory in self._before.values():
            after = memory.after(report)
            writes = memory.operand.is_written and not self._does_nothing
            if writes:
                yield self._wrong_element(memory, after)
            yield memory.forbidden_change(after, writes)

    def _wrong_element(self, result: OperandMemory, after: Array) -> str | None:
        spec, inputs = self._spec, _inputs(self._before)
        if self._kernel.options.get("bit_exact"):
            expected, signed_zeros = expect_in_order(spec, inputs)
        else:
            expected, signed_zeros = expect_blocks(spec, inputs, self._kernel.passes), False
        # A batch of one is how a gemm says that there is no batch.
        hides_batch = isinstance(spec, Gemm) and result.operand.shape[:-2] == (1,)
        return operands.wrong_in_blocks(result.operand, after, expected, hides_batch, signed_zeros)
