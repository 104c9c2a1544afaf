/* Stands in for macos.h, so that posix.h can be run on Linux. */

#ifdef __aarch64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#define STACK_POINTER(context) (context)->uc_mcontext.sp
#else
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#define STACK_POINTER(context) (context)->uc_mcontext.gregs[REG_RSP]
#endif

#include "posix.h"
