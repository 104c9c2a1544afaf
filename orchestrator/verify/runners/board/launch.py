"""Says which targets run on the board, and how QEMU starts it."""

from pathlib import Path

from orchestrator import toolchain
from orchestrator.target.model import Target
from orchestrator.verify.runners.base import Job
from orchestrator.verify.runners.launch import Launch

QEMU_SYSTEM, BOARD = "qemu-system-arm", "mps3-an547"
DDR_ADDRESS = 0x6000_0000
"""The board's 2 GB of memory start here, so the driver must be linked for this address."""

_FIRMWARE = "firmware"
_SOURCE = Path(__file__).with_name("firmware.c")
_SCRIPT = Path(__file__).with_name("firmware.ld")
# Without a floating-point unit, the firmware cannot disturb the driver's registers or flags.
_CPU = ("--target=thumbv8m.main-none-eabi", "-mcpu=cortex-m33", "-mfloat-abi=soft")
_ARGUMENTS = (
    *("-M", BOARD, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none"),
    *("-semihosting-config", "enable=on,target=native"),
    # Each instruction takes 8 ns of the board's time, so a busy host does not look like a hang.
    *("-icount", "shift=3"),
    *("-kernel", _FIRMWARE),
)


def runs_on_board(target: Target) -> bool:
    """Whether it is one of the Cortex-Ms that unicorn lacks. The M55 has all that they use."""
    features = target.enabled_features
    return "armv8.1-m.main" in features or {"armv8-m.main", "fp64"} <= features


def board_launch(job: Job) -> Launch:
    folder = job.driver.parent
    settings = {
        "DRIVER_FILE": f'"{job.driver.name}"',
        "CASES_FILE": f'"{job.cases.name}"',
        "DDR_ADDRESS": f"{DDR_ADDRESS:#x}u",
        "TRAPS_UNALIGNED": int(job.target.facts.needs_aligned_access),
    }
    flags = [*_CPU, "-O1", "-ffreestanding", *(f"-D{k}={v}" for k, v in settings.items())]
    toolchain.run("clang", *flags, "-c", _SOURCE, "-o", "firmware.o", folder=folder)
    toolchain.run("ld.lld", "--script", _SCRIPT, "-o", _FIRMWARE, "firmware.o", folder=folder)
    files = (folder / _FIRMWARE, job.driver, job.cases)
    return Launch(QEMU_SYSTEM, _ARGUMENTS, files, 2 * job.case_bytes + job.driver.stat().st_size)
