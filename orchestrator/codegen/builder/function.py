"""A C function that takes pointers and returns nothing, while it is being written."""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import Flow
from orchestrator.target.model import Target


def index_type(target: Target) -> ir.IntType:
    return ir.IntType(8 * target.architecture.pointer_bytes)


class Body:
    def __init__(
        self,
        module: ir.Module,
        symbol: str,
        target: Target,
        pointers: Sequence[str],
        takes_count: bool,
        small: bool,
    ) -> None:
        index, bits = index_type(target), 8 * target.facts.register_bytes
        types = [llvm.POINTER] * len(pointers) + [index] * takes_count
        attributes = [f'"prefer-vector-width"="{bits}"', f'"min-legal-vector-width"="{bits}"']
        if small:
            attributes += ["optsize", "minsize"]
        elif not target.is_thumb:
            # Speed then does not depend on where the linker puts the function in a cache line.
            # On a Cortex-M, the padding would only cost flash.
            attributes.append("align 64")
        signature = ir.FunctionType(ir.VoidType(), types)
        self._function = llvm.new_function(module, symbol, signature, attributes)
        names = [*pointers, *["count"] * takes_count]
        self.arguments = dict(zip(names, self._function.args, strict=True))
        for name, argument in self.arguments.items():
            argument.name = name
        count = self.arguments["count"] if takes_count else None
        self.flow = Flow(self._function, index, count, target.facts)

    def close(self) -> ir.Function:
        self.flow.builder.ret_void()
        llvm.seal(self._function)
        return self._function
