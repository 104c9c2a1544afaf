"""Seeded programs of every op, as a user would write them."""

import math

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.program.graph import Step, Tensor
from orchestrator.program.inference import infer
from orchestrator.program.ops import OPS
from orchestrator.program.ops.base import Op

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
MOST_ELEMENTS = 3000


WINDOWED = ["conv", "conv_transpose", "max_pool", "average_pool", "resize"]
AROUND_WINDOWS = ["add", "mul", "relu", "hard_swish", "pad", "concat", "slice", "instance_norm"]
JUMPS = [
    name
    for name, op in OPS.items()
    if op.margin is not Op.margin or DType.F32 not in op.types or name == "isnan"
]
INTEGER_SUMS = {"conv_integer": "conv", "matmul_integer": "matmul", "sum_pool": "max_pool"}
"""Each with an op whose keys it has."""
QUANTIZED = [*INTEGER_SUMS, "rescale", "requantize", "quantize", "dequantize", "right_shift"]
LINEAR_SYSTEMS = ["cholesky", "solve", "inv"]
PREDICATES = ["less", "greater_equal", "not_equal"]


def random_program(seed, steps=10):
    writer = _Writer(seed)
    shape = [writer.pick(SIZES) for _ in range(writer.pick([1, 2, 2, 3]))]
    # Many jumps in a row would leave nothing of the inputs.
    smooth = [name for name in OPS if name not in (*JUMPS, *QUANTIZED)]
    jump = writer.pick([name for name in JUMPS if name not in QUANTIZED])
    ops = [*smooth, *["matmul", "matmul", "add", "reduce"] * 3, *[jump] * 8]
    return writer.write(steps, shape, ops)


def random_convolutions(seed, steps=5):
    """A network of windowed ops, and of what usually stands between those."""
    writer = _Writer(seed)
    ops = [*WINDOWED, *["conv"] * 6, *AROUND_WINDOWS, "reduce"]
    return writer.write(steps, writer.image_shape(), ops)


def random_quantized(seed, steps=7):
    """A quantised network, with floats or bytes at its ports."""
    writer = _QuantizedWriter(seed)
    ops = [*QUANTIZED, *["conv_integer"] * 3, "matmul_integer", "max_pool", "pad", "transpose"]
    return writer.write(steps, writer.image_shape(), ops, writer.pick(["f32", "i8"]))


