"""Ops that normalise by a tensor's own mean and variance."""

import math
import operator
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Number, integer
from orchestrator.ir.expr import multiply_add, sqrt
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import (
    Axis,
    Op,
    broadcast,
    broadcast_axes,
    resolve_axes,
    sum_rounding,
    summed_to,
)
from orchestrator.program.ops.reductions import finite_or_zero, mean_of
from orchestrator.program.primitives import Value, elementwise
from orchestrator.reference.kernels import Array


class LayerNorm(Op):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias. The args are x, scale and bias, of
    which the last one or two may be left out."""

    name = "layer_norm"
    arity = (1, 3)
    addends = (2,)
    axis: Axis = Field(-1, description="The first of the normalised axes; all after it are too.")
    epsilon: Number = Field(1e-5, description="Added to the variance.")

    def _axes(self, shape: Shape) -> tuple[int, ...]:
        (first,) = resolve_axes([self.axis], shape, "axis")
        return tuple(range(first, len(shape)))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        self._axes(shapes[0])
        if self.epsilon < 0:
            message = f"expected a number that is not negative, got {self.epsilon}"
            raise Mistake(message, "the default is 1e-5", "epsilon")
        if broadcast(shapes) != shapes[0]:
            message = "expected a scale and a bias that broadcast to the shape of x"
            raise Mistake(message, "the order is x, scale, bias")
        return shapes[0]

    def _average(self, x: Array) -> Array:
        return np.asarray(x.mean(self._axes(x.shape), keepdims=True))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        is_mixed = axis in self._axes(shapes[0])
        return None if is_mixed else broadcast_axes(shapes, axis - len(shapes[0]))

    def pole(self, args: Sequence[Array]) -> Array:
        centred = args[0] - self._average(args[0])
        return np.asarray(np.sqrt(self._average(centred * centred) + self.epsilon))

    def evaluate(self, args: Sequence[Array]) -> Array:
        normal = (args[0] - self._average(args[0])) / self.pole(args)
        scale = args[1] if len(args) > 1 else 1
        bias = args[2] if len(args) > 2 else 0
        return np.asarray(normal * scale + bias)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        x, deviation = args[0], self.pole(args)
        normal = (x - self._average(x)) / deviation
        if position:
            return np.asarray(upstream * normal) if position == 1 else upstream
        inner = upstream * args[1] if len(args) > 1 else upstream
        return np.asarray(
            (inner - self._average(inner) - normal * self._average(inner * normal)) / deviation
        )

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        x, one = args[0], np.ones(())
        mean = self._average(x)
        terms = x.size // mean.size
        of_mean = sum_rounding(mean, self._average(np.abs(x)), terms)
        of_rest = (3 + sum_rounding(one, one, terms)) * np.abs(x - mean)
        scale = np.abs(args[1]) if len(args) > 1 else 1
        return np.asarray((of_mean + of_rest) / self.pole(args) * scale + np.abs(result))

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        x = finite_or_zero(args[0])
        return np.asarray((x * x).sum(self._axes(x.shape), keepdims=True))

    def lower(self, args: Sequence[Value]) -> Value:
        x, *weights = args
        axes = self._axes(x.shape)
        centred = elementwise(operator.sub, x, mean_of(x, axes))
        variance = mean_of(elementwise(lambda x: x * x, centred), axes)
        inverse_deviation = elementwise(lambda x: 1 / sqrt(x + self.epsilon), variance)
        normal = elementwise(operator.mul, centred, inverse_deviation)
        if not weights:
            return normal
        return elementwise(multiply_add if len(weights) == 2 else operator.mul, normal, *weights)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return (4 + len(shapes)) * math.prod(shapes[0])


class InstanceNorm(Op):
    """A layer_norm of each channel of [batch, channels, places...]. The scale and the bias have
    one number for each channel, and may be left out."""

    name = "instance_norm"
    arity = (1, 3)
    addends = (2,)

    epsilon: Number = Field(1e-5, description="Added to the variance.")

    @property
    def _layer_norm(self) -> LayerNorm:
        return LayerNorm(axis=2, epsilon=self.epsilon)

    def _channel_axes(self, channels: int) -> Shape:
        """The groups, and then what is normalised together with the places."""
        return (channels,)

    def _grouped_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        batch, channels, *places = shapes[0]
        split = self._channel_axes(channels)
        return [(batch, *split, *places), *[(*split, *[1] * len(places))] * (len(shapes) - 1)]

    def _grouped(self, args: Sequence[Array]) -> list[Array]:
        return list(map(np.reshape, args, self._grouped_shapes([each.shape for each in args])))

    def _spread(self, array: Array, args: Sequence[Array]) -> Array:
        """From one number for each group to one for each element."""
        return np.broadcast_to(array, self._grouped(args)[0].shape).reshape(args[0].shape)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, *weights = shapes
        if len(x) < 2 or any(each != x[1:2] for each in weights):
            message = "expected [batch, channels, ...], and a scale and a bias of [channels]"
            raise Mistake(message, "the order is x, scale, bias")
        self._layer_norm.result_shape(self._grouped_shapes(shapes))
        return x

    def evaluate(self, args: Sequence[Array]) -> Array:
        return self._layer_norm.evaluate(self._grouped(args)).reshape(args[0].shape)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        grouped = self._grouped(args)
        return self._spread(
            self._layer_norm.rounding(grouped, result.reshape(grouped[0].shape)), args
        )

    def pole(self, args: Sequence[Array]) -> Array:
        return self._spread(self._layer_norm.pole(self._grouped(args)), args)

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        return self._spread(self._layer_norm.extremes(self._grouped(args), dtype), args)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        grouped = self._grouped(args)
        result, upstream = (each.reshape(grouped[0].shape) for each in (result, upstream))
        share = self._layer_norm.gradient(position, grouped, result, upstream)
        assert share is not None
        return summed_to(grouped[position].shape, share).reshape(args[position].shape)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return [0, None, None][: len(shapes)] if axis == 0 else None

    def lower(self, args: Sequence[Value]) -> Value:
        shapes = self._grouped_shapes([each.shape for each in args])
        normal = self._layer_norm.lower(list(map(primitives.reshape, args, shapes)))
        return primitives.reshape(normal, args[0].shape)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return self._layer_norm.flops(shapes)


class GroupNorm(InstanceNorm):
    """An instance_norm in which groups of neighbouring channels share their mean and variance."""

    name = "group_norm"

    num_groups: Annotated[int, integer(1, MAX_OPERAND_BYTES)] = Field(
        description="It divides the channels."
    )

    def _channel_axes(self, channels: int) -> Shape:
        if channels % self.num_groups:
            message = f"expected a divisor of the {channels} channels, got {self.num_groups}"
            raise Mistake(message, "the channels are the second axis", "num_groups")
        return self.num_groups, channels // self.num_groups


OPS: list[type[Op]] = [LayerNorm, InstanceNorm, GroupNorm]
