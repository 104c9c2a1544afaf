"""Constant folding: computes the nodes that read only constants, as the ONNX specification says.

The verifier checks the results with its oracle, so nothing here may use that. Every host must
get the same bits, so the arithmetic is IEEE 754's basic operations in a fixed order: no libm and no
BLAS.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.onnx.inference import ResultType
from orchestrator.program.importers.onnx.nodes import Node, array_of
from orchestrator.program.importers.onnx.powers import power
from orchestrator.program.importers.onnx.quantized.grids import UNSIGNED_OFFSET, Grid
from orchestrator.program.importers.onnx.translations import SELF_SHAPED, TRANSLATIONS
from orchestrator.program.importers.onnx.translations.indexing import element_places, tuple_places
from orchestrator.program.importers.onnx.translations.view import NodeView, Unsupported
from orchestrator.program.passes import folding
from orchestrator.program.passes.lowering import lower_graph
from orchestrator.program.primitives import Constant
from orchestrator.reference.kernels import Array


@dataclass(frozen=True)
class _Given:
    """A node's inputs and attributes, and the shape and type that onnx infers for its result."""

    args: Sequence[Array | None]
    attributes: Mapping[str, Any]
    shape: Shape
    dtype: np.dtype[Any]
    result_count: int

    def __getitem__(self, position: int) -> Array:
        array = self.args[position]
        assert array is not None
        return array

    def optional(self, position: int) -> Array | None:
        return self.args[position] if position < len(self.args) else None

    def integers(self, position: int) -> list[int] | None:
        array = self.optional(position)
        return None if array is None else list(map(int, array.flat))


def fold_node(
    node: Node, args: Mapping[str, Array], results: Mapping[str, ResultType]
) -> dict[str, Array]:
    """Raises a ValueError or an IndexError if the constants do not fit the op."""
    with np.errstate(all="ignore"):
        if node.op in _RULES:
            first = next(iter(results.values()))
            inputs = [args.get(name) for name in node.inputs]
            given = _Given(inputs, node.attributes, first.shape, first.dtype, len(node.outputs))
            made = _RULES[node.op](given)
            arrays = made if isinstance(made, list) else [made]
            values = dict(zip(node.outputs, arrays, strict=False))
        else:
            values = _as_steps(node, args, results)
        return {name: _conform(values[name], result) for name, result in results.items()}


def _conform(value: Array, result: ResultType) -> Array:
    return np.asarray(value).astype(result.dtype, copy=False).reshape(result.shape)


def _as_steps(
    node: Node, args: Mapping[str, Array], results: Mapping[str, ResultType]
) -> dict[str, Array]:
    """Folds a node by translating it into steps in float64, which use the same formulas as compiled
    code."""
    shapes = {name: result.shape for name, result in results.items()}
    if any(0 in shape for shape in shapes.values()):
        return {name: np.zeros(shape) for name, shape in shapes.items()}
    if node.op.startswith("Reduce") and not args[node.inputs[0]].size:
        return {name: np.full(shape, -np.inf) for name, shape in shapes.items()}  # log(0)
    builder = GraphBuilder({}, [*args, *shapes])
    for name, array in args.items():
        # No step takes an empty tensor. A single zero gives the same sum as no terms.
        filled = array if array.size else np.zeros([size or 1 for size in array.shape])
        is_exact = array.dtype.kind in "iub" and node.op not in ("Gemm", "MatMul", "Erf")
        builder.known[name] = array if is_exact else filled.astype(np.float64)
    view = NodeView(builder, [*node.inputs], [*node.outputs], node.attributes, shapes)
    TRANSLATIONS[node.op](view)
    outputs = lower_graph(builder.finish(tuple(shapes))).outputs
    return {n: v.array for n, v in zip(shapes, outputs, strict=True) if isinstance(v, Constant)}


def _constant(given: _Given) -> Array:
    (value,) = given.attributes.values()
    return np.array(value)


def _cast(given: _Given) -> Array:
    """As in compiled code, a float saturates, and NaN becomes 0. numpy leaves both to the CPU."""
    x, dtype = given[0], given.dtype
    if "O" in (x.dtype.kind, dtype.kind):
        raise Unsupported("in string")
    if dtype.kind not in "iu" or x.dtype.kind in "iub":
        return x
    x, limits = np.trunc(x.astype(np.float64)), np.iinfo(dtype)
    inside = np.where((x > limits.min) & (x < limits.max), x, 0).astype(dtype)
    return np.where(x >= limits.max, limits.max, np.where(x <= limits.min, limits.min, inside))


