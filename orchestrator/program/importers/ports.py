"""A model's inputs and outputs as its file declares them, and as a recipe binds them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.fields import Mistake, expected, suggest
from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Tensor
from orchestrator.program.inference import MAX_PORTS, check_size
from orchestrator.program.npy import convert
from orchestrator.reference.kernels import Array


class Port(NamedTuple):
    name: str
    type_name: str
    """numpy's name for its elements, or any words for a kind that numpy lacks."""
    sizes: tuple[int | str, ...] | None
    """A text is a symbolic dimension. None if the file does not even give the rank."""
    usual_shape: Shape | None = None
    """What it has if the recipe says nothing."""

    @property
    def dtype(self) -> DType | None:
        return BY_NUMPY_NAME.get(self.type_name)

    @property
    def symbols(self) -> list[str]:
        return [size for size in self.sizes or () if isinstance(size, str)]

    def takes(self, shape: Shape) -> bool:
        if self.sizes is None:
            return True
        pairs = zip(self.sizes, shape, strict=False)
        return len(shape) == len(self.sizes) and all(isinstance(a, str) or a == b for a, b in pairs)


@dataclass(frozen=True)
class Binding:
    """A recipe's keys beside a model."""

    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """From `inputs`."""
    constants: Mapping[str, Array] = field(default_factory=dict)
    outputs: Sequence[str] | None = None
    submodel: int | None = None
    """Of a file that holds several."""
    has_runtime_weights: bool = False
    """The importer must then fold no trained constant, and list them in the graph's `trained`."""


class Bound(NamedTuple):
    inputs: dict[str, Tensor]
    constants: dict[str, Array]
    """The inputs that are fixed, in their own types."""
    outputs: tuple[str, ...]
    """By the model's names, so one may be here twice."""


class NeedsConstants(Mistake):
    """The model builds only once the recipe fixes some of its inputs."""

    def __init__(self, message: str, examples: Mapping[str, Array]) -> None:
        pairs = (f"{as_yaml_key(k)}: {json.dumps(each.tolist())}" for k, each in examples.items())
        self.examples = examples
        self.line = f"constants: {{{', '.join(pairs)}}}"
        """The examples in YAML."""
        super().__init__(message, f"fix it at build time, as with {self.line}")


