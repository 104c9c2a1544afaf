"""What a header says about a kernel: its formula, and where each operand's elements lie."""

import textwrap

from orchestrator.kernels.operand import Operand
from orchestrator.kernels.spec import Spec

_WIDTH = 92


def describe_kernel(spec: Spec) -> list[str]:
    keys = spec.model_dump(mode="json", exclude_defaults=True, exclude={"op", "dtype"})
    settings = ", ".join(f"{key}={_as_written(value)}" for key, value in keys.items())
    lines = [spec.formula(), "", *textwrap.wrap(f"{spec.op} in {spec.dtype}: {settings}", _WIDTH)]
    # Comparing the operands at run-time counts of 1 and 2 shows which sizes depend on the count.
    one, two = (spec.with_count(1), spec.with_count(2)) if spec.runtime_key else (spec, spec)
    for at_one, at_two in zip(one.operands(), two.operands(), strict=True):
        lines.append(f"  {at_one.name}: {_access(at_one)}; {_layout(at_one, at_two)}")
    if spec.runtime_key:
        limit = f", at most {most}" if (most := spec.max_count) else ""
        lines.append(f"  count: the value of {spec.runtime_key}{limit}; 0 does nothing")
    return lines


def _as_written(value: object) -> str:
    return str(value).lower().removesuffix(".0")


def _access(operand: Operand) -> str:
    if operand.is_written:
        return "read and written" if operand.is_read else "written"
    if operand.may_be_result:
        return "read, and may be the output itself"
    return "read" if operand.is_read else "not read"


def _layout(one: Operand, two: Operand) -> str:
    """Such as `3 x 7, with (i, j) at [i * 7 + j]`. A batch of one is not shown."""
    sizes = list(map(_linear, one.shape, two.shape))
    steps = list(map(_linear, one.strides, two.strides))
    if len(sizes) == 3 and sizes[0] == "1":
        del sizes[0], steps[0]
    indices = "pij" if len(sizes) == 3 else "ijklmnop"[: len(sizes)]
    terms = [
        index if step == "1" else f"{index} * {step}"
        for index, step in zip(indices, steps, strict=True)
        if step != "0"
    ]
    return f"{' x '.join(sizes)}, with ({', '.join(indices)}) at [{' + '.join(terms) or 0}]"


def _linear(at_one: int, at_two: int) -> str:
    """Spells a size or a stride from its values at counts of 1 and 2.

    It is either a constant or a multiple of the count.
    """
    if at_one == at_two:
        return str(at_one)
    return "count" if at_one == 1 else f"{at_one} * count"
