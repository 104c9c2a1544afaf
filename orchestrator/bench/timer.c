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
#define MULTIPLY_ADD(x) x -= x * x
#define PEAK(name, element, bytes, STEP)                                                           \
    void name(void) {                                                                              \
        typedef element vector __attribute__((vector_size(bytes)));                                \
        volatile vector memory = (vector){0} + (element)0.5;                                       \
        vector x[CHAINS];                                                                          \
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) x[chain] = memory;          \
        _Pragma("nounroll") for (int step = 0; step < STEPS; step++) {                             \
            _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++)                         \
                STEP(x[chain]);                                                                    \
        }                                                                                          \
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) memory = x[chain];          \
    }

PEAK(peak_f32, float, VECTOR_f32, MULTIPLY_ADD)
PEAK(peak_f64, double, VECTOR_f64, MULTIPLY_ADD)
PEAK(peak_i32, unsigned, VECTOR_i32, MULTIPLY_ADD)

/* C has no fixed-length type that assembly can put in an SVE register. */
#ifdef __aarch64__
#define DOT_BYTES 16
#else
#define DOT_BYTES VECTOR_i32
#endif

/* The CPU's fastest exact way to add products of int8 to int32 lanes, TERMS of them to each. */
#if defined __AVX512VNNI__ && defined __AVX512VL__
#define TERMS 4
#define DOT(x) __asm__("vpdpbusd %0, %0, %0" : "+v"(x))
#elif defined __AVXVNNI__
#define TERMS 4
#define DOT(x) __asm__("%{vex%} vpdpbusd %0, %0, %0" : "+x"(x))
#elif defined __AVX__ && (VECTOR_i32 < 64 || defined __AVX512BW__)
#define TERMS 2
#define DOT(x) __asm__("vpmaddwd %0, %0, %0; vpaddd %0, %0, %0" : "+v"(x))
#elif defined __SSE2__ && VECTOR_i32 == 16
#define TERMS 2
#define DOT(x) __asm__("pmaddwd %0, %0; paddd %0, %0" : "+x"(x))
#elif defined __aarch64__ && defined __ARM_FEATURE_DOTPROD
#define TERMS 4
#define DOT(x) __asm__("sdot %0.4s, %0.16b, %0.16b" : "+w"(x))
#elif defined __aarch64__ && defined __ARM_NEON
#define TERMS 2
#define DOT(x) __asm__("smull %0.8h, %0.8b, %0.8b; sadalp %0.4s, %0.8h" : "+w"(x))
#else
#define TERMS 1
#define DOT MULTIPLY_ADD
#endif

PEAK(peak_i8, unsigned, DOT_BYTES, DOT)

int products_i8(void) { return DOT_BYTES / 4 * TERMS; }
