"""Shape inference and size limits for every graph, whether it is from a recipe or a build
folder."""

from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.kernels.reduce import MAX_RANK
from orchestrator.program.graph import Step, Tensor
from orchestrator.program.ops.base import Op

MAX_STEPS = 10_000
MAX_PORTS = 256
"""Inputs and outputs together: each is a parameter of the C function."""
MAX_CONSTANT_BYTES = 1 << 30


def check_size(tensor: Tensor) -> Tensor:
    if len(tensor.shape) > MAX_RANK:
        message = f"expected at most {MAX_RANK} dimensions, got {len(tensor.shape)}"
        raise Mistake(message, "merge neighbouring dimensions")
    if min(tensor.shape, default=1) < 1:
        raise Mistake(f"expected at least one element, got {tensor}", "no dimension may be 0")
    if tensor.bytes > MAX_OPERAND_BYTES:
        message = f"expected at most {MAX_OPERAND_BYTES} bytes, but {tensor} has {tensor.bytes}"
        raise Mistake(message, "split the work into several calls")
    return tensor


def check_arity(op: type[Op], count: int) -> None:
    least, most = op.arity
    if not least <= count <= most:
        wanted = f"{least}" if least == most else f"{least} to {most}"
        noun = "args" if most > 1 else "arg"
        message = f"expected {wanted} {noun} for {op.name}, got {count}"
        raise Mistake(message, "list names or numbers, as in args: [x, 2]", "args")


def infer(step: Step, tensors: Mapping[str, Tensor], dtype: DType) -> Tensor:
    """The type and shape of the step's result. `tensors` must have all its arguments. Raises a
    Mistake that shows their shapes."""
    check_arity(type(step.op), len(step.args))
    _check_numbers([*step.args, *dict(step.op).values()], dtype)
    shapes = [tensors[arg].shape if isinstance(arg, str) else () for arg in step.args]
    try:
        return check_size(Tensor(dtype, step.op.result_shape(shapes)))
    except Mistake as mistake:
        args = (f"{arg} {list(shape)}" for arg, shape in zip(step.args, shapes, strict=True))
        message = f"in {step.op} of {' and '.join(args)}, {mistake}"
        raise Mistake(message, mistake.suggestion, mistake.key) from None


def _check_numbers(values: Sequence[object], dtype: DType) -> None:
    with np.errstate(over="ignore"):
        for value in values:
            if isinstance(value, float) and not np.isfinite(np.array(value, dtype.numpy_name)):
                raise expected(f"a number that {dtype} can hold", value, "choose a smaller one")
