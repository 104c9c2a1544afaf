"""The driver's helpers give the very bits of this CPU's arithmetic, on each CPU that calls them."""

import operator
from itertools import product

import numpy as np
import pytest

from orchestrator import toolchain
from orchestrator.target import probe
from orchestrator.target.helpers import arithmetic_helpers
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall
from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner
from orchestrator.verify.session import run_subjects
from tests.marks import slow

DRAWS = 8000
BINARY = {
    "a + b": operator.add,
    "a - b": operator.sub,
    "a * b": operator.mul,
    "a / b": operator.truediv,
}
COMPARISONS = {
    "a == b": operator.eq,
    "a != b": operator.ne,
    "a < b": operator.lt,
    "a <= b": operator.le,
    "a > b": operator.gt,
    "a >= b": operator.ge,
    "__builtin_isunordered(a, b)": lambda a, b: np.isnan(a) | np.isnan(b),
}
C_TYPES = {"f4": "float", "f8": "double", "i4": "int", "u4": "unsigned", "u8": "unsigned long long"}


def float_pairs(kind):
    """Short significands make ties, and like exponents make sums cancel."""
    random, limits, shape = np.random.default_rng(0), np.finfo(kind), (DRAWS, 2)
    edges = [0, limits.smallest_subnormal, limits.tiny, limits.eps / 2, 1, 3, limits.max, np.inf]
    edges = np.array(edges, kind)
    edges = np.concatenate([edges, np.nextafter(edges, edges[0]), np.full(1, np.nan, kind)])
    places, bias = limits.nmant, limits.maxexp - 1
    fractions = random.integers(1 << places, size=shape)
    fractions &= -(1 << random.integers(places + 1, size=shape))
    centres = random.choice([0, places // 2, bias // 2, bias, 3 * bias // 2, 2 * bias], shape)
    spread = random.integers(-places - 8, places + 9, shape) // random.choice([1, 20], shape)
    exponents = np.clip(centres + spread, 0, 2 * bias)
    drawn = (exponents << places | fractions).astype(f"i{kind[1]}").view(kind)
    drawn *= random.choice([-1, 1], shape).astype(kind)
    return np.vstack([list(product([*edges, *-edges], repeat=2)), drawn]).astype(kind)


def operations():
    """Yields a C expression, its operands `a` and `b`, and numpy's results."""
    random = np.random.default_rng(1)
    words = random.integers(1 << 64, size=(2, DRAWS), dtype="u8")
    words >>= random.choice([0, 0, 16, 32, 48], words.shape).astype("u8")
    integers = words[0].astype("i4") >> random.integers(32, size=DRAWS, dtype="i4")
    integers[:3] = 0, -(2**31), 2**31 - 1
    for kind in ("f4", "f8"):
        a, b = float_pairs(kind).T
        for expression, function in BINARY.items():
            yield expression, a, b, function(a, b)
        for expression, function in COMPARISONS.items():
            yield expression, a, b, function(a, b).astype("i4")
        yield "a", integers, integers, integers.astype(kind)
        whole = np.concatenate([a, (integers * random.uniform(0.5, 1, DRAWS)).astype(kind)])
        whole = whole[(whole >= -(2.0**31)) & (whole < 2.0**31)]
        yield "a", whole, whole, whole.astype("i4")
    singles = float_pairs("f4")[:, 0]
    yield "a", singles, singles, singles.astype("f8")
    ties = (singles.astype("f8") + np.nextafter(singles, np.float32(0))) / 2
    doubles = np.concatenate([float_pairs("f8")[:, 0], ties, np.nextafter(ties, np.inf)])
    yield "a", doubles, doubles, doubles.astype("f4")
    for a, b in (words, words.astype("u4")):
        yield "a * b", a, b, a * b


def subject(number, expression, a, b, right):
    def wrong_answer(report, _):
        found = np.frombuffer(report.contents["out"], right.dtype)
        differs = found.view(f"u{found.itemsize}") != right.view(f"u{found.itemsize}")
        if right.dtype.kind == "f":
            differs &= ~(np.isnan(found) & np.isnan(right))
        for at in np.flatnonzero(differs)[:1]:
            return f"{a[at]!r} and {b[at]!r} give {found[at]!r}, not {right[at]!r}"
        return None

    arrays = {"a": a, "b": b, "out": np.zeros_like(right)}
    buffers = tuple(
        DriverBuffer(name, each.tobytes(), b"\xa5" * 4, 0) for name, each in arrays.items()
    )
    case = Case(buffers, (DriverCall(number, (*arrays, len(a))),), work=100 * len(a))
    return Subject(f"f{number}", lambda: iter([Trial(expression, case, wrong_answer)]))


def c_function(number, expression, a, _, right):
    operand, result = (C_TYPES[each.dtype.str[1:]] for each in (a, right))
    return (
        f"void f{number}({operand} *x, {operand} *y, {result} *out, int count) {{"
        f" while (count--) {{ {operand} a = *x++, b = *y++; *out++ = {expression}; }} }}\n"
    )


@pytest.mark.parametrize(
    ("triple", "cpu", "features"),
    [
        ("thumbv6m-none-eabi", "cortex-m0plus", []),
        ("riscv32-none-elf", "generic-rv32", []),
        slow("thumbv7em-none-eabihf", "cortex-m4", []),
        slow("thumbv8m.base-none-eabi", "cortex-m23", []),
        slow("riscv32-none-elf", "generic-rv32", ["+f"]),
        slow("riscv32-none-elf", "generic-rv32", ["-m", "-zmmul"]),
    ],
)
@np.errstate(all="ignore")
def test_each_helper_follows_ieee_754(tmp_path, triple, cpu, features):
    target, rows = probe.resolve("mine", triple, cpu, features), list(operations())
    source = "".join(c_function(number, *row) for number, row in enumerate(rows))
    flags = (*probe.clang_flags(target), "-O1", "-c", "-x", "c", "-", "-o", "all.o")
    toolchain.run("clang", *flags, folder=tmp_path, source=source)
    toolchain.run("ar", "rcsD", "all.a", "all.o", folder=tmp_path)
    subjects = [subject(number, *row) for number, row in enumerate(rows)]
    symbols, helpers = [each.symbol for each in subjects], sorted(arithmetic_helpers(target))
    driver = Driver(target, tmp_path / "driver", symbols, [], helpers)
    link_driver(driver, (tmp_path / "all.a").read_bytes())

    verdicts = run_subjects(EmbeddedRunner(), driver, subjects)

    assert [each.reason for each in verdicts.values() if each.status != "passed"] == []
    called = (tmp_path / "all.o").read_bytes()
    assert [name for name in helpers if f"{name}\0".encode() not in called] == []
