"""One recipe for targets with variants, built once for each that a test asks for."""

import pytest

from orchestrator.pipeline.make import make_build
from tests.support import dense_layers, describe_programs

VARIANTS = ["x86_64-sse2", "x86_64-avx512", "x86_64-avx2"]
TARGETS = [
    "x86_64-auto",
    "x86_64-avx2",
    *("aarch64-auto", "aarch64-sve256", "aarch64-sve512", "riscv64-rvv"),
    {"name": "v2", "base": "aarch64-neon", "cpu": "neoverse-v2"},
    # In-order plans compile some functions with features of their own.
    {"name": "a55", "base": "aarch64-neon", "cpu": "cortex-a55"},
    {"name": "phones", "base": "aarch64-android", "variants": ["v2", "a55", "aarch64-neon"]},
    {"name": "bare", "base": "aarch64-sve256", "triple": "aarch64-none-elf"},
    {"name": "win", "base": "x86_64-windows", "variants": VARIANTS},
    {"name": "mac", "triple": "x86_64-apple-macos12.2", "variants": VARIANTS},
]
KERNELS = {
    "mm": {"op": "gemm", "m": 3, "n": 17, "k": 2},
    "twin": {"op": "gemm", "m": 3, "n": 17, "k": 2},
    "sq": {"op": "gemm", "sweep": {"m": [2, 3]}, "n": 4, "k": 4, "options": {"bit_exact": True}},
    "block": {"op": "gemm", "m": "runtime", "n": 40, "k": 2, "packed_b": True, "bias": True},
}
# More arguments than either convention has registers for.
WIDE = {
    "inputs": {f"x{i}": {"dtype": "f32", "shape": [3]} for i in range(4)},
    "steps": {f"y{i}": {"op": "mul", "args": [f"x{i}", i + 2]} for i in range(4)},
    "outputs": [f"y{i}" for i in range(4)],
}
PROGRAMS = {"wide": WIDE, "net": dense_layers([3, 4]) | {"gen_hlo_profile_printer_data": True}}


@pytest.fixture(scope="session")
def variant_build(tmp_path_factory):
    """The folder and the manifest of the recipe above for a target. Copy before changing them."""
    root, made = tmp_path_factory.mktemp("dispatch"), {}

    def build(target):
        if target not in made:
            wanted = describe_programs(root, target, PROGRAMS, targets=TARGETS, kernels=KERNELS)
            made[target] = root / wanted.id, make_build(wanted, root / wanted.id)
        return made[target]

    return build
