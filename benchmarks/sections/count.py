"""Instructions executed in an emulator, whose time means nothing, but whose count is exact."""

from pathlib import Path
from tempfile import mkdtemp

import yaml

from benchmarks.commands import ORCH, run
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator.bench.results import BuildCount, Results
from orchestrator.errors import OrchError

_TARGETS = (
    *("aarch64-neon", "aarch64-sve256", "aarch64-sve512", "armv7-neon", "riscv64-rvv"),
    *("cortex-m4", "cortex-m55"),
)


def counted(folder: Path, **keys: object) -> list[BuildCount]:
    """Writes a recipe with these keys, and runs `orch bench` on it."""
    recipe = folder / "bench.yaml"
    recipe.write_text(yaml.safe_dump(keys), "utf-8")
    output = run(*ORCH, "bench", recipe, "--json")
    results = Results.model_validate_json(output)
    for each in results.left_out:
        raise OrchError(f"{each.id} cannot be counted: {each.reason}")
    return results.counts


def print_count(product: Shape, scratch: Path) -> None:
    folder = Path(mkdtemp(dir=scratch))
    rows = [
        [
            build.id.split("/")[1],
            product,
            f"{kernel.instructions:,}",
            f"{kernel.vector_multiply_adds:,}",
            f"{kernel.instructions_per_multiply_add:.3f}",
        ]
        for build in counted(folder, targets=list(_TARGETS), kernels={product.name: product.keys})
        for kernel in build.kernels
    ]
    header = ["target", "M×N×K", "instructions", "vector FMAs needed", "instructions per FMA"]
    print_table("A count under emulation, not a time", header, rows, text_columns=2)
