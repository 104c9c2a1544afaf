"""From plans to LLVM IR to an object."""
