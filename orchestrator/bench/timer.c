/* The loop that calls whatever is timed, and the loops that find the CPU's peak.
   VECTOR_<type>, the bytes in a vector, CHAINS and STEPS are defined in front of this file. */

typedef __UINTPTR_TYPE__ word;

/* Every ABI that runs here lets a function ignore surplus arguments. */
typedef void timed_function(word, word, word, word, word);

void repeat(timed_function *function, const word *arguments, word calls) {
    word a = arguments[0], b = arguments[1], c = arguments[2], d = arguments[3], e = arguments[4];
#pragma clang loop unroll(disable)
    while (calls--)
        function(a, b, c, d, e);
}

/* Independent chains of multiply-adds that never leave their registers. Starting from 1/2,
   x - x * x shrinks only like 1/steps, so it never becomes a slow subnormal. */
#define PEAK(name, element, bytes)                                                                 \
    void name(void) {                                                                              \
        typedef element vector __attribute__((vector_size(bytes)));                                \
        volatile vector memory = (vector){0} + (element)0.5;                                       \
        vector x[CHAINS];                                                                          \
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) x[chain] = memory;          \
        _Pragma("nounroll") for (int step = 0; step < STEPS; step++) {                             \
            _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++)                         \
                x[chain] -= x[chain] * x[chain];                                                   \
        }                                                                                          \
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) memory = x[chain];          \
    }

PEAK(peak_f32, float, VECTOR_f32)
PEAK(peak_f64, double, VECTOR_f64)
PEAK(peak_i32, unsigned, VECTOR_i32)
