"""Right solves pass on every target, with the same bits if asked, and wrong ones fail."""

import numpy as np
import pytest

from orchestrator.codegen.linalg import cholesky, lu, pivots
from orchestrator.planner.sparse import SparsePlan
from tests.marks import slow
from tests.program.linalg.programs import random_linalg, sparse, step
from tests.support import build_programs
from tests.verify.tamper import verify

KINDS = ["solves", "solves", "solves", "symmetric", "sparse"]


def verdicts(folder, target, programs, **options):
    built = build_programs(folder, target, programs, option_sets={"set": options})
    return [each.verification for each in verify(*built).programs]


def assert_passed(found):
    assert [each.reason for each in found if each.status != "passed"] == []


@pytest.mark.parametrize(
    ("seed", "target", "options"),
    [
        (0, "x86_64-avx2", {}),
        slow(1, "x86_64-avx512", {}),
        slow(2, "x86_64-sse2", {"optimize_for_size": True}),
        slow(3, "aarch64-neon", {}),
        slow(4, "armv7-neon", {"fast_math": True}),
        slow(5, "cortex-m4", {}),
        slow(6, "wasm32-simd128", {}),
        slow(7, "aarch64-sve512", {}),
        slow(8, "riscv64-rvv", {}),
        slow(9, "cortex-m55", {}),
    ],
)
def test_random_programs_pass(tmp_path, needs_cpu, seed, target, options):
    if target.startswith("x86"):
        needs_cpu(target)
    programs = {f"p{n}": random_linalg([seed, n], kind) for n, kind in enumerate(KINDS)}
    dtype = ["f64", "f32"][seed % 2]
    programs |= {"ldl": one_solve(14, "spd", dtype), "shared": with_cholesky(7, dtype)}
    assert_passed(verdicts(tmp_path, target, programs, **options))


def one_solve(size, assume="general", dtype="f32", **domain):
    return {
        "inputs": {
            "a": {"dtype": dtype, "shape": [size, size], **domain},
            "b": {"dtype": dtype, "shape": [size, 3]},
        },
        "steps": {"x": step("solve", "a", "b", assume=assume)},
        "outputs": ["x"],
    }


def with_cholesky(size, dtype="f32"):
    program = one_solve(size, "spd", dtype)
    program["steps"]["l"] = step("cholesky", "a")
    return program | {"outputs": ["x", "l"]}


def from_flat(size, assume, dtype, op):
    program = one_solve(size, assume, dtype)
    program["inputs"]["flat"] = program["inputs"].pop("a") | {"shape": [size * size]}
    if op == "take":
        program["steps"]["taken"] = step("take", "flat", indices=list(range(size * size))[::-1])
    program["steps"]["a"] = step("reshape", "taken" if op == "take" else "flat", shape=[size, size])
    return program


def test_a_flat_input_gets_positive_definite_matrices(tmp_path):
    assert_passed(verdicts(tmp_path, "x86_64-sse2", {"p": from_flat(9, "spd", "f32", "reshape")}))


