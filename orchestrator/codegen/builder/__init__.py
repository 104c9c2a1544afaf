"""The building blocks of every emitter: functions, loops, vectors and memory, over llvmlite."""
