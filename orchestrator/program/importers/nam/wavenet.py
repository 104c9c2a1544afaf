"""A WaveNet as steps, on tensors of [1, channels, time].

No convolution is padded, so each shortens its signal. All signals end at the input's last sample,
and where two meet, the longer one loses its start.
"""

from orchestrator.fields import Mistake
from orchestrator.program.importers.nam.activations import activate
from orchestrator.program.importers.nam.config import Layer, LayerArray, WaveNet
from orchestrator.program.importers.nam.steps import Steps

_CHANNELS, _TIME = 1, 2


def add_wavenet(steps: Steps, config: WaveNet, signal: str) -> str:
    condition = steps("condition", "reshape", signal, shape=[1, 1, -1])
    return _Stack(steps, condition).add_all(config)


class _Stack:
    def __init__(self, steps: Steps, condition: str) -> None:
        self._steps, self._condition = steps, condition

    def add_all(self, config: WaveNet) -> str:
        x, head = self._condition, None
        for index, array in enumerate(config.layers):
            x, head = self._array(f"array{index}", array, x, head)
        assert head
        y = self._steps("scaled", "mul", head, "head_scale")
        if config.head:
            for index in range(len(config.head.kernel_sizes)):
                y = activate(self._steps, f"head{index}.activation", config.head.activation, y)
                y = self._conv(f"head{index}", y)
        return y

    def _array(self, name: str, array: LayerArray, x: str, head: str | None) -> tuple[str, str]:
        """Returns the next array's input, and the start of its sum for the head."""
        rechannel = self._spread if array.input_size == 1 else self._conv
        x = rechannel(f"{name}.rechannel", x)
        for index, layer in enumerate(array.layers):
            stem = f"{name}.layer{index}"
            z = self._conv(f"{stem}.conv", x, layer.dilation, array.groups_input)
            condition = self._cropped(f"{stem}.condition", self._condition, self._length(z))
            z = self._steps(f"{stem}.mixed", "add", z, self._spread(f"{stem}.mixin", condition))
            skip = z = self._activated(stem, layer, z)
            if array.head1x1.active:
                skip = self._conv(f"{stem}.head1x1", z, groups=array.head1x1.groups)
            head = self._sum(f"{stem}.skip", head, skip) if head else skip
            if array.layer1x1.active:
                change = self._conv(f"{stem}.layer1x1", z, groups=array.layer1x1.groups)
                x = self._sum(f"{stem}.residual", change, x)
        assert head
        return x, self._conv(f"{name}.head", head)

    def _activated(self, stem: str, layer: Layer, z: str) -> str:
        steps = self._steps
        if not layer.gate:
            return activate(steps, f"{stem}.activation", layer.activation, z)
        half = steps.shape(z)[_CHANNELS] // 2
        top = steps.part(f"{stem}.top", z, _CHANNELS, 0, half)
        bottom = steps.part(f"{stem}.bottom", z, _CHANNELS, half, 2 * half)
        active = activate(steps, f"{stem}.activation", layer.activation, top)
        gate = activate(steps, f"{stem}.gate", layer.gate, bottom)
        gated = steps(f"{stem}.gated", "mul", active, gate)
        if layer.gating == "gated":
            return gated
        rest = steps(f"{stem}.bypass", "mul", steps(f"{stem}.rest", "sub", 1, gate), top)
        return steps(f"{stem}.blended", "add", gated, rest)

    def _conv(self, name: str, x: str, dilation: int = 1, groups: int = 1) -> str:
        weight, bias = f"{name}.weight", f"{name}.bias"
        if (self._steps.shape(weight)[_TIME] - 1) * dilation >= self._length(x):
            most = self._length(self._condition)
            message = f"expected a receptive field of at most {most} samples"
            raise Mistake(f"{message}, but {name} goes beyond that", "use smaller dilations")
        args = [x, weight, bias] if self._steps.has_constant(bias) else [x, weight]
        return self._steps(name, "conv", *args, dilations=[dilation], group=groups)

    def _spread(self, name: str, x: str) -> str:
        """A 1x1 convolution of one channel. As a `mul`, it fuses with its neighbours."""
        column = self._steps(f"{name}.column", "reshape", f"{name}.weight", shape=[-1, 1])
        return self._steps(name, "mul", x, column)

    def _sum(self, name: str, *terms: str) -> str:
        length = min(map(self._length, terms))
        cropped = [self._cropped(f"{name}.cropped", each, length) for each in terms]
        return self._steps(name, "add", *cropped)

    def _cropped(self, name: str, x: str, length: int) -> str:
        start = self._length(x) - length
        return self._steps(name, "slice", x, starts=[start], axes=[_TIME]) if start else x

    def _length(self, x: str) -> int:
        return self._steps.shape(x)[_TIME]
