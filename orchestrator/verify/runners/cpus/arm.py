"""32-bit ARM CPUs."""

from orchestrator.target.model import Target
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.cpus.model import Family

_USED = {"neon", "vfp3", "vfp4", "hwdiv-arm", "fp-armv8"}


def _qemu_cpu(target: Target) -> str:
    features = target.enabled_features
    if target.is_thumb:
        raise CannotRunError("QEMU's user mode does not run Cortex-M")
    if "fp-armv8d16" in features:
        return "max"
    model = "cortex-a7" if features & {"vfp4d16", "hwdiv-arm"} else "cortex-a9"
    return model if "neon" in features else f"{model},neon=off"


ARM = Family(needed=lambda target: target.enabled_features & _USED, qemu_cpu=_qemu_cpu)
