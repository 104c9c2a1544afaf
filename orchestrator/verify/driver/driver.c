/* Runs cases against a library and reports what happened; the host does the judging.
 *
 *     driver [CASES [RESULTS]]        default: standard input and output
 *
 * A case is some buffers and a sequence of calls. protocol.py describes the two streams.
 * There is no libc here, and no memcpy either: a library that needs one must fail to link.
 */
typedef __SIZE_TYPE__ size_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ Word;

enum { INVALID = 1, DIVIDE_BY_ZERO = 2 }; /* floating-point exceptions, as ARM numbers them */

static volatile int is_in_library;

/* The driver's own copies are static, so that the library cannot link against them. */
#if __ARM_ARCH_ISA_THUMB == 1 || (defined __riscv && !defined __riscv_mul)
#define INTEGER_HELPER static __attribute__((used))
#include "integer_helpers.h"
#endif

#if defined __x86_64__
#include "x86_64.h"
#elif defined __aarch64__
#include "aarch64.h"
#elif defined __arm__
#include "arm.h"
#elif defined __riscv
#include "riscv.h"
#elif defined __wasm32__
#include "wasm32.h"
#endif
#ifdef SYSTEM_LAYER /* a header that does for another system what linux.h does */
#include SYSTEM_LAYER
#define step_over_wide_load(number, address, context) 0
#else
#include "linux.h"
#include "qemu_fma.h"
#endif
#include "buffers.h"

enum { RETURNED = 0, SKIPPED = 255 };
enum { SPARE_STACK_BYTES = 3072, CALLER_FRAME_BYTES = 256 };
#define COPY ((Word)-1) /* in the place of a function: copy(to, from, bytes) */
#define GREETING 0x337672646863726full /* "orchdrv3"; the token follows it */
/* The stack is filled with this before each call, to see afterwards how much of it was written. */
#define STACK_PAINT ((uintptr_t)0xfff5c3a5fff5c3a5ull)

typedef struct { Word group, milliseconds, stack_bytes, buffers, calls, call_words; } Case;
typedef struct { Word buffer, value; } Argument;
typedef struct { Word function, count; Argument arguments[]; } Call;
typedef struct { Word ending, calls_returned, fault_address, stack_pointer; } Report;
typedef struct { Word result, stack_bytes, lost_registers, wrote_callers_frame, exceptions; } CallReport;

/* The trampoline's inputs and outputs. They are global because it can trust no register after the
 * call. The asm labels keep macOS from putting "_" before the names. */
struct {
    uintptr_t function, stack_pointer, stack_pointer_after, own_stack_pointer, result;
    uintptr_t argument_count, arguments[8], saved[SAVED_WORDS];
} __orch_frame __asm__("__orch_frame");
void __orch_trampoline(void) __asm__("__orch_trampoline");
/* Random values for the registers that hold no argument. Fixed ones could hide a wrong read. */
enum { NOISE_WORDS = 64 };
Word __orch_noise[NOISE_WORDS] __asm__("__orch_noise");

extern const uintptr_t __orch_functions[]; /* ends with 0 */

static Case current;
static Report report;
static Word abandoned_group = -1;
static Region calls, call_reports, stack;

static int load_case(void) {
    if (!receive(&current, sizeof current)) return 0;
    if (current.buffers > MAX_BUFFERS) die("a case has too many buffers\n");
    resize(&calls, current.call_words * sizeof(Word));
    resize(&call_reports, current.calls * sizeof(CallReport));
    if (!receive(calls.start, current.call_words * sizeof(Word)) ||
        !receive(buffers, current.buffers * sizeof(Buffer)))
        die("the cases end early\n");
    load_buffers(current.buffers);
    report.calls_returned = report.fault_address = 0;
    return 1;
}

/* Every other time the noise is signalling NaNs, of f32 or of f64, so that arithmetic on a lane
 * that the caller left behind raises an exception. */
static void stir_noise(unsigned turn) {
    static Word x = 0x5e471e1d5e471e1dull;
    for (int i = 0; i < NOISE_WORDS; i++) {
        x ^= x << 13, x ^= x >> 7, x ^= x << 17;
        Word noise = x;
        if (turn % 4 == 1) noise = (x | 0x7fa000007fa00000ull) & ~0x0040000000400000ull;
        if (turn % 4 == 3) noise = (x | 0x7ff4000000000000ull) & ~0x0008000000000000ull;
        __orch_noise[i] = noise;
    }
}

/* The value put in a callee-saved register, which must still be there after the call. */
static uintptr_t sentinel(int index) { return __orch_noise[NOISE_WORDS - 1] + index; }

static uintptr_t value_of(const Argument *argument) {
    return (argument->buffer ? (uintptr_t)address_of(argument->buffer - 1) : 0) + argument->value;
}

/* Volatile, or a compiler would call memcpy and memset. */
static void run_copy(const Call *call, volatile CallReport *out) {
    volatile char *to = (char *)value_of(&call->arguments[0]);
    const char *from = (const char *)value_of(&call->arguments[1]);
    for (size_t left = call->arguments[2].value; left; left--) *to++ = *from++;
    out->result = out->stack_bytes = out->lost_registers = 0;
    out->wrote_callers_frame = out->exceptions = 0;
}

