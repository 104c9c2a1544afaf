/* The driver's system layer for Windows on x86-64.
 *
 * Windows has no signal stack: it delivers an exception on the stack of the code that raised it,
 * and ends the process if that is the very stack that overflowed. A debugger hears first, though.
 * So the driver starts a copy of itself, which does the work, and is that copy's debugger. After
 * an exception, or when time is up, it points the copy's thread at the handler.
 */

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "layer.h"

/* The library may follow System V, which preserves fewer registers than Windows does. */
__attribute__((sysv_abi)) void __orch_trampoline(void) __asm__("__orch_trampoline");

static _Noreturn void leave(int status) { ExitProcess(status); }

static void complain(const char *message, DWORD bytes) {
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), message, bytes, &bytes, 0);
}

#define die(message) (complain(message, sizeof message - 1), leave(3))

/* False at the end of the input. */
static int receive(void *destination, size_t bytes) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    for (char *at = destination; bytes;) {
        DWORD count;
        if (!ReadFile(input, at, at_most_a_chunk(bytes), &count, 0) || !count) return 0;
        at += count, bytes -= count;
    }
    return 1;
}

static void send(const void *source, size_t bytes) {
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
    for (const char *at = source; bytes;) {
        DWORD count;
        if (!WriteFile(output, at, at_most_a_chunk(bytes), &count, 0) || !count)
            die("cannot write the results\n");
        at += count, bytes -= count;
    }
}

static char *reserve(size_t bytes) {
    char *start = VirtualAlloc(0, bytes, MEM_RESERVE, PAGE_NOACCESS);
    if (!start) die("out of address space\n");
    return start;
}

static void make_usable(char *start, size_t bytes) {
    if (!VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE)) die("out of memory\n");
}

static void unmap(char *start, size_t bytes) { VirtualFree(start, 0, MEM_RELEASE); }

/* In the worker's memory, where the debugger reads and writes it. */
typedef struct { Word deadline; uintptr_t resuming_stack; SignalInfo caught; } Shared;
static volatile Shared shared;
static SignalHandler *driver_handler;

static Word cpu_milliseconds(HANDLE thread) {
    enum { TICKS_PER_MILLISECOND = 10000 };
    Word started, ended, in_kernel, in_user;
    GetThreadTimes(thread, (FILETIME *)&started, (FILETIME *)&ended, (FILETIME *)&in_kernel,
                   (FILETIME *)&in_user);
    return (in_kernel + in_user) / TICKS_PER_MILLISECOND;
}

/* CPU time, so that a busy machine does not look like a hang. 0 stops the timer. */
static void set_cpu_timer(uint32_t milliseconds) {
    shared.deadline = milliseconds ? cpu_milliseconds(GetCurrentThread()) + milliseconds : 0;
}

static void resume(void) {
    SignalInfo caught = shared.caught;
    driver_handler(caught.number, &caught, 0);
}

static void catch_signals(SignalHandler *handler) {
    driver_handler = handler;
    shared.resuming_stack = stack_for_handler();
}

/* The linked image of a library for another system, which Windows cannot load by itself. */
typedef struct { char *address; size_t size; const char *content; DWORD rights; } Segment;
extern const Segment __orch_segments[]; /* ascending; the last has no size, and marks the end */

static void load_image(void) {
    const Segment *first = __orch_segments, *end = first;
    while (end->size) end++;
    if (first == end) return;
    if (!VirtualAlloc(first->address, end->address - first->address, MEM_RESERVE, PAGE_NOACCESS))
        die("the library's address is taken\n");
    for (const Segment *each = first; each < end; each++) {
        DWORD before;
        make_usable(each->address, each->size);
        for (size_t i = 0; i < each->size; i++) each->address[i] = each->content[i];
        if (!VirtualProtect(each->address, each->size, each->rights, &before))
            die("Windows does not let the driver load code\n");
    }
}

/* Returns the page size. The streams are always standard input and output. */
static size_t start_process(uintptr_t *unused) {
    load_image();
    return 4096;
}

/* The rest runs in the debugger. */

extern IMAGE_DOS_HEADER __ImageBase;
static PROCESS_INFORMATION worker;
static char *worker_image;

#define IN_WORKER(address) (worker_image + ((char *)(address) - (char *)&__ImageBase))

static const Shared *read_shared(void) {
    static Shared copy;
    ReadProcessMemory(worker.hProcess, IN_WORKER(&shared), &copy, sizeof copy, 0);
    return &copy;
}

