"""Quantised networks as a recipe's steps, with seeded weights and calibrated scales."""

import numpy as np

from orchestrator.program.ops import OPS

ZERO_POINT = -100


class Network:
    """Each method adds a layer and returns its name. `form` is that of `requantize`, "fixed" or
    "float". With `is_nhwc`, every tensor between layers has its channels last, as in TFLite."""

    def __init__(self, *shape, form="fixed", is_nhwc=False, seed=0):
        self.random, self.form, self.is_nhwc = np.random.default_rng(seed), form, is_nhwc
        self.shape, self.constants, self.steps = shape, {}, {}
        self.values = {"x": self.random.integers(-128, 128, shape, np.int8)}

    def program(self, *outputs, **keys):
        inputs = {"x": {"dtype": "i8", "shape": list(self.shape)}}
        sections = {"inputs": inputs, "constants": self.constants, "steps": self.steps}
        return sections | {"outputs": list(outputs), **keys}

    def constant(self, prefix, values, dtype):
        name = f"{prefix}{sum(each.startswith(prefix) for each in self.constants)}"
        self.constants[name] = self.values[name] = np.asarray(values).astype(dtype)
        return name

    def step(self, op, *args, **keys):
        name = f"t{len(self.steps)}"
        self.steps[name] = {"op": op, "args": list(args), **keys}
        arrays = [self.values[each] if each in self.values else np.int32(each) for each in args]
        self.values[name] = OPS[op].model_validate(keys).evaluate(arrays)
        return name

    def conv(self, x, filters, taps, group=1, zero_point=ZERO_POINT, **keys):
        """The result has a ReLU, unless it has another `zero_point`."""
        x = self.step("transpose", x, axes=[0, 3, 1, 2]) if self.is_nhwc else x
        w = self._weights(filters, self.values[x].shape[1] // group, taps, taps)
        keys |= {"group": group, "auto_pad": "same", "zero_point": ZERO_POINT}
        sums = self.step("conv_integer", x, w, self._bias(filters), **keys)
        if self.is_nhwc:
            sums = self.step("transpose", sums, axes=[0, 2, 3, 1])
        shape = [filters] if self.is_nhwc else [filters, 1, 1]
        return self.requantized(sums, shape, zero_point=zero_point)

    def dense(self, x, columns, offset=0, **keys):
        """`offset` is added to the real sums, in units of their size."""
        x = self.step("reshape", x, shape=[1, -1])
        w, b = self._weights(self.values[x].size, columns), self._bias(columns)
        sums = self.step("matmul_integer", x, w, b, zero_point=ZERO_POINT)
        y = self.requantized(sums, [columns], **keys)
        size = _size(self.values[sums])
        self.constants[b] += int(offset * size)
        return y

    def residual_add(self, a, b):
        wide = [self.step("sub", self.step("cast", x, dtype="i32"), ZERO_POINT) for x in (a, b)]
        terms = [self.step("rescale", each, 1_500_000_000, 10) for each in wide]
        total = self.step("add", *terms)
        return self.step("requantize", total, 1_200_000_000, -10, zero_point=ZERO_POINT)

    def requantized(self, sums, shape, size=60, zero_point=ZERO_POINT):
        """Sums of the usual size become `size`."""
        scales = size / _size(self.values[sums]) * self.random.uniform(0.7, 1.3, shape)
        if self.form == "float":
            args = [self.constant("scale", scales, np.float32)]
        else:
            fractions, exponents = np.frexp(scales)
            multipliers = self.constant("multiplier", fractions * 2**31, np.int32)
            args = [multipliers, self.constant("shift", exponents, np.int32)]
        relu = {"min": ZERO_POINT} if zero_point == ZERO_POINT else {}
        return self.step("requantize", sums, *args, zero_point=zero_point, **relu)

    def _weights(self, *shape):
        return self.constant("w", self.random.integers(-128, 128, shape), np.int8)

    def _bias(self, count):
        return self.constant("b", self.random.integers(-3000, 3000, count), np.int32)


def _size(sums):
    return np.sqrt(np.mean(np.square(sums, dtype=float)))
