"""The tensors that a file's flat `weights` are made of, in order. Each is row-major."""

from collections.abc import Iterator

from orchestrator.ir.strides import Shape
from orchestrator.program.importers.nam.config import LayerArray, Lstm, WaveNet

Layout = Iterator[tuple[str, Shape]]


def layout(config: WaveNet | Lstm) -> Layout:
    return _wavenet(config) if isinstance(config, WaveNet) else _lstm(config)


def _wavenet(config: WaveNet) -> Layout:
    for index, array in enumerate(config.layers):
        yield from _array(f"array{index}", array)
    if head := config.head:
        taken = config.layers[-1].head_conv.out_channels
        for index, taps in enumerate(head.kernel_sizes):
            made = head.out_channels if index == len(head.kernel_sizes) - 1 else head.channels
            yield from _conv(f"head{index}", taken, made, taps)
            taken = made
    yield "head_scale", (1,)


def _array(name: str, array: LayerArray) -> Layout:
    channels, inner, skip = array.channels, array.inner_channels, array.skip_channels
    yield from _conv(f"{name}.rechannel", array.input_size, channels, has_bias=False)
    for index, layer in enumerate(array.layers):
        stem, made = f"{name}.layer{index}", 2 * inner if layer.gate else inner
        yield from _conv(f"{stem}.conv", channels // array.groups_input, made, layer.kernel_size)
        yield from _conv(f"{stem}.mixin", 1, made, has_bias=False)
        if array.layer1x1.active:
            yield from _conv(f"{stem}.layer1x1", inner // array.layer1x1.groups, channels)
        if array.head1x1.active:
            yield from _conv(f"{stem}.head1x1", inner // array.head1x1.groups, skip)
    head = array.head_conv
    yield from _conv(f"{name}.head", skip, head.out_channels, head.kernel_size, head.bias)


def _conv(name: str, in_group: int, filters: int, taps: int = 1, has_bias: bool = True) -> Layout:
    yield f"{name}.weight", (filters, in_group, taps)
    if has_bias:
        yield f"{name}.bias", (filters,)


def _lstm(config: Lstm) -> Layout:
    size = config.hidden_size
    for index in range(config.num_layers):
        yield f"layer{index}.weight", (4 * size, (size if index else 1) + size)
        yield f"layer{index}.bias", (4 * size,)
        yield f"layer{index}.initial_h", (1, size)
        yield f"layer{index}.initial_c", (1, size)
    yield "head.weight", (1, size)
    yield "head.bias", (1,)
