"""The trials of one kernel.

A *round* is the data for one call: a count, a kind of values, and where the operands lie.
`_schedule` plans the rounds, and `_trial` turns each into a case for the driver.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, starmap
from math import prod
from typing import NamedTuple

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec, load_spec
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
_I8_ROUNDS = ((Values.EXTREMES, Placement.END), *_ROUNDS[1:])
_SCALED_ROUNDS = 32
"""More random rounds for a small kernel, to catch faults that need particular bit patterns."""
_SMALL_WORK = 1 << 20
"""The budget for each kind of such extra rounds, in multiply-adds."""
_FEW_RESULTS = 16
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
    """A description of the values, for messages."""
    memories: dict[str, OperandMemory]
    is_exception_free: bool
    is_for_digest: bool = False


def kernel_symbols(symbol: str, spec: Spec) -> list[str]:
    """The kernel's functions, in the order in which a trial calls them."""
    return [f"{symbol}_pack_b", symbol] if spec.packed_b_bytes else [symbol]


def kernel_trials(
    kernel: KernelRecord, spec: Spec, functions: Mapping[str, int], contract: int
) -> Iterator[Trial]:
    """`functions` maps each symbol to its index in the driver. `contract` is the manifest's."""
    make = partial(_trial, kernel, spec, functions)
    yield from map(make, _seeded_rounds(kernel, spec))
    if kernel.options.get("bit_exact"):
        yield from map(make, _bit_exact_rounds(spec))
    if spec.runtime_key and contract >= 1:
        yield _trial_without_memory(kernel, spec, functions[kernel.symbol])


def typical_trial(kernel: KernelRecord, functions: Mapping[str, int], count: int | None) -> Trial:
    """One call on ordinary random values, which are the same for all targets and options."""
    spec = load_spec(kernel.spec)
    given = _seeded_round(spec, _random_for(kernel), 0, count, Values.RANDOM, Placement.START)
    return _trial(kernel, spec, functions, given)


def spot_check(kernel: KernelRecord, spec: Spec, functions: Mapping[str, int]) -> Iterator[Trial]:
    """For code that has passed every trial in another library: shows that it is linked rightly."""
    yield typical_trial(kernel, functions, counts_for(spec, kernel.count_span or 1)[-1])


def _trial_without_memory(kernel: KernelRecord, spec: Spec, function: int) -> Trial:
    """A call with a count of 0 and null pointers, which must not be dereferenced."""
    call = DriverCall(function, (*(0 for _ in spec.operands()), 0))
    case = Case((), (call,), 0, kernel.stack_bytes, is_exception_free=True)
    return Trial(f"{spec.runtime_key} = 0, null pointers", case, lambda *_: None)


def _random_for(kernel: KernelRecord) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(kernel.symbol.encode()))


def _seeded_rounds(kernel: KernelRecord, spec: Spec) -> Iterator[_Round]:
    """Rounds of random values, seeded by the kernel's symbol."""
    make = partial(_seeded_round, spec, _random_for(kernel))
    # No local variable here may keep a round's memory alive.
    return (make(turn, *planned) for turn, planned in enumerate(_schedule(kernel, spec)))


def _seeded_round(
    spec: Spec,
    random: np.random.Generator,
    turn: int,
    count: int | None,
    values: Values,
    placement: Placement,
) -> _Round:
    bound = spec.with_count(count or 1)
    memories, inputs = _memories(bound)
    for each in inputs.values():
        operands.fill(each.elements, values, random)
    if isinstance(bound, Reduce):
        adapt_reduce_input(bound, inputs["x"].array, values, turn, random)
    else:
        adapt_inputs(bound, inputs, values, turn, random)
    return _Round(count, placement, values.value, memories, _finish(bound, memories))


def _schedule(kernel: KernelRecord, spec: Spec) -> Iterator[tuple[int | None, Values, Placement]]:
    """The count, the kind of values and the placement of each round."""
    counts = counts_for(spec, kernel.count_span or 1)
    for count in counts:
        # Overruns happen in remainder tiles, so every count is tried against both guard pages.
        # Only the smallest and the largest are also tried misaligned.
        usual = _ROUNDS if count in (None, 1, counts[-1]) else _ROUNDS[:2]
        # Code for i8 loads several elements as one word, so every tile must meet an odd address.
        for values, placement in _I8_ROUNDS if spec.dtype is DType.I8 else usual:
            yield count, values, placement
        if isinstance(spec, Gemm) and spec.activation == "relu":
            yield count, Values.POSITIVE, Placement.END
    if not isinstance(spec, Reduce) and spec.dtype.is_float and spec.k > 2 * FEW_TERMS:
        yield counts[-1], Values.SPARSE, Placement.START
    if spec.dtype is DType.I8:
        yield counts[-1], Values.LEAST, Placement.OFFSET
    cheap = [count for count in counts if work_of(spec.with_count(count or 1)) <= LARGE_WORK]
    if not cheap:
        return
    has_nan = spec.dtype.is_float and not kernel.options.get("fast_math")
    for values, rounds in _further_rounds(spec.with_count(cheap[-1] or 1), has_nan):
        for _ in range(rounds):
            yield cheap[-1], values, Placement.END


