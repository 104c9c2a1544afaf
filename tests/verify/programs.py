"""A short way to write a program in a test."""


def program(shape, *steps, dtype="f32", **constants):
    """Each step is a name, an op, its args and perhaps its keys. The last is the output."""
    return {
        "inputs": {"x": {"dtype": dtype, "shape": shape}},
        "constants": constants,
        "steps": {name: dict(*keys, op=op, args=args) for name, op, args, *keys in steps},
        "outputs": [steps[-1][0]],
    }
