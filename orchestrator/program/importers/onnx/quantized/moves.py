"""The ops that only pick elements of their inputs. They can as well pick levels."""

from dataclasses import replace

from orchestrator.program.importers.onnx.translations import TRANSLATIONS
from orchestrator.program.importers.onnx.translations.view import NodeView

_OF_THE_FIRST = """
    DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND GlobalMaxPool Identity
    MaxPool ReduceMax ReduceMin Reshape Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze
"""


def moved_inputs(op: str, node: NodeView) -> range:
    """The positions of the inputs from which it picks. There are none if it is no such op."""
    if op in _OF_THE_FIRST.split() or (op == "Resize" and node.attributes["mode"] == "nearest"):
        return range(1)
    if op == "Pad":
        return range(0, 3 if node.attributes["mode"] == "constant" else 1, 2)
    if op in ("Concat", "Max", "Min", "Where"):
        return range(op == "Where", len(node.inputs))
    return range(0)


def move(op: str, node: NodeView, output: str, levels: dict[int, str]) -> str:
    """What the node would give for that output if it had `levels` as those inputs."""
    name = node.builder.fresh_name(f"{output}/moved")
    count = max(len(node.inputs), max(levels) + 1)
    on_levels = replace(
        node,
        inputs=[levels.get(position, node.input(position)) for position in range(count)],
        outputs=[name if each == output else "" for each in node.outputs],
        result_shapes={name: node.shape(output)},
    )
    TRANSLATIONS[op](on_levels)
    return name
