/* A hook of unicorn that stops the emulation at an unaligned access, which most of its CPUs allow.
 * It runs on the host. alignment_hook.py compiles it, and emulator.py loads it. */

typedef struct { int (*stop)(void *engine); int has_faulted; } Watch;

#ifdef _WIN32
__declspec(dllexport)
#endif
void on_access(void *engine, int kind, __UINT64_TYPE__ address, int bytes, __INT64_TYPE__ value,
               Watch *watch) {
    enum { WORD_BYTES = 4 };
    if (address & (bytes - 1) & (WORD_BYTES - 1)) {
        watch->has_faulted = 1;
        watch->stop(engine);
    }
}
