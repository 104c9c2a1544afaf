"""The results expected of a program: those of its graph, or of the model that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from orchestrator.errors import BuildError, EvaluationError
from orchestrator.program import importers
from orchestrator.program.graph import Graph, ModelFile
from orchestrator.program.importers.formats import FORMATS, Format
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.program.reference.expectations import expectations
from orchestrator.program.reference.slabs import Slab
from orchestrator.reference.kernels import Array, Expectation

_ROUNDINGS = 16
"""How many random roundings of a model's constants are tried, to see how far results move."""

Estimates = Iterator[dict[str, Expectation]]
"""Expectations for one slab's outputs with ever wider tolerances, as `expectations` yields them."""


class Original(Protocol):
    """Evaluates a model's own file, apart from its importer. It may raise an EvaluationError."""

    @property
    def inputs(self) -> list[str]:
        """Without those that the recipe fixes."""

    @property
    def initial_state(self) -> dict[str, Array]:
        """Of the inputs that are the model's own variables."""

    @property
    def has_rounded_constants(self) -> bool:
        """Whether it computes constants whose last bits an implementation may choose."""

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> Mapping[str, Any]:
        """The outputs by the model's names: arrays, or what gives those when it is sliced. With
        `random`, such constants are rounded otherwise."""


@runtime_checkable
class HasTies(Protocol):
    """An original that quantises real numbers. One that is very near a tie may take either level,
    and all that follows depends on which. So there, and only there, it follows the graph."""

    @property
    def rounded_steps(self) -> list[str]:
        """The names that the steps with those levels have, if the graph has them."""

    def with_ties_as_in(self, levels: Mapping[str, Array]) -> Original:
        """`levels` are the results of those steps, for the inputs that it will be given."""


class Lead(NamedTuple):
    """The silence that a stream's model needs before the signal."""

    frames: int
    time_axes: Mapping[str, int]


class Oracle:
    def __init__(
        self, graph: Graph, slabs: Sequence[Slab], fast_math: bool, lead: Lead | None = None
    ) -> None:
        """Raises a BuildError if the graph does not match its model."""
        self._graph, self._slabs, self._fast_math = graph, slabs, fast_math
        self._lead = lead
        self._original: Original | None = None
        self.initial_state: dict[str, Array] = {}
        """What a model with variables of its own says that they start from."""
        self.gap: str | None = None
        """Why the model could not be evaluated, for some or all inputs. Those results are compared
        with the graph only."""
        if graph.model is None:
            return
        format = FORMATS[graph.model.format]
        if not format.is_installed:
            self.gap = (
                f"comparing it with its {format.title} model needs the {format.package} package: "
                f"{format.how_to_install}"
            )
            return
        try:
            original = _original_of(graph.model)
            self.initial_state = original.initial_state
            _check(self._with_lead(original), graph, format)
            self._original = original
        except EvaluationError as error:
            self.gap = str(error)

    def expect(self, inputs: Mapping[str, Array]) -> Iterator[tuple[Slab, Estimates]]:
        original = self._original
        if isinstance(original, HasTies):
            names = self._graph.tensors.keys() & original.rounded_steps
            original = original.with_ties_as_in(evaluate(self._graph, inputs, names))
        model = _ModelValues(self._graph, self._with_lead(original), inputs) if original else None
        for slab in self._slabs:
            yield slab, self._estimates(slab, slab.inputs(inputs), model)

    def _with_lead(self, original: Original) -> Original:
        return _AfterSilence(original, self._graph, self._lead) if self._lead else original

    def _estimates(
        self, slab: Slab, inputs: Mapping[str, Array], model: "_ModelValues | None"
    ) -> Estimates:
        of_graph = partial(expectations, slab.graph, inputs, self._fast_math)
        try:
            yield from model.in_place_of(of_graph(), slab) if model else of_graph()
        except EvaluationError as error:
            self.gap = str(error)
            yield from of_graph()


def _original_of(model: ModelFile) -> Original:
    # Imported here, since a format may need a package that is not installed.
    module = import_module(f"{importers.__name__}.{model.format}.original")
    original: Original = module.Original(model)
    return original


