"""Folds what scales and shifts each channel of a convolution's result into its weights and bias.

That is all of a batch normalisation, however a model spells it.
"""

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orchestrator.ir.expr import Expr, Opcode
from orchestrator.ir.strides import Layout
from orchestrator.program import primitives
from orchestrator.program.passes.rewriting import Lowered, rewrite
from orchestrator.program.primitives import Constant, Convolution, Map, Reshape, Value
from orchestrator.reference.kernels import Array


class _Affine(NamedTuple):
    """scale * convolution + shift. Both are float64, and broadcast to the convolution's shape."""

    convolution: Convolution
    weights: Constant
    scale: Array
    shift: Array

    def scaled_weights(self) -> Array:
        return np.asarray(self.weights.array * self.scale[..., None, :], self.weights.array.dtype)


def fold_scales(lowered: Lowered) -> Lowered:
    ends: dict[Value, _Affine] = {}
    for value in lowered.values:
        if not isinstance(value, Convolution) or not value.dtype.is_float:
            continue
        if isinstance(value.operands[1], Constant):
            with np.errstate(all="ignore"):
                ends |= _longest_chain(value, value.operands[1], lowered)

    def replace_end(value: Value, new: Mapping[Value, Value]) -> Value | None:
        if value not in ends:
            return None
        convolution, weights, _, shift = affine = ends[value]
        made = new[convolution]
        if (affine.scale != 1).any():
            made = replace(
                made, operands=(made.operands[0], replace(weights, array=affine.scaled_weights()))
            )
        bias = primitives.constant(shift, value.dtype, f"bias of {weights.name}")
        biased = primitives.elementwise(operator.add, made, bias) if shift.any() else made
        return primitives.reshape(biased, value.shape)

    return rewrite(lowered, replace_end) if ends else lowered


def _longest_chain(
    convolution: Convolution, weights: Constant, lowered: Lowered
) -> dict[Value, _Affine]:
    """The last value that is an affine function of the convolution alone, if there is one."""
    ones = np.ones([1] * len(convolution.shape))
    affine, found = _Affine(convolution, weights, ones, 0 * ones), {}
    value: Value = convolution
    while len(lowered.users[value]) == 1 and value not in lowered.outputs:
        source, (value,) = value, lowered.users[value]
        if not isinstance(value, Reshape):
            further = _after(affine, value, source)
            if further is None or not _keeps_range(further):
                break
            affine, found = further, {value: further}
    return found


def _after(affine: _Affine, user: Value, source: Value) -> _Affine | None:
    if not isinstance(user, Map) or user.shape != source.shape or len(user.expr.operands) != 2:
        return None
    left, right = (
        source if _operand(user, each) is source else _for_each_filter(affine, user, each)
        for each in user.expr.operands
    )
    if user.expr.opcode in (Opcode.ADD, Opcode.MULTIPLY) and right is source:
        left, right = right, left
    if left is not source or not isinstance(right, np.ndarray):
        return None
    match user.expr.opcode:
        case Opcode.ADD:
            return affine._replace(shift=affine.shift + right)
        case Opcode.SUBTRACT:
            return affine._replace(shift=affine.shift - right)
        case Opcode.MULTIPLY:
            return affine._replace(scale=affine.scale * right, shift=affine.shift * right)
        case Opcode.DIVIDE:
            return affine._replace(scale=affine.scale / right, shift=affine.shift / right)
    return None


def _operand(user: Map, term: Expr) -> Value | None:
    return user.operands[int(term.number)] if term.opcode is Opcode.ARGUMENT else None


def _for_each_filter(affine: _Affine, user: Map, term: Expr) -> Array | None:
    """The term's values, if they are constant, and differ only where the weights do."""
    if term.opcode is Opcode.CONSTANT:
        return np.array(term.number, np.float64)
    if not isinstance(operand := _operand(user, term), Constant):
        return None
    layout = Layout.tight(operand.shape).broadcast(user.shape).reshaped(affine.convolution.shape)
    if layout is None:
        return None
    shape = [size if step else 1 for size, step in zip(layout.shape, layout.strides, strict=True)]
    *leading, _, filters = affine.weights.shape
    if np.broadcast_shapes(shape, (*leading, filters)) != (*leading, filters):
        return None
    return operand.array.reshape(shape).astype(np.float64)


def _keeps_range(affine: _Affine) -> bool:
    """Whether no weight overflows, and none becomes 0, which would turn infinity into NaN."""
    scaled, old = affine.scaled_weights(), affine.weights.array
    was_zero = (old == 0) | (affine.scale[..., None, :] == 0)
    is_finite = np.isfinite(scaled).all() and np.isfinite(affine.shift.astype(old.dtype)).all()
    return bool(is_finite and ((scaled != 0) | was_zero).all())
