"""The libraries, as Debian's own compilers and linkers meet them."""

import subprocess
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.bochs import WITHOUT_LIBC, is_for_bochs, run_program
from tests.marks import slow_except
from tests.support import build_library

PROGRAM = Path(__file__).with_name("user.c")
TARGETS = {
    "x86_64-sse2": ("x86_64-linux-gnu", "qemu-x86_64"),
    "x86_64-avx2": ("x86_64-linux-gnu", "qemu-x86_64"),
    "x86_64-avx512": ("x86_64-linux-gnu", None),
    "aarch64-neon": ("aarch64-linux-gnu", "qemu-aarch64"),
    "armv7-neon": ("arm-linux-gnueabihf", "qemu-arm"),
}
SMALL = {"m": 5, "n": 7, "k": 3}
ONE = {
    "mm": SMALL,
    "twin": SMALL,
    "sq_4x4x4": {"dtype": "f64", "m": 4, "n": 4, "k": 4},
    "sq_4x9x4": {"dtype": "f64", "m": 4, "n": 9, "k": 4},
    "fill": {"m": 300, "n": 300, "k": 1, "alpha": 0},
}
TWO = {"mm": {"dtype": "i32", "m": 6, "n": 5, "k": 9}}


class Libraries(NamedTuple):
    target: str
    prefix: str
    one: Path
    two: Path

    def tool(self, name, *arguments):
        return subprocess.check_output([f"{self.prefix}-{name}", *arguments], text=True)

    def link(self, output, *arguments):
        includes = ["-I", self.one.parent, "-I", self.two.parent]
        self.tool("gcc", "-Wl,--fatal-warnings", *includes, "-o", output, *arguments)
        return output


@pytest.fixture(scope="module", params=slow_except(TARGETS, "x86_64-avx2", "aarch64-neon"))
def built(request, tmp_path_factory):
    root, target = tmp_path_factory.mktemp("libraries"), request.param
    one, _ = build_library(root, target, ONE, name="one", sweeps={"sq": ["sq_4x4x4", "sq_4x9x4"]})
    two, _ = build_library(root, target, TWO, name="two")
    return Libraries(target, TARGETS[target][0], one / "libone.a", two / "libtwo.a")


@pytest.fixture
def libraries(built, needs):
    needs(f"{built.prefix}-gcc")
    return built


@pytest.mark.parametrize("order", [1, -1])
def test_two_recipes_give_right_answers_in_one_program(
    libraries, order, tmp_path, needs, needs_cpu
):
    archives = [libraries.one, libraries.two][::order]
    qemu = TARGETS[libraries.target][1]
    if qemu:
        needs(qemu)
    else:
        needs_cpu(libraries.target)
    link = partial(libraries.link, tmp_path / "user", "-static", PROGRAM, *archives)
    if is_for_bochs(libraries.target):
        output = run_program(libraries.target, link(*WITHOUT_LIBC))
    else:
        output = subprocess.check_output([qemu, "-cpu", "max", link()] if qemu else [link()])
    assert output == b"0 wrong of 101\n"


def test_only_the_recipes_own_symbols_are_global(libraries):
    listing = libraries.tool("nm", "--extern-only", "--format=posix", libraries.one)
    symbols = dict(line.split()[:2] for line in listing.splitlines()[1:])
    assert symbols == {f"one_{name}": "T" for name in [*ONE, "sq_find", "variant"]}


def test_links_as_pie_with_no_executable_stack(libraries, tmp_path):
    program = libraries.link(
        tmp_path / "user", "-fPIE", "-pie", "-Wl,-z,text", PROGRAM, libraries.one, libraries.two
    )
    assert ".note.GNU-stack" in libraries.tool("readelf", "-SW", libraries.one)
    segments = libraries.tool("readelf", "-lW", program).splitlines()
    assert [line.split()[-2] for line in segments if "GNU_STACK" in line] == ["RW"]


def test_links_as_a_shared_library_that_needs_nothing(libraries, tmp_path):
    flags = ["-shared", "-nostdlib", "-Wl,-z,text,-z,defs,--whole-archive"]
    shared = libraries.link(tmp_path / "one.so", *flags, libraries.one)
    assert "one_sq_find" in libraries.tool("nm", "-D", "--defined-only", shared)


def test_unused_kernels_are_dropped(libraries, tmp_path):
    program = libraries.link(
        tmp_path / "user", "-Wl,--gc-sections", PROGRAM, libraries.one, libraries.two
    )
    symbols = libraries.tool("nm", program)
    assert "one_twin" in symbols
    assert "one_fill" not in symbols
