"""What a CPU must have to run a target's code, and the weakest QEMU model that has it."""

from orchestrator.target import cpuid, riscv
from orchestrator.target.model import Architecture, Target
from orchestrator.verify.runners.base import CannotRunError

# LLVM's name to QEMU's, for the features in `cpuid` that QEMU emulates.
_X86_FLAGS = {"sse3": "pni", "sahf": "lahf-lm", "bmi": "bmi1", "lzcnt": "abm"}
_X86_FLAGS |= {name: name for name in ("ssse3", "sse4.1", "sse4.2", "sse4a", "popcnt", "movbe")}
_X86_FLAGS |= {name: name for name in ("avx", "avx2", "fma", "f16c", "bmi2", "adx")}
_RISCV_FLAGS = ("m", "c", "f", "d", "v", "zba", "zbb", "zbs", "zbkb")
_AARCH64_NOT_EMULATED = {"cssc", "sve2p1"}


def needed_features(target: Target) -> frozenset[str]:
    """The target's features that LLVM may use for arithmetic.

    A CPU's name implies many more, which only intrinsics or operating systems use, and which
    virtual machines often hide.
    """
    features = target.enabled_features
    match target.architecture:
        case Architecture.X86_64:
            return cpuid.tested_features(target).union(cpuid.untestable_features(target))
        case Architecture.AARCH64:
            return features & {"fp-armv8", "neon", "sve", "sve2"} | _not_emulated(target)
        case Architecture.ARM:
            return features & {"neon", "vfp3", "vfp4", "hwdiv-arm", "fp-armv8"}
        case Architecture.RISCV64 | Architecture.RISCV32:
            return riscv.used_extensions(features)
        case Architecture.WASM32:
            return frozenset()


def qemu_cpu(target: Target) -> str:
    """The `-cpu` value of the weakest model for the target, so that other instructions fault."""
    if lacking := _not_emulated(target):
        raise CannotRunError(f"QEMU does not emulate {name_features(lacking)}")
    features = target.enabled_features
    match target.architecture:
        case Architecture.X86_64:
            flags = (f"{q}={'on' if f in features else 'off'}" for f, q in _X86_FLAGS.items())
            saves_state = f"xsave={'on' if cpuid.xcr0_mask(target) else 'off'}"
            # Without `enforce`, QEMU only warns of a feature that it lacks.
            return ",".join(["qemu64", *flags, saves_state, "enforce"])
        case Architecture.AARCH64:
            if target.sve_vector_bits:
                return f"max,sve-default-vector-length={target.sve_vector_bits // 8}"
            if "v8.3a" in features:
                return "max,sve=off"
            return "cortex-a76" if features & {"v8.1a", "dotprod"} else "cortex-a53"
        case Architecture.RISCV64 | Architecture.RISCV32:
            flags = (f"{name}={'on' if name in features else 'off'}" for name in _RISCV_FLAGS)
            model = ",".join([f"rv{8 * target.architecture.pointer_bytes}", *flags])
            return (
                f"{model},vext_spec=v1.0,vlen={riscv.vector_length(features)}"
                if "v" in features
                else model
            )
        case Architecture.WASM32:
            raise CannotRunError("QEMU does not run WebAssembly")
        case Architecture.ARM if target.is_thumb:
            raise CannotRunError("QEMU's user mode does not run Cortex-M")
        case Architecture.ARM:
            if "fp-armv8d16" in features:
                return "max"
            model = "cortex-a7" if features & {"vfp4d16", "hwdiv-arm"} else "cortex-a9"
            return model if "neon" in features else f"{model},neon=off"


def name_features(features: frozenset[str]) -> str:
    if "avx512f" in features:
        return "AVX-512"
    return "AVX" if "avx" in features else ", ".join(sorted(features))


def _not_emulated(target: Target) -> frozenset[str]:
    features = target.enabled_features
    if target.architecture is Architecture.X86_64:
        return needed_features(target).difference(_X86_FLAGS)
    if target.architecture.is_riscv:
        return needed_features(target).difference(_RISCV_FLAGS)
    return features & _AARCH64_NOT_EMULATED