def _further_rounds(spec: Spec, has_nan: bool) -> Iterator[tuple[Values, int]]:
    """Extra kinds of values for a kernel that is cheap to run, and how many rounds of each.

    `has_nan` is whether the kernel must handle NaN and infinity.
    """
    if has_nan:
        yield Values.NOT_FINITE, 1
    if isinstance(spec, Reduce):
        rounds = extra_rounds(spec, LARGE_WORK)
        yield Values.RANDOM, rounds
        if has_nan:
            yield Values.NO_FINITE_RESULT, min(rounds, spec.terms)
    elif spec.dtype is DType.I8:
        yield from ((Values.OPPOSITE, 2), (Values.GREATEST, 1))
        # With few results, one round may meet too few combinations of signs.
        yield (
            Values.RANDOM,
            min(_FEW_RESULTS // prod(spec.operands()[-1].shape), _SMALL_WORK // work_of(spec)),
        )
    elif spec.dtype.is_float:
        affordable = _SMALL_WORK // work_of(spec)
        yield Values.SCALED, min(affordable, _SCALED_ROUNDS)
        if has_nan:
            yield Values.INFINITE_TERM, min(affordable, 2 * spec.k, 2 * END_TERMS)
        if is_smooth(spec):
            yield Values.WIDE, min(LARGE_WORK // work_of(spec), len(WIDE_EXPONENTS))
        if has_nan and isinstance(spec, Gemm) and spec.activation:
            # An activation's comparisons can drop a NaN, so put one in every vector lane.
            yield Values.NO_FINITE_RESULT, len(NOT_FINITE)


def _bit_exact_rounds(spec: Spec) -> Iterator[_Round]:
    """Rounds whose inputs are the same on every host and target, for the digest."""
    count = bit_exact_count(spec)
    bound = spec.with_count(count or 1)
    is_large = work_of(bound) > LARGE_WORK or not spec.dtype.is_float
    # These factors are not kept in range, so a product may overflow and then meet a zero.
    is_product = isinstance(bound, Reduce) and bound.fn == "prod"

    def make(number: int, kinds: Sequence[ValuePattern]) -> _Round:
        memories, inputs = _memories(bound)
        for (name, each), kind in zip(inputs.items(), cycle(kinds)):
            # Filling `elements` would generate a shared matrix again for each batch.
            is_much_repeated = each.elements.size > each.array.size + _MOST_REPEATS
            fill_bit_exact(
                each.array if is_much_repeated else each.elements,
                kind,
                each.operand.dtype,
                f"{number} {name}",
            )
        is_exception_free = _finish(bound, memories) and not is_product
        return _Round(
            count, Placement.END, f"bit_exact values {number}", memories, is_exception_free, True
        )

    return starmap(make, enumerate(_BIT_EXACT_ROUNDS[:3] if is_large else _BIT_EXACT_ROUNDS))


def _memories(spec: Spec) -> tuple[dict[str, OperandMemory], dict[str, OperandMemory]]:
    """The memory of all operands, and of just those that the kernel reads."""
    memories = {each.name: OperandMemory(each) for each in spec.operands()}
    return memories, {name: each for name, each in memories.items() if each.operand.is_read}


def _finish(spec: Spec, memories: Mapping[str, OperandMemory]) -> bool:
    """Poisons the padding. Returns whether the values are sure to raise no exception."""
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
            # The API lets this input alias the result, so the misaligned round tests that too.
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
    """The call of the kernel, after that of its pack function if it has one."""
    *packers, kernel = (functions[name] for name in kernel_symbols(symbol, spec))
    calls = [DriverCall(packer, ("b", _PACKED)) for packer in packers]
    arguments: list[str | int] = [_PACKED if packers and name == "b" else name for name in buffers]
    if count is not None:
        arguments.append(count)
    return (*calls, DriverCall(kernel, tuple(arguments)))


def _buffers(
    spec: Spec, memories: Mapping[str, OperandMemory], placement: Placement
) -> tuple[DriverBuffer, ...]:
    buffers = [each.buffer(placement) for each in memories.values()]
    if spec.packed_b_bytes:
        poison, offset = POISON[spec.dtype], placement.offset(spec.dtype.size)
        count = spec.packed_b_bytes // len(poison) if memories["b"].operand.is_read else 0
        buffers.append(DriverBuffer(_PACKED, poison * count, poison, offset))
    return tuple(buffers)


class _Judge:
    """Compares the result with numpy's, and checks that nothing else has changed."""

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
        # A gemm without a batch has a batch axis of length 1, which messages leave out.
        hides_batch = isinstance(spec, Gemm) and result.operand.shape[:-2] == (1,)
        return operands.wrong_in_blocks(result.operand, after, expected, hides_batch, signed_zeros)
