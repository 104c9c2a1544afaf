/* Calls generated functions in a chosen floating-point environment.

   A request on stdin is 64-bit words: the function, the rounding mode, the size of an element and
   the number of buffers; then for each buffer its size, followed by its bytes. The answer is a
   word of the exceptions that were raised, and the buffers. */
#include <fenv.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_BUFFERS 8
typedef void Function(void *, void *, void *, void *, void *, void *, void *, void *);
#include "functions.h"

static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

/* Signalling NaNs: one double, or two floats. */
static const uint64_t doubles = 0x7FF0000000000001, floats = 0x7F8000017F800001;

/* The caller may leave anything in the registers, and these raise `invalid` if computed on. */
static inline __attribute__((always_inline)) void spoil_registers(const uint64_t *lanes) {
#if defined(__AVX512F__)
#define SPOIL(n) __asm__ volatile("vmovups (%0), %%zmm" #n ::"r"(lanes) : "xmm" #n, "memory");
#elif defined(__AVX__)
#define SPOIL(n) __asm__ volatile("vmovups (%0), %%ymm" #n ::"r"(lanes) : "xmm" #n, "memory");
#elif defined(__x86_64__)
#define SPOIL(n) __asm__ volatile("movups (%0), %%xmm" #n ::"r"(lanes) : "xmm" #n, "memory");
#elif defined(__aarch64__)
#define SPOIL(n) __asm__ volatile("ldr q" #n ", [%0]" ::"r"(lanes) : "v" #n, "memory");
#elif defined(__riscv)
#define SPOIL(n) /* Each vector instruction is told its lanes, so none computes on what was left. */
#else
#define SPOIL(n) __asm__ volatile("vld1.64 {q" #n "}, [%0]" ::"r"(lanes) : "q" #n, "memory");
#endif
    SPOIL(0) SPOIL(1) SPOIL(2) SPOIL(3) SPOIL(4) SPOIL(5) SPOIL(6) SPOIL(7)
    SPOIL(8) SPOIL(9) SPOIL(10) SPOIL(11) SPOIL(12) SPOIL(13) SPOIL(14) SPOIL(15)
#if defined(__AVX512F__) || defined(__aarch64__)
    SPOIL(16) SPOIL(17) SPOIL(18) SPOIL(19) SPOIL(20) SPOIL(21) SPOIL(22) SPOIL(23)
    SPOIL(24) SPOIL(25) SPOIL(26) SPOIL(27) SPOIL(28) SPOIL(29) SPOIL(30) SPOIL(31)
#endif
}

static void receive(void *place, size_t size) {
    if (size && fread(place, size, 1, stdin) != 1) exit(1);
}

int main(void) {
    struct { uint64_t function, mode, element_bytes, buffers; } request;
    while (fread(&request, sizeof request, 1, stdin) == 1) {
        void *at[MOST_BUFFERS] = {0};
        uint64_t sizes[MOST_BUFFERS], lanes[8];
        for (unsigned i = 0; i < request.buffers; i++) {
            receive(&sizes[i], sizeof sizes[i]);
            at[i] = aligned_alloc(64, sizes[i] / 64 * 64 + 64);
            receive(at[i], sizes[i]);
        }
        for (int i = 0; i < 8; i++) lanes[i] = request.element_bytes == 4 ? floats : doubles;
        fesetround(modes[request.mode]);
        feclearexcept(FE_ALL_EXCEPT);
        spoil_registers(lanes);
        functions[request.function](at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]);
        uint64_t raised = !!fetestexcept(FE_INVALID) | !!fetestexcept(FE_DIVBYZERO) << 1;
        fesetround(FE_TONEAREST);
        fwrite(&raised, sizeof raised, 1, stdout);
        for (unsigned i = 0; i < request.buffers; i++) {
            fwrite(at[i], 1, sizes[i], stdout);
            free(at[i]);
        }
        fflush(stdout);
    }
    return 0;
}