@pytest.mark.slow
def test_bit_exact_gives_the_same_bits_on_every_target(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    program = one_solve(19) | {"constants": {"c": sparse(np.random.default_rng(0), 3, 19)}}
    program["steps"] |= {
        "l": step("cholesky", "a"),
        "inverse": step("inv", "a", assume="spd"),
        "up": step("solve", "a", "b", assume="upper"),
        "of_inverse": step("solve", "inverse", "b", assume="spd"),
        "cx": step("matmul", "c", "x", symmetric=True),
    }
    program["outputs"] = list(program["steps"])
    targets = ["x86_64-avx2", "x86_64-sse2", "aarch64-neon", "cortex-m4", "wasm32-simd128"]
    found = [verdicts(tmp_path, each, {"p": program}, bit_exact=True)[0] for each in targets]
    assert_passed(found)
    assert len({each.output_digest for each in found}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("program", [one_solve(12, "spd"), with_cholesky(12)], ids=["ldl", "ll"])
def test_the_digest_covers_the_last_bits_of_a_factor(tmp_path, monkeypatch, program):
    def with_a_rounding_more(vectors, *arguments):
        pivot = pivots.checked_pivot(vectors, *arguments)
        return vectors.multiply(pivot, vectors.constant(1 + 2**-23, 1))

    programs = {"p": program}
    (right,) = verdicts(tmp_path / "right", "x86_64-sse2", programs, bit_exact=True)
    monkeypatch.setattr(cholesky, "checked_pivot", with_a_rounding_more)
    (other,) = verdicts(tmp_path, "x86_64-sse2", programs, bit_exact=True)
    assert_passed([right, other])
    assert right.output_digest != other.output_digest


def test_an_ill_conditioned_constant_passes_and_is_checked(tmp_path):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    programs = {}
    for dtype, digits in (("f32", 3), ("f64", 9)):
        program = programs[dtype] = one_solve(8, "spd", dtype)
        del program["inputs"]["a"]
        program["constants"] = {"a": axes * np.logspace(0, digits, 8) @ axes.T}
    assert_passed(verdicts(tmp_path, "x86_64-sse2", programs))


def test_a_filter_in_small_units_passes(tmp_path):
    program = {
        "inputs": {"z": {"shape": [3]}},
        "state": {"p": {"shape": [3, 3], "next": "left", "domain": "spd", "initial": "r"}},
        "constants": {"r": 1e-10 * np.eye(3)},
        "steps": {
            "s": step("add", "p", "r"),
            "kt": step("solve", "s", "p", assume="spd"),
            "kp": step("matmul", "p", "kt", symmetric=True),
            "left": step("sub", "p", "kp"),
            "x": step("matmul", "z", "kt"),
        },
        "outputs": ["x"],
    }
    assert_passed(verdicts(tmp_path, "x86_64-sse2", {"p": program}))


def never_pivots(monkeypatch):
    monkeypatch.setattr(lu, "_pivot_row", lambda tiles, _, k, size: tiles.value(k))


def misses_the_last_row(monkeypatch):
    def search(tiles, matrix, k, size):
        k, builder = tiles.value(k), tiles.vectors.builder
        found = real(tiles, matrix, k, size)
        return builder.select(builder.icmp_unsigned("==", found, tiles.value(size - 1)), k, found)

    real = lu._pivot_row
    monkeypatch.setattr(lu, "_pivot_row", search)


def ignores_the_sign(monkeypatch):
    def search(tiles, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(tiles.vectors, "call", lambda _fabs, x: x)
            return real(tiles, *arguments)

    real = lu._pivot_row
    monkeypatch.setattr(lu, "_pivot_row", search)


@pytest.mark.parametrize(
    ("fault", "dtype"),
    [(misses_the_last_row, "f64"), slow(never_pivots, "f32"), slow(ignores_the_sign, "f64")],
)
def test_a_wrong_pivot_fails(tmp_path, monkeypatch, fault, dtype):
    """In exact arithmetic, any pivot but 0 gives the right answer."""
    programs = {
        "small": one_solve(3, dtype=dtype),
        "large": one_solve(20, dtype=dtype),
        "ranged": one_solve(6, dtype=dtype, domain=[-3, 3]),
        "flat": from_flat(3, "general", dtype, "reshape"),
        "scattered": from_flat(3, "general", dtype, "take"),
    }
    assert_passed(verdicts(tmp_path / "right", "x86_64-sse2", programs))
    fault(monkeypatch)
    assert [each.status for each in verdicts(tmp_path, "x86_64-sse2", programs)] == ["failed"] * 5


def test_a_number_for_an_indefinite_matrix_fails(tmp_path, monkeypatch):
    def by_its_size(vectors, *arguments):
        *numbers, size = arguments
        return pivots.checked_pivot(vectors, *(vectors.call("fabs", x) for x in numbers), size)

    monkeypatch.setattr(cholesky, "checked_pivot", by_its_size)
    programs = {"ldl": one_solve(4, "spd"), "shared": with_cholesky(4)}
    for found in verdicts(tmp_path, "x86_64-sse2", programs):
        assert found.status == "failed" and "expected nan" in found.reason


def test_a_number_for_a_singular_matrix_fails(tmp_path, monkeypatch):
    def one_for_zero(vectors, pivot, *_):
        is_zero = vectors.compare("==", pivot, vectors.constant(0, 1))
        return vectors.builder.select(is_zero, vectors.constant(1, 1), pivot)

    monkeypatch.setattr(lu, "checked_pivot", one_for_zero)
    (found,) = verdicts(tmp_path, "x86_64-sse2", {"p": one_solve(12)})
    assert found.status == "failed" and "expected nan" in found.reason


def test_a_dropped_term_of_a_sparse_constant_fails(tmp_path, monkeypatch):
    def shortened(plan):
        *others, last = plan.matmul.sparsity.lines
        return type(plan.matmul.sparsity)("a", (*others, last[:-1]))

    program = {
        "inputs": {"x": {"shape": [16, 8]}},
        "constants": {"c": np.eye(16) + np.eye(16, k=-1)},
        "steps": {"y": step("matmul", "c", "x")},
        "outputs": ["y"],
    }
    monkeypatch.setattr(SparsePlan, "sparsity", property(shortened))
    assert verdicts(tmp_path, "x86_64-sse2", {"p": program})[0].status == "failed"
