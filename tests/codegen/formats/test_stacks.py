"""Guard pages and backtraces, with each target's own C library."""

import re

import pytest

from tests.codegen.formats.libraries import LINUX, Linux, run

GUARDED = r"""
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include "demo.h"

enum { PAGE = 4096, BELOW = 128 << 10, MOST = 80 << 10 };
static float a[64 * 256], b[64 * 256], c[3] = {1, 2, 3}, y[64 * 64], z[3];
static _Alignas(64) char scratch[DEMO_WIDE_SCRATCH_BYTES + 1];
static char *memory, signal_stack[1 << 16];
static sigjmp_buf back;
static int missed_guard;

static void kernel(void) { demo_deep(a, b, y); }
static void program(void) { demo_wide(a, b, c, y, z, scratch); }
static void on_fault(int number, siginfo_t *info, void *context) {
    missed_guard += (size_t)((char *)info->si_addr - memory - BELOW) >= PAGE;
    siglongjmp(back, 1);
}

/* From low to high: other data, one guard page, a stack that grows until it is large enough. */
static void try(void (*work)(void)) {
    static ucontext_t here, there;
    static volatile int stack;
    stack = 1024;
    if (sigsetjmp(back, 1)) stack += 1008;
    if (stack < MOST) {
        getcontext(&there);
        there.uc_stack = (stack_t){.ss_sp = memory + BELOW + PAGE, .ss_size = stack};
        there.uc_link = &here;
        makecontext(&there, work, 0);
        swapcontext(&here, &there);
    }
    int changed = missed_guard;
    for (int i = 0; i < BELOW; i++) changed += memory[i] != 0x5a;
    printf("%d %d\n", changed, stack);
}

int main(void) {
    memory = mmap(0, BELOW + PAGE + MOST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    memset(memory, 0x5a, BELOW);
    mprotect(memory + BELOW, PAGE, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, 0);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, 0);
    try(kernel);
    try(program);
    return z[2] != 4;
}
"""
CRASHING = r"""
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>
#include "demo.h"

static float a[64 * 256], c[3];
static _Alignas(64) char scratch[DEMO_WIDE_SCRATCH_BYTES + 1];

#ifdef __x86_64__ /* QEMU 7 enters a handler with a misaligned stack. */
__attribute__((force_align_arg_pointer))
#endif
static void on_fault(int number) {
    void *frames[16];
    backtrace_symbols_fd(frames, backtrace(frames, 16), 1);
    _exit(0);
}

int main(int count, char **arguments) {
    signal(SIGSEGV, on_fault);
    if (count > 1) demo_wide(a, a, c, 0, c, scratch);
    else demo_deep(a, a, 0);
    return 1;
}
"""


def link(built, linux, source, folder, *flags):
    (folder / "user.c").write_text(source)
    inputs = ["-I", built.folder, "user.c", built.archive]
    run(linux.gcc, "-O1", *flags, *inputs, "-o", "user", cwd=folder)
    return folder / "user"


@pytest.mark.parametrize("target", LINUX)
def test_a_stack_that_is_too_small_ends_at_its_guard_page(library, target, tmp_path, needs):
    linux, built = Linux(target, needs), library(target)
    program = link(built, linux, GUARDED, tmp_path, "-static")
    printed = run(*linux.command(program)).splitlines()
    # QEMU runs the best variant but one.
    ran = built.made.variants[1] if built.made.variants else built.made
    for line, record in zip(printed, (ran.kernels[-1], ran.programs[-1]), strict=True):
        changed, enough = map(int, line.split())
        assert changed == 0
        assert 8192 < record.stack_bytes - 64 < enough < record.stack_bytes + 1400
        assert record.inner_loop_spills == 0


@pytest.mark.needs("llvm-objdump")
@pytest.mark.parametrize(
    ("target", "probe"),
    [
        ("x86_64-macos", r"movq\s+\$0, \(%rsp\)"),
        ("aarch64-macos", r"str\s+xzr, \[sp\]"),
        ("mingw", "___chkstk_ms"),
        ("windows-arm", "__chkstk"),
    ],
)
def test_other_systems_probe_and_can_unwind(library, target, probe):
    built = library(target)
    code = built.folder / built.made.object_file
    assert re.search(probe, run("llvm-objdump", "--disassemble", "--reloc", code))
    assert re.search(r"__compact_unwind|\.pdata", run("llvm-objdump", "--section-headers", code))


@pytest.mark.parametrize("target", LINUX)
def test_a_backtrace_from_a_crash_reaches_main(library, target, tmp_path, needs):
    linux, built = Linux(target, needs), library(target)
    program = link(built, linux, CRASHING, tmp_path, "-rdynamic", "-funwind-tables")
    assert "(main+" in run(*linux.command(program))
    assert "(main+" in run(*linux.command(program), "through a program")
    assert built.made.undefined_symbols == []
