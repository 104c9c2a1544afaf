/* The devices of the MPS3 AN547 board that the firmware uses, at their secure addresses. */

#define REGISTER(address) (*(volatile Word *)(address))

#define DDR_END (DDR_ADDRESS + (1u << 31))

/* The core's own registers. */
#define ICSR REGISTER(0xe000ed04)
#define CCR REGISTER(0xe000ed14)
#define SHCSR REGISTER(0xe000ed24)
#define CFSR REGISTER(0xe000ed28)
#define MMFAR REGISTER(0xe000ed34)
#define BFAR REGISTER(0xe000ed38)
#define CPACR REGISTER(0xe000ed88)
#define FPCCR REGISTER(0xe000ef34)
#define NVIC_ENABLE REGISTER(0xe000e100)
#define NVIC_CLEAR_PENDING REGISTER(0xe000e280)
enum { ICSR_RAISE_PENDSV = 1 << 28, CCR_TRAP_UNALIGNED = 1 << 3, SHCSR_SVC_PENDING = 1 << 15 };
enum { CPACR_FPU_AND_HELIUM = 15 << 20, FPCCR_SAVE_PENDING = 1 };

/* The causes of a fault, in CFSR. */
enum {
    BAD_FETCH = 1 << 0 | 1 << 8,
    BAD_STACK = 1 << 4 | 1 << 12, /* the core could not push the exception's frame */
    HAS_MMFAR = 1 << 7,
    HAS_BFAR = 1 << 15,
    BAD_INSTRUCTION = 15 << 16,
    UNALIGNED = 1 << 24,
};

/* The memory protection unit keeps the driver to its own memory, and code apart from data. */
#define MPU_CTRL REGISTER(0xe000ed94)
#define MPU_RNR REGISTER(0xe000ed98)
#define MPU_RBAR REGISTER(0xe000ed9c)
#define MPU_RLAR REGISTER(0xe000eda0)
#define MPU_MAIR0 REGISTER(0xe000edc0)
enum { NO_EXECUTE = 1, UNPRIVILEGED = 2, READ_ONLY = 4 };

static void set_region(Word number, Word start, Word end, Word rights) {
    enum { ENABLED = 1 };
    MPU_RNR = number;
    MPU_RBAR = start | rights | UNPRIVILEGED;
    MPU_RLAR = (end - 32) | ENABLED;
}

static void start_mpu(void) {
    enum { NORMAL_MEMORY = 0x44, ENABLED = 1, PRIVILEGED_SEES_ALL = 4 };
    MPU_MAIR0 = NORMAL_MEMORY;
    MPU_CTRL = ENABLED | PRIVILEGED_SEES_ALL;
}

/* Guard pages. The MPU has 16 regions, and a case may have hundreds of buffers. But the DDR is
 * behind a TrustZone memory protection controller, which has a bit for each small block. All code
 * here is secure, and gets a bus fault from a block that is marked as non-secure. */
#define MPC_CTRL REGISTER(0x57002000)
#define MPC_BLOCK_SIZE REGISTER(0x57002014)
#define MPC_INDEX REGISTER(0x57002018)
#define MPC_BITS REGISTER(0x5700201c)

static void start_mpc(void) {
    enum { FAULT_WHEN_BLOCKED = 1 << 4 };
    MPC_CTRL = FAULT_WHEN_BLOCKED;
}

static void set_blocked(Word start, Word bytes, int is_blocked) {
    Word shift = 5 + (MPC_BLOCK_SIZE & 15);
    Word block = (start - DDR_ADDRESS) >> shift, end = block + (bytes >> shift);
    while (block < end) {
        Word first = block % 32, count = end - block < 32 - first ? end - block : 32 - first;
        Word mask = ~0u >> (32 - count) << first;
        MPC_INDEX = block / 32;
        MPC_BITS = is_blocked ? MPC_BITS | mask : MPC_BITS & ~mask;
        block += count;
    }
}

/* A 64-bit timer, which interrupts only once the time is up. SysTick would interrupt twice a
 * second, and each interrupt writes to the stack that the driver is measuring. */
#define COUNTER_CTRL REGISTER(0x58100000)
#define TIMER_NOW (*(volatile Ticks *)0x58000000)
#define TIMER_END (*(volatile Ticks *)0x58000020)
#define TIMER_CTRL REGISTER(0x5800002c)
enum { TIMER_IRQ = 3, TICKS_PER_MICROSECOND = 32 };
enum { TIMER_ENABLED = 1, TIMER_EXPIRED = 4 };

/* 0 stops the timer. */
static void set_timer(Ticks microseconds) {
    TIMER_CTRL = 0;
    NVIC_CLEAR_PENDING = 1 << TIMER_IRQ;
    if (!microseconds) return;
    COUNTER_CTRL = TIMER_ENABLED;
    /* QEMU 7.2 hangs if the end falls between two nanoseconds, so it is a whole microsecond. */
    TIMER_END = (TIMER_NOW / TICKS_PER_MICROSECOND + microseconds) * TICKS_PER_MICROSECOND;
    TIMER_CTRL = TIMER_ENABLED;
    NVIC_ENABLE = 1 << TIMER_IRQ;
}
