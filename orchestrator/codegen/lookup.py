"""A sweep's `find(m, n, k)`: one switch for each dimension, so it needs no table to relocate."""

from collections.abc import Mapping
from itertools import groupby

from llvmlite import ir

from orchestrator.codegen.builder.llvm import POINTER, new_function

_Shapes = list[tuple[tuple[int, ...], ir.Value]]


def emit_lookup(
    module: ir.Module, symbol: str, index: ir.IntType, kernels: Mapping[tuple[int, ...], ir.Value]
) -> None:
    signature = ir.FunctionType(POINTER, [index] * 3)
    function = new_function(module, symbol, signature, ["optsize", '"no-jump-tables"="true"'])
    entry, missing = function.append_basic_block("entry"), function.append_basic_block("missing")
    ir.IRBuilder(missing).ret(POINTER(None))

    def choose(block: ir.Block, shapes: _Shapes, position: int) -> None:
        if position == len(function.args):
            ir.IRBuilder(block).ret(shapes[0][1])
            return
        switch = ir.IRBuilder(block).switch(function.args[position], missing)
        for size, matching in groupby(shapes, key=lambda item: item[0][position]):
            case = function.append_basic_block()
            switch.add_case(index(size), case)
            choose(case, list(matching), position + 1)

    choose(entry, [(shape, kernels[shape]) for shape in sorted(kernels)], 0)
