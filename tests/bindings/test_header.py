import subprocess

import pytest

from orchestrator.bindings.comments import describe_kernel
from orchestrator.bindings.header import render_header
from orchestrator.kernels.spec import load_spec
from tests.support import describe_build

SPECS = {
    "mm": {"m": 3, "n": 5, "k": 7},
    "col": {"dtype": "f64", "m": 3, "n": 5, "k": 7, "layout": "col", "lda": 9, "beta": 1},
    "many": {"dtype": "i32", "m": 2, "n": 3, "k": 4, "batch": "runtime", "stride_b": 0},
    "wide": {"m": 2, "n": "runtime", "k": 4, "ldc": 50},
    "block": {"m": "runtime", "n": 16, "k": 8, "packed_b": True, "bias": True},
    "mv": {"op": "gemv", "m": 4, "k": 6, "addend": True},
}
# Each assignment compiles only if the header declares exactly that type.
USER = """
#include "demo.h"
#include "demo.h"
void (*mm)(const float *, const float *, float *) = demo_mm;
void (*col)(const double *, const double *, double *) = demo_col;
void (*many)(const int32_t *, const int32_t *, int32_t *, size_t) = demo_many;
void (*block)(const float *, const float *, const float *, float *, size_t) = demo_block;
void (*pack)(const float *, float *) = demo_block_pack_b;
void (*mv)(const float *, const float *, const float *, float *) = demo_mv;
demo_sq_fn (*find)(size_t, size_t, size_t) = demo_sq_find;
demo_sq_fn found = demo_mm;
char packed_size_is_right[DEMO_BLOCK_PACKED_B_BYTES == 8 * 16 * 4 ? 1 : -1];
"""
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def header(version="1.0.0"):
    build = describe_build("x86_64-sse2", SPECS, sweeps={"sq": ["mm"]})
    return render_header("demo", version, build.kernels, build.lookups)


@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [
        ("gcc", "c", "c99"),
        ("g++", "c++", "c++11"),
        ("clang", "c", "c99"),
        ("clang", "c++", "c++20"),
    ],
)
def test_header_compiles_clean(tmp_path, needs, compiler, language, standard):
    needs(compiler)
    (tmp_path / "demo.h").write_text(header())
    (tmp_path / "user").write_text(USER)
    command = [compiler, "-x", language, f"-std={standard}", *STRICT, "-c", "user"]
    command += ["-fno-pie", "-Wredundant-decls", "-Wundef"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert b"\0demo_sq_find\0" in (tmp_path / "user.o").read_bytes(), "C linkage"


def test_version_stays_text(tmp_path, needs):
    needs("gcc")
    version = '1 "beta" */ é\n#error ??/ \\1'
    (tmp_path / "demo.h").write_text(header(version))
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "demo.h"\nint main(void) { fputs(DEMO_VERSION, stdout); }\n'
    )
    subprocess.run(["gcc", "-std=c99", *STRICT, "main.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]).decode() == version


@pytest.mark.parametrize(
    "line",
    [
        "c = a * b + c",
        "a: read; 3 x 7, with (i, j) at [i * 7 + j]",
        "a: read; 3 x 7, with (i, j) at [i + j * 9]",
        "c: read and written; 3 x 5, with (i, j) at [i + j * 3]",
        "b: read; count x 4 x 3, with (p, i, j) at [i * 3 + j]",
        "b: read; 4 x count, with (i, j) at [i * count + j]",
        "count: the value of n, at most 50; 0 does nothing",
        "addend: read, and may be the output itself; 4, with (i) at [i]",
    ],
)
def test_header_documents_operands(line):
    assert line in header()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"op": "reduce", "fn": "sum", "shape": [2, 3, 4, 5]}, "[i * 60 + j * 20 + k * 5 + l]"),
        ({"op": "reduce", "fn": "sum", "shape": [2] * 8}, "(i, j, k, l, m, n, o, p)"),
        ({"op": "gemm", "dtype": "i32", "m": 2, "n": 2, "k": 2, "alpha": -1}, "alpha=-1\n"),
    ],
)
def test_comments(spec, words):
    assert words in "\n".join(describe_kernel(load_spec(spec)))
