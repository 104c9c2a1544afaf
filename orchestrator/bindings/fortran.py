"""Renders a Fortran 2008 module that declares the C header's functions and macros."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator import names
from orchestrator.bindings.c_text import c_float
from orchestrator.bindings.comments import describe_kernel
from orchestrator.bindings.counts import count_macros
from orchestrator.bindings.fortran_names import INTRINSICS, fortran_names
from orchestrator.bindings.header import template
from orchestrator.bindings.interface import Interface
from orchestrator.dtypes import DType, Kind
from orchestrator.kernels.spec import Kernel, Lookup, Spec
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.recipe.build import Build
from orchestrator.target.variants import name_symbol

_WIDTH = 100
_SIZE = "integer(c_size_t)"


class _Argument(NamedTuple):
    name: str
    declaration: str
    is_array: bool = False


class _Procedure(NamedTuple):
    name: str
    """As in C."""
    comment: Sequence[str]
    arguments: Sequence[_Argument]
    result: str | None = None
    is_abstract: bool = False


class _Constant(NamedTuple):
    name: str
    """As in C."""
    value: object
    type: str = _SIZE


def render_fortran_module(build: Build, interfaces: Sequence[Interface]) -> str:
    recipe = build.recipe_name
    comment = "The name of the target whose code runs, as a C string; or null if none can run."
    procedures = [
        _Procedure(name_symbol(recipe), [comment], [], "type(c_ptr)"),
        *(each for kernel in build.kernels for each in _kernel_procedures(kernel)),
        *(each for lookup in build.lookups for each in _lookup_procedures(lookup)),
        *(each for interface in interfaces for each in _program_procedures(interface)),
    ]
    constants = list(_constants(build, interfaces))
    # Procedures come before constants, so that they keep their names in a collision.
    c_names = [recipe, *(each.name for each in procedures), *(each.name for each in constants)]
    chosen = fortran_names(c_names, INTRINSICS)
    text = template("module.f90.j2").render(
        recipe=recipe,
        module=chosen[recipe],
        constants=[line for each in constants for line in _constant_lines(each, chosen)],
        procedures=["\n".join(_procedure_lines(each, chosen)) for each in procedures],
    )
    return "".join(f"{part}\n" for line in text.splitlines() for part in _fold(line))


def _constants(build: Build, interfaces: Sequence[Interface]) -> Iterator[_Constant]:
    yield _Constant(names.version_macro(build.recipe_name), f'"{build.version}"', "character(*)")
    for kernel in build.kernels:
        if size := kernel.spec.packed_b_bytes:
            yield _Constant(names.packed_b_macro(kernel.symbol), size)
    counts = count_macros(build.kernels, build.programs)
    for interface in interfaces:
        program = interface.program
        for macro, buffer in zip(counts[program.name], interface.buffers, strict=True):
            yield _Constant(macro, buffer.port.tensor.count)
            if quantization := buffer.port.quantization:
                scale, zero_point = names.scale_macros(macro)
                literal = c_float(quantization.scale).removesuffix("f")
                yield _Constant(scale, f"{literal}_c_float", _type(DType.F32))
                yield _Constant(zero_point, quantization.zero_point, _type(DType.I32))
        for memory in interface.memories:
            yield _Constant(names.bytes_macro(program.symbol, memory.name), memory.size)
            yield _Constant(names.align_macro(program.symbol, memory.name), memory.alignment)
        if interface.counters is not None:
            yield _Constant(names.counters_macro(program.symbol), len(interface.counters))
        if program.has_runtime_weights:
            yield _Constant(
                names.weight_count_macro(program.symbol), program.graph.flat_weights.count
            )


def _kernel_procedures(kernel: Kernel) -> Iterator[_Procedure]:
    spec = kernel.spec
    yield _Procedure(kernel.symbol, describe_kernel(spec), _kernel_arguments(spec))
    if spec.packed_b_bytes:
        comment = f"Fills the buffer that {kernel.symbol} takes in place of b."
        arguments = [_array("b", spec.dtype, "in"), _array("packed", spec.dtype, "out")]
        yield _Procedure(kernel.symbol + PACK_B_SUFFIX, [comment], arguments)


def _kernel_arguments(spec: Spec) -> list[_Argument]:
    # Even a result that is not read is `inout`, since its padding keeps its values.
    arrays = [_array(o.name, o.dtype, "inout" if o.is_written else "in") for o in spec.operands()]
    return [*arrays, _size("count")] if spec.runtime_key else arrays


def _lookup_procedures(lookup: Lookup) -> Iterator[_Procedure]:
    arguments = _kernel_arguments(lookup.kernels[0].spec)
    yield _Procedure(
        lookup.function_type, ["Any kernel of the sweep."], arguments, is_abstract=True
    )
    comment = "The sweep's kernel for a shape, for c_f_procpointer; or null if it has none."
    yield _Procedure(lookup.symbol, [comment], [_size(each) for each in "mnk"], "type(c_funptr)")


def _program_procedures(interface: Interface) -> Iterator[_Procedure]:
    program = interface.program
    memories = [_address(each.name) for each in interface.memories]
    arguments = [
        *(_array(port.identifier, port.tensor.dtype, "in") for port in program.arguments),
        *(_array(port.identifier, port.tensor.dtype, "out") for port in program.results),
        *[_size("frames")] * program.is_stream,
        *memories,
        *[_array("counters", DType.U64, "inout")] * (interface.counters is not None),
    ]
    comment = [
        f"The program {program.name}. Its tensors are row-major:",
        *(f"  {each.port.identifier}: {each.port.written_type}" for each in interface.buffers),
    ]
    yield _Procedure(program.symbol, comment, arguments)
    if program.has_state:
        comment = ["Fills the state. Call it before the first call."]
        yield _Procedure(program.symbol + names.RESET_SUFFIX, comment, memories)
    if program.has_runtime_weights:
        comment = ["Fills the weights. The C header lists the tensors that flat holds."]
        arguments = [_array("flat", program.graph.flat_weights.dtype, "in"), _address("weights")]
        yield _Procedure(program.symbol + names.PACK_SUFFIX, comment, arguments)


def _array(name: str, dtype: DType, intent: str) -> _Argument:
    return _Argument(name, f"{_type(dtype)}, intent({intent})", is_array=True)


def _size(name: str) -> _Argument:
    return _Argument(name, f"{_SIZE}, value")


def _address(name: str) -> _Argument:
    return _Argument(name, "type(c_ptr), value")


def _type(dtype: DType) -> str:
    base = {Kind.FLOAT: "real", Kind.BOOLEAN: "logical"}.get(dtype.kind, "integer")
    return f"{base}(c_{dtype.c_name.removeprefix('u')})"


def _constant_lines(constant: _Constant, chosen: Mapping[str, str]) -> Iterator[str]:
    name = chosen[constant.name]
    if name != constant.name:
        yield f"! In C: {constant.name}"
    kind = "_c_size_t" if constant.type == _SIZE else ""
    yield f"{constant.type}, parameter :: {name} = {constant.value}{kind}"


def _procedure_lines(procedure: _Procedure, chosen: Mapping[str, str]) -> Iterator[str]:
    name, arguments = chosen[procedure.name], procedure.arguments
    kinds = [each for each in INTRINSICS if each.startswith("c_")]
    own = fortran_names((each.name for each in arguments), [name, *kinds])
    unit = "function" if procedure.result else "subroutine"
    label = "" if procedure.is_abstract else f', name="{procedure.name}"'
    yield from (f"! {line}".rstrip() for line in procedure.comment)
    yield "abstract interface" if procedure.is_abstract else "interface"
    yield f"  {unit} {name}({', '.join(own.values())}) bind(c{label})"
    yield "    import"
    for each in arguments:
        yield f"    {each.declaration} :: {own[each.name]}{'(*)' * each.is_array}"
    if procedure.result:
        yield f"    {procedure.result} :: {name}"
    yield f"  end {unit}"
    yield "end interface"


def _fold(line: str) -> list[str]:
    """Fortran allows 132 columns. With an & on both sides, a statement may be broken anywhere,
    even within a name or a string."""
    if len(line) <= _WIDTH:
        return [line]
    text = line.lstrip()
    indent = line.removesuffix(text)
    if text.startswith("!"):
        return textwrap.wrap(line, _WIDTH, subsequent_indent=f"{indent}!   ")
    *parts, last = textwrap.wrap(
        line, _WIDTH - 1, subsequent_indent=f"{indent}    &", drop_whitespace=False
    )
    return [*(f"{part}&" for part in parts), last]