def _eye_like(given: _Given) -> Array:
    rows, columns = given.shape
    return np.eye(rows, columns, given.attributes["k"], given.dtype)


def _constant_of_shape(given: _Given) -> Array:
    value = given.attributes.get("value")
    return np.full(given.shape, 0 if value is None else array_of(value).reshape(()))


def _shape(given: _Given) -> Array:
    return np.array(given[0].shape[given.attributes.get("start") : given.attributes.get("end")])


def _range(given: _Given) -> Array:
    return _wide(given[0]) + np.arange(given.shape[0]) * _wide(given[2])


def _slice(given: _Given) -> Array:
    x, starts, ends = given[0], given.integers(1) or [], given.integers(2) or []
    axes, steps = given.integers(3) or range(len(starts)), given.integers(4) or [1] * len(starts)
    cuts = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        # Going backwards from before the first element, ONNX takes that element and Python none.
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(cuts)]


def _concat(given: _Given) -> Array:
    return np.concatenate([given[n] for n in range(len(given.args))], given.attributes["axis"])


def _split(given: _Given) -> list[Array]:
    x, axis, count = given[0], given.attributes["axis"], given.result_count
    sizes = given.integers(1) or [-(-x.shape[axis] // count)] * count
    return np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)


def _pad(given: _Given) -> Array:
    x, pads = given[0], given.integers(1) or []
    axes = given.integers(3) or range(x.ndim)
    widths = np.zeros((x.ndim, 2), int)
    widths[list(axes)] = np.reshape(pads, (2, -1)).T
    added, mode, fill = np.maximum(widths, 0), given.attributes["mode"], given.optional(2)
    if mode == "constant":
        return _cropped(
            np.pad(x, added, constant_values=0 if fill is None else fill.item()), widths
        )
    return np.asarray(np.pad(_cropped(x, widths), added, mode))


def _cropped(x: Array, pads: Array) -> Array:
    """A negative pad takes elements away."""
    removed = np.maximum(-pads, 0)
    return x[tuple(slice(a, size - b) for (a, b), size in zip(removed, x.shape, strict=True))]


def _trilu(given: _Given) -> Array:
    (diagonal,) = given.integers(1) or [0]
    return (np.triu if given.attributes["upper"] else np.tril)(given[0], diagonal)


def _scatter(places: Callable[[Array, int], tuple[Array, ...]], given: _Given) -> Array:
    x, reduction = given[0].flatten(), given.attributes.get("reduction", "none")
    numbers = np.arange(x.size).reshape(given.shape)
    targets, counts = (
        numbers[places(given[1], given.attributes.get("axis", 0))],
        np.ones(x.size, int),
    )
    for target, update in zip(targets.flat, given[2].flat, strict=True):
        x[target] = _SCATTERS[reduction](x[target], update)
        counts[target] += 1
    if reduction == "mean":
        return x / counts if x.dtype.kind == "f" else x // counts
    return x


def _cumulative_sum(given: _Given) -> Array:
    (axis,) = given.integers(1) or [0]
    direction = -1 if given.attributes["reverse"] else 1
    terms = np.moveaxis(_wide(given[0]), axis, 0)[::direction]
    sums = np.cumsum(terms, 0)
    if given.attributes["exclusive"]:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::direction], 0, axis)


