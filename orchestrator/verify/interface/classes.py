"""Checks that each C++ class has its program's sizes, and gives the C function the right buffers.

For each program, a generated *probe* function makes an object, calls its members and writes out the
results. The probes form a library of their own, in which each C function is a stub that only
records its arguments.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from struct import iter_unpack
from typing import NamedTuple, Self

from orchestrator import toolchain
from orchestrator.codegen.formats import format_of
from orchestrator.errors import BuildError
from orchestrator.ir.strides import tight_strides
from orchestrator.manifest import PortRecord, ProgramRecord
from orchestrator.names import PACK_SUFFIX, RESET_SUFFIX
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report
from orchestrator.verify.interface.declarations import (
    program_prototype,
    program_prototypes,
    scale_literals,
)
from orchestrator.verify.interface.headers import CPP, CheckLine, Headers, literal

_OBJECT_OFFSET = 8
"""The object's offset in its page. `new` promises no more alignment than this."""
_WORDS_PER_FUNCTION = 32
"""A probe is split into lambdas of this length, since long functions compile slowly."""
_STACK_BYTES = 1 << 14
_POISON = b"\xa5" * 8
# With `-meabi gnu`, ARM code too calls memset by that name. Apple's calls bzero.
_FLAGS = ("-O0", "-fno-stack-protector", "-fvisibility=hidden", "-meabi", "gnu")
_PRELUDE = """
template <bool value> bool __orch_constant() { return value; }
struct __orch_place { void *address; };
inline void *operator new(size_t, __orch_place place) { return place.address; }
extern "C" void *memset(void *start, int value, size_t size) {
    char *at = (char *)start;
    for (; size && (uintptr_t)at % 8; size--) *at++ = value;
    uint64_t word = (uint8_t)value;
    word |= word << 8, word |= word << 16, word |= word << 32;
    for (; size >= 8; size -= 8, at += 8) *(uint64_t *)at = word;
    while (size--) *at++ = value;
    return start;
}
extern "C" void bzero(void *start, size_t size) { memset(start, 0, size); }
"""


class Region(NamedTuple):
    """The buffer that the C function needs for one parameter."""

    name: str
    size: int
    alignment: int


@dataclass(frozen=True)
class ClassProbes:
    library: bytes
    symbols: Sequence[str]
    subjects: Sequence[Subject]

    @classmethod
    def of(cls, headers: Headers) -> Self:
        """Raises a BuildError if the header does not compile, or lacks a member."""
        programs, target = headers.manifest.programs, headers.target
        probes = [_Probe(each, dict(_claims(headers, each))) for each in programs]
        lines = [CheckLine(code, "does not compile") for code in _PRELUDE.splitlines()]
        for probe in probes:
            lines += [*_stubs(headers, probe.program), *probe.source()]
        flags = [*CPP, *_FLAGS]
        if target.is_position_independent:
            flags.append("-fPIC")
        headers.compile(headers.cpp_file, lines, *flags, "-c", "-o", "probes.o")
        kind = f"--format={format_of(target.triple).archive}"
        toolchain.run("ar", kind, "rcsD", "probes.a", "probes.o", folder=headers.folder)
        return cls(
            (headers.folder / "probes.a").read_bytes(),
            [probe.symbol for probe in probes],
            [probe.subject(headers.cpp_file, number) for number, probe in enumerate(probes)],
        )


