"""Loop nests over bytes, against numpy on every instruction set. Rows of odd lengths start at
every alignment."""

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument, convert
from orchestrator.ir.loop_nest import loop_nest
from orchestrator.ir.strides import Layout
from orchestrator.options import Options
from orchestrator.planner.loop_nest import plan_nest
from orchestrator.target import catalog
from tests.program.ops.test_scaling import on_targets
from tests.program.ops.test_types import assert_pass, program

LENGTHS = [3, 7, 21, 64, 291]
TABLE = np.random.default_rng(0).permutation(256).astype(np.int8)


def cases(x):
    """Each is a step, and its result."""
    wide, (rows, length) = x.astype(np.int32), x.shape
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)
    return {
        "padded": (
            {"op": "pad", "args": ["x", 5], "pads": [1, 3, 2, length]},
            np.pad(x, [(1, 2), (3, length)], constant_values=5),
        ),
        "joined": ({"op": "concat", "args": ["x", "x"], "axis": 1}, np.hstack([x, x])),
        "clipped": ({"op": "clip", "args": ["x"], "min": 3, "max": 99}, x.clip(3, 99)),
        "squares": ({"op": "mul", "args": ["wide", "wide"]}, wide * wide),
        "looked_up": ({"op": "gather", "args": ["table", "index"]}, TABLE[x.view(np.uint8)]),
        "pooled": (
            {"op": "max_pool", "args": ["signal"], "kernel_shape": 3},
            windows.max(2).reshape(1, rows, -1),
        ),
        **{
            f"{fn}{axis}": (
                {"op": "reduce", "args": [arg.format(axis)], "fn": fn, "axis": axis},
                getattr(values, fn)(axis).astype(values.dtype),
            )
            for fn, arg, values in [("max", "x", x), ("min", "x", x), ("sum", "wide{}", wide)]
            for axis in (0, 1)
        },
    }


@on_targets
def test_moves_sums_and_extremes(tmp_path, target, needs_cpu):
    random, programs = np.random.default_rng(1), {}
    for length, dtype in zip(LENGTHS, ["int8", "uint8", "int8", "uint8", "int8"], strict=True):
        x, name = random.integers(0, 256, (6, length)).astype(dtype), f"rows{length}"
        steps, expected = ({key: case[n] for key, case in cases(x).items()} for n in (0, 1))
        # A cast is fused only if it has one user.
        casts = {"wide": "i32", "index": "u8", "wide0": "i32", "wide1": "i32"}
        hidden = {key: {"op": "cast", "args": ["x"], "dtype": to} for key, to in casts.items()}
        hidden["signal"] = {"op": "reshape", "args": ["x"], "shape": [1, *x.shape]}
        written = program(tmp_path, name, {"x": x}, steps, expected)
        programs[name] = written | {"steps": steps | hidden, "constants": {"table": TABLE}}
    assert_pass(tmp_path, target, programs, needs_cpu)


@pytest.mark.parametrize(
    ("target", "copy", "maximum", "total"),
    [("x86_64-avx2", 32, 32, 8), ("cortex-m55", 16, 16, 4), ("cortex-m0plus", 4, 1, 1)],
)
def test_lanes(target, copy, maximum, total):
    x, rows = argument(0, DType.I8), Layout.tight((9, 64))
    columns = Layout.tight((1, 64)).broadcast(rows.shape)
    nests = [(x, rows, None), (x, columns, "max"), (convert(x, DType.I32), columns, "sum")]
    plans = [
        plan_nest(loop_nest(body, [(x.dtype, rows)], y, fn), Options(), catalog.load(target).facts)
        for body, y, fn in nests
    ]
    assert [plan.width for plan in plans] == [copy, maximum, total]
