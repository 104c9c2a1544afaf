"""Masks and shuffles in SVE's own terms, where LLVM does badly with vectors of a fixed width.

Left to itself it reads each mask from memory, and sends most shuffles of two vectors through the
stack, a lane at a time. Here a vector is the start of a scalable one, which costs no instruction.
"""

from collections.abc import Sequence
from functools import cache

from llvmlite import ir

from orchestrator.codegen.builder.llvm import call_intrinsic, element_type, masked_access, shuffle
from orchestrator.dtypes import DType

_GRANULE_BYTES = 16
"""A scalable vector has a multiple of this size. NEON's instructions serve the first."""
_BIT, _INDEX = ir.IntType(1), ir.IntType(64)


class _Scalable(ir.Type):  # type: ignore[misc]
    def __init__(self, element: ir.Type, count: int) -> None:
        self.element, self.count = element, count

    def _to_string(self) -> str:
        return f"<vscale x {self.count} x {self.element}>"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class Sve:
    """For one element type."""

    def __init__(self, builder: ir.IRBuilder, dtype: DType) -> None:
        self._builder, self._size = builder, dtype.size
        self._element = element_type(dtype)
        self._type = _Scalable(self._element, _GRANULE_BYTES // dtype.size)
        self._suffix = f"nxv{self._type.count}{self._element.intrinsic_name}"

    def load_first(self, active: int, address: ir.Value, others: ir.Value) -> ir.Value:
        is_zero = isinstance(others, ir.Constant) and others.constant is None
        rest = ir.Constant(self._type, None) if is_zero else self._scalable(others)
        arguments = [address, self._first_lanes(active), rest]
        return self._fixed(self._masked("load", self._type, arguments), others.type.count)

    def store_first(self, active: int, value: ir.Value, address: ir.Value) -> None:
        arguments = [self._scalable(value), address, self._first_lanes(active)]
        self._masked("store", ir.VoidType(), arguments)

    def shuffle(self, x: ir.Value, y: ir.Value, lanes: Sequence[int | None]) -> ir.Value:
        """At worst each vector is permuted by itself, and a predicate chooses between them."""
        if self._repeats_pair(x, lanes):
            return self._repeated_pair(x, len(lanes))
        width = x.type.count
        from_y = [lane is not None and lane >= width for lane in lanes]
        from_x = [lane is not None and lane < width for lane in lanes]
        is_neon = max(width, len(lanes)) * self._size <= _GRANULE_BYTES
        if is_neon or not (any(from_x) and any(from_y)) or self._is_one_instruction(width, lanes):
            return shuffle(self._builder, x, y, lanes)
        first = self._permuted(
            x, [n if use else None for n, use in zip(lanes, from_x, strict=True)]
        )
        picks = [n - width if n is not None and n >= width else None for n in lanes]
        second = self._permuted(y, picks)
        if not any(from_x[from_y.index(True) :]):
            takes_first = self._first_lanes(from_y.index(True))
        elif not any(from_y[from_x.index(True) :]):
            takes_first, first, second = self._first_lanes(from_x.index(True)), second, first
        else:
            takes_first = self._predicate(from_x)
        return self._fixed(self._builder.select(takes_first, first, second), len(lanes))

    def dot_product(self, total: ir.Value, x: ir.Value, y: ir.Value) -> ir.Value:
        """`sdot`. LLVM's own partial reduction may add a product to any lane."""
        factors = map(Sve(self._builder, DType.I8)._scalable, (x, y))
        name = f"llvm.aarch64.sve.sdot.{self._suffix}"
        added = self._call(name, self._type, self._scalable(total), *factors)
        return self._fixed(added, total.type.count)

    def _repeats_pair(self, x: ir.Value, lanes: Sequence[int | None]) -> bool:
        is_pair = x.type.count * self._size == 8 and len(lanes) * self._size > _GRANULE_BYTES
        return is_pair and all(lane == place % x.type.count for place, lane in enumerate(lanes))

    def _repeated_pair(self, x: ir.Value, width: int) -> ir.Value:
        """As one element of 8 bytes, which a load can broadcast."""
        pair = self._builder.bitcast(x, ir.DoubleType())
        repeated = self._call("llvm.aarch64.sve.dup.x.nxv2f64", _Scalable(pair.type, 2), pair)
        return self._fixed(self._builder.bitcast(repeated, self._type), width)

    def _is_one_instruction(self, width: int, lanes: Sequence[int | None]) -> bool:
        return any(
            len(known) == len(lanes)
            and all(n in (None, k) for n, k in zip(lanes, known, strict=True))
            for known in _native_shuffles(width, self._size)
        )

    def _permuted(self, x: ir.Value, lanes: Sequence[int | None]) -> ir.Value:
        return self._scalable(shuffle(self._builder, x, ir.Constant(x.type, ir.Undefined), lanes))

    def _first_lanes(self, count: int) -> ir.Value:
        name = f"llvm.get.active.lane.mask.nxv{self._type.count}i1.i64"
        return self._call(name, _Scalable(_BIT, self._type.count), _INDEX(0), _INDEX(count))

    def _predicate(self, is_active: Sequence[bool]) -> ir.Value:
        flags = Sve(self._builder, _INTEGERS[self._size])
        numbers = ir.VectorType(flags._element, len(is_active))([int(each) for each in is_active])
        name = f"llvm.aarch64.sve.cmpne.{flags._suffix}"
        governing, zero = self._first_lanes(len(is_active)), ir.Constant(flags._type, None)
        return self._call(name, governing.type, governing, flags._scalable(numbers), zero)

    def _scalable(self, x: ir.Value) -> ir.Value:
        name = f"llvm.vector.insert.{self._suffix}.{self._fixed_suffix(x.type.count)}"
        return self._call(name, self._type, ir.Constant(self._type, ir.Undefined), x, _INDEX(0))

    def _fixed(self, x: ir.Value, width: int) -> ir.Value:
        name = f"llvm.vector.extract.{self._fixed_suffix(width)}.{self._suffix}"
        return self._call(name, ir.VectorType(self._element, width), x, _INDEX(0))

    def _fixed_suffix(self, width: int) -> str:
        return f"v{width}{self._element.intrinsic_name}"

    def _masked(self, access: str, result: ir.Type, arguments: list[ir.Value]) -> ir.Value:
        return masked_access(
            self._builder, f"{access}.{self._suffix}", result, arguments, self._size
        )

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        return call_intrinsic(self._builder, name, result, *arguments)


_INTEGERS = {1: DType.I8, 4: DType.I32, 8: DType.I64}


@cache
def _native_shuffles(width: int, size: int) -> list[list[int]]:
    """Of two vectors: joining them, and `zip`, `uzp` and `trn` on elements of up to 8 bytes."""
    found = [list(range(2 * width))]
    for group in (n for n in (1, 2, 4, 8) if n * size <= 8 and 2 * n <= width):
        count = width // group
        for half in (0, 1):
            zipped = [half * count // 2 + i // 2 + i % 2 * count for i in range(count)]
            unzipped = [2 * i + half for i in range(count)]
            transposed = [i - i % 2 + half + i % 2 * count for i in range(count)]
            for groups in (zipped, unzipped, transposed):
                found.append([group * each + lane for each in groups for lane in range(group)])
    return found
