"""Seeded programs of solves, symmetric products and sparse constants, in all their variations."""

import numpy as np

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 16, 19, 25]
STRUCTURES = ["general", "spd", "lower", "upper"]


def spd(random, *shape):
    root = random.normal(size=(*shape, shape[-1]))
    return root @ root.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1]) / 4


def sparse(random, rows, columns, share=0.15):
    """With ones, minus ones and equal numbers among the others."""
    special = random.choice([1, -1, 0.02], (rows, columns))
    values = np.where(
        random.random(special.shape) < 0.5, special, random.normal(size=special.shape)
    )
    matrix = np.where(random.random(special.shape) < share, values, 0)
    matrix[0, -1] = 0.5  # So that the upper triangle of a product is not all zeros.
    return matrix


def step(op, *args, **keys):
    return {"op": op, "args": list(args), **keys}


class _Writer:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick(["f32", "f64"])
        self.inputs, self.constants, self.steps = {}, {}, {}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def step(self, op, *args, **keys):
        self.steps[name := f"s{len(self.steps)}"] = step(op, *args, **keys)
        return name

    def constant(self, values):
        self.constants[name := f"c{len(self.constants)}"] = values
        return name

    def input(self, *shape):
        """Sometimes as a transpose, or as a part of a wider one."""
        name, view = f"x{len(self.inputs)}", self.pick(["", "", "transpose", "slice"])
        if view == "transpose" and len(shape) > 1:
            *batch, rows, columns = range(len(shape))
            self.inputs[name] = {"dtype": self.dtype, "shape": [*shape[:-2], *shape[:-3:-1]]}
            return self.step("transpose", name, axes=[*batch, columns, rows])
        if view == "slice" and len(shape) > 1 and shape[-1] != shape[-2]:
            self.inputs[name] = {"dtype": self.dtype, "shape": [*shape[:-1], 2 * shape[-1]]}
            return self.step("slice", name, steps=[self.pick([2, -2])], axes=[-1])
        self.inputs[name] = {"dtype": self.dtype, "shape": list(shape)}
        return name

    def batch(self):
        return self.pick([(), (), (), (2,)])

    def solves(self):
        n, batch, assume = self.pick(SIZES), self.batch(), self.pick([*STRUCTURES, *STRUCTURES[:2]])
        is_constant = self.random.random() < 0.25
        a = self.constant(spd(self.random, *batch, n)) if is_constant else self.input(*batch, n, n)
        b = self.input(*self.pick([(n,), (*self.batch(), n, self.pick(SIZES))]))
        others = [("inv", {"assume": assume}), *[("cholesky", {})] * 2 * (assume == "spd")]
        op, keys = self.pick(others)
        solved = self.step("solve", a, b, assume=assume)
        # Alone, a positive definite solve has a method of its own.
        is_alone = assume == "spd" and self.random.random() < 0.5
        return [solved] if is_alone else [solved, self.step(op, a, **keys)]

    def symmetric(self):
        n, k, batch = self.pick(SIZES), self.pick(SIZES), self.batch()
        a, b = self.input(*batch, n, k), self.input(*self.pick([batch, ()]), k, n)
        return [self.finished(self.step("matmul", a, b, symmetric=True), n, n)]

    def sparse(self):
        m, k, n = (self.pick(SIZES[1:]) for _ in range(3))
        matrix, batch = self.constant(sparse(self.random, m, k)), self.batch()
        left = self.step("matmul", matrix, self.input(*batch, k, k))
        both = self.step("matmul", left, self.step("transpose", matrix), symmetric=True)
        return [
            self.finished(both, m, m),
            self.finished(self.step("matmul", self.input(*batch, n, m), matrix), n, k),
            self.finished(self.step("matmul", matrix, self.input(k)), m),
            self.step("matmul", matrix, self.input(k, m), symmetric=True),
        ]

    def finished(self, product, *shape):
        match self.pick(["", "residual", "layer", "ratio"]):
            case "residual":
                return self.step("sub", self.input(*shape), product)
            case "layer":
                scaled = self.step("mul", product, 0.5)
                return self.step("tanh", self.step("add", scaled, self.input(shape[-1])))
            case "ratio":
                return self.step("div", product, self.input(*shape))
        return product


def random_linalg(seed, kind):
    writer = _Writer(seed)
    outputs = getattr(writer, kind)()
    sections = {"inputs": writer.inputs, "constants": writer.constants, "steps": writer.steps}
    return sections | {"outputs": outputs}
