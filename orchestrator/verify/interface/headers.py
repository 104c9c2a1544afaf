"""Copies a build's headers to a temporary folder, and compiles checks against them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from orchestrator import toolchain
from orchestrator.errors import BuildError
from orchestrator.manifest import Manifest, ProgramRecord
from orchestrator.target.model import Target
from orchestrator.target.probe import clang_flags
from orchestrator.verify.files import header_files

C = ("-x", "c", "-std=c99", "-Werror=strict-prototypes")
CPP = ("-x", "c++", "-std=c++11", "-fno-exceptions", "-fno-rtti")

_FLAGS = ("-ffreestanding", "-nostdinc", "-fno-caret-diagnostics", "-ferror-limit=1")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
# There is no C library to compile against. This is all of stdio.h that a profiled class uses.
_STDIO = """
typedef struct __orch_file FILE;
extern FILE *stdout;
int fprintf(FILE *, const char *, ...);
int fputc(int, FILE *);
"""


class CheckLine(NamedTuple):
    """A line of C or C++ that compiles only if the header is right."""

    code: str
    complaint: str
    """What is wrong with the header if the line does not compile."""


@dataclass(frozen=True)
class Headers:
    manifest: Manifest
    target: Target
    files: Mapping[str, bytes]
    folder: Path

    @classmethod
    def unpack(
        cls, files: Mapping[str, bytes], manifest: Manifest, target: Target, folder: Path
    ) -> Self:
        own = {name: files[name] for name in header_files(manifest)}
        if manifest.programs:
            own[manifest.metadata_file] = files[manifest.metadata_file]
        for name in header_files(manifest):
            (folder / name).write_bytes(own[name])
        (folder / "system").mkdir()
        (folder / "system" / "stdio.h").write_text(_STDIO, "ascii")
        return cls(manifest, target, own, folder)

    @property
    def c_file(self) -> str:
        return header_files(self.manifest)[0]

    @property
    def cpp_file(self) -> str:
        return header_files(self.manifest)[1]

    def code(self, name: str) -> str:
        """The header without its comments."""
        return _COMMENT.sub(" ", self.files[name].decode(errors="replace"))

    def class_code(self, program: ProgramRecord) -> str:
        """The source of the program's class. It is found by its call, as names may repeat."""
        return next((each for each in self._classes if f" ::{program.symbol}(" in each), "")

    def has_shape(self, program: ProgramRecord) -> bool:
        """Whether the program should have shape metadata.

        The manifest does not say. So if either the header or the library has it, both must.
        """
        symbol = f"{program.symbol}_program_shape"
        metadata = self.files[self.manifest.metadata_file]
        return symbol in self._data_names or bool(re.search(rf"\0_?{symbol}\0".encode(), metadata))

    def data_of(self, program: ProgramRecord) -> list[str]:
        """The symbols of the program's metadata."""
        names = [f"{program.symbol}_program_shape"] if self.has_shape(program) else []
        if program.counters is not None:
            names.append(f"{program.symbol}_profile_printer_data")
        return names

    @cached_property
    def _classes(self) -> list[str]:
        return re.findall(r"^class .*?^};", self.code(self.cpp_file), re.DOTALL | re.MULTILINE)

    @cached_property
    def _data_names(self) -> set[str]:
        return set(re.findall(r"\bstruct\s+\w+\s+(\w+)\s*;", self.code(self.c_file)))

    def compile(self, header: str, lines: Sequence[CheckLine], *flags: str) -> str:
        """The compiler's output for a file that includes `header` and goes on with `lines`."""
        source = "\n".join([f'#include "{header}"', "#line 1", *(line.code for line in lines), ""])
        includes = ("-I.", "-isystem./system", f"-isystem{toolchain.FREESTANDING_HEADERS}")
        arguments = (*clang_flags(self.target), *_FLAGS, *includes, *flags, "-")
        try:
            return toolchain.run("clang", *arguments, folder=self.folder, source=source).stdout
        except toolchain.ToolError as error:
            first = error.first_error
            place = re.match(r"<stdin>:(\d+):", first)
            if place and 0 < int(place[1]) <= len(lines):
                raise BuildError(f"{header} {lines[int(place[1]) - 1].complaint}") from None
            raise BuildError(f"{header} does not compile: {first.removeprefix('./')}") from None


def literal(text: str) -> str:
    """A C string with every byte escaped."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="replace")) + '"'
