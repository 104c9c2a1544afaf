"""Random square matrices for inputs that are factored, where ordinary numbers would not do."""

from collections.abc import Mapping

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph
from orchestrator.program.ops.layout import Reshape
from orchestrator.program.ops.linalg.solves import LinearSystem
from orchestrator.reference.kernels import Array

_CONDITION = 100
_BESIDE_THE_PIVOTS = 1e-5


def solved_structures(graph: Graph, name: str) -> set[str]:
    """What the solves assume whose matrix depends on this input, if it has floats."""
    reached = graph.names_from([name]) if graph.inputs[name].dtype.is_float else set()
    return {
        step.op.structure
        for step in graph.steps
        if isinstance(step.op, LinearSystem) and step.args[0] in reached
    }


def square_shape(graph: Graph, name: str) -> Shape | None:
    """Of an input that a solve's matrix depends on, if it is square or is reshaped to be."""
    reshaped = (s.name for s in graph.steps if isinstance(s.op, Reshape) and s.args[0] == name)
    for shape in (graph.tensors[each].shape for each in (name, *reshaped)):
        if len(shape) > 1 and shape[-1] == shape[-2]:
            return shape if solved_structures(graph, name) else None
    return None


def sizes_of_constants(graph: Graph) -> list[float]:
    """The least and the greatest among the square constants, if it solves. They tell the units of a
    covariance, which would drown a noise that is far smaller, or the reverse."""
    if not any(isinstance(step.op, LinearSystem) for step in graph.steps):
        return []
    squares = (a for a in graph.constants.values() if a.ndim == 2 and len(a) == len(a.T))
    sizes = sorted(size for each in squares if 0 < (size := float(np.abs(each).max())) < np.inf)
    return [*sizes[:1], *sizes[-1:]]


def spd(shape: Shape, random: np.random.Generator) -> Array:
    """Symmetric positive definite, with a bounded condition number."""
    axes = _orthogonal(shape, random)
    return _symmetric((axes * _singular_values(shape, random)) @ axes.swapaxes(-1, -2))


def well_conditioned(shape: Shape, random: np.random.Generator) -> Array:
    scaled = _orthogonal(shape, random) * np.sqrt(_singular_values(shape, random))
    return np.asarray(scaled @ _orthogonal(shape, random))


def with_one_right_pivot(shape: Shape, random: np.random.Generator) -> Array:
    """Each column has one large element, of either sign and in any row. Code that takes another
    for its pivot loses five digits, and the right one loses none."""
    is_large = random.random(shape[:-1]).argsort(-1)[..., None] == np.arange(shape[-1])
    return _large_or_tiny(is_large, random)


def with_tiny_elements(shape: Shape, random: np.random.Generator) -> Array:
    """The like, for an input of which it is not known where in the matrix each element goes."""
    return _large_or_tiny(np.asarray(random.random(shape) < 2 / 3), random)


def without_factors(matrices: Array, structures: set[str], random: np.random.Generator) -> Array:
    """With a negative element on the diagonal, or else with a row of zeros."""
    spoiled, row = matrices.copy(), random.integers(matrices.shape[-1])
    if "spd" in structures:
        spoiled[..., row, row] = -np.abs(matrices).max()
    else:
        spoiled[..., row, :] = 0
    return spoiled


def made_solvable(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each that has a `square_shape` becomes symmetric, with a diagonal that outweighs the
    rest, so that the results are numbers. This rounds alike on every host."""
    arrays = dict(inputs)
    for name, given in inputs.items():
        if shape := square_shape(graph, name):
            diagonal = np.eye(shape[-1], dtype=given.dtype) * (2 * shape[-1] * np.abs(given).max())
            arrays[name] = (_symmetric(given.reshape(shape)) + diagonal).reshape(given.shape)
    return arrays


def near_spd(sample: Array, spread: float, random: np.random.Generator) -> Array:
    """A random positive definite matrix near `sample`.

    T S T' is positive definite if S is. T is the identity plus noise, scaled by the variables'
    standard deviations.
    """
    size = sample.shape[-1]
    deviations = np.sqrt(np.abs(np.diagonal(sample, 0, -2, -1)))
    ratios = np.nan_to_num(deviations[..., :, None] / deviations[..., None, :], posinf=0)
    mix = np.eye(size) + ratios * random.normal(0, spread / size**0.5, sample.shape)
    return _symmetric(mix @ sample @ mix.swapaxes(-1, -2))


def _large_or_tiny(is_large: Array, random: np.random.Generator) -> Array:
    signed = random.uniform(0.5, 1, is_large.shape) * random.choice([-1, 1], is_large.shape)
    return np.asarray(signed * np.where(is_large, 1, _BESIDE_THE_PIVOTS))


def _orthogonal(shape: Shape, random: np.random.Generator) -> Array:
    return np.asarray(np.linalg.qr(random.standard_normal(shape))[0])


def _singular_values(shape: Shape, random: np.random.Generator) -> Array:
    return np.asarray(_CONDITION ** random.uniform(-0.5, 0.5, (*shape[:-2], 1, shape[-1])))


def _symmetric(matrices: Array) -> Array:
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)
