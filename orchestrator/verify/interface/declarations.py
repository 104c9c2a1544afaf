"""Checks that the C header's prototypes and macros match the way the trials call the code."""

import re
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from orchestrator.errors import BuildError
from orchestrator.kernels.spec import Spec, load_spec
from orchestrator.manifest import Manifest, PortRecord, ProgramRecord
from orchestrator.names import PACK_SUFFIX, RESET_SUFFIX, scale_macros
from orchestrator.target.variants import name_symbol
from orchestrator.verify.interface.headers import CPP, C, CheckLine, Headers, literal

# __ORCH_SPELL(name) is what the preprocessor makes of `name`, as a string.
_SPELLING = [
    CheckLine(f"#define {definition}", "does not compile")
    for definition in ("__ORCH_QUOTE(...) #__VA_ARGS__", "__ORCH_SPELL(name) __ORCH_QUOTE(name)")
]


class CParameter(NamedTuple):
    type: str
    name: str


class Prototype(NamedTuple):
    symbol: str
    parameters: Sequence[CParameter]
    returns: str = "void"

    @property
    def types(self) -> str:
        return ", ".join(each.type for each in self.parameters) or "void"


def check_declarations(headers: Headers) -> None:
    """Compiles the checks as C and as C++, since a header can differ between the two."""
    functions = list(_functions(headers.manifest))
    facts = [*_SPELLING, *map(_is_declared, functions), *_macros(headers.manifest), *_data(headers)]
    for language, linkage in ((C, ""), (CPP, 'extern "C" ')):
        own = (_is_left_to_the_library(each, linkage) for each in functions)
        headers.compile(headers.c_file, [*facts, *own], *language, "-fsyntax-only")
    _check_parameter_order(headers, functions)


def program_prototype(program: ProgramRecord) -> Prototype:
    parameters = [
        *(CParameter(f"const {port.dtype.c_name} *", port.name) for port in program.arguments),
        *(CParameter(f"{port.dtype.c_name} *", port.name) for port in program.results),
        *[CParameter("size_t", "frames")] * program.is_stream,
        *_memory_parameters(program),
    ]
    if program.counters is not None:
        parameters.append(CParameter("uint64_t *", "counters"))
    return Prototype(program.symbol, parameters)


def program_prototypes(program: ProgramRecord) -> Iterator[Prototype]:
    """That of its own function, and then those of any reset and pack."""
    yield program_prototype(program)
    if program.state is not None:
        yield Prototype(program.symbol + RESET_SUFFIX, _memory_parameters(program))
    if program.weights:
        flat = CParameter(f"const {program.weights[0].dtype.c_name} *", "flat")
        yield Prototype(program.symbol + PACK_SUFFIX, [flat, CParameter("void *", "weights")])


def _memory_parameters(program: ProgramRecord) -> list[CParameter]:
    names = (each.name for each in program.memories)
    return [CParameter("const void *" if name == "weights" else "void *", name) for name in names]


def _functions(manifest: Manifest) -> Iterator[Prototype]:
    yield Prototype(name_symbol(manifest.recipe_name), [], "const char *")
    by_name = {}
    for kernel in manifest.kernels:
        spec = load_spec(kernel.spec)
        by_name[kernel.name] = Prototype(kernel.symbol, _kernel_parameters(spec))
        yield by_name[kernel.name]
        if spec.packed_b_bytes:
            pointer = f"{spec.dtype.c_name} *"
            parameters = [CParameter(f"const {pointer}", "b"), CParameter(pointer, "packed")]
            yield Prototype(f"{kernel.symbol}_pack_b", parameters)
    for lookup in manifest.lookups:
        found = f"__typeof__(void (*)({by_name[lookup.kernels[0]].types}))"
        yield Prototype(lookup.symbol, [CParameter("size_t", name) for name in "mnk"], found)
    for program in manifest.programs:
        yield from program_prototypes(program)


def _kernel_parameters(spec: Spec) -> list[CParameter]:
    parameters = []
    for operand in spec.operands():
        qualifier = "" if operand.is_written else "const "
        parameters.append(CParameter(f"{qualifier}{operand.dtype.c_name} *", operand.name))
    if spec.runtime_key:
        parameters.append(CParameter("size_t", "count"))
    return parameters


