"""The problems that each section measures, in a full and in a tiny suite."""

from dataclasses import dataclass

from benchmarks.sections.audio import AudioStandIns
from benchmarks.sections.control import Filter
from benchmarks.sections.networks import Network
from benchmarks.sections.onnx_runtime import EncoderLayer
from benchmarks.sections.reductions import reductions
from benchmarks.sections.stand_ins import Bottleneck, StandIns
from benchmarks.shapes import Shape, shape, shapes
from orchestrator.kernels.reduce import Reduce


@dataclass(frozen=True)
class Suite:
    small: tuple[Shape, ...]
    """Also the kernels of the section `size`."""
    large: tuple[Shape, ...]
    ragged: tuple[Shape, ...]
    """Small shapes whose sizes fill no whole vectors. They are tuned first."""
    reductions: tuple[Reduce, ...]
    networks: tuple[Network, ...]
    onnx_widths: tuple[int, ...]
    """The layers of the dense ONNX model."""
    onnx_encoder: EncoderLayer
    stand_ins: StandIns
    """What the section `models` times if it is given no files."""
    audio: AudioStandIns
    """The same for the section `audio`."""
    filters: tuple[Filter, ...]
    cholesky_sizes: tuple[int, ...]
    sparse: tuple[Shape, ...]
    """Products whose A is the constant."""
    features: dict[str, tuple[Shape, ...]]
    """The shapes at which each feature is timed."""
    count: Shape
    modelled: tuple[Shape, ...]
    """Each must be deep enough to have a loop along K."""
    scaling: tuple[int, ...]
    """The values of M, N and K. The largest library has a kernel for each combination."""
    scaling_layers: int
    """Of the smaller convolutional network."""


_A2_OCTAVE = tuple((6, dilation) for dilation in (1, 3, 7, 17, 41, 101, 239))

