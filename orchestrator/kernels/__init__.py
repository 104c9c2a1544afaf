"""What a kernel computes (specs, references) and how (plans). Nothing here knows LLVM."""
