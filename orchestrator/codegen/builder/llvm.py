"""All that talks to LLVM itself, and the ways around llvmlite's gaps."""

import functools
import pickle
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from llvmlite import binding, ir

from orchestrator.codegen.formats import format_of
from orchestrator.dtypes import DType
from orchestrator.target.model import Architecture, ObjectFormat, Target

LLVM_VERSION = ".".join(map(str, binding.llvm_version_info))

POINTER = ir.PointerType()

_MERGE_BY_MINIMUM = 8
"""LLVM's code for a module flag whose least value wins when modules are linked."""
_FLOAT_TYPES = {4: ir.FloatType(), 8: ir.DoubleType()}


def element_type(dtype: DType) -> ir.Type:
    """As it lies in memory."""
    return _FLOAT_TYPES[dtype.size] if dtype.is_float else ir.IntType(8 * dtype.size)


@functools.cache
def _initialize() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # The emitters advance their pointers as they want them advanced. Loop strength reduction
    # would trade that for index registers, and run out of them.
    binding.set_option("orch", "-disable-lsr")
    # They also order each step so that it fits the registers, and LLVM's schedulers would mix
    # the steps until they do not. Scheduling after register allocation stays on.
    binding.set_option("orch", "-pre-RA-sched=source")
    binding.set_option("orch", "-enable-misched=false")
    binding.set_option("orch", "-x86-machine-combiner=false")


def host_features() -> dict[str, bool]:
    """What this CPU has and the operating system has enabled."""
    return dict(binding.get_host_cpu_features())


def _machine(target: Target) -> binding.TargetMachine:
    _initialize()
    # To LLVM, static code for Windows may assume that the image lies in the lowest 2 GiB.
    is_relative = target.is_position_independent or target.object_format is ObjectFormat.COFF
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=_features(target),
        opt=3,
        reloc="pic" if is_relative else "static",
        codemodel="small",
        abiname=target.abi or "",
    )


@functools.cache
def _data_layout(target: Target) -> str:
    return str(_machine(target).target_data)


def _features(target: Target) -> str:
    enabled = [f"+{name}" for name in sorted(target.enabled_features)]
    return ",".join([*enabled, *target.compiler_features])


def cpu_attributes(target: Target) -> list[str]:
    """Attributes that compile one function for another CPU than the rest of its module."""
    cpu = [f'"target-cpu"="{target.cpu}"', f'"target-features"="{_features(target)}"']
    return [*cpu, *_vector_length_attributes(target)]


def _vector_length_attributes(target: Target) -> list[str]:
    """Told the length of SVE's registers, LLVM keeps vectors of that width in them."""
    bits = target.required_sve_bits
    return [f"vscale_range({bits // 128},{bits // 128})"] if bits else []


def unscheduled_attributes(target: Target) -> list[str]:
    """Attributes with which a function's instructions stay in the order that they were emitted."""
    features = (*target.features, *target.facts.unscheduled_features)
    return cpu_attributes(replace(target, features=features))


class _Module(ir.Module):  # type: ignore[misc]
    """A module that knows the attributes and notes that its target asks for."""

    def __init__(self, target: Target) -> None:
        super().__init__(name="orch")
        self.triple = target.triple
        self.data_layout = _data_layout(target)
        marks = format_of(target.triple).marks(target)
        self.function_attributes = (
            *marks.attributes,
            *_stack_attributes(target),
            *_vector_length_attributes(target),
        )
        self._more_ir = marks.ir
        word = ir.IntType(32)
        for flag in marks.module_flags:
            self.add_named_metadata("llvm.module.flags", [word(_MERGE_BY_MINIMUM), flag, word(1)])
        self.flag_count = len(self.metadata)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._more_ir}"


def writes_probes(target: Target) -> bool:
    """Whether a hosted target's stack probes are left to LLVM; see probes.py."""
    return target.architecture in (Architecture.X86_64, Architecture.AARCH64)


def _stack_attributes(target: Target) -> list[str]:
    """Unwind tables, for crash reports and profilers, and the stack probes that LLVM can write."""
    if not target.is_hosted:
        return []
    if target.object_format is ObjectFormat.COFF or not writes_probes(target):
        return ["uwtable"]
    return ["uwtable", '"probe-stack"="inline-asm"']


def new_module(target: Target) -> ir.Module:
    return _Module(target)


def dump_module(module: ir.Module) -> bytes:
    """A module whose functions are sealed, in a form that can be stored."""
    assert len(module.metadata) == module.flag_count, "numbered metadata would be left behind"
    return zlib.compress(pickle.dumps(module), level=1)


