"""Random square matrices for inputs that are factored, where ordinary numbers would not do."""

from collections.abc import Mapping

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph
from orchestrator.program.ops.linalg.solves import LinearSystem
from orchestrator.reference.kernels import Array

_CONDITION = 100
_BESIDE_THE_PIVOTS = 1e-5


def solved_structures(graph: Graph, name: str) -> set[str]:
    """What the solves assume whose matrix this input goes into, if it is square itself."""
    shape, reached, structures = graph.inputs[name].shape, {name}, set[str]()
    if len(shape) > 1 and shape[-1] == shape[-2] and graph.inputs[name].dtype.is_float:
        for step in graph.steps:
            if isinstance(step.op, LinearSystem) and step.args[0] in reached:
                structures.add(step.op.structure)
            if reached.intersection(step.names):
                reached.add(step.name)
    return structures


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
    signed = random.uniform(0.5, 1, shape) * random.choice([-1, 1], shape)
    return np.asarray(signed * np.where(is_large, 1, _BESIDE_THE_PIVOTS))


def made_solvable(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each that a solve's matrix depends on becomes symmetric, with a diagonal that outweighs the
    rest, so that the results are numbers. This rounds alike on every host."""
    arrays = dict(inputs)
    for name in (each for each in inputs if solved_structures(graph, each)):
        given, size = arrays[name], arrays[name].shape[-1]
        diagonal = np.eye(size, dtype=given.dtype) * (2 * size * np.abs(given).max())
        arrays[name] = _symmetric(given) + diagonal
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


def _orthogonal(shape: Shape, random: np.random.Generator) -> Array:
    return np.asarray(np.linalg.qr(random.standard_normal(shape))[0])


def _singular_values(shape: Shape, random: np.random.Generator) -> Array:
    return np.asarray(_CONDITION ** random.uniform(-0.5, 0.5, (*shape[:-2], 1, shape[-1])))


def _symmetric(matrices: Array) -> Array:
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)
