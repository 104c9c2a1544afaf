"""Seeded programs of every op, as a user would write them."""

import math

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.program.ops import OPS

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
MOST_ELEMENTS = 3000


def random_program(seed, steps=10):
    return _Writer(seed).write(steps)


class _Writer:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick(["f32", "f32", "f64"])
        self.inputs, self.constants, self.steps, self.shapes = {}, {}, {}, {}
        self.varying = set()

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def write(self, count):
        self.leaf([self.pick(SIZES) for _ in range(self.pick([1, 2, 2, 3]))], is_input=True)
        while len(self.steps) < count:
            names = list(self.shapes)
            x = names[-1] if self.chance(0.7) else self.pick(names)
            self.propose(self.pick([*OPS, "matmul", "matmul", "add", "reduce"]), x)
        used = {arg for step in self.steps.values() for arg in step["args"]}
        outputs = [name for name in self.steps if name not in used and self.chance(0.8)]
        outputs += [list(self.steps)[-1], self.pick(list(self.shapes))]
        shuffled = {name: self.steps[name] for name in self.random.permutation([*self.steps])}
        sections = {"inputs": self.inputs, "constants": self.constants, "steps": shuffled}
        return sections | {"outputs": list(dict.fromkeys(outputs))}

    def leaf(self, shape, is_input=False):
        name = f"t{len(self.shapes)}"
        self.shapes[name] = tuple(shape)
        if is_input:
            self.varying.add(name)
            self.inputs[name] = {"dtype": self.dtype, "shape": list(shape)}
        elif self.chance(0.15):
            self.constants[name] = np.full(shape, 0.1)
        else:
            self.constants[name] = self.random.normal(0, 0.5, shape)
        return name

    def operand(self, shape):
        same_shape = [name for name, each in self.shapes.items() if each == tuple(shape)]
        if same_shape and self.chance(0.6):
            return self.pick(same_shape)
        return self.leaf(shape, is_input=self.chance(0.3))

    def broadcastable(self, shape):
        if self.chance(0.15):
            return self.pick([2, -0.5, 0.1])
        kept = shape[self.pick([0, 0, 1, -1]) :]
        return self.operand([1 if self.chance(0.2) else size for size in kept])

    def propose(self, op, x):
        shape = self.shapes[x]
        if not shape and op not in ("reshape", "add", "exp"):
            return
        if op in ("log", "sqrt") and self.chance(0.8):
            x = self.add("abs", [x], {})
        args, keys = self.arguments(op, x, shape), self.attributes(op, shape)
        if op == "concat":
            axis = keys["axis"] % len(shape)
            other = self.operand([*shape[:axis], self.pick(SIZES[:5]), *shape[axis + 1 :]])
            args = self.pick([[x, other], [other, x, x]])
        if op == "clip" and not keys:
            args += [self.broadcastable(shape), self.broadcastable(shape)]
        self.add(op, args, keys)

    def arguments(self, op, x, shape):
        n = self.pick(SIZES)
        if op == "matmul" and self.chance(0.7):
            k = shape[-1]
            return [
                x,
                self.operand(self.pick([[k], [k, n], [k, n], [*shape[:-2], k, n], [2, 1, k, n]])),
            ]
        if op == "matmul":
            k = shape[-2:][0]
            return [self.operand(self.pick([[k], [n, k], [*shape[:-2], n, k]])), x]
        if op == "layer_norm":
            return [x, *(self.broadcastable(shape) for _ in range(self.pick([0, 1, 2])))]
        if OPS[op].arity == (2, 2):
            return [x, self.broadcastable(shape)][:: self.pick([1, -1])]
        return [x]

    def attributes(self, op, shape):
        rank = len(shape)
        axis = self.pick(range(-rank, rank)) if rank else None
        order = self.random.permutation(rank).tolist()
        match op:
            case "take":
                indices = self.random.integers(-shape[axis], shape[axis], self.pick(SIZES)).tolist()
                return {"indices": indices, **self.pick([{}, {"axis": axis}, {"axis": axis}])}
            case "softmax" | "log_softmax" | "layer_norm" | "concat":
                return {"axis": axis}
            case "reduce":
                fn = self.pick(["sum", "prod", "min", "max", "mean"])
                axes = self.pick([{}, {"axis": axis}, {"axis": axis}, {"axes": order[:2]}])
                return {"fn": fn, "keepdims": bool(self.chance(0.6)), **axes}
            case "reshape":
                return {"shape": self.pick([[-1], [*shape[::-1]], [-1, *shape[-1:]], [1, *shape]])}
            case "transpose":
                return self.pick([{}, {"axes": order}])
            case "slice":
                start, end = self.random.integers(-shape[axis] - 1, shape[axis] + 2, 2).tolist()
                step = self.pick([1, 1, 2, -1, -3])
                return {"axes": [axis], "starts": [start], "ends": [end], "steps": [step]}
            case "clip":
                return self.pick([{}, {"min": -0.3}, {"max": 0.7}, {"min": 0, "max": 6}])
            case "gelu":
                return self.pick([{}, {"approximate": "tanh"}])
            case "leaky_relu" | "elu":
                return self.pick([{}, {"alpha": 1.5}])
        return {}

    def add(self, op, args, keys):
        try:
            shapes = [self.shapes.get(arg, ()) for arg in args]
            shape = OPS[op].model_validate(keys).result_shape(shapes)
        except Mistake:
            return None
        if op != "abs" and (math.prod(shape) > MOST_ELEMENTS or len(shape) > 5):
            return None
        varies = bool(self.varying.intersection(args))
        follows_abs = self.steps.get(args[0], {}).get("op") == "abs"
        # A NaN among the constants is a mistake in the recipe.
        if not varies and op in ("log", "sqrt", "pow") and not follows_abs:
            return None
        name = f"t{len(self.shapes)}"
        if varies:
            self.varying.add(name)
        self.shapes[name], self.steps[name] = shape, {"op": op, "args": args, **keys}
        return name
