import pytest

from orchestrator.target import catalog
from tests.marks import slow_except

TARGETS = ["x86_64-sse2", "x86_64-avx2", "x86_64-avx512", "aarch64-neon", "armv7-neon"]
TARGETS += ["x86_64-windows", "cortex-m4", "wasm32-simd128"]
TARGETS += ["aarch64-sve256", "riscv64-rvv", "cortex-m55"]


@pytest.fixture(params=slow_except(TARGETS, "x86_64-avx2", "aarch64-neon"))
def target(request):
    """One target for each kind of vector unit, and for each way to share out its registers."""
    return catalog.load(request.param)


@pytest.fixture
def runnable_target(target, needs_cpu):
    if target.architecture == "x86_64":
        needs_cpu(target.name.replace("windows", "avx2"))
    return target
