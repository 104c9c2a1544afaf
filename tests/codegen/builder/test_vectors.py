"""What the flags decide, apart from what the target can do."""

import pytest

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import FunctionBuilder
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.dtypes import DType
from orchestrator.planner.constraints import Flags


@pytest.mark.parametrize("fuses", [True, False])
def test_dropping_fast_math_keeps_the_other_flags(target, fuses):
    body = FunctionBuilder(llvm.new_module(target), "f", target, ["x"], for_size=False)
    styled = VectorBuilder(body.flow, DType.F32, target.facts, Flags(fuses, fast_math=True))
    strict = styled.without_fast_math()
    assert str(strict.empty_sum(1)) == str(styled.empty_sum(1))
    one = strict.constant(1, 1)
    code = str(strict.multiply_add(one, one, one))
    assert ("llvm.fma" in code) == (fuses and target.facts.has_fma)
    assert "fast" not in code
