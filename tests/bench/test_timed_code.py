"""What is timed must compute the right thing. No test here judges a speed."""

import ctypes
from dataclasses import replace

import pytest

from orchestrator.bench.native import Library, compile_library
from orchestrator.bench.plain import plain_functions
from orchestrator.bench.timer import Timer, compile_timer
from orchestrator.bench.workload import Workload, allocate
from orchestrator.binary.formats import read_object
from orchestrator.binary.isa import instruction_set
from orchestrator.errors import BuildError
from orchestrator.kernels.spec import load_spec
from orchestrator.target import catalog
from orchestrator.verify.runners.native import runs_natively

SHAPE = {"op": "gemm", "m": 5, "n": 7, "k": 3}
SPECS = {
    "plain": SHAPE,
    "scaled": SHAPE | {"dtype": "f64", "alpha": -0.1, "beta": 2.5},
    "no_product": SHAPE | {"alpha": 0, "beta": 1},
    "wrapping": SHAPE | {"dtype": "i32", "alpha": -(2**31) + 1, "beta": 3},
    "bytes": SHAPE | {"dtype": "i8", "alpha": -3, "beta": 2, "bias": True, "activation": "relu"},
    "gemv_bytes": {"op": "gemv", "dtype": "i8", "m": 6, "k": 9, "addend": True},
    "strided": SHAPE | {"trans_a": True, "trans_b": True, "lda": 9, "ldb": 4, "ldc": 8},
    "batched": SHAPE | {"layout": "col", "batch": 3, "stride_b": 0, "bias": True},
    "gemv_row": {"op": "gemv", "m": 6, "k": 9, "addend": True},
    "gemv_col": {"op": "gemv", "m": 6, "k": 9, "layout": "col"},
    **{
        f"{activation}_{dtype}": SHAPE | {"dtype": dtype, "bias": True, "activation": activation}
        for activation in ("relu", "tanh", "sigmoid", "gelu")
        for dtype in ("f32", "f64")
    },
}


@pytest.fixture(scope="module")
def target():
    for candidate in map(catalog.load, catalog.names()):
        if runs_natively(candidate):
            return candidate
    pytest.skip("this CPU runs none of the catalog's targets")


@pytest.fixture(scope="module")
def timer(target, tmp_path_factory):
    return Timer(target, tmp_path_factory.mktemp("timer"))


@pytest.fixture
def load(target, tmp_path):
    return lambda source: Library(compile_library(source, target, tmp_path / "code.so"))


@pytest.mark.parametrize("name", SPECS)
def test_plain_loops_agree_with_numpy_in_both_orders(name, timer, load):
    spec = load_spec(SPECS[name])
    functions = plain_functions("f", spec)
    library, workload = load("".join(functions.values())), Workload(spec)
    assert list(functions) == ["f_ikj", "f_ijk"]
    for symbol in functions:
        workload.check(timer, symbol, library.call(symbol, *workload.pointers.values()))


@pytest.mark.parametrize(
    ("name", "features", "instruction"),
    [
        ("x86_64-sse2", [], "pmaddwd"),
        ("x86_64-avx2", [], "vpmaddwd"),
        ("x86_64-avx2", ["+avxvnni"], "vpdpbusd"),
        ("x86_64-avx512", [], "vpmaddwd"),
        ("x86_64-avx512vnni", [], "vpdpbusd"),
        ("aarch64-neon", [], "sadalp"),
        ("aarch64-sve256", [], "sdot"),
    ],
)
def test_the_peak_of_i8_is_that_of_the_cpu_s_dot_product(tmp_path, name, features, instruction):
    listed = catalog.load(name)
    target = replace(listed, features=(*listed.features, *features))
    compile_timer(target, tmp_path / "timer.so")
    code = read_object((tmp_path / "timer.o").read_bytes(), target.triple)
    [peak] = (each for each in code.functions if "peak_i8" in each.symbols)
    assert instruction in {line.mnemonic for line in instruction_set(target.triple).lines(peak)}


@pytest.mark.parametrize(("trans_b", "symbol"), [(False, "f_ikj"), (True, "f_ijk")])
def test_large_plain_loops_walk_along_b(trans_b, symbol):
    spec = load_spec({"op": "gemm", "m": 512, "n": 512, "k": 512, "trans_b": trans_b})
    assert list(plain_functions("f", spec)) == [symbol]


@pytest.mark.parametrize(
    ("body", "element"),
    [("", "0, 0, 0"), ("f_ikj(a, b, c); c[9] += 1e-4f;", "0, 1, 2")],
    ids=["leaves the last function's answer", "slightly wrong"],
)
def test_a_wrong_function_is_refused(body, element, timer, load):
    spec = load_spec(SHAPE)
    right = plain_functions("f", spec)["f_ikj"]
    library = load(f"{right} void wrong(float *a, float *b, float *c) {{ {body} }}")
    workload = Workload(spec)
    workload.check(timer, "right", library.call("f_ikj", *workload.pointers.values()))
    with pytest.raises(BuildError, match=rf"cheat is not timed.*c\[{element}\]"):
        workload.check(timer, "cheat", library.call("wrong", *workload.pointers.values()))


def test_the_loop_makes_every_call_with_every_argument(timer, load):
    library = load("void add(long *sum, long a, long b, long c, long d) { *sum += a+b+c+d; }")
    total = ctypes.c_long()
    timer.run(library.call("add", ctypes.addressof(total), 1, 10, 100, 1000), times=7)
    assert total.value == 7777


def test_timed_functions_take_turns(timer, load):
    library = load("void mark(long *state, long me) { state[1] += *state != me; *state = me; }")
    state = (ctypes.c_long * 2)()
    times = timer.best_times(
        {me: library.call("mark", ctypes.addressof(state), me) for me in (1, 2)}
    )
    assert times.keys() == {1, 2}
    assert state[1] >= 2 * 21


def test_buffers_are_aligned_and_apart():
    buffers = allocate(4, 64, 100)
    start = buffers[0].ctypes.data
    assert start % 64 == 0
    assert [(b.ctypes.data - start, b.size) for b in buffers] == [(0, 4), (64, 64), (128, 100)]
