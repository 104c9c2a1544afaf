"""With `bit_exact`, all targets give one digest, and the commands refuse any other."""

import json

import numpy as np
import pytest

from orchestrator import manifest
from orchestrator.agreement import disagreements
from orchestrator.dtypes import DType
from orchestrator.pipeline.cache.store import Store, cache_folder, cache_limit_bytes
from orchestrator.program.ops import OPS
from orchestrator.verify.inputs.bit_exact import ValuePattern, bit_exact_values, canonical_bytes
from tests.marks import slow
from tests.support import build_library, build_programs, run_orch
from tests.verify.tamper import rehash, substitute, verify

EXACT = {"bit_exact": True}
FIRST = "x86_64-sse2"
OTHERS = [
    "x86_64-avx2",
    "x86_64-avx512",
    "aarch64-neon",
    "armv7-neon",
    "cortex-m4",
    "wasm32-simd128",
    "aarch64-sve512",
    "riscv64-rvv",
    "cortex-m55",
    "riscv32-imc",
]
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
SHAPE = {"m": 5, "n": 19, "k": 21}
KERNELS = {
    "plain": SHAPE,
    "wide": SHAPE | {"dtype": "f64", "alpha": 0.3, "beta": -0.7, "trans_b": True},
    "whole": SHAPE | {"dtype": "i32", "activation": "relu"},
    "bytes": SHAPE | {"dtype": "i8", "bias": True},
    "no_product": SHAPE | {"alpha": 0},
    "only_c": SHAPE | {"alpha": 0, "beta": 0.7},
    "one_term": SHAPE | {"k": 1, "alpha": -1},
    "narrow": {"m": 17, "n": 2, "k": 3, "batch": 2, "packed_b": True},
    "counted": {"m": "runtime", "n": 3, "k": 9, "layout": "col", "beta": 1},
    **{
        name: SHAPE | {"activation": name, "bias": True, "alpha": 0.3, "beta": 0.7}
        for name in ("relu", "tanh", "sigmoid", "gelu")
    },
    **{
        f"gemv_{layout}": {"op": "gemv", "m": 9, "k": 37, "layout": layout, "addend": True}
        for layout in ("row", "col")
    },
    **{
        f"{fn}{number}": {"op": "reduce", "fn": fn, "shape": [3, 9, 10], "axes": axes}
        for fn in ("sum", "prod", "min", "max")
        for number, axes in enumerate([[1], [0, 2]])
    },
}