class _Writer:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick(["f32", "f32", "f64"])
        self.inputs, self.constants, self.steps, self.shapes = {}, {}, {}, {}
        self.varying, self.types = set(), {}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def image_shape(self):
        places = [self.pick(SIZES[:-1]) for _ in range(self.pick([1, 2, 2, 2, 3]))]
        return [self.pick([1, 1, 2]), self.pick([1, 3, 4, 6, 8, 17]), *places]

    def write(self, count, shape, ops, dtype=None):
        self.leaf(shape, is_input=True, dtype=dtype)
        while len(self.steps) < count:
            names = list(self.shapes)
            x = names[-1] if self.chance(0.7) else self.pick(names)
            self.propose(self.pick(ops), x)
        used = {arg for step in self.steps.values() for arg in step["args"]}
        outputs = [name for name in self.steps if name not in used and self.chance(0.8)]
        outputs += [list(self.steps)[-1], self.pick(list(self.shapes))]
        shuffled = {name: self.steps[name] for name in self.random.permutation([*self.steps])}
        sections = {"inputs": self.inputs, "constants": self.constants, "steps": shuffled}
        return sections | {"outputs": list(dict.fromkeys(outputs))}

    def leaf(self, shape, is_input=False, dtype=None):
        name = f"t{len(self.types)}"
        self.shapes[name], self.types[name] = tuple(shape), DType(dtype or self.dtype)
        if is_input:
            self.varying.add(name)
            self.inputs[name] = {"dtype": dtype or self.dtype, "shape": list(shape)}
        elif self.chance(0.15):
            self.constants[name] = np.full(shape, 0.1)
        else:
            self.constants[name] = self.random.normal(0, 0.5, shape)
        return name

    def operand(self, shape, dtype=None):
        dtype = dtype or self.dtype
        same_shape = [
            n for n, each in self.shapes.items() if (each, self.types[n]) == (tuple(shape), dtype)
        ]
        if same_shape and self.chance(0.6):
            return self.pick(same_shape)
        return self.leaf(shape, is_input=dtype != self.dtype or self.chance(0.3), dtype=dtype)

    def broadcastable(self, shape, dtype=None):
        if self.chance(0.15):
            return self.pick([2, -0.5, 0.1]) if dtype in (None, "f32", "f64") else 1
        kept = shape[self.pick([0, 0, 1, -1]) :]
        return self.operand([1 if self.chance(0.2) else size for size in kept], dtype)

    def propose(self, op, x):
        shape = self.shapes[x]
        if not shape and op not in ("reshape", "add", "exp"):
            return
        if op.startswith("logical") and self.types[x] != "bool":
            x = self.add(self.pick(PREDICATES), [x, 0], {})
        elif op in ("mod", "one_hot") and self.types[x].is_float:
            x = self.add("cast", [x], {"dtype": self.pick(["i8", "u8", "i32", "i64"])})
        elif self.types[x] != self.dtype and (
            self.types[x] not in OPS[op].types or self.chance(0.3)
        ):
            x = self.add("cast", [x], {"dtype": self.dtype})
        if x is None or (op in WINDOWED and len(shape) < 3):
            return
        leaves = set(self.shapes)
        if op in ("log", "sqrt") and self.chance(0.8):
            x = self.add("abs", [x], {})
        if op in ("asin", "acos") and (x not in self.varying or self.chance(0.8)):
            x = self.add("tanh", [x], {}) or x
        if op == "layer_norm" and math.prod(shape) == 1:
            return  # One number less its own mean is only rounding noise.
        if op in LINEAR_SYSTEMS:
            self.propose_system(op, x)
            return
        keys = self.attributes(op, shape)
        args = self.arguments(op, x, shape, keys)
        if op == "concat":
            axis = keys["axis"] % len(shape)
            other = self.operand(
                [*shape[:axis], self.pick(SIZES[:5]), *shape[axis + 1 :]], self.types[x]
            )
            args = self.pick([[x, other], [other, x, x]])
        if op == "clip" and not keys:
            args += [self.broadcastable(shape), self.broadcastable(shape)]
        if self.add(op, args, keys) is None:
            self.drop_leaves_but(leaves)

    def drop_leaves_but(self, leaves):
        for name in self.shapes.keys() - leaves - self.steps.keys():
            for each in (self.shapes, self.inputs, self.constants):
                each.pop(name, None)

    def propose_system(self, op, x):
        """With the matrix x x' + 1, of an x that tanh keeps small."""
        *batch, _ = range(len(shape := self.shapes[x]))
        if not batch or shape[-2] * math.prod(shape[:-1]) > MOST_ELEMENTS or len(shape) > 5:
            return
        if not (rows := self.add("tanh", [x], {})):
            return
        columns = self.add("transpose", [rows], {"axes": [*batch[:-1], -1, -2]})
        gram = self.add("matmul", [rows, columns], {"symmetric": True})
        self.constants[identity := self.leaf([shape[-2]] * 2)] = np.eye(shape[-2])
        keys = {} if op == "cholesky" else {"assume": self.pick(["general", "spd", "upper"])}
        self.add(op, [self.add("add", [gram, identity], {}), x][: OPS[op].arity[0]], keys)

    def weights(self, *shape):
        name = self.leaf(shape, is_input=self.chance(0.1))
        if name in self.constants:
            self.constants[name] = self.constants[name] * 2 / math.sqrt(math.prod(shape[1:]))
        return name

    def arguments(self, op, x, shape, keys):
        n = self.pick(SIZES)
        match op:
            case "conv" | "conv_transpose":
                groups, taps = keys["group"], [self.pick([1, 2, 3, 3, 5]) for _ in shape[2:]]
                n = self.pick([1, 1, 1, 2]) if groups == shape[1] > 1 else n
                sizes = (n * groups, shape[1] // groups) if op == "conv" else (shape[1], n)
                bias = [self.operand([n * groups])] if self.chance(0.6) else []
                return [x, self.weights(*sizes, *taps), *bias]
            case "lstm" | "gru" | "rnn":
                n, gates = min(n, 9), OPS[op].gates
                state = [*shape[1:2], n]
                optional = [[2 * gates * n], state, state, [3 * n]][
                    : self.pick(range(OPS[op].arity[1] - 2))
                ]
                weights = [self.weights(gates * n, size) for size in (shape[-1], n)]
                return [x, *weights, *map(self.operand, optional)]
            case "instance_norm" | "group_norm":
                return [x, *(self.operand(shape[1:2]) for _ in range(self.pick([0, 1, 2])))]
            case "where":
                condition = self.add(self.pick(PREDICATES), [x, 0], {})
                return [
                    condition or self.operand(shape, "bool"),
                    x,
                    self.broadcastable(shape, self.types[x]),
                ]
            case "gather":
                return [
                    x,
                    self.operand(self.pick([[], [n], [2, 3]]), self.pick(["i32", "i64", "u8"])),
                ]
            case "take_along_axis":
                sizes = list(shape)
                sizes[keys["axis"]] = n
                return [x, self.operand(sizes, self.pick(["i32", "i64", "i8"]))]
            case "stack":
                other = self.operand(self.pick([shape, shape, [1], []]), self.types[x])
                return self.pick([[x, other], [1, 0, x, other, 1]])
            case "einsum":
                return [x, self.operand([n, shape[-1]])]
            case "pad" if keys["mode"] == "constant" and self.chance(0.3):
                return [x, 1]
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
            return [x, self.broadcastable(shape, self.types[x])][:: self.pick([1, -1])]
        return [x]

    def attributes(self, op, shape):
        rank = len(shape)
        axis = self.pick(range(-rank, rank)) if rank else None
        order = self.random.permutation(rank).tolist()
        match op:
            case "conv" | "conv_transpose":
                divisors = [n for n in (1, 1, 1, 2, shape[1], shape[1]) if shape[1] % n == 0]
                extra = {"output_padding": 1} if op != "conv" and self.chance(0.2) else {}
                return {"group": self.pick(divisors), **self.window(rank - 2), **extra}
            case "max_pool" | "average_pool":
                taps = [self.pick([1, 2, 3, 4]) for _ in shape[2:]]
                switches = ["ceil_mode", "count_include_pad"][: 1 if op == "max_pool" else 2]
                return {
                    "kernel_shape": taps,
                    **self.window(rank - 2),
                    **{key: bool(self.chance(0.5)) for key in switches},
                }
            case "resize":
                return {
                    "sizes": [*shape[:2], *(self.pick([n, 2 * n, 3, 19]) for n in shape[2:])],
                    "mode": self.pick(["nearest", "linear"]),
                    "coordinate_transformation_mode": self.pick(
                        ["half_pixel", "align_corners", "asymmetric"]
                    ),
                }
            case "pad":
                pads = [self.pick([0, 0, 0, 1, 3, -1]) for _ in range(2 * rank)]
                return {
                    "pads": pads,
                    "mode": self.pick(["constant"] * 3 + ["edge", "reflect", "symmetric", "wrap"]),
                }
            case "lstm" | "gru" | "rnn":
                own = {"lstm": ["cells"], "gru": ["linear_before_reset"]}.get(op, [])
                return {key: bool(self.chance(0.5)) for key in ("reverse", *own)}
            case "argmax" | "argmin":
                return {"axis": axis, "select_last_index": bool(self.chance(0.5))}
            case "gather" | "take_along_axis" | "cumsum":
                return {"axis": axis}
            case "one_hot":
                return {"depth": self.pick(SIZES), "axis": axis, "dtype": self.dtype}
            case "cast":
                return {"dtype": self.pick(["f32", "f64", "i8", "u8", "i32", "i64", "bool"])}
            case "tile":
                return {"repeats": [self.pick([1, 2, 3]) for _ in shape]}
            case "broadcast_to":
                return {"shape": [2, *(size if size > 1 else 3 for size in shape)]}
            case "group_norm":
                return {"num_groups": self.pick([1, 2, 3])}
            case "einsum":
                return {"equation": self.pick(["...k,nk->...n", "...k,nk->n...k", "...k,nk->..."])}
            case "take":
                indices = self.random.integers(-shape[axis], shape[axis], self.pick(SIZES)).tolist()
                return {"indices": indices, **self.pick([{}, {"axis": axis}, {"axis": axis}])}
            case "softmax" | "log_softmax" | "layer_norm" | "concat" | "stack":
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

    def window(self, rank):
        keys = {
            "strides": [self.pick([1, 1, 2, 3]) for _ in range(rank)],
            "dilations": [self.pick([1, 1, 1, 2]) for _ in range(rank)],
        }
        if self.chance(0.4):
            return keys | {"auto_pad": self.pick(["same_upper", "same_lower", "valid"])}
        return keys | {"pads": [self.pick([0, 1, 1, 2]) for _ in range(2 * rank)]}

    def add(self, op, args, keys):
        tensors = {name: Tensor(self.types[name], each) for name, each in self.shapes.items()}
        try:
            numbered = tuple(arg if isinstance(arg, str) else float(arg) for arg in args)
            made = infer(
                Step("", OPS[op].model_validate(keys), numbered), tensors, DType(self.dtype)
            )
        except Mistake:
            return None
        if op != "abs" and (made.count > MOST_ELEMENTS or len(made.shape) > 5):
            return None
        varies = bool(self.varying.intersection(args))
        follows_abs = self.steps.get(args[0], {}).get("op") == "abs"
        # A NaN among the constants is a mistake in the recipe.
        if not varies and op in ("log", "sqrt", "pow") and not follows_abs:
            return None
        # So is an infinite factor, and a step of constants may well give 0.
        if not varies and op == "log" and self.steps[args[0]]["args"][0] not in self.constants:
            return None
        name = f"t{len(self.types)}"
        if varies:
            self.varying.add(name)
        self.shapes[name], self.types[name] = made.shape, made.dtype
        self.steps[name] = {"op": op, "args": args, **keys}
        return name


class _QuantizedWriter(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = "f32"
        self.sizes = {}
        """About how large the numbers of each i32 tensor are."""

    def propose(self, op, x):
        if x not in self.varying or self.types[x] == "u8":
            return
        if op == "right_shift":
            self.add(op, [x], {"places": self.pick([0, 1, 3])})
            return
        if op in ("rescale", "requantize", "dequantize") and self.types[x] == "i32":
            self.scaled(op, x)
            return
        if self.types[x] != "i8":
            x = self.scaled("quantize" if self.types[x].is_float else "requantize", x, "i8")
        shape, leaves = self.shapes[x], set(self.shapes)
        if op == "dequantize":
            self.scaled(op, x)
        elif op in INTEGER_SUMS and (len(shape) > 2 or op == "matmul_integer"):
            if not self.propose_sum(op, x, shape):
                self.drop_leaves_but(leaves)
        elif op not in QUANTIZED and len(shape) > 2:
            self.add(op, [x], self.attributes(op, shape))

    def propose_sum(self, op, x, shape):
        keys, n = self.attributes(INTEGER_SUMS[op], shape), self.pick(SIZES)
        keys["zero_point"] = self.pick([0, -128, 127, 5])
        args, terms = [x], 1
        if op == "conv_integer":
            groups, taps = keys["group"], [self.pick([1, 2, 3, 3, 5]) for _ in shape[2:]]
            n = groups * (self.pick([1, 1, 2]) if groups == shape[1] > 1 else n)
            sizes, terms = [n, shape[1] // groups, *taps], shape[1] // groups * math.prod(taps)
        elif op == "matmul_integer":
            terms = shape[-1]
            sizes = [*shape[: self.pick([0, 0, -2])], terms, n]
        if op != "sum_pool":
            if self.chance(0.15):
                args.append(self.leaf(sizes, is_input=True, dtype="i8"))
            else:
                args.append(self.constant(self.random.integers(-128, 128, sizes), "i8"))
            if self.chance(0.7):
                args.append(self.constant(self.random.integers(-5000, 5000, n), "i32"))
        if name := self.add(op, args, keys):
            self.sizes[name] = 300 if op == "sum_pool" else 9000 * math.sqrt(terms)
        return name

    def scaled(self, op, x, dtype=None):
        shape = self.shapes[x]
        per_channel = self.pick([[], shape[-1:], [*shape[1:2], *[1] * len(shape[2:])]])
        ratio = self.random.uniform(20, 80, per_channel) / self.sizes.get(x, 60)
        keys = {"zero_point": self.pick([0, 3, 100])} if op != "rescale" else {}
        if op in ("quantize", "requantize"):
            keys["dtype"] = dtype or self.pick(["i8", "i8", "u8"])
            keys |= self.pick([{}, {"min": 3} if op == "requantize" else {"ties": "away"}])
        if op == "rescale" or (op == "requantize" and self.chance(0.6)):
            fraction, exponent = np.frexp(ratio)
            args = [self.constant(fraction * 2**31, "i32"), self.constant(exponent, "i32")]
        else:
            args = [self.constant(ratio if op == "requantize" else ratio / 50, "f32")]
        return self.add(op, [x, *args], keys) or x

    def constant(self, values, dtype):
        name = self.leaf(np.shape(values), dtype=dtype)
        self.constants[name] = np.asarray(values).astype(DType(dtype).numpy_name)
        return name
