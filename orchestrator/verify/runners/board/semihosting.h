/* The host's files, through Arm's semihosting. QEMU serves only privileged code, so the library
 * under test cannot use it. */

enum { HOST_OPEN = 1, HOST_WRITE = 5, HOST_READ = 6, HOST_SEEK = 10, HOST_EXIT = 32 };
enum { MODE_READ = 1, MODE_WRITE = 4, MODE_APPEND = 8 };
/* QEMU copies each transfer through a buffer of its size. */
enum { MOST_BYTES_AT_ONCE = 1 << 20 };

static Word ask_host(Word operation, Word a, Word b, Word c) {
    Word arguments[] = {a, b, c};
    register Word r0 __asm__("r0") = operation;
    register Word *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* ":tt" is standard output for writing, and standard error for appending. */
#define open_file(name, mode) ask_host(HOST_OPEN, (Word)name, mode, sizeof name - 1)

/* Reads or writes some of the bytes, and returns how many. */
static Word transfer(Word operation, Word file, Word address, Word bytes) {
    if (bytes > MOST_BYTES_AT_ONCE) bytes = MOST_BYTES_AT_ONCE;
    Word left = ask_host(operation, file, address, bytes);
    return left > bytes ? 0 : bytes - left;
}

static _Noreturn void leave(Word status) {
    enum { APPLICATION_EXIT = 0x20026 };
    for (;;) ask_host(HOST_EXIT, APPLICATION_EXIT, status, 0);
}

#define say(text) transfer(HOST_WRITE, open_file(":tt", MODE_APPEND), (Word)text, sizeof text - 1)
#define die(message) (say(message), leave(3))
