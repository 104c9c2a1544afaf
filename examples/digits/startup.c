/* From reset to main on a Cortex-M4F, with no C library. Output goes through semihosting. */
#include <stdint.h>

#include "board.h"

int main(void);

/* board.ld defines these. */
extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

#define CPACR (*(volatile uint32_t *)0xE000ED88)

enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18 };
enum { RUN_TIME_ERROR = 0x20023, APPLICATION_EXIT = 0x20026 };

static void semihost(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { semihost(SYS_WRITE0, (uintptr_t)text); }

static _Noreturn void stop(uint32_t reason) {
    for (;;) semihost(SYS_EXIT, reason);
}

static void fault(void) {
    print("fault\n");
    stop(RUN_TIME_ERROR);
}

void reset(void) {
    CPACR |= 0xFu << 20; /* The FPU is off after a reset. */
    __asm__ volatile("dsb\n isb" ::: "memory");
    /* Volatile, or the compiler might call memcpy and memset. */
    const uint32_t *from = data_image;
    for (volatile uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (volatile uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    stop(main() == 0 ? APPLICATION_EXIT : RUN_TIME_ERROR);
}

/* No interrupt is enabled, and every fault becomes a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
