"""Emits the instructions of target/dot_products.py.

A factor comes as the vector of bytes that was loaded. It is `prepared` once, and may then be
multiplied with many others.
"""

from llvmlite import ir

from orchestrator.codegen.builder.llvm import call_intrinsic
from orchestrator.codegen.builder.sve import Sve
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.dtypes import DType
from orchestrator.target.dot_products import NEON_SDOT, DotProduct

_HALF, _WORD = ir.IntType(16), ir.IntType(32)
_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}

Factor = tuple[ir.Value, ...]


def accumulate_widened(
    vectors: VectorBuilder, total: ir.Value | None, a: ir.Value, b: ir.Value
) -> ir.Value:
    """For bytes that were widened to words. x86 multiplies halves of words faster than words, and
    with VNNI also adds in the same instruction. So B's upper halves are cleared."""
    lanes, builder = width_of(a), vectors.builder
    found = (each for each in vectors.facts.dot_products if each.name == "pmaddwd")
    instruction = next((each for each in found if lanes in each.lanes), None)
    if instruction is None:
        return vectors.accumulate(b, a, total)
    lower_halves = builder.and_(b, vectors.constant(0xFFFF, lanes))
    x, y = (builder.bitcast(each, vector_of(_HALF, 2 * lanes)) for each in (a, lower_halves))
    total = total or vectors.constant(0, lanes)
    return DotProductBuilder(vectors, instruction).accumulate(total, (x,), (y,))


class DotProductBuilder:
    def __init__(self, vectors: VectorBuilder, instruction: DotProduct) -> None:
        """`vectors` is for the sums."""
        self._vectors, self._builder, self._instruction = vectors, vectors.builder, instruction

    def prepared_a(self, loaded: ir.Value) -> Factor:
        if self._instruction.needs_unsigned_a:
            return (self._unsigned(loaded),)
        if self._instruction.needs_narrow_b:
            name, wraps = f"abs.v{width_of(loaded)}i8", ir.IntType(1)(0)
            return self._call(name, loaded.type, loaded, wraps), loaded
        return self.prepared(loaded)

    def prepared(self, loaded: ir.Value) -> Factor:
        builder, count = self._builder, width_of(loaded)
        match self._instruction.name:
            case "smlad":
                # The even bytes and the odd ones, each as two halves of a word.
                turned = self._call("fshr.i32", _WORD, loaded, loaded, _WORD(8))
                return tuple(self._call("arm.sxtb16", _WORD, each) for each in (turned, loaded))
            case "vmlava" if count < 16:
                return (builder.sext(loaded, vector_of(ir.IntType(128 // count), count)),)
            case "pmaddwd" | "dot_i16x8_s" | "sadalp" | "vpadal":
                return (builder.sext(loaded, vector_of(_HALF, count)),)
        return (loaded,)

    def _unsigned(self, a: ir.Value) -> ir.Value:
        """Adds 128 to each byte. Done on words, it can have a broadcast load as its operand."""
        words = vector_of(_WORD, width_of(a) // 4)
        signs = self._vectors.constant(-0x7F7F7F80, words.count)
        flipped = self._builder.xor(self._builder.bitcast(a, words), signs)
        return self._builder.bitcast(flipped, a.type)

    def add_to_column_sums(self, total: ir.Value, b: ir.Value) -> ir.Value:
        """Adds what an unsigned A adds to the products with this vector of B."""
        return self.accumulate(total, self.prepared_a(ir.Constant(b.type, None)), (b,))

    def accumulate(self, total: ir.Value, a: Factor, b: Factor) -> ir.Value:
        builder, kind, lanes = self._builder, total.type, width_of(total)
        x, y = a[0], b[0]
        match self._instruction.name:
            case "vpdpbusd":
                return self._call(f"x86.avx512.vpdpbusd.{32 * lanes}", kind, total, x, y)
            case "pmaddwd":
                return builder.add(total, self._call(f"x86.{_PMADDWD[lanes]}", kind, x, y))
            case "pmaddubsw":
                family, halves = "avx2" if lanes == 8 else "ssse3", vector_of(_HALF, 2 * lanes)
                suffix = "" if lanes == 8 else ".128"
                signed = self._call(f"x86.{family}.psign.b{suffix}", y.type, y, a[1])
                pairs = self._call(f"x86.{family}.pmadd.ub.sw{suffix}", halves, x, signed)
                ones = ir.Constant(halves, 1)
                return builder.add(total, self._call(f"x86.{_PMADDWD[lanes]}", kind, pairs, ones))
            case "dot_i16x8_s":
                return builder.add(total, self._call("wasm.dot", kind, x, y))
            case "sdot" if lanes == 4 and NEON_SDOT in self._vectors.facts.dot_products:
                # Only the intrinsic takes A from a lane.
                return self._call("aarch64.neon.sdot.v4i32.v16i8", kind, total, y, x)
            case "sdot":
                return Sve(builder, DType.I32).dot_product(total, y, x)
            case "sadalp":
                pairs = self._call("aarch64.neon.saddlp.v4i32.v8i16", kind, builder.mul(x, y))
                return builder.add(total, pairs)
            case "vpadal":
                return self._call("arm.neon.vpadals.v4i32.v8i16", kind, total, builder.mul(x, y))
            case "vmlava":
                name, off = f"arm.mve.vmldava.v{x.type.count}{x.type.element}", _WORD(0)
                return self._call(name, kind, off, off, off, total, x, y)
            case "smlad":
                for pair in zip(a, b, strict=True):
                    total = self._call("arm.smlad", kind, *pair, total)
                return total
        raise ValueError(f"{self._instruction.name} has no emitter")

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        return call_intrinsic(self._builder, f"llvm.{name}", result, *arguments)
