"""The `config` of each architecture, as far as orch builds it.

An unknown key is refused, since it may change what the model computes.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from orchestrator.fields import Mistake, expected, suggest

AGAIN = "export the model again with NAM's trainer"
LARGEST_FLOAT = float(np.finfo(np.float32).max)
_MAX_SIZE = 1 << 20
_MAX_LAYERS = 1000
_MAX_ARRAYS = 64
_MONO = "orch builds models with one signal in and one out"

_ACTIVATION_KEYS: dict[str, tuple[str, ...]] = {
    "Tanh": (),
    "Fasttanh": (),
    "Hardtanh": (),
    "LeakyHardtanh": ("min_val", "max_val", "min_slope", "max_slope"),
    "ReLU": (),
    "LeakyReLU": ("negative_slope",),
    "PReLU": ("negative_slope", "negative_slopes"),
    "Sigmoid": (),
    "SiLU": (),
    "Hardswish": (),
    "Softsign": (),
}


def _size(value: object) -> object:
    if type(value) is not int or not 1 <= value <= _MAX_SIZE:
        raise expected(f"a whole number from 1 to {_MAX_SIZE}", value, AGAIN)
    return value


def _float32(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= LARGEST_FLOAT:
        raise expected("a finite number that float32 can hold", value, AGAIN)
    return float(np.float32(value))


def _one(value: int) -> int:
    if value != 1:
        raise expected("1", value, _MONO)
    return value


def _not_built(what: str) -> Mistake:
    return Mistake(f"expected no {what}, which orch does not build", "train the model without it")


def _no_film(value: object) -> None:
    is_off = isinstance(value, dict) and value.get("active") is False
    if not (is_off or value is False or value is None):
        raise _not_built("FiLM")


def _no_slicing(value: object) -> None:
    if value is not None:
        raise _not_built("slimmable slicing of channels")


def _no_condition_model(value: object) -> None:
    if value is not None:
        raise _not_built("model that computes the condition")


_Size = Annotated[int, BeforeValidator(_size)]
_Sizes = Annotated[list[_Size], Field(min_length=1, max_length=_MAX_LAYERS)]
_One = Annotated[_Size, AfterValidator(_one)]
_Float = Annotated[float, BeforeValidator(_float32)]
_NoFilm = Annotated[None, BeforeValidator(_no_film)]
_Gating = Literal["none", "gated", "blended"]


class _Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, validate_default=True)


class Activation(_Config):
    type: str
    negative_slope: _Float = 0.01
    negative_slopes: list[_Float] | None = None
    """One for each channel, or one for all."""
    min_val: _Float = -1
    max_val: _Float = 1
    min_slope: _Float = 0.01
    max_slope: _Float = 0.01

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known(cls, name: str) -> str:
        name = "LeakyHardtanh" if name == "LeakyHardTanh" else name
        if name not in _ACTIVATION_KEYS:
            raise expected("an activation that orch builds", name, suggest(name, _ACTIVATION_KEYS))
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if foreign := self.model_fields_set - {"type", *_ACTIVATION_KEYS[self.type]}:
            raise expected(f"only the keys of {self.type}", min(foreign), AGAIN)
        if {"negative_slope", "negative_slopes"} <= self.model_fields_set:
            raise Mistake("expected negative_slope or negative_slopes, got both", AGAIN)
        if self.min_val > self.max_val:
            raise expected(f"a min_val of at most {self.max_val}", self.min_val, AGAIN)
        return self

    def check_channels(self, channels: int) -> None:
        if self.negative_slopes is not None and len(self.negative_slopes) not in (1, channels):
            what = f"negative_slopes for {channels} channels"
            raise expected(what, len(self.negative_slopes), AGAIN)


class Layer1x1(_Config):
    active: bool
    groups: _Size


class Head1x1(_Config):
    active: bool
    out_channels: _Size
    groups: _Size


class ArrayHead(_Config):
    out_channels: _Size
    kernel_size: _Size
    bias: bool


class Layer(NamedTuple):
    kernel_size: int
    dilation: int
    activation: Activation
    gating: _Gating
    gate: Activation | None
    """None without gating."""


class LayerArray(_Config):
    """The fields are the file's keys, old and new. The properties say what they amount to."""

    input_size: _Size
    condition_size: _One
    channels: _Size
    bottleneck: _Size | None = None
    dilations: _Sizes
    kernel_size: _Size | None = None
    kernel_sizes: _Sizes | None = None
    activation: list[Activation]
    gated: bool = False
    gating_mode: list[_Gating] | None = None
    secondary_activation: list[Annotated[Activation | None, BeforeValidator(lambda a: a or None)]]
    groups_input: _Size = 1
    groups_input_mixin: _One = 1
    layer1x1: Layer1x1 = Layer1x1(active=True, groups=1)
    head1x1: Head1x1 = Head1x1(active=False, out_channels=1, groups=1)
    head: ArrayHead | None = None
    head_size: _Size | None = None
    head_bias: bool | None = None
    slimmable: Annotated[None, BeforeValidator(_no_slicing)] = None
    conv_pre_film: _NoFilm = None
    conv_post_film: _NoFilm = None
    input_mixin_pre_film: _NoFilm = None
    input_mixin_post_film: _NoFilm = None
    activation_pre_film: _NoFilm = None
    activation_post_film: _NoFilm = None
    layer1x1_post_film: _NoFilm = None
    head1x1_post_film: _NoFilm = None

    @property
    def inner_channels(self) -> int:
        """Of what a layer's activation gives."""
        return self.bottleneck or self.channels

    @property
    def skip_channels(self) -> int:
        """Of what each layer adds to the head's input."""
        return self.head1x1.out_channels if self.head1x1.active else self.inner_channels

    @property
    def head_conv(self) -> ArrayHead:
        if self.head:
            return self.head
        assert self.head_size and self.head_bias is not None
        return ArrayHead(out_channels=self.head_size, kernel_size=1, bias=self.head_bias)

    @property
    def layers(self) -> list[Layer]:
        count = len(self.dilations)
        modes, gates = self.gating_mode, self.secondary_activation
        if modes is None:
            mode: _Gating = "gated" if self.gated else "none"
            modes, gates = [mode] * count, [Activation(type="Sigmoid")] * count
        sizes = self.kernel_sizes or [self.kernel_size or 1] * count
        rows = zip(sizes, self.dilations, self.activation, modes, gates, strict=True)
        return [
            Layer(size, dilation, activation, gating, None if gating == "none" else gate)
            for size, dilation, activation, gating, gate in rows
        ]

    @model_validator(mode="before")
    @classmethod
    def _spread(cls, given: object) -> object:
        """Repeats for each layer what the file gives once for all."""
        if not isinstance(given, dict):
            return given
        keys = {"secondary_activation": "Sigmoid", **given}
        dilations = keys.get("dilations")
        count = min(len(dilations), _MAX_LAYERS) if isinstance(dilations, list) else 1
        for key in ("activation", "gating_mode", "secondary_activation"):
            if key in keys and not isinstance(keys[key], list):
                keys[key] = [keys[key]] * count
        return keys

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.kernel_size is None) == (self.kernel_sizes is None):
            raise Mistake("expected either kernel_size or kernel_sizes", AGAIN)
        if self.head is None and None in (self.head_size, self.head_bias):
            raise Mistake("expected either head, or head_size and head_bias", AGAIN)
        for key in ("kernel_sizes", "activation", "gating_mode", "secondary_activation"):
            if (each := getattr(self, key)) is not None and len(each) != len(self.dilations):
                what = f"{len(self.dilations)} entries in {key}, as in dilations"
                raise expected(what, len(each), AGAIN)
        return self

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        inner = self.inner_channels
        for layer in self.layers:
            layer.activation.check_channels(inner)
            if layer.gate:
                layer.gate.check_channels(inner)
            elif layer.gating != "none":
                raise Mistake(f"expected a secondary_activation for a {layer.gating} layer", AGAIN)
            made = 2 * inner if layer.gate else inner
            _check_groups("groups_input", self.groups_input, self.channels, made)
        if self.layer1x1.active:
            _check_groups("layer1x1.groups", self.layer1x1.groups, inner, self.channels)
        elif inner != self.channels:
            raise expected(f"a bottleneck of {self.channels} without layer1x1", inner, AGAIN)
        if self.head1x1.active:
            _check_groups("head1x1.groups", self.head1x1.groups, inner, self.skip_channels)
        return self