def _is_declared(function: Prototype) -> CheckLine:
    symbol, returns = function.symbol, function.returns
    has_type = f"_Generic(&{symbol}, {returns} (*)({function.types}): 1, default: 0)"
    is_not_a_macro = f'!__builtin_strcmp(__ORCH_SPELL({symbol}), "{symbol}")'
    return _assertion(
        f"{has_type} && {is_not_a_macro}", f"does not declare {symbol}({function.types})"
    )


def _is_left_to_the_library(function: Prototype, linkage: str) -> CheckLine:
    """A definition of the function. It fails if the header defines it too or omits `extern "C"`."""
    parameters = ", ".join(f"{p.type} __orch_{i}" for i, p in enumerate(function.parameters))
    head = f"{linkage}{function.returns} {function.symbol}({parameters or 'void'})"
    return CheckLine(
        f"{head} {{ __builtin_trap(); }}", f"does not leave {function.symbol} to the library"
    )


def _macros(manifest: Manifest) -> Iterator[CheckLine]:
    version = f"{manifest.recipe_name.upper()}_VERSION"
    yield _assertion(
        f"!__builtin_strcmp({version}, {literal(manifest.version)})",
        f"does not define {version} as {manifest.version!r}",
    )
    for macro, value in dict.fromkeys(_numbers(manifest)):
        yield _assertion(f"({macro}) == {value}ull", f"does not define {macro} as {value}")
    for program in manifest.programs:
        ports = [*program.arguments, *program.results]
        for port, count in zip(ports, manifest.count_macros.get(program.name, []), strict=False):
            for macro, number in zip(scale_macros(count), scale_literals(port), strict=False):
                yield _assertion(f"({macro}) == {number}", f"does not define {macro} as {number}")


def scale_literals(port: PortRecord) -> list[str]:
    """Its scale and its zero point in C, if it is quantised."""
    return [] if port.scale is None else [f"(float){port.scale!r}", str(port.zero_point)]


def _numbers(manifest: Manifest) -> Iterator[tuple[str, int]]:
    """The name of each numeric macro, and the value that it must have."""
    for kernel in manifest.kernels:
        if size := load_spec(kernel.spec).packed_b_bytes:
            yield f"{kernel.symbol.upper()}_PACKED_B_BYTES", size
    for program in manifest.programs:
        prefix = program.symbol.upper()
        # Each variant is tested with its own record's sizes, so all must match the header.
        for build in (manifest, *manifest.by_variant()):
            own = next(each for each in build.programs if each.symbol == program.symbol)
            for name, size, alignment in own.memories:
                yield f"{prefix}_{name.upper()}_BYTES", size
                yield f"{prefix}_{name.upper()}_ALIGN", alignment
        if program.weights:
            yield f"{prefix}_WEIGHT_COUNT", sum(prod(each.shape) for each in program.weights)
        if program.counters is not None:
            yield f"{prefix}_NUM_COUNTERS", len(program.counters)
        if manifest.contract >= 1:
            ports = [*program.arguments, *program.results]
            macros = manifest.count_macros.get(program.name, [])
            if len(macros) != len(ports):
                raise BuildError(f"the manifest lacks the _COUNT macros of {program.symbol}")
            yield from zip(macros, (prod(port.shape) for port in ports), strict=True)


def _data(headers: Headers) -> Iterator[CheckLine]:
    for program in headers.manifest.programs:
        for name in headers.data_of(program):
            yield _assertion(f"sizeof {name}", f"does not declare {name}")


def _assertion(condition: str, complaint: str) -> CheckLine:
    return CheckLine(f'_Static_assert({condition}, "");', complaint)


def _check_parameter_order(headers: Headers, functions: Sequence[Prototype]) -> None:
    """Compares parameter names, since a compiler cannot see two pointers of one type swapped."""
    declared = dict(re.findall(r"(\w+)\s*\(([^()]*)\)\s*;", headers.code(headers.c_file)))
    for function in functions:
        names = [each.name for each in function.parameters]
        for own, written in zip(names, declared.get(function.symbol, "").split(","), strict=False):
            name = re.split(r"\W", written.strip())[-1]
            if name and name != own and name in names:
                raise BuildError(
                    f"{headers.c_file} has {name} where {function.symbol} takes {own!r}"
                )
