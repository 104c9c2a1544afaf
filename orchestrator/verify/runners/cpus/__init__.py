"""What a CPU must have to run a target's code, and the weakest QEMU model that has it.

Each architecture has one module that fills in a `Family`.
"""

from orchestrator.target.model import Architecture, Target
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.cpus.aarch64 import AARCH64
from orchestrator.verify.runners.cpus.arm import ARM
from orchestrator.verify.runners.cpus.model import Family
from orchestrator.verify.runners.cpus.riscv import RISCV
from orchestrator.verify.runners.cpus.x86 import X86


def _no_qemu(target: Target) -> str:
    raise CannotRunError("QEMU does not run WebAssembly")


FAMILIES = {
    Architecture.X86_64: X86,
    Architecture.AARCH64: AARCH64,
    Architecture.ARM: ARM,
    Architecture.RISCV64: RISCV,
    Architecture.RISCV32: RISCV,
    Architecture.WASM32: Family(needed=lambda target: frozenset(), qemu_cpu=_no_qemu),
}


def needed_features(target: Target) -> frozenset[str]:
    """The target's features that LLVM may use for arithmetic.

    A CPU's name implies many more, which only intrinsics or operating systems use, and which
    virtual machines often hide.
    """
    return FAMILIES[target.architecture].needed(target)


def qemu_cpu(target: Target) -> str:
    """The `-cpu` value of the weakest model for the target, so that other instructions fault."""
    family = FAMILIES[target.architecture]
    if lacking := family.beyond_qemu(target):
        raise CannotRunError(f"QEMU does not emulate {name_features(lacking)}")
    return family.qemu_cpu(target)


def name_features(features: frozenset[str]) -> str:
    """A vector unit stands for all that come with it."""
    units = {"avx512f": "AVX-512", "avx": "AVX", "sve": "SVE", "v": "RVV"}
    return next((units[each] for each in units if each in features), ", ".join(sorted(features)))
