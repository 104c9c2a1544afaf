"""What CMake and pkg-config read to find a library. Every path is relative to the file itself."""

import re

from orchestrator import names
from orchestrator.bindings.header import template
from orchestrator.manifest import Manifest
from orchestrator.target.model import ObjectFormat

# 1.2, v1.2.0 and 1.2.0-rc1 have a number that CMake can compare; `nightly` and `3f9c2e1` have none.
_NUMBERED = re.compile(r"v?(?P<number>(?P<major>\d+)(\.\d+){0,3})(?P<suffix>[-+_.].*)?")
# The values of CMAKE_SYSTEM_NAME that link one format only. Others, such as Generic, may link any.
_SYSTEMS = {
    ObjectFormat.ELF: "Linux|Android|FreeBSD|NetBSD|OpenBSD",
    ObjectFormat.MACHO: "Darwin|iOS|tvOS|watchOS|visionOS",
    ObjectFormat.COFF: "Windows|WindowsStore|CYGWIN|MSYS",
    ObjectFormat.WASM: "Emscripten|WASI",
}


def cmake_package(build: Manifest, include: str = ".", lib: str = ".") -> dict[str, str]:
    """The text of each file, by its name.

    `include` and `lib` are the paths from these files to the headers and to the library.
    """
    name, version = build.recipe_name, names.version(build.version)
    architecture = build.target.triple.partition("-")[0]
    return {
        f"{name}Config.cmake": template("config.cmake.j2").render(
            name=name, build=build, include=include, lib=lib
        ),
        f"{name}ConfigVersion.cmake": template("version.cmake.j2").render(
            build=build,
            version=version,
            numbered=_NUMBERED.fullmatch(version),
            pointer_bytes=8 if "64" in architecture else 4,
            other_systems=[
                systems
                for form, systems in _SYSTEMS.items()
                if form is not build.target.object_format
            ],
        ),
    }


def pkg_config(build: Manifest) -> str:
    """The text of the `.pc` file, whose paths assume that it is in lib/pkgconfig/."""
    return template("library.pc.j2").render(build=build, version=names.version(build.version))