def _check_groups(key: str, groups: int, taken: int, made: int) -> None:
    if taken % groups or made % groups:
        raise expected(f"{key} to divide both {taken} and {made} channels", groups, AGAIN)


class FinalHead(_Config):
    """After all arrays: for each kernel size, the activation and then a convolution."""

    in_channels: _Size | None = None
    channels: _Size
    out_channels: _One
    kernel_sizes: _Sizes
    activation: Activation


class WaveNet(_Config):
    in_channels: _One = 1
    condition_dsp: Annotated[None, BeforeValidator(_no_condition_model)] = None
    layers: Annotated[list[LayerArray], Field(min_length=1, max_length=_MAX_ARRAYS)]
    head: FinalHead | None = None
    head_scale: _Float = 1
    """Never used: the last weight takes its place."""

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        channels, skip = 1, self.layers[0].skip_channels
        for index, array in enumerate(self.layers):
            if array.input_size != channels:
                what = f"an input_size of {channels} in layers[{index}]"
                raise expected(what, array.input_size, AGAIN)
            if array.skip_channels != skip:
                what = f"{array.skip_channels} channels from the head of layers[{index - 1}]"
                raise expected(what, skip, AGAIN)
            channels, skip = array.channels, array.head_conv.out_channels
        if self.head is None:
            if skip != 1:
                raise expected("1 channel from the last head", skip, _MONO)
            return self
        if self.head.in_channels not in (None, skip):
            raise expected(f"{skip} for head.in_channels", self.head.in_channels, AGAIN)
        self.head.activation.check_channels(skip)
        if len(self.head.kernel_sizes) > 1:
            self.head.activation.check_channels(self.head.channels)
        return self


class Lstm(_Config):
    in_channels: _One = 1
    out_channels: _One = 1
    input_size: _One
    hidden_size: _Size
    num_layers: _Size

    @field_validator("num_layers")
    @classmethod
    def _few(cls, count: int) -> int:
        if count > _MAX_LAYERS:
            raise expected(f"at most {_MAX_LAYERS} layers", count, AGAIN)
        return count
