/* The driver's system layer for macOS, whose only stable interface is its C library. */

#ifdef __aarch64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext->__ss.__pc
#define STACK_POINTER(context) (context)->uc_mcontext->__ss.__sp
#else
#define PROGRAM_COUNTER(context) (context)->uc_mcontext->__ss.__rip
#define STACK_POINTER(context) (context)->uc_mcontext->__ss.__rsp
#endif

#include "posix.h"
