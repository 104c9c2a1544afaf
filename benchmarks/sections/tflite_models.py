"""TFLite models with seeded weights, in the operators that the converter writes for them."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.tflite_writer import Tensor, Writer, options


class _Image(NamedTuple):
    tensor: Tensor
    size: int
    channels: int


def _conv(
    w: Writer,
    x: _Image,
    filters: int | None,
    taps: int,
    stride: int = 1,
    activation: str = "RELU",
    gain: float = 2,
) -> _Image:
    """Without `filters` it is depthwise. `gain` is the factor on the variance."""
    deviation = (gain / (taps * taps * (x.channels if filters else 1))) ** 0.5
    weights = w.random(filters or 1, taps, taps, x.channels, deviation=deviation)
    bias = w.random(filters or x.channels, deviation=0.1)
    keys = {"strideH": stride, "strideW": stride, "fusedActivationFunction": activation}
    kind, chosen = "CONV_2D", options("Conv2D", **keys)
    if not filters:
        kind, chosen = "DEPTHWISE_CONV_2D", options("DepthwiseConv2D", depthMultiplier=1, **keys)
    y = w.op(kind, x.tensor, weights, bias, options=chosen)
    return _shaped(w, y, -(-x.size // stride), len(bias))


def _shaped(w: Writer, y: Tensor, size: int, channels: int) -> _Image:
    """With its shape in the file, as a converter writes it and XNNPACK expects it."""
    w.graph.tensors[y].shape = [1, size, size, channels]
    return _Image(y, size, channels)


def _added(w: Writer, x: _Image, y: _Image) -> _Image:
    total = w.op("ADD", x.tensor, y.tensor, options=options("Add", fusedActivationFunction="RELU"))
    return _shaped(w, total, y.size, y.channels)


def _classified(w: Writer, x: _Image, classes: int) -> bytes:
    window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), x.size)
    y = w.op("AVERAGE_POOL_2D", x.tensor, options=options("Pool2D", padding="VALID", **window))
    flat = w.op("RESHAPE", _shaped(w, y, 1, x.channels).tensor, [-1, x.channels])
    weights = w.random(classes, x.channels, deviation=x.channels**-0.5)
    logits = w.op("FULLY_CONNECTED", flat, weights, w.random(classes))
    y = w.op("SOFTMAX", logits, options=options("Softmax", beta=1))
    for tensor, width in ((flat, x.channels), (logits, classes), (y, classes)):
        w.graph.tensors[tensor].shape = [1, width]
    return w.finish(y)


def resnet(size: int, widths: Sequence[int]) -> bytes:
    """A residual block for each width. With three, it is MLPerf Tiny's ResNet-8."""
    w = Writer()
    x = _conv(w, _Image(w.input(1, size, size, 3), size, 3), widths[0], 3)
    for block, width in enumerate(widths):
        y = _conv(w, _conv(w, x, width, 3, 2 if block else 1), width, 3, activation="NONE", gain=1)
        x = _added(w, _conv(w, x, width, 1, 2, "NONE", gain=1) if block else x, y)
    return _classified(w, x, 10)


def mobilenet_v1(size: int, widths: Sequence[int]) -> bytes:
    """After the first, a depthwise and a pointwise layer for each width. From the third on, a
    wider layer halves the image."""
    w = Writer()
    x = _conv(w, _Image(w.input(1, size, size, 3), size, 3), widths[0], 3, 2)
    for block, width in enumerate(widths[1:]):
        x = _conv(w, _conv(w, x, None, 3, 2 if block and width > x.channels else 1), width, 1)
    return _classified(w, x, 2)


def conv_chain(layers: int) -> bytes:
    """Pairs of 3×3 convolutions around a residual, whose inner widths differ."""
    w, size, width = Writer(), 16, 16
    x = _Image(w.input(1, size, size, width), size, width)
    for pair in range(layers // 2):
        inner = _conv(w, x, 8 + 4 * (pair % 5), 3)
        x = _added(w, x, _conv(w, inner, width, 3, activation="NONE", gain=1 / layers))
    return w.finish(x.tensor)


def trivial() -> bytes:
    """One addition of two numbers."""
    w = Writer()
    w.operator("ADD", [w.input(1), [1.0]], [y := w.tensor([1])])
    return w.finish(y)
