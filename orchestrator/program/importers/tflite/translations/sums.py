"""Matrix products, reductions, and the operators that normalise by one."""

from collections.abc import Callable
from functools import partial

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_REDUCTIONS = {
    **{"SUM": "sum", "MEAN": "mean", "REDUCE_PROD": "prod"},
    **{"REDUCE_MIN": "min", "REDUCE_MAX": "max", "REDUCE_ALL": "min", "REDUCE_ANY": "max"},
}
_LEAST_NORM = 1e-6
"""L2_NORMALIZATION divides by no less."""


def dense_factors(view: OperatorView) -> tuple[str, str]:
    """Those of FULLY_CONNECTED, as a matmul takes them."""
    if view.options["weights_format"]:
        raise Mistake("expected weights in the default format, got shuffled ones", AGAIN)
    x, w = view.input(0), view.input(1, rank=2)
    rows = x if view.options["keep_num_dims"] else view.reshape(x, -1, view.shape(w)[1])
    return rows, view.transpose(w, 1, 0)


def _fully_connected(view: OperatorView) -> str:
    y = view.step("matmul", *dense_factors(view))
    for bias in view.optional(2):
        y = view.step("add", y, view.reshape(bias, view.shape(y)[-1]))
    return y


def batch_factors(view: OperatorView) -> tuple[str, str]:
    def factor(position: int, key: str) -> str:
        rank = len(view.shape(x := view.input(position)))
        if rank < 2:
            raise expected("matrices", view.shape(x), AGAIN)
        return view.transpose(x, *range(rank - 2), rank - 1, rank - 2) if view.options[key] else x

    return factor(0, "adj_x"), factor(1, "adj_y")


def reduction(fn: str, view: OperatorView, x: str | None = None) -> str:
    rank = len(view.shape(x := x or view.input(0)))
    axes = sorted({view.axis(axis, rank) for axis in view.integers(1)}) if rank else []
    keepdims = bool(view.options["keep_dims"])
    return view.step("reduce", x, fn=fn, axes=axes, keepdims=keepdims) if axes else x


def _cumsum(view: OperatorView) -> str:
    rank = len(view.shape(x := view.input(0)))
    axis = view.axis(view.integer(1), rank)

    def in_order(x: str) -> str:
        return view.step("slice", x, axes=[axis], steps=[-1]) if view.options["reverse"] else x

    x = in_order(x)
    if view.options["exclusive"]:
        pads = [int(each == axis) for each in range(rank)] + [0] * rank
        x = view.step("slice", view.step("pad", x, pads=pads), axes=[axis], ends=[-1])
    return in_order(view.step("cumsum", x, axis=axis))


def _softmax(view: OperatorView) -> str:
    x, beta = view.input(0), view.options["beta"]
    return view.step("softmax", x if beta == 1 else view.step("mul", x, beta))


def _l2_normalization(view: OperatorView) -> str:
    x = view.input(0)
    total = view.step("reduce", view.step("mul", x, x), fn="sum", axes=[-1], keepdims=True)
    return view.step("div", x, view.step("max", view.step("sqrt", total), _LEAST_NORM))


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": lambda view: view.step("matmul", *batch_factors(view)),
    **{kind: partial(reduction, fn) for kind, fn in _REDUCTIONS.items()},
    "CUMSUM": _cumsum,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": lambda view: view.step("log_softmax", view.input(0)),
    "L2_NORMALIZATION": _l2_normalization,
}
