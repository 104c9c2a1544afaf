"""A program's `steps`, which may be written in any order."""

import re
from collections.abc import Collection, Mapping
from functools import partial

from orchestrator.fields import Mistake, expected, is_number, parse_number, suggest
from orchestrator.ir.dag import topological_order
from orchestrator.program.graph import Step, Tensor
from orchestrator.program.inference import check_arity, infer
from orchestrator.program.ops import OPS
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.reductions import FUNCTIONS
from orchestrator.recipe.programs.constants import TypedConstants
from orchestrator.source.entry import Entry

EXAMPLE = "{op: add, args: [x, 1]}"
# What numpy, ONNX and PyTorch call the ops and the keys that have another name here.
_OTHER_OP_NAMES = {
    "maximum": "max", "fmax": "max", "minimum": "min", "fmin": "min", "subtract": "sub",
    "multiply": "mul", "divide": "div", "true_divide": "div", "negative": "neg", "absolute": "abs",
    "fabs": "abs", "power": "pow", "dot": "matmul", "gemm": "matmul", "concatenate": "concat",
    "cat": "concat", "hstack": "concat", "vstack": "concat", "permute": "transpose",
    "swapaxes": "transpose", "moveaxis": "transpose", "flatten": "reshape", "ravel": "reshape",
    "squeeze": "reshape", "unsqueeze": "reshape", "expand_dims": "reshape", "view": "reshape",
    "clamp": "clip", "conv1d": "conv", "conv2d": "conv", "convtranspose": "conv_transpose",
    "maxpool": "max_pool", "avg_pool": "average_pool", "interpolate": "resize",
    "upsample": "resize", "embedding": "gather", "expand": "broadcast_to", "astype": "cast",
    "select": "where", "arctan": "atan", "rint": "round", "split": "slice",
    "layernormalization": "layer_norm", "arctan2": "atan2", "arcsin": "asin", "arccos": "acos",
    "chol": "cholesky", "llt": "cholesky", "inverse": "inv",
}  # fmt: skip
# Spelt like an op that computes something else.
_COMPOSED_OPS = {
    **dict.fromkeys(("silu", "swish"), "write it as a mul of x and sigmoid(x)"),
    **dict.fromkeys(("batch_norm", "batchnorm"), "write it as a mul and an add of constants"),
    **dict.fromkeys(("cho_solve", "ldlt"), "write op: solve, assume: spd"),
    **dict.fromkeys(("pinv", "lstsq", "qr"), "for least squares, solve the normal equations"),
    **dict.fromkeys(("trace", "diag", "diagonal", "outer", "cross"), "write it as an einsum"),
    **dict.fromkeys(("eye", "expm"), "compute that matrix beforehand, and name it under constants"),
    "square": "write it as a mul of x and x",
    "solve_triangular": "write op: solve, with assume: lower or upper",
}
_OTHER_KEY_NAMES = {
    "stop": ("ends",), "stops": ("ends",), "begin": ("starts",), "strides": ("steps",),
    "perm": ("axes",), "dim": ("axis", "axes"), "dims": ("axes",), "newshape": ("shape",),
    "a_min": ("min",), "a_max": ("max",), "eps": ("epsilon",), "negative_slope": ("alpha",),
    "stride": ("strides",), "padding": ("pads",), "dilation": ("dilations",), "groups": ("group",),
    "kernel_size": ("kernel_shape",), "reps": ("repeats",), "to": ("dtype",),
}  # fmt: skip


def read_steps(
    written: Mapping[str, Entry],
    names: Collection[str],
    tensors: dict[str, Tensor],
    constants: TypedConstants,
) -> tuple[Step, ...]:
    """Returns the steps in dependency order, and adds each result's type to `tensors`.

    A step that depends on a wrong one gets no type, and no mistake of its own.
    """
    read = {name: _read_step(name, entry, names) for name, entry in written.items()}
    steps = {name: step for name, step in read.items() if step}
    ordered = _sort_topologically(steps, written)
    for step in ordered:
        constants.settle(step)
        if all(name in tensors for name in step.names):
            try:
                tensors[step.name] = infer(step, tensors, constants.default)
            except Mistake as mistake:
                written[step.name].complain(mistake)
    return ordered


def parse_name(names: Collection[str], value: object) -> str:
    if isinstance(value, str) and value in names:
        return value
    raise expected("the name of an input, a constant or a step", value, suggest(str(value), names))


def _read_step(name: str, entry: Entry, names: Collection[str]) -> Step | None:
    if not entry.is_mapping:
        entry.complain(expected("a mapping", entry.node.value, f"write it like {EXAMPLE}"))
        return None
    parsed = [item.parse(partial(_parse_arg, names)) for item in entry.child("args").items()]
    if (model := entry.child("op").parse(_parse_op)) is None:
        return None
    known = _known_keys(entry, ["op", "args", *model.model_fields])
    op = entry.validate(model, {key: known[key] for key in model.model_fields if key in known})
    try:
        check_arity(model, len(parsed))
    except Mistake as mistake:
        entry.complain(mistake)
        return None
    args = tuple(arg for arg in parsed if arg is not None)
    # A misspelt key would leave its default in place, which could cause spurious mistakes.
    is_complete = len(args) == len(parsed) and len(known) == len(entry.mapping(EXAMPLE))
    return Step(name, op, args) if op is not None and is_complete else None


def _known_keys(entry: Entry, keys: list[str]) -> dict[str, Entry]:
    hints = {
        other: f"did you mean '{key}'?"
        for other, ours in _OTHER_KEY_NAMES.items()
        for key in ours
        if key in keys
    }
    return entry.known(keys, EXAMPLE, hints)


def _parse_op(value: object) -> type[Op]:
    word = str(value).lower()
    if word in OPS:
        return OPS[word]
    # Also numpy's amax, and ONNX's ReduceMax.
    fn = re.sub("^(a|reduce_?)", "", word)
    hint = _COMPOSED_OPS.get(word) or suggest(_OTHER_OP_NAMES.get(word, word), OPS)
    if fn in FUNCTIONS:
        hint = f"write op: reduce, fn: {fn}"
    raise expected("a known op", value, hint)


def _parse_arg(names: Collection[str], value: object) -> str | float:
    if is_number(value) and value not in names:
        return parse_number(value)
    return parse_name(names, value)


def _sort_topologically(
    steps: Mapping[str, Step], written: Mapping[str, Entry]
) -> tuple[Step, ...]:
    """Keeps the written order, but moves a step up to just before the first one that needs it.

    Records a mistake for each cycle.
    """
    path: dict[str, None] = {}
    in_a_cycle: set[str] = set()

    def needs(name: str) -> list[str]:
        path[name] = None
        for used in steps[name].names:
            if used in path and used not in in_a_cycle:
                cycle = list(path)[list(path).index(used) :]
                in_a_cycle.update(cycle)
                message = f"expected no cycle, but {' needs '.join([*cycle, used])}"
                written[used].complain(Mistake(message, "give each result a name of its own"))
        return [used for used in steps[name].names if used in steps]

    ordered = []
    for name in topological_order(steps, needs):
        del path[name]
        ordered.append(steps[name])
    return tuple(ordered)
