"""Seeded networks with the architectures of public ones, for when no model files are given."""

from collections.abc import Iterator, Mapping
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

    # The writers are imported late, since the other sections run without their packages.
    def write(self, folder: Path) -> Iterator[Path]:
        from benchmarks.sections import onnx_models

        onnx = onnx_models.mobilenet_v3(*self.mobilenet_v3).SerializeToString()
        return _written(folder, self._in_tflite() | {"mobilenet_v3.onnx": onnx})

    def write_quantized(self, folder: Path) -> Iterator[Path]:
        from benchmarks.sections.tflite_quantization import quantized

        floats = self._in_tflite()
        return _written(folder, {f"int8 {name}": quantized(each) for name, each in floats.items()})

    def _in_tflite(self) -> dict[str, bytes]:
        from benchmarks.sections import tflite_models

        return {
            "resnet.tflite": tflite_models.resnet(*self.resnet),
            "mobilenet_v1.tflite": tflite_models.mobilenet_v1(*self.mobilenet_v1),
        }


def _written(folder: Path, contents: Mapping[str, bytes]) -> Iterator[Path]:
    for name, content in contents.items():
        (path := folder / f"stand-in {name}").write_bytes(content)
        yield path
