"""The kernels and programs that are mutated, and the calls that show what a mutant does."""

import numpy as np

from benchmarks.mutants.emulated import NO_ACCESS, READ, READ_WRITE
from orchestrator.ir.sizes import round_up

CALLS = 60
KERNELS = {
    "square": {"op": "gemm", "m": 9, "n": 13, "k": 11},
    "padded": {"op": "gemm", "m": 5, "n": 7, "k": 6, "lda": 9, "ldb": 8, "ldc": 10, "beta": 0.7},
    "dots": {"op": "gemm", "m": 3, "n": 5, "k": 37, "trans_b": True, "dtype": "f64", "alpha": 0.3},
    "whole": {"op": "gemm", "m": 4, "n": 6, "k": 5, "dtype": "i32", "batch": 2},
    "counted": {"op": "gemm", "m": "runtime", "n": 6, "k": 5},
    "relu": {"op": "gemm", "m": 2, "n": 11, "k": 9, "bias": True, "activation": "relu"},
    "tanh": {"op": "gemm", "m": 1, "n": 9, "k": 8, "bias": True, "activation": "tanh"},
    "gemv": {"op": "gemv", "m": 10, "k": 19, "addend": True},
    "sum": {"op": "reduce", "fn": "sum", "shape": [7, 19], "axes": [0]},
    "max": {"op": "reduce", "fn": "max", "shape": [3, 37], "axes": [1]},
}
RAW_MEAN, RAW_SPREAD = 101325, 500
"""The input `raw` is an air pressure, which its program standardises."""


def step(op, *args, **keys):
    return {"op": op, "args": list(args), **keys}


def programs():
    """The `programs` section of a recipe."""
    random = np.random.default_rng(0)

    def weights(*shape):
        return (random.standard_normal(shape) / shape[0] ** 0.5).tolist()

    def program(inputs, constants, steps):
        shapes = {name: {"shape": shape} for name, shape in inputs.items()}
        return {"inputs": shapes, "constants": constants, "steps": steps, "outputs": ["y"]}

    layers = {"w0": (9, 13), "b0": (13,), "w1": (13, 13), "b1": (13,), "w2": (13, 5)}
    cell = {"wz": (11, 6), "wn": (11, 6), "bz": (6,)}
    attention = {"wq": (7, 7), "wv": (7, 7), "gain": (7,), "shift": (7,)}
    return {
        "mlp": program(
            {"x": [1, 9]},
            {name: weights(*shape) for name, shape in layers.items()},
            {
                "p0": step("matmul", "x", "w0"),
                "s0": step("add", "p0", "b0"),
                "h0": step("relu", "s0"),
                "p1": step("matmul", "h0", "w1"),
                "s1": step("add", "p1", "b1"),
                "h1": step("relu", "s1"),
                "y": step("matmul", "h1", "w2"),
            },
        ),
        "gated": program(
            {"x": [1, 5], "h": [1, 6]},
            {name: weights(*shape) for name, shape in cell.items()},
            {
                "both": step("concat", "x", "h", axis=1),
                "pz": step("matmul", "both", "wz"),
                "sz": step("add", "pz", "bz"),
                "z": step("sigmoid", "sz"),
                "pn": step("matmul", "both", "wn"),
                "n": step("tanh", "pn"),
                "change": step("sub", "n", "h"),
                "share": step("mul", "z", "change"),
                "y": step("add", "h", "share"),
            },
        ),
        "attention": program(
            {"x": [3, 7]},
            {name: weights(*shape) for name, shape in attention.items()},
            {
                "q": step("matmul", "x", "wq"),
                "k": step("transpose", "x"),
                "scores": step("matmul", "q", "k"),
                "shares": step("softmax", "scores"),
                "v": step("matmul", "x", "wv"),
                "mixed": step("matmul", "shares", "v"),
                "sum": step("add", "mixed", "x"),
                "y": step("layer_norm", "sum", "gain", "shift"),
            },
        ),
        "sensor": program(
            {"raw": [1, 6]},
            {
                "mean": (RAW_MEAN + np.arange(6.0)).tolist(),
                "w0": weights(6, 9),
                "w1": weights(9, 3),
            },
            {
                "centred": step("sub", "raw", "mean"),
                "scaled": step("div", "centred", RAW_SPREAD),
                "p": step("matmul", "scaled", "w0"),
                "h": step("tanh", "p"),
                "y": step("matmul", "h", "w1"),
            },
        ),
    }


def draw(dtype, count, number, random):
    """Values of several scales, and in every fourth call one that is not finite."""
    scale = 2.0 ** random.integers(-2, 3) if dtype.is_float else 1000
    array = random.uniform(-scale, scale, count).astype(dtype.numpy_name)
    if dtype.is_float and number % 4 == 3:
        array[random.integers(count)] = random.choice([np.nan, np.inf, -np.inf])
    return array


def kernel_calls(spec, random):
    """Each call's buffers, counts and seed, for `Emulated.call`. The last buffer is the result."""
    for number in range(CALLS):
        counts = [number % 21] if spec.runtime_key else []
        buffers = []
        for operand in spec.with_count(max([1, *counts])).operands():
            rights = np.full(operand.extent, NO_ACCESS)
            places = np.tensordot(operand.strides, np.indices(operand.shape), 1)
            if counts != [0]:
                rights[places] = READ_WRITE if operand.is_written else READ
            buffers.append((draw(operand.dtype, operand.extent, number, random), rights))
        yield buffers, counts, number


def program_calls(record, random):
    """The same for a program, whose last buffers are its result and its scratch."""
    [result] = record.results
    # Whole multiples of the alignment, so that scratch stays aligned against a guard page.
    room = round_up(record.scratch_bytes, record.scratch_alignment)
    for number in range(CALLS):
        buffers = []
        for port in [*record.arguments, result]:
            array = draw(port.dtype, np.prod(port.shape), number, random)
            if port.name == "raw":
                array = RAW_MEAN + RAW_SPREAD * array
            buffers.append((array, np.full(array.size, READ_WRITE if port is result else READ)))
        rights = np.where(np.arange(room) < record.scratch_bytes, READ_WRITE, NO_ACCESS)
        buffers.append((np.frombuffer(random.bytes(room), np.uint8), rights))
        yield buffers, [], number