static void run_call(const Call *call, CallReport *out) {
    static unsigned turn;
    resize(&stack, current.stack_bytes + SPARE_STACK_BYTES + call->count * sizeof(uintptr_t));
    uintptr_t *bottom = (uintptr_t *)stack.start, *top = (uintptr_t *)(stack.start + stack.size);
    for (uintptr_t *at = bottom; at < top; at++) *at = STACK_PAINT;

    /* Vary the stack pointer's alignment: a function that realigns its frame uses more or less. */
    size_t stacked = SHADOW_WORDS;
    if (call->count > REGISTER_ARGUMENTS) stacked += call->count - REGISTER_ARGUMENTS;
    uintptr_t lowest = (uintptr_t)(top - stacked) - CALLER_FRAME_BYTES;
    uintptr_t *entry = (uintptr_t *)((lowest & -64) - (turn++ * STACK_ALIGNMENT & 63));
    stir_noise(turn);
    for (int i = 0; i < REGISTER_ARGUMENTS; i++) __orch_frame.arguments[i] = __orch_noise[55 + i];
    for (size_t i = 0; i < call->count; i++) {
        uintptr_t value = value_of(&call->arguments[i]);
        if (i < REGISTER_ARGUMENTS) __orch_frame.arguments[i] = value;
        else entry[SHADOW_WORDS + i - REGISTER_ARGUMENTS] = value;
    }
    for (int i = 0; i < SAVED_WORDS; i++) __orch_frame.saved[i] = sentinel(i);
    __orch_frame.argument_count = call->count;
    __orch_frame.function = __orch_functions[call->function];
    report.stack_pointer = __orch_frame.stack_pointer = (uintptr_t)entry;

    take_exceptions();
    is_in_library = 1;
    __orch_trampoline();
    is_in_library = 0;
    out->exceptions = take_exceptions();

    out->result = __orch_frame.result;
    uintptr_t *deepest = bottom, *own = entry - RETURN_ADDRESS_WORDS;
    while (deepest < own && *deepest == STACK_PAINT) deepest++;
    out->stack_bytes = (char *)own - (char *)deepest;
    /* A frame may end at any byte of a word; the lowest byte comes first on every target. */
    if (deepest < own)
        for (uintptr_t changed = *deepest ^ STACK_PAINT; !(changed & 0xff); changed >>= 8)
            out->stack_bytes--;
    Word lost = __orch_frame.stack_pointer_after != (uintptr_t)entry, bit = 2;
    for (int i = 0; i < SAVED_WORDS; i++, bit += bit)
        if (__orch_frame.saved[i] != sentinel(i)) lost |= bit;
    out->lost_registers = lost;
    out->wrote_callers_frame = 0;
    for (uintptr_t *at = entry + stacked; at < top; at++)
        if (*at != STACK_PAINT) out->wrote_callers_frame = 1;
}

static void run_case(void) {
    const Call *call = (const Call *)calls.start;
    set_cpu_timer(current.milliseconds);
    for (; report.calls_returned < current.calls; report.calls_returned++) {
        CallReport *out = (CallReport *)call_reports.start + report.calls_returned;
        if (call->function == COPY) run_copy(call, out);
        else run_call(call, out);
        call = (const Call *)&call->arguments[call->count];
    }
    set_cpu_timer(0);
}

static void send_report(Word ending) {
    report.ending = ending;
    for (Word i = 0; i < current.buffers; i++) inspect_buffer(i);
    send(&report, sizeof report);
    send(buffer_reports, current.buffers * sizeof(BufferReport));
    send(call_reports.start, report.calls_returned * sizeof(CallReport));
    if (ending != RETURNED) return;
    for (Word i = 0; i < current.buffers; i++) send_content(i);
}

static volatile int is_calling;

static _Noreturn void serve(void) {
    while (load_case()) {
        int skipped = current.group == abandoned_group;
        is_calling = 1;
        if (!skipped) run_case();
        is_calling = 0;
        send_report(skipped ? SKIPPED : RETURNED);
    }
    leave(0);
}

/* The handler does not return, so the remaining cases run on the signal stack. `room` keeps the
 * top of that stack free for the next signal's frame. */
static __attribute__((noinline)) _Noreturn void serve_after_signal(void) {
    char room[SIGNAL_STACK_BYTES / 2];
    __asm__ volatile("" : : "r"(room));
    serve();
}

static void on_signal(int number, const SignalInfo *info, uintptr_t *context) {
    if (step_over_wide_load(number, info->address, context)) return;
    is_in_library = 0;
    set_cpu_timer(0);
    if (!is_calling) die("the driver's own memory was damaged\n");
    is_calling = 0;
    report.fault_address = info->address;
    abandoned_group = current.group;
    send_report(number);
    serve_after_signal();
}

_Noreturn void __orch_main(uintptr_t *initial_stack) {
    page_bytes = start_process(initial_stack);
    catch_signals(on_signal);
    /* Stored inverted, so that a command that only prints this program does not seem to greet. */
    static const volatile Word inverse_greeting = ~GREETING;
    extern const unsigned long long __orch_inverse_token;
    Word greeting[] = {~inverse_greeting, ~__orch_inverse_token};
    send(greeting, sizeof greeting);
    for (const uintptr_t *function = __orch_functions; *function; function++) {
        Word word = *function;
        send(&word, sizeof word);
    }
    serve();
}
