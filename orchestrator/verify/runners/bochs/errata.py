"""Declines code that Bochs is known to run wrongly. kernel/errata.h has what can be mended."""

import re

from orchestrator.verify.runners.base import CannotRunError, Job

# Its VEX and its EVEX prefix, each with the opcode map 0F3A, W1 and 66, and then its opcode.
_GF2P8AFFINEQB = re.compile(
    rb"(?:\xc4[%s][%s]|\x62[%s][%s].)\xce"
    % tuple(
        re.escape(bytes(byte for byte in range(256) if byte & mask == value))
        for mask, value in ((0x1F, 0x03), (0x83, 0x81), (0x07, 0x03), (0x87, 0x85))
    ),
    re.DOTALL,
)


def require_sound_emulation(job: Job) -> None:
    """Raises CannotRunError if the driver has `vgf2p8affineqb`, with which LLVM shifts bytes."""
    if "gfni" not in job.target.enabled_features:
        return
    from orchestrator.binary.image import elf_load_map  # lief is slow to import

    with job.driver.open("rb") as driver:
        for segment in elf_load_map(job.driver)[1]:
            driver.seek(segment["file_offset"])
            if segment["is_executable"] and _GF2P8AFFINEQB.search(
                driver.read(segment["file_bytes"])
            ):
                raise CannotRunError(
                    "the code has vgf2p8affineqb, which Bochs gets wrong; "
                    "add -gfni to the target's features, or verify on a CPU that has it"
                )
