"""What a target's ABI makes an object ask of the user's toolchain."""

from collections.abc import Iterator

from orchestrator.dtypes import DType
from orchestrator.target.arm import is_thumb_1
from orchestrator.target.model import Architecture, ObjectFormat, Target

_ARM_OPERATIONS = ("add", "sub", "mul", "div", "2iz")
_ARM_COMPARISONS = ("eq", "lt", "le", "ge", "gt", "un")
_GCC_OPERATIONS = ("add", "sub", "mul", "div")
_GCC_COMPARISONS = ("eq", "ne", "lt", "le", "ge", "gt", "unord")


def abi_helpers(target: Target) -> frozenset[str]:
    """The only symbols that an object may leave undefined, a profile's clock aside."""
    if target.object_format is ObjectFormat.WASM:
        # The linker itself defines these.
        return frozenset({"__stack_pointer", "__memory_base", "__table_base"})
    if target.object_format is ObjectFormat.COFF:
        if target.triple.endswith("-msvc"):
            return frozenset({"_fltused", "__chkstk"})
        is_x86 = target.architecture is Architecture.X86_64
        return frozenset({"___chkstk_ms" if is_x86 else "__chkstk"})
    return arithmetic_helpers(target)


def arithmetic_helpers(target: Target) -> frozenset[str]:
    """What LLVM calls for the instructions that the CPU lacks. libgcc and compiler-rt have each."""
    if target.is_thumb:
        return frozenset(_arm_helpers(target))
    return frozenset(_riscv_helpers(target) if target.architecture.is_riscv else ())


def _arm_helpers(target: Target) -> Iterator[str]:
    for dtype in target.facts.emulated_types:
        letter = "f" if dtype is DType.F32 else "d"
        yield from (f"__aeabi_{letter}{name}" for name in _ARM_OPERATIONS)
        yield from (f"__aeabi_{letter}cmp{name}" for name in _ARM_COMPARISONS)
        yield f"__aeabi_i2{letter}"
    if DType.F64 in target.facts.emulated_types:
        yield from ("__aeabi_f2d", "__aeabi_d2f")
    # These have only Thumb-1's multiplication, whose result is 32 bits wide.
    if is_thumb_1(target.enabled_features):
        yield "__aeabi_lmul"


def _riscv_helpers(target: Target) -> Iterator[str]:
    for dtype in target.facts.emulated_types:
        mode = "sf" if dtype is DType.F32 else "df"
        yield from (f"__{name}{mode}3" for name in _GCC_OPERATIONS)
        yield from (f"__{name}{mode}2" for name in _GCC_COMPARISONS)
        yield from (f"__fix{mode}si", f"__floatsi{mode}")
    if DType.F64 in target.facts.emulated_types:
        yield from ("__extendsfdf2", "__truncdfsf2")
    if "zmmul" not in target.enabled_features:
        yield "__muldi3"
        if target.architecture is Architecture.RISCV32:
            yield "__mulsi3"
