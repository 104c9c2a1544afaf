"""Arithmetic, activations, comparisons and casts."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_UNARY = {
    **{op.upper(): op for op in ("abs", "neg", "sign", "sqrt", "exp", "log", "sin", "cos")},
    **{op.upper(): op for op in ("floor", "ceil", "round", "logical_not")},
    **{op.upper(): op for op in ("relu", "elu", "tanh", "hard_swish")},
    "LOGISTIC": "sigmoid",
}
_BINARY = {
    **{op.upper(): op for op in ("add", "sub", "mul", "div", "pow", "atan2", "prelu")},
    **{op.upper(): op for op in ("equal", "not_equal", "less", "less_equal")},
    **{op.upper(): op for op in ("greater", "greater_equal", "logical_and", "logical_or")},
    "MINIMUM": "min",
    "MAXIMUM": "max",
    "FLOOR_MOD": "mod",
}
CLIPS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def fused_kind(view: OperatorView) -> str:
    kind: str = view.options["fused_activation_function"] or "NONE"
    if kind not in ("NONE", "RELU", *CLIPS):
        # The schema has more, but LiteRT's kernels refuse them or leave them out in silence.
        raise expected("a fused activation that is a kind of RELU", kind, AGAIN)
    return kind


def fused_activation(view: OperatorView, x: str) -> str:
    if (kind := fused_kind(view)) in CLIPS:
        return view.step("clip", x, min=CLIPS[kind][0], max=CLIPS[kind][1])
    return x if kind == "NONE" else view.step("relu", x)


def _direct(op: str, arity: int, view: OperatorView, **keys: Any) -> str:
    return view.step(op, *map(view.input, range(arity)), **keys)


def _squared(view: OperatorView, x: str) -> str:
    return view.step("mul", x, x)


def _floor_div(view: OperatorView) -> str:
    quotient = _direct("div", 2, view)
    if view.result_type.is_float:
        return view.step("floor", quotient)
    # The two kinds of remainder differ just where rounding towards zero has rounded up.
    remainders = (_direct("mod", 2, view, fmod=fmod) for fmod in (False, True))
    is_rounded_up = view.step("not_equal", *remainders)
    return view.step("sub", quotient, view.cast(is_rounded_up, view.result_type))


def _select(view: OperatorView) -> str:
    """Unlike in SELECT_V2, a vector of conditions chooses along the first axis."""
    condition, x, y = map(view.input, range(3))
    if len(shape := view.shape(condition)) == 1:
        condition = view.reshape(condition, *shape, *[1] * (len(view.shape(x)) - 1))
    return view.step("where", condition, x, y)


def _widened(view: OperatorView) -> str:
    """Graphs have no float16, so such weights become float32 here, which is exact."""
    if view.numpy_type(x := view.input(0)) != "float16":
        return x
    halves = view.builder.values[x]  # Any other tensor of float16 has been refused.
    view.builder.budget.spend(2 * halves.nbytes)
    return view.new_constant(halves.astype(DType.F32.numpy_name), x)


def _dequantize(view: OperatorView) -> str:
    if (found := view.numpy_type(view.input(0))).kind != "f":
        raise Mistake(f"expected weights of float16, got {found} without a scale", AGAIN)
    return _widened(view)


def _gelu(view: OperatorView) -> str:
    return _direct("gelu", 1, view, approximate="tanh" if view.options["approximate"] else "none")


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    **{kind: partial(_direct, op, 1) for kind, op in _UNARY.items()},
    **{kind: partial(_direct, op, 2) for kind, op in _BINARY.items()},
    **{kind: partial(_direct, "clip", 1, min=a, max=b) for kind, (a, b) in CLIPS.items()},
    "ADD_N": lambda view: reduce(partial(view.step, "add"), view.every_input()),
    "SQUARE": lambda view: _squared(view, view.input(0)),
    "SQUARED_DIFFERENCE": lambda view: _squared(view, _direct("sub", 2, view)),
    "RSQRT": lambda view: view.step("reciprocal", _direct("sqrt", 1, view)),
    "FLOOR_DIV": _floor_div,
    "LEAKY_RELU": lambda view: _direct("leaky_relu", 1, view, alpha=view.options["alpha"]),
    "GELU": _gelu,
    "SELECT": _select,
    "SELECT_V2": partial(_direct, "where", 3),
    "CAST": lambda view: view.cast(_widened(view), view.result_type),
    "DEQUANTIZE": _dequantize,
    # Sparse weights are expanded when the file is read.
    "DENSIFY": lambda view: view.input(0),
}
