"""Seeded kernels and options, with sizes on both sides of every tile's edge."""

from orchestrator.kernels.spec import dump_spec, load_spec
from orchestrator.options import Options

SIZES = [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 65, 70]


def random_spec(random):
    while True:
        keys = _gemv(random) if random.random() < 0.15 else _gemm(random)
        spec = load_spec(keys)
        if not any(spec.mistakes()):
            return spec


def random_int8_spec(random):
    """Mostly with a b that is packed or lies along K, which dot products can read as it is."""
    while True:
        keys = dump_spec(random_spec(random)) | {"dtype": "i8"}
        if random.random() < 0.7:
            keys["k"] = random.randint(1, 70)
        if keys["op"] == "gemm":
            keys |= random.choice([{}, {"packed_b": True}, {"trans_b": True}])
        spec = load_spec(keys)
        if not any(spec.mistakes()):
            return spec


def random_options(random):
    choices = {
        "optimize_for_size": [True],
        "gemm_tile_size": ["1:1:1", "3:2:2", "4:8:1", "11:9:1"],
        "gemv_tiling_factor": [1, 3, 8],
        "force_tiled_gemm": [True],
        "max_vectorization_width": [1, 2, 4, 64],
        "min_vectorization_width": [1, 2, 4, 16],
        "k_tiling_factor": [1, 3, 8],
        "fast_math": [True],
        "bit_exact": [True],
        "max_stack_bytes": [8192],
    }
    while True:
        chosen = random.sample(sorted(choices), random.choice([0, 0, 0, 1, 2, 3]))
        options = Options.model_validate({key: random.choice(choices[key]) for key in chosen})
        if not any(options.mistakes()):
            return options


def _common(random):
    return {
        "dtype": random.choice(["f32", "f32", "f64", "i32"]),
        "layout": random.choice(["row", "row", "col"]),
        "m": random.choice(SIZES),
        "k": random.choice([*SIZES, 130, 301]),
    }


def _gemv(random):
    return {"op": "gemv", "addend": random.random() < 0.5, **_common(random)}


def _gemm(random):
    keys = {"op": "gemm", "n": random.choice(SIZES), **_common(random)}
    longest = max(keys["m"], keys["n"], keys["k"])
    sometimes = {
        "trans_a": [True],
        "trans_b": [True],
        "lda": [longest, longest + 3],
        "ldb": [longest, longest + 1, 1024],
        "ldc": [longest, longest + 2],
        "alpha": [0, -1, 2, 0.3],
        "beta": [1, 1, -2, 0.7],
        "batch": [2, 3],
        "stride_a": [0, 5],
        "stride_b": [0, 0, 7],
        "bias": [True],
        "activation": ["relu", "relu", "tanh", "sigmoid", "gelu"],
        "packed_b": [True],
    }
    keys |= {
        key: random.choice(values) for key, values in sometimes.items() if random.random() < 0.2
    }
    if random.random() < 0.15:
        keys[random.choice(["m", "n", "batch"])] = "runtime"
    return keys