@dataclass(frozen=True)
class Ports:
    inputs: Sequence[Port]
    outputs: Sequence[Port]

    def unset_dimensions(self, binding: Binding) -> list[str]:
        """The symbolic dimensions that `dims` must still set."""
        shaped = {*binding.shapes, *binding.constants}
        ports = (each for each in self.inputs if each.name not in shaped and not each.usual_shape)
        symbols = (name for port in ports for name in port.symbols if name not in binding.dims)
        return list(dict.fromkeys(symbols))

    def mistakes(self, binding: Binding) -> Iterator[Mistake]:
        inputs = [each for each in self.inputs if each.name not in binding.constants]
        outputs = self.chosen_outputs(binding)
        if (count := len(inputs) + len(outputs)) > MAX_PORTS:
            yield expected(f"at most {MAX_PORTS} inputs and outputs", count, "join some of them")
            return
        yield from self._unknown_names(binding)
        for role, ports in (("input", self.inputs), ("output", outputs)):
            yield from (_wrong_type(role, each) for each in ports if not each.dtype)
        for port in self.inputs:
            yield from _shape_mistakes(port, binding)
        if unset := self.unset_dimensions(binding):
            noun = "dimensions" if len(unset) > 1 else "dimension"
            message = f"expected a value for the symbolic {noun} {', '.join(map(repr, unset))}"
            yield Mistake(message, f"add {dims_example(unset)}")

    def bind(self, binding: Binding) -> Bound:
        """For a binding without `mistakes`. Raises a Mistake for a size or a value."""
        bound = Bound({}, {}, tuple(each.name for each in self.chosen_outputs(binding)))
        for port in self.inputs:
            assert port.dtype
            try:
                if port.name in binding.constants:
                    array = _with_rank(binding.constants[port.name], port)
                    bound.constants[port.name] = convert(array, port.dtype)
                else:
                    bound.inputs[port.name] = check_size(Tensor(port.dtype, _shape(port, binding)))
            except Mistake as mistake:
                raise Mistake(f"in input {port.name!r}, {mistake}", mistake.suggestion) from None
        return bound

    def check_output_dims(self, binding: Binding, tensors: Mapping[str, Tensor]) -> None:
        """The inputs decide the outputs' sizes, so `dims` can only confirm those. Sizes that the
        model itself declares are ignored: exporters often leave the example's batch there."""
        of_inputs = {name for port in self.inputs for name in port.symbols}
        for port in self.chosen_outputs(binding):
            for name, size in zip(port.sizes or (), tensors[port.name].shape, strict=False):
                given = binding.dims.get(name, size) if isinstance(name, str) else size
                if name not in of_inputs and given != size:
                    message = f"expected {size} for {name!r}, as the inputs make it, got {given}"
                    raise Mistake(message, "leave it out of dims", "dims")

    def chosen_outputs(self, binding: Binding) -> list[Port]:
        if binding.outputs is None:
            return list(self.outputs)
        by_name = {each.name: each for each in self.outputs}
        return [by_name[name] for name in binding.outputs if name in by_name]

    def _unknown_names(self, binding: Binding) -> Iterator[Mistake]:
        inputs, outputs = ([each.name for each in ports] for ports in (self.inputs, self.outputs))
        for key, names, known, what in (
            ("inputs", binding.shapes, inputs, "an input"),
            ("constants", binding.constants, inputs, "an input"),
            ("outputs", binding.outputs or (), outputs, "an output"),
        ):
            for name in names:
                if name not in known:
                    yield Mistake(
                        f"expected {what} of the model, got {name!r}", suggest(name, known), key
                    )
        symbols = list(dict.fromkeys(name for port in self.inputs for name in port.symbols))
        for name in binding.dims:
            if name not in symbols and not any(name in port.symbols for port in self.outputs):
                hint = (
                    suggest(name, symbols) if symbols else "remove it: all input shapes are fixed"
                )
                yield Mistake(
                    f"expected a symbolic dimension of the model, got {name!r}", hint, "dims"
                )


def as_yaml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else json.dumps(name)


def dims_example(names: Sequence[str]) -> str:
    """A line of YAML that sets each dimension to 1."""
    return f"dims: {{{', '.join(f'{as_yaml_key(name)}: 1' for name in names)}}}"


def _wrong_type(role: str, port: Port) -> Mistake:
    suggestion = "export the model with one of them"
    if "float" in port.type_name:
        suggestion = "export the model in float32, or quantise it to int8"
    elif role == "output":
        suggestion = "list the others in outputs, or export the model with one of them"
    message = f"expected {', '.join(BY_NUMPY_NAME)}, but {role} {port.name!r} is {port.type_name}"
    return Mistake(message, suggestion)


def _shape_mistakes(port: Port, binding: Binding) -> Iterator[Mistake]:
    key, shape = "inputs", binding.shapes.get(port.name)
    if port.name in binding.constants:
        key, shape = "constants", _with_rank(binding.constants[port.name], port).shape
    if shape is None and port.sizes is None and port.dtype:
        example = f"add inputs: {{{as_yaml_key(port.name)}: {{shape: [1, 3]}}}}"
        yield Mistake(f"expected a shape, but input {port.name!r} has none", example)
    elif shape is not None and not port.takes(shape):
        sizes = ", ".join(map(str, port.sizes or ()))
        found, suggestion = str(list(shape)), "only the symbolic dimensions may change"
        if key == "constants" and not binding.constants[port.name].ndim:
            found, suggestion = "one number", "give it as nested lists or a .npy file"
        yield Mistake(
            f"expected the shape [{sizes}] for {port.name!r}, got {found}", suggestion, key
        )


def _with_rank(array: Array, port: Port) -> Array:
    """One number will do for an input of the shape [1]."""
    return array.reshape([1] * len(port.sizes or ())) if not array.ndim else array


def _shape(port: Port, binding: Binding) -> Shape:
    if port.name in binding.shapes:
        return binding.shapes[port.name]
    usual = zip(port.sizes or (), port.usual_shape or (), strict=False)
    dims = {name: size for name, size in usual if isinstance(name, str)} | dict(binding.dims)
    return tuple(dims[size] if isinstance(size, str) else size for size in port.sizes or ())
