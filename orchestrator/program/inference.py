"""Shape inference and size limits for every graph, whether it is from a recipe or a build
folder."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.kernels.reduce import MAX_RANK
from orchestrator.program.graph import State, Step, Tensor
from orchestrator.program.ops.base import Op

MAX_STEPS = 10_000
MAX_PORTS = 256
"""Inputs and outputs together: each is a parameter of the C function."""
MAX_CONSTANT_BYTES = 1 << 30
SPLIT_THE_WORK = "split the work into several calls"
"""The suggestion for a tensor that is too large."""


def check_size(tensor: Tensor) -> Tensor:
    if len(tensor.shape) > MAX_RANK:
        message = f"expected at most {MAX_RANK} dimensions, got {len(tensor.shape)}"
        raise Mistake(message, "merge neighbouring dimensions")
    if min(tensor.shape, default=1) < 1:
        raise Mistake(f"expected at least one element, got {tensor}", "no dimension may be 0")
    if tensor.bytes > MAX_OPERAND_BYTES:
        message = f"expected at most {MAX_OPERAND_BYTES} bytes, but {tensor} has {tensor.bytes}"
        raise Mistake(message, SPLIT_THE_WORK)
    return tensor


def check_arity(op: type[Op], count: int) -> None:
    least, most = op.arity
    if not least <= count <= most:
        wanted = f"{least}" if least == most else f"{least} to {most}"
        noun = "args" if most > 1 else "arg"
        message = f"expected {wanted} {noun} for {op.name}, got {count}"
        raise Mistake(message, "list names or numbers, as in args: [x, 2]", "args")


def infer(step: Step, tensors: Mapping[str, Tensor], default: DType) -> Tensor:
    """The type and shape of the step's result. `tensors` must have all its arguments, and `default`
    is the graph's dtype. Raises a Mistake that shows their shapes."""
    check_arity(type(step.op), len(step.args))
    try:
        args = step.arg_tensors(tensors, default)
    except Mistake as mistake:
        raise _in_step(step, {name: tensors[name].dtype for name in step.names}, mistake) from None
    keys = [(value, args[0]) for value in dict(step.op).values()]
    for value, tensor in [*zip(step.args, args, strict=True), *keys]:
        if isinstance(value, float):
            _check_number(value, tensor.dtype)
    try:
        dtype = step.op.result_type([each.dtype for each in args])
        return check_size(Tensor(dtype, step.op.result_shape([each.shape for each in args])))
    except Mistake as mistake:
        shapes = {arg: list(each.shape) for arg, each in zip(step.args, args, strict=True)}
        raise _in_step(step, shapes, mistake) from None


def check_state(name: str, state: State, tensors: Mapping[str, Tensor]) -> None:
    """Raises a Mistake unless its next and its initial value suit it."""
    own = tensors[name]
    if tensors[state.next] != own:
        message = (
            f"expected a value of {own}, as {name} is, but {state.next} is {tensors[state.next]}"
        )
        raise Mistake(message, "a state keeps its type and its shape", "next")
    if not isinstance(state.initial, str):
        try:
            _check_number(float(state.initial), own.dtype)
        except Mistake as mistake:
            raise Mistake(str(mistake), "choose another, or a constant", "initial") from None
        return
    initial = tensors[state.initial]
    sizes = zip(reversed(initial.shape), reversed(own.shape), strict=False)
    fits = len(initial.shape) <= len(own.shape) and all(size in (1, whole) for size, whole in sizes)
    if initial.dtype is not own.dtype or not fits:
        message = f"expected a value that broadcasts to {own}, but {state.initial} is {initial}"
        raise Mistake(message, "give it the state's shape", "initial")


def _in_step(step: Step, facts: Mapping[Any, object], mistake: Mistake) -> Mistake:
    args = (f"{arg} {facts.get(arg, '')}".rstrip() for arg in step.args)
    message = f"in {step.op} of {' and '.join(args)}, {mistake}"
    return Mistake(message, mistake.suggestion, mistake.key)


def _check_number(value: float, dtype: DType) -> None:
    if not dtype.is_float:
        least, most = dtype.limits
        if not (value.is_integer() and least <= value <= most):
            what = f"a whole number that {dtype} can hold"
            raise expected(what, value, "convert the tensor with op: cast")
        # A step's numbers are floats, so a larger one may have lost its last digits.
        if abs(value) >= 2**53:
            raise expected("a number below 2^53", value, "name it under constants")
        return
    with np.errstate(over="ignore"):
        if not np.isfinite(np.array(value, dtype.numpy_name)):
            raise expected(f"a number that {dtype} can hold", value, "choose a smaller one")
