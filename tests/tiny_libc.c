/* What the tests' C programs use of libc, on x86-64. The real one needs more system calls than the
   bochs runner's kernel has. */
#include <fenv.h>
#include <stdarg.h>
#include <stddef.h>
#include <xmmintrin.h>

enum { READ = 0, WRITE = 1, EXIT = 231 };
void *stdin, *stdout;
int main(void);

static long system_call(long number, long a, const void *b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

/* Each write stops Bochs, so the output waits here until there is no more room. */
static char output[1 << 16];
static size_t waiting;

static void drain(void) {
    if (waiting) system_call(WRITE, 1, output, waiting);
    waiting = 0;
}

void exit(int status) {
    drain();
    for (;;) system_call(EXIT, status, 0, 0);
}

__attribute__((force_align_arg_pointer)) void _start(void) { exit(main()); }

size_t fread(void *to, size_t size, size_t count, void *file) {
    return system_call(READ, 0, to, size * count) / size;
}

size_t fwrite(const void *from, size_t size, size_t count, void *file) {
    size_t bytes = size * count;
    if (bytes > sizeof output - waiting) drain();
    if (bytes > sizeof output) return system_call(WRITE, 1, from, bytes) / size;
    char *to = output + waiting;
    waiting += bytes;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    return count;
}

int fflush(void *file) { return 0; }

static void put(char letter) { fwrite(&letter, 1, 1, stdout); }

static void put_number(unsigned number) {
    if (number > 9) put_number(number / 10);
    put('0' + number % 10);
}

/* Knows only %d. */
int printf(const char *format, ...) {
    va_list numbers;
    va_start(numbers, format);
    for (; *format; format++) {
        if (*format == '%') put_number(va_arg(numbers, int)), format++;
        else put(*format);
    }
    va_end(numbers);
    return 0;
}

/* The heap starts afresh once all its blocks are free. */
static _Alignas(64) char heap[1 << 24];
static size_t used, blocks;

void *aligned_alloc(size_t alignment, size_t size) {
    if (size > sizeof heap - used) exit(1);
    blocks++, used += size;
    return heap + used - size;
}

void free(void *block) {
    if (!--blocks) used = 0;
}

/* fenv.h numbers the modes as the x87 does. In MXCSR they are three bits higher. */
int fesetround(int mode) { return _MM_SET_ROUNDING_MODE(mode << 3), 0; }
int feclearexcept(int which) { return _mm_setcsr(_mm_getcsr() & ~which), 0; }
int fetestexcept(int which) { return _mm_getcsr() & which; }