FULL = Suite(
    small=shapes(
        "f64:23x23x23 f64:6x4x9 f64:5x13x7 f64:3x24x36",  # CP2K
        "f64:9x56x56 f64:9x20x35 f64:9x10x20",  # SeisSol
        "f64:64x8x8 f64:10x10x10 f64:12x144x12",  # Nek5000
        "f64:4x4x4 f64:32x32x32",  # control
        "f32:25x5x5 f32:5x25x5",  # SPECFEM
        "f32:4x4x4 f32:64x3x3 f32:64x8x8 f32:16x16x16 f32:1x160x40",  # real-time audio
        "f32:64x64x64 f32:125x64x40 f32:1x128x640 f32:1x12x64 f32:128x1x128",  # small networks
    ),
    large=shapes(
        "f32:256x256x256 f32:1024x1024x1024 f32:128x1536x384 f32:35x700x2048",
        "f32:176x1500x1408 f32:700x900x500",
        "f64:300x300x300 f64:768x768x768",
    ),
    ragged=shapes(
        "f32:13x22x17 f32:22x17x6 f32:17x6x13 f32:6x13x22 f32:19x29x11 f32:7x35x26",
        "f64:13x22x17 f64:22x17x6 f64:17x6x13 f64:6x13x22 f64:19x29x11 f64:7x35x26",
    ),
    reductions=reductions(
        *("f32 sum 4 0", "f32 max 7 0", "f32 sum 64 0", "i32 sum 100 0", "f64 sum 3x3 1"),
        *("f32 sum 4x4 1", "f32 sum 8x8 0", "f32 sum 8x3 1", "f64 max 3x8 1", "f32 sum 64x2 1"),
        *("i32 max 64x2 0", "f32 sum 64x3 0", "f32 sum 64x3 1", "f32 max 16x5 1"),
        *("f32 prod 13x6 0", "f64 min 5x7 1", "i32 sum 2x64 0", "f32 sum 16x16 1"),
        *("i32 min 100x10 0", "f64 sum 8x4x2 1"),
    ),
    networks=(
        Network((640, 128, 128, 128, 8, 128, 128, 128, 640), "relu"),
        Network((12, 64, 64, 4), "tanh"),
    ),
    onnx_widths=(12, 64, 64, 4),
    onnx_encoder=EncoderLayer(tokens=32, width=128, heads=4, hidden=512),
    stand_ins=StandIns(
        # MLPerf Tiny's ResNet-8 and MobileNetV1 0.25, and PaddleOCR's classifier of directions.
        resnet=(32, (16, 32, 64)),
        mobilenet_v1=(96, (8, 16, 32, 32, 64, 64, *[128] * 6, 256, 256)),
        mobilenet_v3=(
            48,
            192,
            (
                Bottleneck(3, 8, 8, 2, True, "Relu"),
                Bottleneck(3, 24, 8, 2, False, "Relu"),
                Bottleneck(3, 32, 8, 1, False, "Relu"),
                Bottleneck(5, 32, 16, 2, True, "HardSwish"),
                *(Bottleneck(5, inner, 16, 1, True, "HardSwish") for inner in (88, 88, 40, 48)),
                Bottleneck(5, 104, 32, 2, True, "HardSwish"),
                *[Bottleneck(5, 200, 32, 1, True, "HardSwish")] * 2,
            ),
        ),
    ),
    # Neural Amp Modeler's standard architectures.
    audio=AudioStandIns(
        a2_channels=(3, 8),
        a2_layers=(*_A2_OCTAVE, *_A2_OCTAVE, (15, 1), (15, 13), *_A2_OCTAVE),
        a1_channels=(16, 8),
        a1_layers=10,
        lstm_size=3,
    ),
    filters=(Filter(6, 3), Filter(12, 6), Filter(24, 9)),
    cholesky_sizes=(4, 6, 8, 12, 16, 24, 32, 48, 64),
    sparse=shapes("f32:8x1x8 f32:16x1x16 f32:64x1x64 f32:12x12x12 f32:32x32x32 f32:64x64x64"),
    features={
        "`trans_b`": shapes("f32:64x64x64"),
        "`bias` and `relu`": shapes("f32:64x64x64"),
        "`m: runtime`": shapes("f32:64x16x16"),
        "`bit_exact`": shapes("f32:64x64x64 f32:1x12x64 f32:128x1x128"),
    },
    count=shape("f32:64x64x64"),
    modelled=shapes("f32:64x64x64 f32:128x1x128"),
    scaling=(2, 3, 5, 8, 11, 16, 20, 23, 32, 40),
    scaling_layers=20,
)

TINY = Suite(
    small=shapes("f32:4x4x4 f64:5x3x2"),
    # Large enough that Eigen gets dynamic sizes, as it does in the full suite.
    large=shapes("f32:104x104x104"),
    ragged=shapes("f32:3x5x7"),
    reductions=reductions("f32 sum 4x3 1", "i32 max 5 0"),
    networks=(Network((3, 5, 2), "relu"), Network((2, 4, 3), "tanh")),
    onnx_widths=(3, 5, 2),
    onnx_encoder=EncoderLayer(tokens=3, width=8, heads=2, hidden=12),
    stand_ins=StandIns(
        resnet=(16, (8, 16)),
        mobilenet_v1=(32, (8, 16, 32)),
        mobilenet_v3=(8, 8, (Bottleneck(3, 8, 8, 1, True, "Relu"),)),
    ),
    audio=AudioStandIns((2,), ((3, 1), (2, 5)), (4, 2), 2, 3),
    filters=(Filter(2, 1),),
    cholesky_sizes=(4,),
    sparse=shapes("f32:16x1x16 f32:16x8x16"),
    features=dict.fromkeys(FULL.features, shapes("f32:4x8x4")),
    count=shape("f32:4x8x4"),
    modelled=shapes("f32:8x8x64"),
    scaling=(2, 3),
    scaling_layers=2,
)
"""Shows in seconds that every section works. Its figures say nothing about performance."""

SUITES = {"full": FULL, "tiny": TINY}