def _reduce(fn: str, given: _Given) -> Array:
    x = _wide(given[0])
    # An attribute before opset 18, and an input since.
    axes = tuple(given.attributes.get("axes") or given.integers(1) or ())
    if not axes and not given.attributes.get("noop_with_empty_axes"):
        axes = tuple(range(x.ndim))
    if fn in _OF_SUMS:
        before, after = _OF_SUMS[fn]
        return np.asarray(after(folding.reduce("sum", before(x), axes)))
    if fn == "mean":
        total = folding.reduce("sum", x, axes)
        return total / (x.size // max(total.size, 1))
    if fn in ("min", "max") and not x.size:
        least, most = _limits(x.dtype)
        return np.full(given.shape, least if fn == "max" else most)
    return folding.reduce(fn, x, axes)


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _divide(a: Array, b: Array) -> Array:
    """Integers are divided as in C, towards zero."""
    return np.asarray((a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b)


def _modulo(given: _Given) -> Array:
    return np.asarray((np.fmod if given.attributes["fmod"] else np.mod)(given[0], given[1]))


def _maximum(a: Array, b: Array | int) -> Array:
    """np.maximum is not used, since its choice between 0 and -0 depends on the CPU."""
    return np.where((a < b) | (b != b), b, a)


def _minimum(a: Array, b: Array) -> Array:
    return np.where((b < a) | (b != b), b, a)


def _clip(given: _Given) -> Array:
    x, low, high = given[0], given.optional(1), given.optional(2)
    x = x if low is None else _maximum(x, low)
    return x if high is None else _minimum(x, high)


def _dropout(given: _Given) -> list[Array]:
    if given.optional(2) and given.optional(1) != 0:
        raise ValueError("it is in training mode")
    return [given[0], np.ones(given.shape, bool)]


def _quantize(given: _Given) -> Array:
    axis = given.attributes["axis"]
    levels = Grid.of(given.shape, given.dtype, given[1], given.optional(2), axis).levels(given[0])
    return np.asarray(levels.astype(int) + (UNSIGNED_OFFSET if given.dtype == np.uint8 else 0))


def _wide(x: Array) -> Array:
    return x if x.dtype.kind in "iub" else x.astype(np.float64)


_Rule = Callable[[_Given], Array | list[Array]]


def _of_args(function: Callable[..., Array]) -> _Rule:
    return lambda given: function(*given.args)


def _in_turn(function: Callable[[Any, Any], Array]) -> _Rule:
    return lambda given: reduce(function, given.args[1:], given[0])


def _unchanged(given: _Given) -> Array:
    """For ops that only change the shape, which `_conform` does to every result."""
    return given[0]


_OF_SUMS: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "l1": (np.abs, np.positive),
    "l2": (np.square, np.sqrt),
    "sum_square": (np.square, np.positive),
}
_SCATTERS: dict[str, Callable[[Array, Array], Array]] = {
    "none": lambda _, update: update,
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "max": _maximum,
    "min": _minimum,
}
_RULES: dict[str, _Rule] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": _shape,
    "Size": lambda given: np.array(given[0].size),
    "Range": _range,
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _unchanged),
    "Dropout": _dropout,
    "QuantizeLinear": _quantize,
    "Expand": lambda given: np.broadcast_to(given[0], given.shape),
    "Transpose": lambda given: given[0].transpose(given.attributes.get("perm")),
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Gather": lambda given: np.take(given[0], given[1], given.attributes["axis"]),
    "Tile": _of_args(np.tile),
    "Pad": _pad,
    "Trilu": _trilu,
    "ScatterND": partial(_scatter, tuple_places),
    "ScatterElements": partial(_scatter, element_places),
    "EyeLike": _eye_like,
    "Where": _of_args(np.where),
    "Equal": _of_args(np.equal),
    "Less": _of_args(np.less),
    "LessOrEqual": _of_args(np.less_equal),
    "Greater": _of_args(np.greater),
    "GreaterOrEqual": _of_args(np.greater_equal),
    "And": _of_args(np.logical_and),
    "Or": _of_args(np.logical_or),
    "Xor": _of_args(np.logical_xor),
    "Not": _of_args(np.logical_not),
    "Add": _of_args(np.add),
    "Sub": _of_args(np.subtract),
    "Mul": _of_args(np.multiply),
    "Div": _of_args(_divide),
    "Mod": _modulo,
    "Neg": _of_args(np.negative),
    "Abs": _of_args(np.abs),
    "Sign": _of_args(np.sign),
    "Floor": _of_args(np.floor),
    "Ceil": _of_args(np.ceil),
    "Round": _of_args(np.rint),
    "Sqrt": _of_args(np.sqrt),
    "Reciprocal": _of_args(np.reciprocal),
    "Sum": _in_turn(np.add),
    "Max": _in_turn(_maximum),
    "Min": _in_turn(_minimum),
    "Relu": lambda given: _maximum(given[0], 0),
    "Clip": _clip,
    "Pow": _of_args(power),
    "CumSum": _cumulative_sum,
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceProd": partial(_reduce, "prod"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMin": partial(_reduce, "min"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceL1": partial(_reduce, "l1"),
    "ReduceL2": partial(_reduce, "l2"),
    "ReduceSumSquare": partial(_reduce, "sum_square"),
}
FOLDED = frozenset([*TRANSLATIONS, *_RULES]) - SELF_SHAPED
"""The ops that are computed at build time when all their inputs are constant. The cost of each
follows from the sizes of its tensors, so it can be limited beforehand."""
