"""Right code passes for any chain of causal layers. ORCH_TEST_GRAPHS sets how many are tried."""

import os

import numpy as np
import pytest

from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError
from tests.marks import slow_except
from tests.program.stream.programs import stream
from tests.program.stream.test_verdicts import doubts
from tests.support import write_programs

GRAPHS = int(os.environ.get("ORCH_TEST_GRAPHS", "4"))
TARGETS = ["x86_64-avx2", "x86_64-avx512", "aarch64-neon", "cortex-m4"]
TARGETS += ["aarch64-sve256", "riscv64-rvv", "cortex-m55"]


class Chain:
    """Of layers on [batch, channels, time]. `shortfall` is the frames that the last one lacks."""

    def __init__(self, random):
        self.random, self.steps, self.constants = random, [], {}
        self.batch, self.channels = self.pick(1, 1, 2), self.pick(1, 2, 5)
        self.shape, self.last, self.shortfall = [self.batch, self.channels, "time"], "x", 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def step(self, op, *args, **keys):
        self.last = f"s{len(self.steps)}"
        self.steps.append((self.last, op, list(args), keys))
        return self.last

    def weights(self, *shape):
        name = f"w{len(self.constants)}"
        self.constants[name] = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f4")
        return name

    def conv(self, made=None):
        taps, dilation = self.pick(1, 2, 3, 7), self.pick(1, 1, 2, 11, 33)
        made, reach = made or self.pick(1, 3, 4, 9, 17), (taps - 1) * dilation
        before, after = self.pick((0, 0), (reach, 0), (reach, reach), (reach // 2, 0))
        group = self.channels if made == self.channels and self.pick(0, 1) else 1
        args = [self.last, self.weights(made, self.channels // group, taps)]
        args += [self.weights(made)] * self.pick(0, 1)
        self.step("conv", *args, dilations=[dilation], pads=[before, after], group=group)
        if after:
            self.step("slice", self.last, ends=[-after], axes=[2])
        self.channels, self.shortfall = made, self.shortfall + reach - before

    def activation(self):
        self.step(self.pick("tanh", "sigmoid", "leaky_relu", "elu", "gelu"), self.last)

    def branch(self):
        start, channels, shortfall = self.last, self.channels, self.shortfall
        self.conv(channels)
        self.activation()
        end, lost = self.last, self.shortfall - shortfall
        delay = self.pick(0, lost // 2)
        start = self.step("slice", start, starts=[lost - delay], ends=[-delay or 2**40], axes=[2])
        if (op := self.pick("add", "mul", "concat")) == "concat":
            self.step(op, start, end, axis=1)
            self.channels *= 2
        else:
            self.step(op, start, end)

    def pad(self):
        frames = self.pick(self.shortfall, self.shortfall // 2)
        self.step("pad", self.last, self.pick(0, 0.5), pads=[0, 0, frames, 0, 0, 0])
        self.shortfall -= frames

    def dense(self):
        made = self.pick(1, 6, 10)
        self.step("matmul", self.weights(made, self.channels), self.last)
        self.channels = made

    def pool(self):
        self.step(self.pick("max_pool", "average_pool"), self.last, kernel_shape=[3])
        self.shortfall += 2

    def recurrent(self):
        (op, gates), size = self.pick(("lstm", 4), ("gru", 3), ("rnn", 1)), self.pick(2, 9, 18)
        tensors = (self.weights(gates * size, n) for n in (self.channels, size))
        self.step(op, self.step("transpose", self.last, axes=[2, 0, 1]), *tensors, 0.1)
        self.step("transpose", self.last, axes=[1, 2, 0])
        self.channels = size


def random_stream(seed):
    chain = Chain(np.random.default_rng(seed))
    layers = [*[chain.conv, chain.activation, chain.branch] * 3, chain.pad, chain.pad]
    layers += [chain.dense, chain.pool, chain.recurrent]
    chain.conv()
    for _ in range(chain.pick(1, 2, 4)):
        chain.pick(*layers)()
    keys = {"weights": chain.pick("baked", "runtime")}
    return stream(chain.shape, *chain.steps, keys=keys, **chain.constants)


def is_refused(folder, program):
    try:
        load_recipes([write_programs(folder, {"p": program})])
    except SourceError as error:
        if "starts later than the outputs do" not in str(error):
            raise
        return True
    return False


@pytest.mark.parametrize("target", slow_except(TARGETS, TARGETS[0]))
def test_random_streams_pass(tmp_path, needs_cpu, target):
    if "avx512" in target:
        needs_cpu(target)
    seeds = range(first := 1000 * TARGETS.index(target), first + GRAPHS)
    programs = {f"p{seed}": random_stream(seed) for seed in seeds}
    programs = {name: each for name, each in programs.items() if not is_refused(tmp_path, each)}
    assert len(programs) > GRAPHS // 2
    assert not doubts(tmp_path, target, programs)
