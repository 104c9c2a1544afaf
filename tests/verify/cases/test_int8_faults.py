"""int8 kernels with the faults that such code tends to have."""

from tests.support import build_library
from tests.verify.tamper import reasons, substitute, verify

SPEC = {"dtype": "i8", "m": 1, "n": 1, "k": 4}
PRELUDE = """
typedef signed char i8;
static int saturated(int x) { return x < -32768 ? -32768 : x > 32767 ? 32767 : x; }
#define TERM(k) (a[k] * b[k])
#define KERNEL(name, PAIR) void demo_##name(const i8 *a, const i8 *b, int *c) { \\
    *c = 0; for (int k = 0; k < 4; k += 2) *c += (PAIR); }
"""
PAIRS = {
    "sum_of_16_bits": "(short)(TERM(k) + TERM(k + 1))",
    "saturating_sum": "saturated(TERM(k) + TERM(k + 1))",
    "pmaddubsw": "saturated((a[k] + 128) * b[k] + (a[k + 1] + 128) * b[k + 1])"
    " - 128 * (b[k] + b[k + 1])",
    "negated_byte": "(a[k] < 0 ? -a[k] * (i8)-b[k] : TERM(k)) + TERM(k + 1)",
    "unsigned_a": "(unsigned char)a[k] * b[k] + TERM(k + 1)",
    "unsigned_b": "TERM(k) + a[k + 1] * (unsigned char)b[k + 1]",
    "crossed_terms": "a[k] * b[k + 1] + a[k + 1] * b[k]",
    "lost_bit": "(a[k] & ~32) * b[k] + TERM(k + 1)",
    "reads_on": "TERM(k) + TERM(k + 1) + 0 * ((const volatile i8 *)b)[k + 2]",
}


def test_each_fault_is_found(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    pairs = PAIRS | {"sound": "TERM(k) + TERM(k + 1)"}
    built = build_library(tmp_path, "x86_64-sse2", dict.fromkeys(pairs, SPEC))
    source = PRELUDE + "".join(f"KERNEL({name}, {pair})\n" for name, pair in pairs.items())
    found = reasons(verify(built[0], substitute(*built, source)))
    assert found.pop("sound") is None
    assert "past the end of b" in found.pop("reads_on")
    assert [name for name, reason in found.items() if "expected" not in (reason or "")] == []


def test_a_word_loaded_from_bytes_faults_where_it_would_on_the_cpu(tmp_path):
    built = build_library(tmp_path, "cortex-m0plus", {"q": SPEC})
    pair = "(i8)(*(const volatile int *)a >> 8 * k) * b[k] + TERM(k + 1)"
    found = reasons(verify(built[0], substitute(*built, f"{PRELUDE}KERNEL(q, {pair})")))
    assert "offset by one element" in found["q"]
