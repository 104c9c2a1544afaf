"""Embeds code that is already linked in the driver, at a fixed address."""

from collections.abc import Sequence

from orchestrator.binary.image import Image, Segment
from orchestrator.verify.link.parts import FUNCTION_TABLE, Driver, compile_driver

ADDRESS = 0x100_0000


def section_name(number: int) -> str:
    """The driver's section that holds this segment."""
    return f".image{number}"


def embed(driver: Driver, segments: Sequence[Segment], target_flags: Sequence[str]) -> list[str]:
    """Wraps the segments in an object. Returns ld.lld's arguments to put each at its address."""
    source, arguments = "", ["image.o"]
    for number, segment in enumerate(segments):
        name, section = f"image{number}", section_name(number)
        (driver.folder / name).write_bytes(segment.content)
        rights = "a"
        if segment.is_writable:
            rights += "w"
        if segment.is_executable:
            rights += "x"
        source += f'.section {section},"{rights}",%progbits\n.incbin "{name}"\n'
        arguments.append(f"--section-start={section}={segment.address:#x}")
    flags = (*target_flags, "-c", "-x", "assembler")
    driver.run_tool("clang", *flags, "-", "-o", "image.o", source=source)
    return arguments


def _by_rights(segments: Sequence[Segment]) -> list[Segment]:
    """Merges the segments into an executable one and a writable one.

    With large pages, several segments would share a page and all get the last one's permissions. So
    all before the first writable segment are merged, and so are the rest.
    """
    count = next((n for n, each in enumerate(segments) if each.is_writable), len(segments))
    joined = []
    for group, is_writable in ((segments[:count], False), (segments[count:], True)):
        if group:
            start, content = group[0].address, bytearray()
            for each in group:
                content = content.ljust(each.address - start, b"\0") + each.content
            joined.append(Segment(start, content, is_writable, is_executable=not is_writable))
    return joined


def link_around(driver: Driver, image: Image) -> None:
    """Links a Linux driver around the image of another system's library."""
    flags = [f"--target={driver.target.architecture}-linux-gnu"]
    inputs = (*compile_driver(driver, flags), *embed(driver, _by_rights(image.segments), flags))
    table = f"--defsym={FUNCTION_TABLE}={image.exported:#x}"
    driver.run_tool("ld.lld", "-static", table, "-o", driver.path.name, *inputs)