def every_op(dtype, rows, width):
    """Each step is an output, so that none hides another's bits."""
    special = {
        "matmul": {"args": ["x", "w"]},
        "concat": {"args": ["x", "z"], "axis": 0},
        "clip": {"min": 0, "max": 0.5},
        "reduce": {"fn": "mean", "axis": 1},
        "reshape": {"shape": [-1]},
        "take": {"indices": [3, 0]},
        "slice": {"starts": [1], "ends": [3]},
        "layer_norm": {"args": ["x", "z", "b"]},
        "einsum": {"args": ["x", "z"], "equation": "ik,jk->ij"},
        **{name: {"args": ["signal", "taps"], "pads": 1} for name in ("conv", "conv_transpose")},
        **{name: {"args": ["signal"], "kernel_shape": 3} for name in ("max_pool", "average_pool")},
        "resize": {"sizes": [rows, 2 * width + 1], "mode": "linear"},
        **{name: {"args": ["sequence", f"w_{name}", f"r_{name}"]} for name in GATES},
        "instance_norm": {"args": ["signal"]},
        "group_norm": {"args": ["signal"], "num_groups": 1},
        "mod": {"args": ["y_cast", 3]},
        "cast": {"dtype": "i32"},
        **{f"logical_{name}": {"args": ["y_less", "y_isnan"]} for name in ("and", "or", "xor")},
        "logical_not": {"args": ["y_less"]},
        "where": {"args": ["y_less", "x", "z"]},
        "broadcast_to": {"shape": [2, rows, width]},
        "tile": {"repeats": [1, 2]},
        "pad": {"pads": [0, 1, 1, 2]},
        **{name: {"args": ["x", "y_cast"]} for name in ("gather", "take_along_axis")},
        "one_hot": {"args": ["y_cast"], "depth": 3},
        **{name: {"args": ["system"]} for name in ("cholesky", "inv")},
        "solve": {"args": ["system", "z"], "assume": "spd"},
        "quantize": {"args": ["single", 0.02]},
        "dequantize": {"args": ["y_quantize", 0.3]},
        "matmul_integer": {"args": ["y_quantize", "w_bytes"], "zero_point": 3},
        "conv_integer": {"args": ["byte_signal", "taps_bytes"], "pads": 1, "zero_point": 3},
        "sum_pool": {"args": ["byte_signal"], "kernel_shape": 3},
        "rescale": {"args": ["y_matmul_integer", 1_500_000_000, -3]},
        "requantize": {"args": ["y_conv_integer", 0.003]},
        "right_shift": {"args": ["y_sum_pool"]},
    }
    steps = {
        f"y_{name}": {"op": name, "args": ["x", "z"][: op.arity[0]]} | special.get(name, {})
        for name, op in OPS.items()
    }
    steps["cubic"] = {"op": "gelu", "args": ["x"], "approximate": "tanh"}
    steps["bounds"] = {"op": "clip", "args": ["x", "z", 1]}
    for fn in ("sum", "prod", "min", "max"):
        steps[f"all_{fn}"] = {"op": "reduce", "args": ["x"], "fn": fn, "axis": 0}
    outputs = [*steps, "layer"]
    steps["system"] = {"op": "add", "args": ["gram", "identity"]}
    steps["gram"] = {"op": "matmul", "args": ["x", "y_transpose"], "symmetric": True}
    steps["signal"] = {"op": "reshape", "args": ["x"], "shape": [1, rows, width]}
    steps["single"] = {"op": "cast", "args": ["x"], "dtype": "f32"}
    steps["byte_signal"] = {"op": "reshape", "args": ["y_quantize"], "shape": [1, rows, width]}
    steps["sequence"] = {"op": "reshape", "args": ["x"], "shape": [rows, 1, width]}
    steps["product"] = {"op": "matmul", "args": ["z", "w"]}
    steps["biased"] = {"op": "add", "args": ["product", "b"]}
    steps["layer"] = {"op": "tanh", "args": ["biased"]}
    random = np.random.default_rng(0)
    constants = {"w": random.normal(0, 0.2, (width, width)), "b": random.normal(0, 1, width)}
    constants["taps"] = random.normal(0, 0.3, (rows, rows, 3))
    constants["identity"] = np.eye(rows)
    for name, gates in GATES.items():
        constants[f"w_{name}"] = random.normal(0, 0.2, (3 * gates, width))
        constants[f"r_{name}"] = random.normal(0, 0.2, (3 * gates, 3))
    for name in ("w", "taps"):
        constants[f"{name}_bytes"] = random.integers(-128, 128, constants[name].shape, np.int8)
    return {
        "inputs": {name: {"dtype": dtype, "shape": [rows, width]} for name in "xz"},
        "constants": constants,
        "steps": steps,
        "outputs": outputs,
    }


def digests(folder, target):
    programs = {"f32": every_op("f32", 5, 19), "f64": every_op("f64", 4, 5)}
    kernels = {name: {"op": "gemm"} | spec for name, spec in KERNELS.items()}
    keys = {"kernels": kernels, "option_sets": {"exact": EXACT}}
    result = verify(*build_programs(folder, target, programs, **keys))
    assert result.verification.reason is None
    return {each.name: each.verification.output_digest for each in result.functions}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return digests(tmp_path_factory.mktemp("first"), FIRST)


@pytest.mark.slow
@pytest.mark.parametrize("target", OTHERS)
def test_all_targets_agree(tmp_path, first, needs_cpu, target):
    if target == "x86_64-avx512":
        needs_cpu(target)
    assert len(set(first.values()) - {None}) == len(first) - 1
    assert first["gemv_row"] == first["gemv_col"]
    assert digests(tmp_path, target) == first


def test_a_small_kernel_agrees_on_two_targets(tmp_path):
    builds = [
        verify(*build_library(tmp_path, target, {"mm": KERNELS["tanh"]}, EXACT))
        for target in (FIRST, "aarch64-neon")
    ]
    first, second = (each.kernels[0].verification.output_digest for each in builds)
    assert first == second is not None
    assert not list(disagreements(builds))


def test_the_shared_inputs_never_change():
    values = bit_exact_values(ValuePattern.SIGNED, DType.F32, (2,), "0 a")
    assert values.tobytes().hex() == "6540173fea8b34bf"
    sprinkled = bit_exact_values(ValuePattern.SPRINKLED, DType.F32, (99,), "")
    assert set(np.signbit(sprinkled[sprinkled == 0])) == {False, True}
    assert (np.abs(sprinkled[sprinkled != 0]) < np.finfo(np.float32).tiny).any()


