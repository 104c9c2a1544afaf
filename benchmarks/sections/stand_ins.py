"""Seeded networks with the architectures of public ones, for when no model files are given."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Bottleneck(NamedTuple):
    """A block of MobileNetV3."""

    taps: int
    inner: int
    filters: int
    stride: int
    is_gated: bool
    """By squeeze and excitation."""
    activation: str


class StandIns(NamedTuple):
    """Each has the size of its input, and then its layers."""

    resnet: tuple[int, tuple[int, ...]]
    mobilenet_v1: tuple[int, tuple[int, ...]]
    mobilenet_v3: tuple[int, int, tuple[Bottleneck, ...]]

    def write(self, folder: Path) -> Iterator[Path]:
        # Imported here, since the other sections run without these packages.
        from benchmarks.sections import onnx_models, tflite_models

        contents = {
            "resnet.tflite": tflite_models.resnet(*self.resnet),
            "mobilenet_v1.tflite": tflite_models.mobilenet_v1(*self.mobilenet_v1),
            "mobilenet_v3.onnx": onnx_models.mobilenet_v3(*self.mobilenet_v3).SerializeToString(),
        }
        for name, content in contents.items():
            (path := folder / f"stand-in {name}").write_bytes(content)
            yield path
