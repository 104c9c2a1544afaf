"""Ops that only move elements, to places that are known at build time."""

import numpy as np

from orchestrator.program.importers.onnx.translations.view import NodeView, Translation
from orchestrator.program.ops.base import resolve_axes


def _reshape(node: NodeView) -> None:
    node.result("reshape", node.x, shape=node.result_shape)


def _expand(node: NodeView) -> None:
    if node.shape(node.x) == node.result_shape:
        node.forward(node.x)
    else:
        node.result("broadcast_to", node.x, shape=node.result_shape)


def _tile(node: NodeView) -> None:
    node.result("tile", node.x, repeats=node.integers(1))


def _transpose(node: NodeView) -> None:
    node.result("transpose", node.x, axes=node.attributes.get("perm"))


def _concat(node: NodeView) -> None:
    filled = (name for name in node.inputs if 0 not in node.shape(name))
    node.result("concat", *filled, axis=node.attributes["axis"])


def _split(node: NodeView) -> None:
    x, axis, count = node.x, node.axis(), len(node.outputs)
    start = 0
    for output, size in enumerate(node.integers(1) or [-(-node.shape(x)[axis] // count)] * count):
        node.result("slice", x, output=output, starts=[start], ends=[start + size], axes=[axis])
        start += size


def _slice(node: NodeView) -> None:
    starts, ends, axes, steps = map(node.integers, range(1, 5))
    shape = node.shape(node.x)
    sizes = (shape[axis] for axis in resolve_axes(axes or range(len(starts or ())), shape, "axes"))
    # Going backwards from before the first element, ONNX takes that element and Python none.
    starts = [max(start, -size) for start, size in zip(starts or (), sizes, strict=False)]
    node.result("slice", node.x, starts=starts, ends=ends, axes=axes, steps=steps)


def _pad(node: NodeView) -> None:
    shape, mode = node.shape(node.x), node.attributes["mode"]
    axes = resolve_axes(node.integers(3) or range(len(shape)), shape, "axes")
    pads = np.zeros((2, len(shape)), int)
    pads[:, axes] = np.reshape(node.integers(1) or [], (2, -1))
    fill = node.input(2) if mode == "constant" else ""
    is_zero = not fill or (node.is_constant(2) and not any(node.builder.known[fill].tobytes()))
    args = [node.x] if is_zero else [node.x, fill]
    if mode == "constant" and (np.minimum(pads, 0).sum(0) + shape < 1).any():
        # Nothing of the data is left.
        value = node.reshape(fill) if fill else node.new_constant(0)
        node.result("broadcast_to", value, shape=node.result_shape)
    else:
        node.result("pad", *args, pads=pads.ravel().tolist(), mode=mode)


def _depth_to_space(node: NodeView) -> None:
    (batch, _, height, width), block = node.shape(node.x), node.attributes["blocksize"]
    if node.attributes["mode"] == "DCR":
        split, order = (block, block, -1), [0, 3, 4, 1, 5, 2]
    else:
        split, order = (-1, block, block), [0, 1, 4, 2, 5, 3]
    moved = node.step("transpose", node.reshape(node.x, batch, *split, height, width), axes=order)
    node.result("reshape", moved, shape=node.result_shape)


def _space_to_depth(node: NodeView) -> None:
    (batch, channels, height, width), block = node.shape(node.x), node.attributes["blocksize"]
    blocks = node.reshape(node.x, batch, channels, height // block, block, width // block, block)
    order = [0, 1, 3, 5, 2, 4] if node.attributes.get("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    node.result("reshape", node.step("transpose", blocks, axes=order), shape=node.result_shape)


def _trilu(node: NodeView) -> None:
    *_, rows, columns = node.shape(node.x)
    row = node.new_constant(np.arange(rows)[:, None], np.int64)
    diagonals = node.step("sub", node.new_constant(np.arange(columns), np.int64), row)
    limit = node.reshape(node.input(1)) if node.input(1) else 0
    kept = node.step(
        "greater_equal" if node.attributes["upper"] else "less_equal", diagonals, limit
    )
    node.result("where", kept, node.x, node.new_constant(0))


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    "Expand": _expand,
    "Tile": _tile,
    "Transpose": _transpose,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Trilu": _trilu,
}
