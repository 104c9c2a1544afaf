"""A solve is fastest with LDL', but not if Cholesky's factor of its matrix is computed anyway."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.ir.linalg import Method
from orchestrator.program.passes.rewriting import Lowered, rewrite
from orchestrator.program.primitives import Factor, Substitute, Value, factor, substitute


def share_factors(lowered: Lowered) -> Lowered:
    """Only a solve reads LDL', and both of its substitutions change, so its result differs
    only in rounding."""
    factors = [each for each in lowered.values if isinstance(each, Factor)]
    with_cholesky = {each.operands for each in factors if each.method is Method.CHOLESKY}
    spare = {f for f in factors if f.method is Method.LDL and f.operands in with_cholesky}

    def through_cholesky(value: Value, new: Mapping[Value, Value]) -> Value | None:
        if not isinstance(value, Substitute) or value.operands[0] not in spare:
            return None
        ldl, b = value.operands
        lower = factor(new[ldl.operands[0]], Method.CHOLESKY)
        return substitute(lower, new[b], is_transposed=value.is_upper, is_upper=value.is_upper)

    if not spare:
        return lowered
    # A shared factor belongs to the first step that needs it, whatever the order of the outputs.
    by_step = sorted(lowered.values, key=lambda value: lowered.step_of.get(value, -1))
    return rewrite(replace(lowered, values=by_step), through_cholesky)
