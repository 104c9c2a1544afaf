"""Evaluates the original NAM model for the verifier, independently of the importer.

It works in float64, and takes the weights from the flat list as it comes to need them. A WaveNet's
signals are [channels, time].
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.fields import Mistake
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.nam.config import Activation, Layer, LayerArray, Lstm, WaveNet
from orchestrator.program.importers.nam.file import parse
from orchestrator.reference.kernels import Array


class Original:
    """A WaveNet gives only the samples whose whole receptive field is in the input. Those are the
    last ones, and a short input has none."""

    has_rounded_constants = False

    def __init__(self, file: ModelFile) -> None:
        try:
            network = parse(file.content).network()
        except Mistake:
            raise BuildError("the stored NAM model is damaged") from None
        if set(file.outputs) != {"output"} or file.constants:
            raise BuildError("its inputs and outputs are not those of its NAM model")
        self._config, self._weights = network.config, network.weights.astype(np.float64)
        self.inputs = ["input"]
        self.initial_state: dict[str, Array] = {}

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array]:
        signal, weights = np.asarray(inputs["input"], np.float64), _Weights(self._weights)
        with np.errstate(all="ignore"):
            if isinstance(self._config, WaveNet):
                return {"output": _wavenet(self._config, weights, signal)}
            return {"output": _lstm(self._config, weights, signal)}


class _Weights:
    def __init__(self, flat: Array) -> None:
        self._rest, self.last = flat, flat[-1]

    def take(self, *shape: int) -> Array:
        taken, self._rest = np.split(self._rest, [math.prod(shape)])
        return taken.reshape(shape)

    def convolve(
        self,
        x: Array,
        filters: int,
        taps: int = 1,
        dilation: int = 1,
        groups: int = 1,
        has_bias: bool = True,
    ) -> Array:
        """With the next weights. The last tap meets the newest sample."""
        channels, length = len(x) // groups, max(x.shape[1] - (taps - 1) * dilation, 0)
        kernel = self.take(groups, filters // groups, channels, taps)
        grouped, y = x.reshape(groups, channels, x.shape[1]), np.zeros((filters, length))
        for tap in range(taps):
            delayed = grouped[..., tap * dilation :][..., :length]
            y += (kernel[..., tap].copy() @ delayed).reshape(y.shape)
        return y + self.take(filters, 1) if has_bias else y


def _wavenet(config: WaveNet, weights: _Weights, signal: Array) -> Array:
    x = condition = signal[None]
    head = np.zeros_like(condition)
    for array in config.layers:
        x = weights.convolve(x, array.channels, has_bias=False)
        for layer in array.layers:
            x, skip = _layer(array, layer, weights, x, condition)
            head = _add_ends(head, skip)
        conv = array.head_conv
        head = weights.convolve(head, conv.out_channels, conv.kernel_size, has_bias=conv.bias)
    # The scale applies here, though it follows the weights of the final head.
    y = head * weights.last
    if final := config.head:
        widths = [final.channels] * (len(final.kernel_sizes) - 1) + [final.out_channels]
        for width, taps in zip(widths, final.kernel_sizes, strict=True):
            y = weights.convolve(_activate(final.activation, y), width, taps)
    return np.asarray(y[0])


def _layer(
    array: LayerArray, layer: Layer, weights: _Weights, x: Array, condition: Array
) -> tuple[Array, Array]:
    """What goes to the next layer, and what to the head."""
    width = array.inner_channels * (2 if layer.gate else 1)
    z = weights.convolve(x, width, layer.kernel_size, layer.dilation, array.groups_input)
    z = _add_ends(z, weights.take(width, 1) * condition)
    if layer.gate:
        top, bottom = np.split(z, 2)
        share = _activate(layer.gate, bottom)
        z = share * _activate(layer.activation, top)
        if layer.gating == "blended":
            z += (1 - share) * top
    else:
        z = _activate(layer.activation, z)
    if array.layer1x1.active:
        x = _add_ends(x, weights.convolve(z, array.channels, groups=array.layer1x1.groups))
    if array.head1x1.active:
        z = weights.convolve(z, array.head1x1.out_channels, groups=array.head1x1.groups)
    return x, z


def _add_ends(a: Array, b: Array) -> Array:
    length = min(a.shape[1], b.shape[1])
    return np.asarray(a[:, a.shape[1] - length :] + b[:, b.shape[1] - length :])


def _lstm(config: Lstm, weights: _Weights, signal: Array) -> Array:
    size, sequence = config.hidden_size, signal[:, None]
    for _ in range(config.num_layers):
        width = sequence.shape[1]
        of_input, of_state = np.split(weights.take(4, size, width + size), [width], axis=2)
        given = np.tensordot(sequence, of_input, (1, 2)) + weights.take(4, size)
        h, c = weights.take(2, size)
        sequence = np.empty((len(signal), size))
        for time, share in enumerate(given):
            gates = share + of_state @ h
            admit, keep, _, emit = _sigmoid(gates)
            c = keep * c + admit * np.tanh(gates[2])
            sequence[time] = h = emit * np.tanh(c)
    return np.asarray(sequence @ weights.take(size) + weights.take(1))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _fast_tanh(x: Array) -> Array:
    published = [2.45550750702956, 0.893229853513558, 0.821226666969744]
    published += [2.44506634652299, 0.814642734961073]
    a, b, c, d, e = np.array(published, np.float32).tolist()
    m = np.abs(x)
    return np.asarray(x * (a + m * (a + m * (b + m * c))) / (d + (d + m * m) * (m + e * m * m)))


_WITHOUT_KEYS: dict[str, Callable[[Array], Array]] = {
    "Tanh": np.tanh,
    "Fasttanh": _fast_tanh,
    "Hardtanh": lambda x: np.clip(x, -1, 1),
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": _sigmoid,
    "SiLU": lambda x: x * _sigmoid(x),
    "Hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "Softsign": lambda x: x / (1 + np.abs(x)),
}


def _activate(activation: Activation, x: Array) -> Array:
    if activation.type in ("LeakyReLU", "PReLU"):
        slopes = np.reshape(activation.negative_slopes or activation.negative_slope, (-1, 1))
        return np.where(x < 0, slopes * x, x)
    if activation.type == "LeakyHardtanh":
        low, high = activation.min_val, activation.max_val
        below = low + (x - low) * activation.min_slope
        above = high + (x - high) * activation.max_slope
        return np.select([x < low, x > high], [below, above], x)
    return _WITHOUT_KEYS[activation.type](x)
