"""A C function that returns nothing, while it is being written."""

from collections.abc import Container, Sequence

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
        names: Sequence[str],
        *,
        for_size: bool,
        takes_count: bool = False,
        sizes: Container[str] = (),
        unscheduled: bool = False,
    ) -> None:
        """The parameters are pointers, but for those among `sizes`, and for a last `count`."""
        index, bits = index_type(target), 8 * target.facts.register_bytes
        parameters = {name: index if name in sizes else llvm.POINTER for name in names}
        if takes_count:
            parameters["count"] = index
        attributes = [f'"prefer-vector-width"="{bits}"', f'"min-legal-vector-width"="{bits}"']
        if for_size:
            # On Apple silicon, LLVM would outline a prologue, and so hide its stack from analysis.
            attributes += ["optsize", "minsize", '"nooutline"']
        elif not target.is_microcontroller:
            # Speed then does not depend on where the linker puts the function in a cache line.
            # On a microcontroller, the padding would only cost flash.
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
