"""With a run-time count of 0, a kernel may be given null pointers."""

import pytest

from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from orchestrator.target import catalog
from tests.codegen.environment import TOOLS, Call, build_caller, require_tools
from tests.marks import slow_except
from tests.planner.plans import plan_kernel

SHAPES = [
    {"m": "runtime", "n": 8, "k": 4, "bias": True},
    {"m": "runtime", "n": 1, "k": 8, "beta": 1},
    {"m": "runtime", "n": 3, "k": 3, "packed_b": True},
    {"m": "runtime", "n": 64, "k": 300, "ldb": 1024},
    {"m": "runtime", "n": 4, "k": 4, "batch": 2, "layout": "col"},
    {"m": 4, "n": "runtime", "k": 4, "layout": "col", "bias": True},
    {"m": 4, "n": "runtime", "k": 4, "activation": "tanh"},
    {"m": 4, "n": 4, "k": 4, "batch": "runtime", "stride_b": 0},
]


@pytest.mark.parametrize("target", slow_except(TOOLS, "x86_64-avx2"))
def test_a_count_of_zero_touches_nothing(tmp_path, target, needs, needs_cpu):
    require_tools(target, needs, needs_cpu)
    specs = [load_spec({"op": "gemm", **keys}) for keys in SHAPES]
    kernels = [Kernel(f"k{i}", f"demo_k{i}", spec, Options()) for i, spec in enumerate(specs)]
    plans = [plan_kernel(spec, Options(), catalog.load(target).facts) for spec in specs]
    assert any(plan.main_tile.keeps_b for plan in plans)
    assert any(plan.buffer_bytes for plan in plans)
    # Every argument is zero, and a fault would end the caller without an answer.
    calls = [Call(kernel.symbol, []) for kernel in kernels]
    assert build_caller(tmp_path, target, kernels=kernels).call_all(calls) == [([], [])] * len(
        calls
    )
