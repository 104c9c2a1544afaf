"""Operands with much padding, which only the driver lays out."""

import pytest

from tests.marks import slow
from tests.support import build_library
from tests.verify.tamper import reasons, substitute, verify

FAR = 1_000_000
SPEC = {"m": 3, "n": 2, "k": 2, "lda": FAR, "ldc": FAR}
PRELUDE = f"""
#define FAR {FAR}
#define AT(p, i) (((volatile float *)(p))[i])
#define KERNEL(name, more) void demo_##name(float *a, float *b, float *c) {{ \\
    for (int i = 0; i < 3; i++) for (int j = 0; j < 2; j++) \\
        AT(c, i * FAR + j) = a[i * FAR] * b[j] + a[i * FAR + 1] * b[2 + j]; \\
    more; }}
"""
FAULTS = {
    "after_a_row": ("AT(c, FAR + 2) = 0", f"changed the padding of c, {FAR + 2} elements"),
    "before_a_row": ("AT(c, FAR - 1) = 0", f"changed the padding of c, {FAR - 1} elements"),
    "next_page": ("AT(a, FAR + 1024) = 0", f"changed the padding of a, {FAR + 1024} elements"),
    "far_write": ("AT(c, FAR / 2) = 0", f"read or wrote the padding of c, {FAR // 2} elements"),
    "far_read": ("AT(a, FAR / 2)", f"read or wrote the padding of a, {FAR // 2} elements"),
    "uses_padding": ("c[FAR] += 0 * AT(a, 2)", "c[1][0] is nan"),
    "changes_input": ("AT(a, FAR + 1) = 0", f"changed a, {FAR + 1} elements"),
    "past_the_end": ("AT(a, 2 * FAR + 2)", "read or wrote 4 bytes past the end of a"),
    "before_start": ("AT(c, -1) = 0", "wrote 4 bytes before the start of c"),
}
SMALL = {"m": 3, "n": 5, "k": 4, "batch": 3}
LAYOUTS = {
    "rows": SMALL | {"lda": 5000, "ldb": 7001, "ldc": 9003, "beta": 0.5, "dtype": "f64"},
    "columns": SMALL | {"layout": "col", "trans_a": True, "lda": 5000, "ldc": 5001},
    "side_by_side": SMALL | {"ldc": FAR, "stride_c": 6, "beta": 1},
    "adjoining": SMALL | {"ldc": FAR, "stride_c": 5, "dtype": "i32"},
    "bytes": SMALL | {"lda": 5001, "ldb": 7002, "ldc": 9003, "dtype": "i8"},
    "interleaved": SMALL | {"lda": FAR, "stride_a": FAR * 3 // 2 + 64},
    "diagonal": SMALL | {"ldc": FAR, "stride_c": FAR + 5},
    "windows_across": SMALL | {"lda": FAR, "stride_a": 1, "activation": "tanh"},
    "windows_down": SMALL | {"ldb": FAR, "stride_b": FAR, "packed_b": True},
    "shared": SMALL | {"ldb": FAR, "stride_b": 0},
    "one_column": SMALL | {"n": 1, "ldb": 5000, "ldc": 5000},
    "many_rows": {"m": 3000, "n": 3, "k": 2, "lda": 3000, "ldc": 5},
    "counted": {"m": "runtime", "n": 3, "k": 2, "ldc": 2000},
    "unread": SMALL | {"alpha": 0, "beta": 2, "lda": FAR, "packed_b": True},
}


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("native", "x86_64-sse2"),
        slow("qemu", "aarch64-neon"),
        slow("bochs", "x86_64-avx512"),
        slow("embedded", "cortex-m4"),
        slow("embedded", "wasm32-simd128"),
    ],
)
def test_a_stray_access_between_distant_rows_is_named(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    folder, made = build_library(tmp_path, target, dict.fromkeys([*FAULTS, "sound"], SPEC))
    source = "".join(f"KERNEL({name}, {body})\n" for name, (body, _) in FAULTS.items())
    made = substitute(folder, made, f"{PRELUDE}{source}KERNEL(sound, )")
    found = reasons(verify(folder, made, runner))
    assert found.pop("sound") is None
    for name, (_, words) in FAULTS.items():
        assert words in (found[name] or "passed"), name


@pytest.mark.parametrize("options", [{}, slow({"bit_exact": True})])
def test_right_kernels_pass_however_their_lines_lie(tmp_path, options):
    built = build_library(tmp_path, "x86_64-sse2", LAYOUTS, options)
    assert reasons(verify(*built)) == dict.fromkeys(LAYOUTS)


def test_the_digest_is_the_one_that_stored_builds_have(tmp_path):
    """`orch package` compares new digests with those that orch 0.1.0 recorded."""
    specs = {"shared": LAYOUTS["shared"]}
    [kernel] = verify(*build_library(tmp_path, "x86_64-sse2", specs, {"bit_exact": True})).kernels
    assert kernel.verification.output_digest.startswith("b4453b4cfaaad82f")