def link_module(module: ir.Module, dumped: bytes) -> None:
    """Adds what a dumped module defines and declares. A name that both have, such as an
    intrinsic's or a table's, stands for the same thing in both."""
    for name, value in pickle.loads(zlib.decompress(dumped)).globals.items():
        if name not in module.globals:
            value.parent = module
            module.scope.register(name)
            module.add_global(value)


def emit_object(source: str, target: Target) -> bytes:
    """No IR pass runs first: the emitters have placed each load with the registers in mind, and
    the optimiser would hoist and merge loads until they spill."""
    module = binding.parse_assembly(source)
    module.verify()
    return format_of(target.triple).finish(bytes(_machine(target).emit_object(module)), target)


class _Attributes(ir.FunctionAttributes):  # type: ignore[misc]
    """llvmlite's own set refuses string attributes."""

    def add(self, name: str) -> None:
        set.add(self, name)

    def _to_list(self, _: ir.Type) -> list[str]:
        return sorted(self)


class _Function(ir.Function):  # type: ignore[misc]
    """A function that a linker drops when nothing calls it. llvmlite has no COMDATs."""

    machine_code = b""
    """Raw instructions that run before the body."""

    def descr_prototype(self, lines: list[str]) -> None:
        object_format = format_of(self.module.triple)
        if object_format.code_section:
            self.section = object_format.code_section + self.name
        super().descr_prototype(lines)
        if object_format.needs_comdat:
            lines[-1] = f'$"{self.name}" = comdat nodeduplicate\n{lines[-1].rstrip()} comdat\n'
        if code := self.machine_code:
            prologue = ir.ArrayType(ir.IntType(8), len(code))(bytearray(code))
            lines[-1] = f"{lines[-1].rstrip()} prologue {prologue}\n"


class _Text(NamedTuple):
    text: str

    def descr(self, lines: list[str]) -> None:
        lines.append(self.text)


def seal(function: ir.Function) -> None:
    """Turns a finished body into text, which takes a fraction of the memory of its objects."""
    lines: list[str] = []
    function.descr_body(lines)
    function.blocks, function.scope = [_Text("".join(lines))], None


def new_function(
    module: ir.Module, symbol: str, signature: ir.FunctionType, attributes: Iterable[str]
) -> ir.Function:
    function = _Function(module, signature, symbol)
    function.linkage = "dso_local"
    function.attributes = _Attributes()
    required = module.function_attributes
    for attribute in ("nounwind", "noredzone", '"no-builtins"', *required, *attributes):
        function.attributes.add(attribute)
    return function


def move_body(function: ir.Function, symbol: str) -> ir.Function:
    """Gives a sealed function's body to a new, internal one, and leaves it to be written anew."""
    moved = new_function(function.module, symbol, function.ftype, function.attributes)
    moved.linkage, moved.args, moved.blocks = "internal", function.args, function.blocks
    function.blocks, function.scope = [], moved.scope
    return moved


def set_visibility(module: ir.Module, visibility: str) -> None:
    """Sets it on the functions and aliases that users call."""
    for each in module.globals.values():
        if each.linkage == "dso_local":
            each.linkage = f"dso_local {visibility}"


class HiddenData(ir.GlobalValue):  # type: ignore[misc]
    """Read-only data in another member of the library, reached without a global offset table.
    llvmlite's own variables have no visibility."""

    def __init__(self, module: ir.Module, symbol: str) -> None:
        super().__init__(module, POINTER, name=symbol)
        module.add_global(self)

    def descr(self, lines: list[str]) -> None:
        lines.append("external hidden constant [0 x i8]")


class Bytes(ir.GlobalVariable):  # type: ignore[misc]
    """Read-only data that a linker drops with the last function that uses it."""

    def __init__(self, module: ir.Module, symbol: str, content: bytes, alignment: int) -> None:
        kind = ir.ArrayType(ir.IntType(8), len(content))
        super().__init__(module, kind, symbol)
        self.type, self.linkage, self.global_constant = POINTER, "internal", True
        self.initializer, self.align = kind(bytearray(content)), alignment
        if prefix := format_of(module.triple).data_section:
            self.section = prefix + symbol

    def descr(self, lines: list[str]) -> None:
        super().descr(lines)
        if format_of(self.parent.triple).needs_comdat:
            lines[-1] = f', comdat\n$"{self.name}" = comdat nodeduplicate\n'


