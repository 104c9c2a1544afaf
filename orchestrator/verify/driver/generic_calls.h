/* The system call numbers that Linux's newer architectures share. */

enum {
    SYS_OPENAT = 56, SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 94, SYS_SETITIMER = 103,
    SYS_SIGALTSTACK = 132, SYS_SIGACTION = 134, SYS_SIGPROCMASK = 135, SYS_MUNMAP = 215,
    SYS_MMAP = 222, SYS_MPROTECT = 226,
};
