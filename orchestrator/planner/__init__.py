"""Decides how a matmul or a loop nest is computed on a CPU. It knows no LLVM and no target name."""