class Variable(ir.GlobalValue):  # type: ignore[misc]
    """A word of writable data, `internal` or `hidden`, that a linker drops if nothing uses it."""

    def __init__(self, module: ir.Module, symbol: str, initial: ir.Value, scope: str) -> None:
        super().__init__(module, POINTER, name=symbol)
        self._definition = f"{scope} global {initial.type} {initial.get_reference()}"
        module.add_global(self)

    def descr(self, lines: list[str]) -> None:
        object_format = format_of(self.parent.triple)
        lines.append(self._definition)
        if prefix := object_format.variable_section:
            lines.append(f', section "{prefix}{self.name}"')
        if object_format.needs_comdat:
            lines.append(f', comdat\n$"{self.name}" = comdat nodeduplicate\n')


class Alias(ir.GlobalValue):  # type: ignore[misc]
    """A second name for a function. llvmlite has no class for it."""

    def __init__(self, symbol: str, function: ir.Function) -> None:
        super().__init__(function.module, function.type, name=symbol)
        self.function = function
        self.linkage = "dso_local"
        function.module.add_global(self)

    def descr(self, lines: list[str]) -> None:
        aliasee = f"{self.function.ftype}, ptr {self.function.get_reference()}"
        lines.append(f"{self.linkage} alias {aliasee}")


class _Shuffle(ir.Instruction):  # type: ignore[misc]
    def __init__(self, block: ir.Block, x: ir.Value, y: ir.Value, lanes: Sequence[int | None]):
        super().__init__(block, ir.VectorType(x.type.element, len(lanes)), "shufflevector", [x, y])
        self.lanes = lanes

    def descr(self, lines: list[str]) -> None:
        x, y = (f"{value.type} {value.get_reference()}" for value in self.operands)
        mask = ", ".join(f"i32 {'poison' if lane is None else lane}" for lane in self.lanes)
        lines.append(f"shufflevector {x}, {y}, <{len(self.lanes)} x i32> <{mask}>\n")


def shuffle(
    builder: ir.IRBuilder, x: ir.Value, y: ir.Value, lanes: Sequence[int | None]
) -> ir.Value:
    """llvmlite's own shuffle cannot leave a lane open."""
    instruction = _Shuffle(builder.block, x, y, lanes)
    builder._insert(instruction)
    return instruction


def mark_unlikely(branch: ir.Instruction) -> None:
    """llvmlite's own weights go into a numbered node of the module, which `link_module` would
    leave behind."""
    weights = '!{!"branch_weights", i32 1, i32 99}'
    branch.set_metadata("prof", ir.FormattedConstant(ir.MetaDataType(), weights))


def address_of(value: ir.GlobalValue) -> ir.Value:
    """As an opaque pointer. llvmlite would give each function a pointer type of its own."""
    return ir.FormattedConstant(POINTER, value.get_reference())


def store_relaxed(builder: ir.IRBuilder, value: ir.Value, variable: Variable, size: int) -> None:
    """llvmlite's own atomic store refuses an opaque pointer."""
    builder._insert(ir.StoreAtomicInstr(builder.block, value, variable, "monotonic", size))


class _Touch(ir.Instruction):  # type: ignore[misc]
    def descr(self, lines: list[str]) -> None:
        lines.append(f"load volatile i8, ptr {self.operands[0].get_reference()}\n")


def touch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Reads a byte that nothing uses. llvmlite has no volatile load."""
    builder._insert(_Touch(builder.block, ir.IntType(8), "load", [address]))


def jump(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ends a function with a tail call that passes its own arguments. llvmlite would not call a
    plain pointer."""
    function = builder.function
    callee = ir.FormattedConstant(function.type, address.get_reference())
    callee.function_type = function.ftype
    builder.call(callee, function.args, tail="musttail")
    builder.ret_void()


def intrinsic(
    module: ir.Module, name: str, result: ir.Type, parameters: Iterable[ir.Type]
) -> ir.Function:
    """Declares one by its full name, since llvmlite cannot spell those of the vector forms."""
    return module.globals.get(name) or ir.Function(
        module, ir.FunctionType(result, list(parameters)), name
    )


def call_intrinsic(
    builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value
) -> ir.Value:
    function = intrinsic(builder.module, name, result, [each.type for each in arguments])
    return builder.call(function, arguments)


def masked_access(
    builder: ir.IRBuilder, name: str, result: ir.Type, arguments: list[ir.Value], alignment: int
) -> ir.Value:
    """`name` is `load` or `store`, a dot and the vector's type."""
    types = [argument.type for argument in arguments]
    function = intrinsic(builder.module, f"llvm.masked.{name}.p0", result, types)
    pointer = types.index(POINTER)
    call = builder.call(function, arguments, arg_attrs={pointer: ()})
    call.arg_attributes[pointer].align = alignment
    return call
