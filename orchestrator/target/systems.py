"""The systems that a triple may name."""

from dataclasses import dataclass

from orchestrator.target.model import Architecture

BARE_ENVIRONMENTS = ("elf", "eabi", "eabihf")
_64_BIT = (Architecture.X86_64, Architecture.AARCH64)


@dataclass(frozen=True)
class System:
    architectures: tuple[Architecture, ...]
    environments: tuple[str, ...] = ()
    vendor: str = "unknown"
    unversioned: str | None = None
    """What its name means without a version. clang would assume one that no linker serves."""
    unversioned_on_aarch64: str | None = None
    """Where the system came to AArch64 later than that."""


_ELF = System(
    (*_64_BIT, Architecture.ARM, Architecture.RISCV64, Architecture.RISCV32),
    (
        *("gnu", "gnueabi", "gnueabihf", "musl", "musleabi", "musleabihf"),
        *("android", "androideabi", *BARE_ENVIRONMENTS),
    ),
)
_MACOS = System(_64_BIT, vendor="apple", unversioned="macos10.14", unversioned_on_aarch64="macos11")
_WASM = System((Architecture.WASM32,))

SYSTEMS = {
    **dict.fromkeys(("linux", "freebsd", "netbsd", "openbsd", "none"), _ELF),
    **dict.fromkeys(("macos", "macosx", "darwin"), _MACOS),
    "ios": System(_64_BIT, ("simulator",), vendor="apple", unversioned="ios12"),
    "windows": System(_64_BIT, ("msvc", "gnu"), vendor="pc"),
    **dict.fromkeys(("unknown", "wasi", "wasip", "emscripten"), _WASM),
}


def without_version(part: str) -> str:
    return part.rstrip("0123456789.")
