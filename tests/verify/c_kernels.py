"""C source for a small gemm, and for versions of it that each have one fault."""

SPEC = {"m": 2, "n": 3, "k": 4, "ldc": 5}
PRELUDE = """
typedef __SIZE_TYPE__ size_t;
#define AT(p, i) (((volatile float *)(p))[i])
#define USE_STACK(n) char room[n]; room[0] = 1; __asm__ volatile("" :: "r"(room) : "memory")
#define KERNEL(name) void demo_##name(const float *a, const float *b, float *c)
static inline __attribute__((always_inline))
void product(const float *a, const float *b, float *c, size_t m) {
    for (size_t i = 0; i < m; i++)
        for (int j = 0; j < 3; j++) {
            float sum = 0;
            for (int p = 0; p < 4; p++) sum += a[4 * i + p] * b[3 * p + j];
            c[5 * i + j] = sum;
        }
}
"""
RIGHT = "product(a, b, c, 2);"
FAULTS = {
    "reads_past": (f"{RIGHT} AT(b, 12);", "read or wrote 4 bytes past the end of b"),
    "reads_before": (f"{RIGHT} AT(a, -2);", "read or wrote 8 bytes before the start of a"),
    "writes_beside": (f"{RIGHT} AT(c, -1) = 0;", "wrote 4 bytes before the start of c"),
    "adds_to_padding": (f"{RIGHT} AT(c, 3) += 1;", "changed the padding of c, 3 elements"),
    "changes_input": (f"{RIGHT} AT(a, 1) = 0;", "changed a, 1 elements"),
    "reads_old_c": (f"float old = c[6]; {RIGHT} c[6] += 0 * old;", "c[1][1] is nan"),
    "one_bit_off": (f"{RIGHT} *(int *)&AT(c, 7) ^= 1;", "c[1][2] is "),
    "imprecise": (f"{RIGHT} if (c[0] != (int)c[0]) c[0] *= 1.001f;", "random values"),
    "hides_nan": (
        f"{RIGHT} for (int i = 0; i < 8; i++) if ((i < 3 || i > 4) && c[i] - c[i]) c[i] = 0;",
        "NaN and infinity",
    ),
    "needs_alignment": (f"if ((size_t)a & 15) return; {RIGHT}", "offset by one element"),
    "much_stack": (f"USE_STACK(900); {RIGHT}", "the manifest says 256"),
    "all_stack": (f"USE_STACK(99999); {RIGHT}", "overflowed its stack"),
}
