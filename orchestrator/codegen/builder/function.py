"""A C function that takes pointers and returns nothing, while it is being written."""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.target.model import Target


def index_type(target: Target) -> ir.IntType:
    return ir.IntType(8 * target.architecture.pointer_bytes)


class FunctionBuilder:
    def __init__(
        self,
        module: ir.Module,
        symbol: str,
        target: Target,
        pointers: Sequence[str],
        *,
        for_size: bool,
        takes_count: bool = False,
        unscheduled: bool = False,
    ) -> None:
        index, bits = index_type(target), 8 * target.facts.register_bytes
        parameters = dict.fromkeys(pointers, llvm.POINTER)
        if takes_count:
            parameters["count"] = index
        attributes = [f'"prefer-vector-width"="{bits}"', f'"min-legal-vector-width"="{bits}"']
        if for_size:
            attributes += ["optsize", "minsize"]
        elif not target.is_thumb:
            # Speed then does not depend on where the linker puts the function in a cache line.
            # On a Cortex-M, the padding would only cost flash.
            attributes.append("align 64")
        if unscheduled:
            attributes += llvm.unscheduled_attributes(target)
        signature = ir.FunctionType(ir.VoidType(), list(parameters.values()))
        self._function = llvm.new_function(module, symbol, signature, attributes)
        self.arguments = dict(zip(parameters, self._function.args, strict=True))
        for name, argument in self.arguments.items():
            argument.name = name
        count = self.arguments["count"] if takes_count else None
        self.flow = ControlFlow(self._function, index, count, target.facts)

    def finish(self) -> ir.Function:
        self.flow.builder.ret_void()
        llvm.seal(self._function)
        return self._function
