"""numpy and emitted code apply a packed layout alike."""

import ctypes
import random

import numpy as np

from orchestrator.bench.native import Library, link_library
from orchestrator.codegen.compile import compile_plans
from orchestrator.options import Options
from orchestrator.target import catalog
from tests.planner.plans import all_plans


def test_both_give_the_same_bytes(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    target, draw, plans = catalog.load("x86_64-sse2"), random.Random(0), {}
    for number in range(40):
        keys = {axis: draw.choice([1, 3, 8, 13, 21]) for axis in "mnk"}
        keys |= {"packed_b": True, "batch": draw.choice([1, 3])}
        options = Options(optimize_for_size=number % 8 == 0)
        plans[f"f{number}"] = draw.choice(all_plans(keys, options, target.facts))
    layouts = {
        (plan.packing.target.in_panels, plan.packing.target.k == 1) for plan in plans.values()
    }
    assert layouts == {(True, False), (False, True), (False, False)}
    (tmp_path / "pack.o").write_bytes(compile_plans(plans, target))
    library = Library(link_library(tmp_path / "pack.o", tmp_path / "pack.so"))
    for symbol, plan in plans.items():
        packing = plan.packing
        columns = sum(each.columns * each.number for each in packing.panels)
        b = np.arange(np.prod(packing.batch, dtype=int) * packing.k * columns, dtype=np.float32)
        packed = np.full_like(b, np.nan)
        library.functions[f"{symbol}_pack_b"](
            *(ctypes.c_void_p(x.ctypes.data) for x in (b, packed))
        )
        assert packed.tolist() == packing.apply(b).tolist(), packing