def test_only_nans_are_normalised():
    def canonical(*bits):
        return canonical_bytes(np.array(bits, np.uint32).view(np.float32))

    assert canonical(0xFFC00000, 0x7F800001) == canonical(0x7FC00000, 0x7FC00000)
    assert canonical(0x80000000) != canonical(0)


@pytest.mark.parametrize(
    ("start", "order", "term", "words"),
    [
        ("-0.0f", "i", "p", None),
        ("0.0f", "i", "p", "y[0] is 0.0, expected -0.0"),
        slow("-0.0f", "8 - i", "p", "random values"),
        slow("-0.0f", "i", "p < 1e-38f && p > -1e-38f ? p * 0 : p", "bit_exact values"),
    ],
)
def test_a_kernel_must_give_the_very_bits(tmp_path, start, order, term, words):
    built = build_library(tmp_path, FIRST, {"v": {"op": "gemv", "m": 8, "k": 9}}, EXACT)
    source = f"""void demo_v(float *a, float *x, volatile float *y) {{
        for (int row = 0; row < 8; row++) {{
            y[row] = {start};
            for (int i = 0; i < 9; i++) {{
                float p = a[9 * row + {order}] * x[{order}];
                y[row] += {term};
            }}
        }}
    }}"""
    verdict = verify(built[0], substitute(*built, source)).verification
    assert words in verdict.reason if words else verdict.status == "passed"


def nudge_a_coefficient(folder):
    """By one bit, so that the results stay within their tolerance."""
    old = np.float32(0.3)
    for name in ("demo_weights.o", "libdemo.a"):
        content = (folder / name).read_bytes()
        assert old.tobytes() in content
        (folder / name).write_bytes(content.replace(old.tobytes(), np.nextafter(old, 1).tobytes()))
    (folder / manifest.FILE_NAME).write_text(manifest.dump(rehash(folder, manifest.read(folder))))


@pytest.mark.slow
def test_the_commands_refuse_digests_that_differ(tmp_path):
    program = {
        "inputs": {"x": {"dtype": "f32", "shape": [3]}},
        "constants": {"w": [0.3, 2, 3]},
        "steps": {"y": {"op": "mul", "args": ["x", "w"]}},
        "outputs": ["y"],
    }
    recipe = {"targets": [FIRST, "aarch64-neon"], "option_sets": {"exact": EXACT}}
    (tmp_path / "demo.yaml").write_text(json.dumps(recipe | {"programs": {"p": program}}))
    assert run_orch("build", "demo.yaml", "--all-targets", cwd=tmp_path).returncode == 0
    nudge_a_coefficient(tmp_path / "build/demo/aarch64-neon/exact")
    for command in ("verify", "package"):
        done = run_orch(command, "build", cwd=tmp_path)
        assert done.returncode == 1
        words = f"program p is bit_exact, but gives other bits on aarch64-neon than on {FIRST}"
        assert words in " ".join(done.stderr.split())


@pytest.mark.slow
def test_a_build_refuses_digests_that_differ(tmp_path):
    recipe = {"targets": [FIRST, "aarch64-neon"], "option_sets": {"exact": EXACT}}
    (tmp_path / "demo.yaml").write_text(
        json.dumps(recipe | {"kernels": {"mm": {"op": "gemm"} | SHAPE}})
    )
    command = ("build", "demo.yaml", "--all-targets")
    assert run_orch(*command, cwd=tmp_path).returncode == 0
    # As if the cache had been filled by a compiler that got one target wrong.
    store = Store(cache_folder(), cache_limit_bytes())
    for key in (path.stem for path in cache_folder().glob("*.orch-record")):
        # Compiled kernels are kept there too, and not as JSON.
        record = store.read_record(key) if store.read_bytes(key).startswith(b"{") else {}
        if FIRST in record.get("manifest", {}).get("id", ""):
            record["manifest"]["kernels"][0]["verification"]["output_digest"] = "0" * 64
            store.write_record(key, record)
    done = run_orch(*command, cwd=tmp_path)
    assert done.returncode == 1
    assert "kernel mm is bit_exact, but gives other bits" in " ".join(done.stderr.split())


def test_a_stale_build_is_named_as_the_cause(tmp_path):
    builds = [
        verify(*build_library(tmp_path, target, {"mm": SHAPE | {"k": k}}, EXACT))
        for target, k in ((FIRST, 2), ("aarch64-neon", 3))
    ]
    (message,) = disagreements(builds)
    assert "kernel mm" in message
    assert "definition changed" in message