class _AfterSilence:
    """Gives a model its lead, and keeps the frames that belong to the signal."""

    def __init__(self, original: Original, graph: Graph, lead: Lead) -> None:
        assert graph.model
        self._original, self._lead, self.inputs = original, lead, original.inputs
        self.initial_state, self._last_frames = original.initial_state, {}
        for name, models_name in zip(graph.outputs, graph.model.outputs, strict=True):
            axis = lead.time_axes[name]
            last = slice(-graph.tensors[name].shape[axis], None)
            self._last_frames[models_name] = (*[slice(None)] * axis, last)

    @property
    def has_rounded_constants(self) -> bool:
        return self._original.has_rounded_constants

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> Mapping[str, Any]:
        padded = dict(inputs)
        for name in inputs.keys() & self._lead.time_axes:
            axis, widths = self._lead.time_axes[name], np.zeros((inputs[name].ndim, 2), int)
            widths[axis, 0] = self._lead.frames
            padded[name] = np.pad(inputs[name], widths)
        outputs = self._original.evaluate(padded, random)
        whole = {
            name: each[(...,)] for name, each in outputs.items()
        }  # Some are computed only now.
        return {name: whole[name][last] for name, last in self._last_frames.items()}


def _check(original: Original, graph: Graph, format: Format) -> None:
    if original.inputs != list(graph.inputs):
        raise BuildError(f"its inputs and outputs are not those of its {format.title} model")
    ones = {name: np.ones(t.shape, t.dtype.numpy_name) for name, t in graph.inputs.items()}
    for name, value in _outputs(graph, original.evaluate(ones)).items():
        if value.shape != graph.tensors[name].shape:
            message = f"in the {format.title} model, {name!r} has the shape {list(value.shape)}"
            raise BuildError(message)


def _outputs(graph: Graph, by_models_names: Mapping[str, Any]) -> dict[str, Any]:
    assert graph.model
    pairs = zip(graph.outputs, graph.model.outputs, strict=True)
    return {name: by_models_names[models_name] for name, models_name in pairs}


class _ModelValues:
    """Takes expected values from the model, and their tolerances from the imported graph."""

    def __init__(self, graph: Graph, original: Original, inputs: Mapping[str, Array]) -> None:
        self._graph, self._original, self._inputs = graph, original, inputs
        self._has_infinity = any(np.isinf(array).any() for array in inputs.values())

    def in_place_of(self, estimates: Estimates, slab: Slab) -> Estimates:
        last = {}
        for outputs in estimates:
            last = {name: self._expected(slab, name, each) for name, each in outputs.items()}
            yield last
        if self._original.has_rounded_constants:
            yield {
                name: Expectation(value, tolerance + 2 * slab.part(name, self._spread[name]))
                for name, (value, tolerance) in last.items()
            }

    def _expected(self, slab: Slab, name: str, imported: Expectation) -> Expectation:
        value = self._values[name][slab.index(name)].astype(imported.value.dtype, copy=False)
        if self._has_infinity and value.dtype.kind == "f":
            # Some ONNX formulas, such as GELU's, compute infinity times zero where orch's saturate.
            value = np.where(np.isnan(value), imported.value, value)
        # The two evaluations may underflow at different points.
        return Expectation(value, np.maximum(imported.tolerance, np.finfo(np.float64).tiny))

    @cached_property
    def _values(self) -> dict[str, Any]:
        return _outputs(self._graph, self._original.evaluate(self._inputs))

    @cached_property
    def _spread(self) -> dict[str, Array]:
        """How far each output moves when the model's computed constants are rounded differently.

        The graph's tolerance treats folded constants as exact, but the result of an exp or a sin is
        not.
        """
        random = np.random.default_rng(0)
        spread = {name: np.zeros(value.shape) for name, value in self._values.items()}
        for _ in range(_ROUNDINGS):
            for name, other in _outputs(
                self._graph, self._original.evaluate(self._inputs, random)
            ).items():
                with np.errstate(all="ignore"):
                    moved = np.nan_to_num(
                        np.abs(np.subtract(other[(...,)], self._values[name][(...,)], dtype=float)),
                        posinf=0,
                    )
                np.maximum(spread[name], moved, out=spread[name])
        return spread