@dataclass(frozen=True)
class _Probe:
    """Writes out a word for each claim, then the offset of each region, then the object's size."""

    program: ProgramRecord
    claims: dict[str, str]
    """Maps each C++ expression that must be true to the message for when it is not."""

    @property
    def symbol(self) -> str:
        return f"__orch_probe_{self.program.symbol}"

    @property
    def room_bytes(self) -> int:
        """More than any object needs for its regions, their padding and its own members."""
        return sum(region.size + -region.size % 8 + 128 for region in _regions(self.program)) + 1024

    def source(self) -> Iterator[CheckLine]:
        name = self.program.cpp_class
        if not re.fullmatch(r"\w+(::\w+)*", name, re.ASCII):
            raise BuildError(f"the manifest's class {name!r} is no C++ name")
        setup = (
            f'extern "C" void {self.symbol}(char *room, int64_t *words) {{',
            f"auto &object = *new (__orch_place{{room}}) ::{name};",
            "const auto &constant = object;",
            f"using __orch_class = ::{name};",
            f"const void **given = {_record_of(self.program.symbol)};",
        )
        yield from (CheckLine(code, f"has no class {name}") for code in setup)
        fits = f'static_assert(sizeof object <= {self.room_bytes}, "");'
        yield CheckLine(fits, f"makes {name} far larger than its buffers")
        starts = (f"(const char *){each} - room" for each in _given(self.program))
        expressions = [*self.claims, *starts, "sizeof object"]
        for first in range(0, len(expressions), _WORDS_PER_FUNCTION):
            yield CheckLine("[&] {", "does not compile")
            for each in expressions[first : first + _WORDS_PER_FUNCTION]:
                yield CheckLine(f"*words++ = {each};", f"does not let {name} evaluate {each}")
            yield CheckLine("}();", "does not compile")
        yield CheckLine("}", "does not compile")

    def subject(self, header: str, function: int) -> Subject:
        def trials() -> Iterator[Trial]:
            count = len(self.claims) + len(_given(self.program)) + 1
            room = DriverBuffer("object", _POISON * (self.room_bytes // 8), _POISON, _OBJECT_OFFSET)
            words = DriverBuffer("words", _POISON * count, _POISON, 0)
            call = DriverCall(function, (room.name, words.name))
            case = Case((room, words), (call,), 4 * self.room_bytes, _STACK_BYTES)
            yield Trial(f"a class of {header}", case, self._wrong_answer)

        return Subject(self.program.cpp_class, trials)

    def _wrong_answer(self, report: Report, _: Sequence[int]) -> str | None:
        *words, object_bytes = (word for (word,) in iter_unpack("<q", report.contents["words"]))
        for complaint, holds in zip(self.claims.values(), words, strict=False):
            if holds != 1:
                return complaint
        placed = zip(words[len(self.claims) :], _regions(self.program), strict=True)
        return next(_misplaced(list(placed), object_bytes), None)


def _given(program: ProgramRecord) -> list[str]:
    """C++ expressions for the pointers that the stub of its own function has recorded."""
    parameters = program_prototype(program).parameters
    return [f"given[{index}]" for index, each in enumerate(parameters) if each.type.endswith("*")]


def _record_of(symbol: str) -> str:
    return f"__orch_given_{symbol}"


def _stubs(headers: Headers, program: ProgramRecord) -> Iterator[CheckLine]:
    """Definitions of the functions and the data that the class takes from the real library."""
    for symbol, parameters, _ in program_prototypes(program):
        given, indices = _record_of(symbol), range(len(parameters))
        declared = ", ".join(f"{parameters[index].type} p{index}" for index in indices)
        noting = " ".join(f"{given}[{index}] = (const void *)p{index};" for index in indices)
        complaint = f"does not leave {symbol} to the library"
        yield CheckLine(f"static const void *{given}[{len(parameters)}];", complaint)
        yield CheckLine(f'extern "C" void {symbol}({declared}) {{ {noting} }}', complaint)
    for name in headers.data_of(program):
        definition = f'extern "C" decltype({name}) {name} = {{}};'
        yield CheckLine(definition, f"does not leave {program.symbol} to the library")


def _memory_claims(program: ProgramRecord) -> Iterator[tuple[str, str]]:
    """That the members for state, weights and frames hand on the same memory as `Run()`."""
    parameters, ports = (
        program_prototype(program).parameters,
        len([*program.arguments, *program.results]),
    )
    first = ports + program.is_stream
    given = {each.name: f"given[{first + n}]" for n, each in enumerate(program.memories)}
    if program.weights:
        pack = _record_of(program.symbol + PACK_SUFFIX)
        yield f"{pack}[0] == room && {pack}[1] == {given['weights']}", "has the wrong SetWeights()"
        count = sum(prod(each.shape) for each in program.weights)
        yield f"object.num_weights() == {count}", "has the wrong num_weights()"
    if program.state is not None:
        reset = _record_of(program.symbol + RESET_SUFFIX)
        is_same = " && ".join(f"{reset}[{n}] == {each}" for n, each in enumerate(given.values()))
        yield is_same, "does not reset its state before the first call"
        yield f"({reset}[0] = nullptr, object.Reset(), {is_same})", "has the wrong Reset()"
        yield f"object.state_data() == {given['state']}", "has the wrong state_data()"
        yield f"object.state_size() == {program.state_bytes}", "has the wrong state_size()"
    if program.is_stream:
        yield f"(size_t)given[{ports}] == 1", "does not run one frame"
        own = [f"({parameters[n].type})(room + {n})" for n in range(ports)]
        tests = [f"object.Run({', '.join(own)}, 7)", f"(size_t)given[{ports}] == 7", is_same]
        tests += [f"given[{n}] == {each}" for n, each in enumerate(own)]
        yield " && ".join([*tests, "object.Run()"]), "has the wrong Run() for many frames"


def _claims(headers: Headers, program: ProgramRecord) -> Iterator[tuple[str, str]]:
    """Pairs of an expression that must be true and its failure message, in evaluation order."""
    symbol, given = program.symbol, _given(program)
    if program.weights:
        yield "!object.Run()", "runs without weights"
        flat = f"(const {program.weights[0].dtype.c_name} *)room"
        yield f"(object.SetWeights({flat}), true)", "has no SetWeights()"
    yield "object.Run()", "does not run"
    yield from _memory_claims(program)
    for member, ports in (("args", program.arguments), ("results", program.results)):
        claim = f"object.num_{member}() == {len(ports)}"
        yield claim, f"does not have {len(ports)} {member}"
    shape = f"&::{symbol}_program_shape" if headers.has_shape(program) else "nullptr"
    yield f"object.ProgramShape() == {shape}", "has the wrong ProgramShape()"
    if program.counters is not None:
        yield f"object.profile_counters() == {given[-1]}", "has the wrong profile_counters()"

    code, pointers = headers.class_code(program), iter(given)
    for role, ports in (("arg", program.arguments), ("result", program.results)):
        names = [port.name for port in ports]
        for index, (port, pointer) in enumerate(zip(ports, pointers, strict=False)):
            size = prod(port.shape) * port.dtype.size
            for member, value in ((f"{role}_size", size), (f"{role}_data", pointer)):
                yield f"object.{member}({index}) == {value}", f"has the wrong {member}({index})"
            yield from _accessor_claims(f"{role}{index}", port, pointer, has_elements=True)
            if names.count(port.name) > 1:
                continue
            lookup = f"Lookup{role.title()}Index"
            claim = f"object.{lookup}({literal(port.name)})"
            claim += f" == (object.HasNameIndices() ? {index} : -1)"
            yield claim, f"has the wrong {lookup}({port.name!r})"
            # Named accessors are checked only if the C++ name is the port's name, unchanged.
            stem = f"{role}_{port.name}"
            if port.name.isidentifier() and f"size_t {stem}_count()" in code:
                yield from _accessor_claims(stem, port, pointer, f"&{stem}(" in code)


def _accessor_claims(
    stem: str, port: PortRecord, pointer: str, has_elements: bool
) -> Iterator[tuple[str, str]]:
    elements = prod(port.shape)
    first = f"(const {port.dtype.c_name} *){pointer}"
    values = {
        f"{stem}_count()": str(elements),
        f"{stem}_size()": str(elements * port.dtype.size),
        f"{stem}_data()": first,
    }
    for member, value in values.items():
        for each in ("object", "constant"):
            yield f"{each}.{member} == {value}", f"has the wrong {member}"
    for member, value in zip(("scale", "zero_point"), scale_literals(port), strict=False):
        # As a constant, since a probe has no routines for floats.
        claim = f"__orch_constant<__orch_class::{stem}_{member}() == {value}>()"
        yield claim, f"has the wrong {stem}_{member}()"
    if has_elements:
        strides, axes = tight_strides(tuple(port.shape)), range(len(port.shape))
        # Check the last element, and the last along each single axis.
        for far in (axes, *([axis] for axis in axes)):
            place = [port.shape[axis] - 1 if axis in far else 0 for axis in axes]
            offset = sum(index * stride for index, stride in zip(place, strides, strict=True))
            member = f"{stem}({', '.join(map(str, place))})"
            for each in ("object", "constant"):
                yield f"&{each}.{member} == {first} + {offset}", f"has the wrong {member}"


def _regions(program: ProgramRecord) -> Iterator[Region]:
    for port in (*program.arguments, *program.results):
        yield Region(repr(port.name), prod(port.shape) * port.dtype.size, port.dtype.size)
    for name, size, alignment in program.memories:
        yield Region(f"the {name}", size, alignment)
    if program.counters is not None:
        yield Region("the counters", 8 * len(program.counters), 8)


def _misplaced(placed: list[tuple[int, Region]], object_bytes: int) -> Iterator[str]:
    """Messages for regions that lie outside the object, are misaligned or overlap."""
    used = sorted((start, region) for start, region in placed if region.size)
    for start, region in used:
        if start < 0 or start + region.size > object_bytes:
            yield f"has no room for {region.name}"
        if (_OBJECT_OFFSET + start) % max(region.alignment, 1):
            yield f"does not align {region.name} to {region.alignment} bytes"
    for (start, region), (next_start, next_region) in pairwise(used):
        if start + region.size > next_start:
            yield f"lays {next_region.name} over {region.name}"
