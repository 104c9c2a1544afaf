"""What a target's ABI makes an object ask of the user's toolchain."""

from orchestrator.dtypes import DType
from orchestrator.target.model import Architecture, ObjectFormat, Target

_DOUBLE_ARITHMETIC = frozenset(
    f"__aeabi_{operation}"
    for operation in (
        *("dadd", "dsub", "dmul", "ddiv"),
        *("dcmpeq", "dcmplt", "dcmple", "dcmpge", "dcmpgt", "dcmpun"),
        *("f2d", "d2f", "i2d", "d2iz"),
    )
)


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
    return _DOUBLE_ARITHMETIC if DType.F64 in target.facts.emulated_types else frozenset()