/* The worker must be stopped. */
static void redirect(int ending, uintptr_t address) {
    enum { SINGLE_STEP = 0x100, BACKWARDS = 0x400, DEFAULT_MXCSR = 0x1f80 };
    static CONTEXT context = {.ContextFlags = CONTEXT_FULL};
    Shared news = {0, read_shared()->resuming_stack, {ending, address}};
    WriteProcessMemory(worker.hProcess, IN_WORKER(&shared), &news, sizeof news, 0);
    GetThreadContext(worker.hThread, &context);
    context.Rip = (uintptr_t)IN_WORKER(resume);
    context.Rsp = news.resuming_stack;
    context.EFlags &= ~(SINGLE_STEP | BACKWARDS);
    context.MxCsr = context.FltSave.MxCsr = DEFAULT_MXCSR;
    SetThreadContext(worker.hThread, &context);
}

static int ending_of(DWORD code) {
    if (code >= EXCEPTION_FLT_DENORMAL_OPERAND && code <= EXCEPTION_INT_OVERFLOW)
        return ARITHMETIC_FAULT;
    switch (code) {
    case STATUS_FLOAT_MULTIPLE_FAULTS:
    case STATUS_FLOAT_MULTIPLE_TRAPS: return ARITHMETIC_FAULT;
    case EXCEPTION_ILLEGAL_INSTRUCTION:
    case EXCEPTION_PRIV_INSTRUCTION: return ILLEGAL_INSTRUCTION;
    case EXCEPTION_BREAKPOINT:
    case EXCEPTION_SINGLE_STEP: return TRAP;
    case EXCEPTION_DATATYPE_MISALIGNMENT: return BUS_ERROR;
    default: return MEMORY_FAULT;
    }
}

static DWORD on_exception(const DEBUG_EVENT *event) {
    const EXCEPTION_RECORD *record = &event->u.Exception.ExceptionRecord;
    /* Ignore the loader's initial breakpoint, and threads that Windows added. */
    if (event->dwThreadId != worker.dwThreadId || !read_shared()->resuming_stack)
        return record->ExceptionCode == EXCEPTION_BREAKPOINT ? DBG_CONTINUE
                                                             : DBG_EXCEPTION_NOT_HANDLED;
    /* A general protection fault has no address. Windows says -1 where Linux says 0. */
    uintptr_t address = record->NumberParameters > 1 ? record->ExceptionInformation[1] : 0;
    redirect(ending_of(record->ExceptionCode), address == (uintptr_t)-1 ? 0 : address);
    return DBG_CONTINUE;
}

static int is_out_of_time(void) {
    Word spent = cpu_milliseconds(worker.hThread), deadline = read_shared()->deadline;
    return deadline && spent > deadline;
}

static void stop_if_out_of_time(void) {
    static CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    if (!is_out_of_time()) return;
    SuspendThread(worker.hThread);
    GetThreadContext(worker.hThread, &context); /* returns only once the thread has stopped */
    if (is_out_of_time()) redirect(OUT_OF_TIME, 0);
    ResumeThread(worker.hThread);
}

/* The command line that marks the worker. No real path starts with "*". */
static WCHAR worker_command[] = L"*";

static void start_worker(void) {
    static WCHAR path[32768];
    static STARTUPINFOW streams = {.cb = sizeof streams, .dwFlags = STARTF_USESTDHANDLES};
    streams.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    streams.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    streams.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    GetModuleFileNameW(0, path, ARRAYSIZE(path));
    DWORD flags = DEBUG_ONLY_THIS_PROCESS;
    if (!CreateProcessW(path, worker_command, 0, 0, TRUE, flags, 0, 0, &streams, &worker))
        die("Windows does not let the driver debug a copy of itself\n");
}

/* Windows ends the worker when this process ends. */
static _Noreturn void debug_worker(void) {
    enum { POLL_MILLISECONDS = 50 };
    for (;;) {
        DEBUG_EVENT event;
        if (!WaitForDebugEvent(&event, POLL_MILLISECONDS)) {
            stop_if_out_of_time();
            continue;
        }
        DWORD kind = event.dwDebugEventCode;
        if (kind == CREATE_PROCESS_DEBUG_EVENT)
            worker_image = event.u.CreateProcessInfo.lpBaseOfImage;
        DWORD answer = kind == EXCEPTION_DEBUG_EVENT ? on_exception(&event) : DBG_CONTINUE;
        ContinueDebugEvent(event.dwProcessId, event.dwThreadId, answer);
        if (kind == EXIT_PROCESS_DEBUG_EVENT) {
            WaitForSingleObject(worker.hProcess, INFINITE); /* until then its files are open */
            leave(event.u.ExitProcess.dwExitCode);
        }
    }
}

_Noreturn void __orch_start(void) {
    if (GetCommandLineW()[0] == worker_command[0]) __orch_main(0);
    start_worker();
    debug_worker();
}
