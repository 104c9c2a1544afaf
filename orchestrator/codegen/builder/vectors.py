"""Arithmetic and shuffles on vectors of one element type. A vector of one lane is a scalar.

An *idle* lane holds no result, but the CPU computes it like any other, so it may raise a
floating-point exception. LLVM does not care: it leaves whatever was in the register in a lane that
is undefined or that nothing reads. So wherever a vector has idle lanes, the emitters fill them with
harmless numbers, give the vector the width that the CPU really computes (`computed_width`), and
`pin` operands and results so that LLVM cannot undo this.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir

from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.codegen.builder.llvm import (
    POINTER,
    element_type,
    intrinsic,
    masked_access,
    shuffle,
)
from orchestrator.codegen.builder.sve import Sve
from orchestrator.dtypes import DType, Kind
from orchestrator.planner.constraints import Flags
from orchestrator.target.model import CpuFacts

_LANE = ir.IntType(32)


def width_of(value: ir.Value) -> int:
    return int(value.type.count) if isinstance(value.type, ir.VectorType) else 1


def vector_of(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


def butterfly_pairs(count: int) -> Iterator[tuple[int, int, int]]:
    """The butterflies that transpose `count` vectors, in order: two indices, and their distance."""
    for power in range(count.bit_length() - 1):
        distance = 1 << power
        for low in range(count):
            if not low & distance:
                yield low, low + distance, distance


class VectorBuilder:
    def __init__(self, flow: ControlFlow, dtype: DType, facts: CpuFacts, flags: Flags) -> None:
        self.flow = flow
        self.builder = flow.builder
        self.dtype = dtype
        self.facts = facts
        self.element = element_type(dtype)
        # WebAssembly has no floating-point exceptions.
        self.has_exceptions = dtype.is_float and facts.names_registers
        self._flags = flags
        self._math_flags = ("fast",) if flags.fast_math and dtype.is_float else ()
        # Without the instruction, llvm.fma would be a call into libm.
        self._multiply_add = facts.multiply_add(dtype, dtype) if flags.may_reorder else None

    def of_type(self, dtype: DType) -> "VectorBuilder":
        """One that writes to the same function."""
        if dtype is self.dtype:
            return self
        return VectorBuilder(self.flow, dtype, self.facts, self._flags)

    def without_fast_math(self) -> "VectorBuilder":
        flags = self._flags._replace(fast_math=False)
        return VectorBuilder(self.flow, self.dtype, self.facts, flags)

    def computed_width(self, width: int) -> int:
        """The lanes that the CPU computes for a vector of `width`: on x86, four for two floats."""
        if width == 1 or not self.has_exceptions:
            return width
        return max(width, self.facts.narrowest_vector_bytes // self.dtype.size)

    def widen(self, x: ir.Value) -> ir.Value:
        """Repeats the lanes up to the computed width."""
        width = width_of(x)
        return self.shuffle(x, None, [lane % width for lane in range(self.computed_width(width))])

    def fill_idle_lanes(self, x: ir.Value, is_idle: Sequence[bool]) -> ir.Value:
        """Copies a real result into the idle lanes: the same lane that `Idle.REPEATED` loads."""
        width = len(is_idle)
        if not self.has_exceptions or (width == width_of(x) and not any(is_idle)):
            return x
        filled = [is_idle.index(True) - 1 if idle else lane for lane, idle in enumerate(is_idle)]
        picks = [filled[lane % width] for lane in range(self.computed_width(width))]
        return self.pin(self.shuffle(self.pin(x), None, picks))

    def pin(self, x: ir.Value) -> ir.Value:
        """Makes LLVM compute every lane of `x` as written, even one that nothing reads, and keeps
        it from moving a shuffle across. It emits no instruction."""
        return self.opaque(x) if self.has_exceptions and width_of(x) > 1 else x

    def constant(self, value: float, width: int) -> ir.Value:
        scalar = self.element(float(value) if self.dtype.is_float else int(value))
        if width == 1:
            return scalar
        has_no_bits = value == 0 and math.copysign(1, value) > 0
        return ir.Constant(
            vector_of(self.element, width), None if has_no_bits else [scalar] * width
        )

    def empty_sum(self, width: int) -> ir.Value:
        """What a sum starts from. `bit_exact` needs -0, since +0 would turn a first term of -0
        into +0. Otherwise it is +0, which needs no constant in memory."""
        is_signed = self.dtype.is_float and not self._flags.may_reorder
        return self.constant(-0.0 if is_signed else 0, width)

    def undefined(self, width: int) -> ir.Value:
        return ir.Constant(vector_of(self.element, width), ir.Undefined)

    def add(self, x: ir.Value, y: ir.Value) -> ir.Value:
        operation = self.builder.fadd if self.dtype.is_float else self.builder.add
        return operation(x, y, flags=self._math_flags)

    def multiply(self, x: ir.Value, y: ir.Value) -> ir.Value:
        operation = self.builder.fmul if self.dtype.is_float else self.builder.mul
        return operation(x, y, flags=self._math_flags)

    def multiply_add(self, x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
        if self._multiply_add:
            return self.call(self._multiply_add.intrinsic, x, y, total)
        return self.add(total, self.multiply(x, y))

    def compare(self, operator: str, x: ir.Value, y: ir.Value) -> ir.Value:
        if self.dtype.is_float:
            if not self.facts.compares_with_broadcasts and operator[0] in "<>":
                # The greater side is the one that must not be seen to be a broadcast.
                x, y = (x, self.pin(y)) if operator[0] == "<" else (self.pin(x), y)
            return self.builder.fcmp_ordered(operator, x, y)
        is_signed = self.dtype.kind is Kind.SIGNED
        return (self.builder.icmp_signed if is_signed else self.builder.icmp_unsigned)(
            operator, x, y
        )

    def has_nan(self, x: ir.Value, y: ir.Value) -> ir.Value:
        """In each lane, whether either is NaN. This raises no exception for a quiet one."""
        if self.facts.has_quiet_comparisons or width_of(x) == 1:
            return self.builder.fcmp_unordered("uno", x, y)
        integers = self.of_type(DType.I32)
        one, infinity = (integers.constant(each, width_of(x)) for each in (1, 0xFF << 24))
        # The shift drops the sign.
        sizes = [self.builder.shl(self.builder.bitcast(v, one.type), one) for v in (x, y)]
        first, second = (self.builder.icmp_unsigned(">", size, infinity) for size in sizes)
        return self.builder.or_(first, second)

    def convert(self, x: ir.Value, dtype: DType) -> ir.Value:
        builder, is_wider = self.builder, dtype.size > self.dtype.size
        if self.dtype.is_float and dtype.is_float:
            instruction = builder.fpext if is_wider else builder.fptrunc
        elif self.dtype.is_float or dtype.is_float:
            instruction = builder.sitofp if dtype.is_float else builder.fptosi
        elif is_wider:
            instruction = builder.sext if self.dtype.kind is Kind.SIGNED else builder.zext
        else:
            instruction = builder.trunc
        if instruction == builder.fptosi and not self.facts.converts_vectors_to_integers:
            return self.map_lanes(lambda lane: instruction(lane, element_type(dtype)), x)
        kind = vector_of(element_type(dtype), width_of(x))
        if self.facts.scales_in_conversions and self.dtype.is_float != dtype.is_float:
            return self.of_type(dtype).pin(instruction(self.pin(x), kind))
        return instruction(x, kind)

    def accumulate(self, x: ir.Value, y: ir.Value, total: ir.Value | None) -> ir.Value:
        """A multiply-add whose result stays in the register of `total`, which is None for the
        first term.

        An x86 instruction overwrites one of its operands, and LLVM prefers the newest. Sums would
        then wander through the registers, and spill on their way back at the end of a loop.
        Keeping the newest operand alive prevents that. AVX-512 has registers to spare.
        """
        if total is None:
            return self.multiply(x, y)
        if not self.facts.has_memory_operands or self.facts.has_masks:
            return self.multiply_add(x, y, total)
        if self._multiply_add:
            newest, result = y, self.multiply_add(x, y, total)
        else:
            newest = self.multiply(x, y)
            result = self.add(total, newest)
        self.flow.keep_alive(newest)
        return result

    def call(self, name: str, *arguments: ir.Value) -> ir.Value:
        """Calls an intrinsic whose arguments and result all have one type."""
        kind = arguments[0].type
        full_name = f"llvm.{name}.{self._suffix(width_of(arguments[0]))}"
        function = intrinsic(self.builder.module, full_name, kind, [kind] * len(arguments))
        return self.builder.call(function, arguments, fastmath=self._math_flags)

    def opaque(self, x: ir.Value) -> ir.Value:
        """The same floats, with their origin hidden from LLVM."""
        return self.without_fast_math().call("arithmetic.fence", x)

    def map_lanes(self, emit: Callable[[ir.Value], ir.Value], x: ir.Value) -> ir.Value:
        """Applies scalar code to each lane."""
        if width_of(x) == 1:
            return emit(x)
        result = None
        for lane in map(_LANE, range(width_of(x))):
            value = emit(self.builder.extract_element(x, lane))
            if result is None:
                result = ir.Constant(vector_of(value.type, width_of(x)), ir.Undefined)
            result = self.builder.insert_element(result, value, lane)
        return result

    def shuffle(self, x: ir.Value, y: ir.Value | None, lanes: Sequence[int | None]) -> ir.Value:
        """Picks from the lanes of `x`, then `y`; None is a lane whose value does not matter."""
        if len(lanes) == width_of(x) and all(n in (None, i) for i, n in enumerate(lanes)):
            return x
        if width_of(x) == 1:
            empty = ir.Constant(ir.VectorType(x.type, len(lanes)), ir.Undefined)
            x = self.builder.insert_element(empty, x, _LANE(0))
        elif len(lanes) == 1:
            return self.builder.extract_element(x, _LANE(lanes[0]))
        other = ir.Constant(x.type, ir.Undefined) if y is None else y
        if sve := self._sve(max(width_of(x), len(lanes))):
            return sve.shuffle(x, other, lanes)
        return shuffle(self.builder, x, other, lanes)

    def from_lanes(self, scalars: Sequence[ir.Value | None]) -> ir.Value:
        result = self.undefined(len(scalars))
        for lane, scalar in enumerate(scalars):
            if scalar is not None:
                result = self.builder.insert_element(result, scalar, _LANE(lane))
        return result

    def halves(self, x: ir.Value, width: int) -> tuple[ir.Value, ir.Value]:
        """The two halves of the first `width` lanes, to be combined with each other. If the CPU
        computes more lanes than a half has, those are filled from the other half."""
        half = width // 2
        if width_of(x) > width:
            x = self.pin(x)
        lanes = range(self.computed_width(half))
        upper = [(half + lane) % width for lane in lanes]
        return self.shuffle(x, None, lanes), self.shuffle(x, None, upper)

    def butterfly(self, x: ir.Value, y: ir.Value, distance: int) -> tuple[ir.Value, ir.Value]:
        """Swaps every other group of `distance` lanes between two vectors: one round of a
        transposition. At distance 1, `x0 x1 x2 x3` and `y0 y1 y2 y3` give `x0 y0 x2 y2` and
        `x1 y1 x3 y3`."""
        low, high = self.butterfly_lanes(width_of(x), distance)
        return self.shuffle(x, y, low), self.shuffle(x, y, high)

    @staticmethod
    def butterfly_lanes(width: int, distance: int) -> tuple[list[int], list[int]]:
        low = [width + lane - distance if lane & distance else lane for lane in range(width)]
        return low, [lane + distance for lane in low]

    def load(self, pointer: ir.Value, offset: int, width: int) -> ir.Value:
        kind = vector_of(self.element, width)
        return self.builder.load(self.address(pointer, offset), align=self.dtype.size, typ=kind)

    def store(self, value: ir.Value, pointer: ir.Value, offset: int) -> None:
        self.builder.store(value, self.address(pointer, offset), align=self.dtype.size)

    def load_first(self, active: int, pointer: ir.Value, offset: int, others: ir.Value) -> ir.Value:
        """Loads the first `active` lanes under a mask, and takes the rest from `others`."""
        address = self.address(pointer, offset)
        if sve := self._sve(width_of(others)):
            return sve.load_first(active, address, others)
        arguments = [address, self._mask(active, width_of(others)), others]
        return self._masked("load", width_of(others), others.type, arguments)

    def store_first(self, active: int, value: ir.Value, pointer: ir.Value, offset: int) -> None:
        address = self.address(pointer, offset)
        if sve := self._sve(width_of(value)):
            sve.store_first(active, value, address)
        else:
            arguments = [value, address, self._mask(active, width_of(value))]
            self._masked("store", width_of(value), ir.VoidType(), arguments)

    def prefetch(self, pointer: ir.Value, offset: int, cache_level: int) -> None:
        function = intrinsic(
            self.builder.module, "llvm.prefetch.p0", ir.VoidType(), [POINTER, _LANE, _LANE, _LANE]
        )
        for_reading, locality, data = _LANE(0), _LANE(4 - cache_level), _LANE(1)
        self.builder.call(function, [self.address(pointer, offset), for_reading, locality, data])

    def address(self, pointer: ir.Value, offset: int) -> ir.Value:
        return self.flow.advance(pointer, self.element, offset)

    def _sve(self, width: int) -> Sve | None:
        """Not for a vector that takes several registers, as i64 does beside narrower types."""
        fits = width * self.dtype.size <= self.facts.register_bytes
        return Sve(self.builder, self.dtype) if self.facts.has_scalable_masks and fits else None

    def _masked(
        self, access: str, width: int, result: ir.Type, arguments: list[ir.Value]
    ) -> ir.Value:
        name = f"{access}.{self._suffix(width)}"
        return masked_access(self.builder, name, result, arguments, self.dtype.size)

    def _mask(self, active: int, width: int) -> ir.Value:
        bit = ir.IntType(1)
        return ir.VectorType(bit, width)([bit(lane < active) for lane in range(width)])

    def _suffix(self, width: int) -> str:
        return str(self.dtype) if width == 1 else f"v{width}{self.dtype}"
