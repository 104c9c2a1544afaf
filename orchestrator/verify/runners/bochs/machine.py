"""Writes the files that Bochs starts from: its settings, the kernel's ROM, and the RAM's image."""

import functools
import shutil
import struct
import tempfile
from pathlib import Path

from orchestrator import toolchain
from orchestrator.verify.runners.base import CannotRunError, Job
from orchestrator.verify.runners.bochs.errata import require_sound_emulation
from orchestrator.verify.runners.bochs.models import bochs_model
from orchestrator.verify.runners.launch import Launch

PROGRAM = "bochs"
_SCRIPT = Path(__file__).with_name("run.sh")
_KERNEL = Path(__file__).with_name("kernel")
_C_FLAGS = (
    *("-O1", "-ffreestanding", "-fno-pic", "-fno-stack-protector", "-fno-strict-aliasing"),
    *("-mcmodel=kernel", "-mno-red-zone", "-mgeneral-regs-only"),
)
_IMAGE_ADDRESS = 2 << 20
_IMAGE_HEADER = struct.Struct("<3Q")
"""`Image` in kernel.c."""
_MOST_MEGABYTES = 2048
_SPARE_MEGABYTES = 128
"""For the stacks and the page tables. Memory that is never touched costs nothing."""
_INSTRUCTIONS_PER_SECOND = 20_000_000
"""The guest's clock counts instructions, so a busy host never looks like a hang."""
_SETTINGS = """\
cpu: model={model}, ips={ips}, reset_on_triple_fault=0
memory: guest={megabytes}, host={megabytes}
clock: sync=none, time0=946684800
romimage: file=rom
vgaromimage: file=vga-rom
optramimage1: file=image, address={address:#x}
display_library: term
vga: extension=none, update_freq=1, realtime=0
pci: enabled=0
ata0: enabled=0
ata1: enabled=0
plugin_ctrl: iodebug=1, biosdev=1, speaker=0, serial=0, parallel=0, gameport=0
sound: driver=dummy
log: -
logprefix: %d
panic: action=fatal
error: action=ignore
info: action=ignore
"""


def bochs_launch(job: Job) -> Launch:
    require_sound_emulation(job)
    folder, driver_bytes = job.driver.parent, job.driver.stat().st_size
    end = _IMAGE_ADDRESS + _IMAGE_HEADER.size + driver_bytes + job.cases.stat().st_size
    if (end + driver_bytes) >> 20 >= _MOST_MEGABYTES:
        raise CannotRunError(f"the cases do not fit in the {_MOST_MEGABYTES} MB that Bochs has")
    wanted = ((end + driver_bytes + 2 * job.case_bytes) >> 20) + _SPARE_MEGABYTES
    megabytes = min(wanted, _MOST_MEGABYTES)
    with (folder / "image").open("wb") as image:
        image.write(_IMAGE_HEADER.pack(end, megabytes << 20, driver_bytes))
        for path in (job.driver, job.cases):
            with path.open("rb") as part:
                shutil.copyfileobj(part, image)
    settings = _SETTINGS.format(
        model=bochs_model(job.target),
        ips=_INSTRUCTIONS_PER_SECOND,
        megabytes=megabytes,
        address=_IMAGE_ADDRESS,
    )
    contents = {
        "bochsrc": settings.encode(),
        "rom": _rom(),
        "vga-rom": bytes(512),  # Bochs insists on one, though nothing runs it.
        _SCRIPT.name: _SCRIPT.read_text("utf-8").encode(),  # Without a Windows checkout's \r.
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    files = tuple(folder / name for name in (*contents, "image"))
    return Launch(PROGRAM, (), files, megabytes << 20, wrapper=("/bin/sh", _SCRIPT.name))


@functools.cache
def _rom() -> bytes:
    address = f"IMAGE_ADDRESS={_IMAGE_ADDRESS}"
    flags = ("--target=x86_64-linux-gnu", f"-D{address}")
    layout = (f"--defsym={address}", "-T", _KERNEL / "rom.ld", "--entry=0")
    with tempfile.TemporaryDirectory(prefix="orch-rom-") as name:
        run = functools.partial(toolchain.run, folder=Path(name))
        try:
            run("clang", *flags, "-c", _KERNEL / "entry.S", "-o", "entry.o")
            run("clang", *flags, *_C_FLAGS, "-c", _KERNEL / "kernel.c", "-o", "kernel.o")
            run("ld.lld", *layout, "--oformat=binary", "-o", "rom", "entry.o", "kernel.o")
        except toolchain.ToolError as error:
            raise CannotRunError(f"cannot make the ROM: {error.first_error}") from error
        return Path(name, "rom").read_bytes()
