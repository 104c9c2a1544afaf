"""A TFLite file's first subgraph as plain values, which the importer and the oracle both read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from orchestrator.fields import abridged
from orchestrator.ir.strides import Shape
from orchestrator.reference.kernels import Array

HANDLE, READ, ASSIGN, CALL_ONCE = "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"
READ_NO_VALUES = ("SHAPE", "RANK", "ZEROS_LIKE")
"""The operators that need only the shape of their input."""
PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


class Scales(NamedTuple):
    """As the file has them, so they may be nonsense."""

    scales: Array
    """In float32: one, or one for each index along `axis`."""
    zero_points: Array
    axis: int


class TensorInfo(NamedTuple):
    type_name: str
    """numpy's name for its elements, or the schema's in lower case for a kind that numpy lacks."""
    shape: Shape
    """As the converter saw it. Runtimes keep to it only for inputs and constants."""
    signature: Shape
    """The shape, with -1 where a size may change."""
    data: Array | None
    quantization: Scales | None
    is_variable: bool

    @property
    def is_quantized(self) -> bool:
        """A bias has scales too, but no kernel reads them."""
        return self.quantization is not None and self.type_name in ("int8", "uint8")


class Options(dict[str, Any]):
    """An operator's options, by the schema's names. One that the file leaves out is 0."""

    def __missing__(self, key: str) -> int:
        return 0


class Operator(NamedTuple):
    kind: str
    """A builtin's name, such as CONV_2D, or `custom` and its name."""
    position: int
    inputs: tuple[str, ...]
    """An optional input that is left out is an empty string, or is missing from the end."""
    outputs: tuple[str, ...]
    options: Options
    subgraph: int = 0

    @property
    def label(self) -> str:
        """Operators have no names, so their results stand for them."""
        result = f" {abridged(self.outputs[0].split(';')[0])!r}" if self.outputs else ""
        place = f" of subgraph {self.subgraph}" if self.subgraph else ""
        return f"operator {self.position}{result}{place}"

    @property
    def title(self) -> str:
        return f"{self.label} ({self.kind})"


@dataclass(frozen=True)
class Network:
    tensors: Mapping[str, TensorInfo]
    """Where the file repeats or omits a name, a number has been added."""
    operators: tuple[Operator, ...]
    """Each comes after those whose results it reads."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    initializers: tuple[Operator, ...] = ()
    """Those of the subgraphs that CALL_ONCE runs. Their tensors follow the others in `tensors`."""

    def is_hybrid(self, operator: Operator) -> bool:
        """Whether it computes in float from quantised weights, its input 1."""
        weights = [self.tensors[name] for name in operator.inputs[1:2] if name]
        return (
            operator.kind in PRODUCTS
            and any(each.is_quantized for each in weights)
            and all(self.tensors[name].type_name == "float32" for name in operator.outputs)
        )

    def is_quantized(self, operator: Operator) -> bool:
        names = filter(None, (*operator.inputs, *operator.outputs))
        return any(self.tensors[n].is_quantized for n in names) and not self.is_hybrid(operator)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The variable of each handle. It goes by the name of its first handle."""
        first: dict[tuple[str, str], str] = {}
        variables = {}
        for operator in (*self.operators, *self.initializers):
            if operator.kind == HANDLE:
                key = (operator.options["container"] or "", operator.options["shared_name"] or "")
                variables[operator.outputs[0]] = first.setdefault(key, operator.outputs[0])
        return variables
