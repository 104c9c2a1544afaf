"""What a style decides, apart from what the target can do."""

import pytest

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import Body
from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.dtypes import DType


@pytest.mark.parametrize("fuses", [True, False])
def test_strict_code_keeps_the_style_but_for_fast_math(target, fuses):
    body = Body(llvm.new_module(target), "f", target, ["x"], takes_count=False, small=False)
    styled = Vectors(body.flow, DType.F32, target.facts, fuses, fast_math=True)
    strict = styled.strict()
    assert str(strict.empty_sum(1)) == str(styled.empty_sum(1))
    one = strict.constant(1, 1)
    code = str(strict.multiply_add(one, one, one))
    assert ("llvm.fma" in code) == (fuses and target.facts.has_fma)
    assert "fast" not in code
