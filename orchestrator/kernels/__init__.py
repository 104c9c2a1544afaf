"""The kernels that a recipe can ask for, and their lowering to the IR."""
