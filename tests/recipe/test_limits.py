"""Limits on what is harmless alone and enormous in combination."""

import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select

MM = "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}\n"
SIZES = list(range(1, 101))
# The sum of the products needs two of them at once, and each has 1,024,000,000 bytes.
WIDE = """
programs:
  p:
    inputs: {a: {shape: [16000, 2]}, b: {shape: [2, 16000]}}
    steps:
      c: {op: matmul, args: [a, b]}
      d: {op: matmul, args: [c, c]}
      e: {op: matmul, args: [c, d]}
      y: {op: matmul, args: [e, a]}
    outputs: y
"""


def builds(targets, option_sets):
    listed = ", ".join(f"{{name: t{i}, base: x86_64-avx2}}" for i in range(targets))
    sets = ", ".join(f"o{i}: {{}}" for i in range(option_sets))
    return f"targets: [{listed}]\noption_sets: {{{sets}}}\n"


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        (builds(33, 32) + MM, "1024 targets x option sets, got 1056"),
        (
            builds(2, 13)
            + f"kernels: {{s: {{op: gemm, k: 1, sweep: {{m: {SIZES}, n: {SIZES}}}}}}}",
            "kernels x targets x option sets, got 260000",
        ),
        (MM + f"budgets: {{stack_bytes: 0, builds: {SIZES * 3}}}", "each glob, got 300"),
        (MM.replace("k: 4", "k: 4, batch: runtime, stride_a: 1000000000"), "bytes in a"),
        (MM.replace("m: 4", "m: runtime, ldc: 1000000000"), "bytes in c"),
        (MM + "option_sets: {big: {gemm_tile_size: '64:1:64'}}", "M*N of at most 256"),
        (WIDE + "targets: armv7-neon", "2 GiB of buffers for the 32-bit armv7-neon"),
        (
            WIDE.replace(
                "    steps:", f"    constants: {{u: {[[1]] * 16000}, v: {[1] * 16000}}}\n    steps:"
            ).replace("matmul, args: [a, b]", "add, args: [u, v]"),
            "computed from constants alone",
        ),
    ],
    ids=[
        "builds",
        "built kernels",
        "globs",
        "stride",
        "leading dimension",
        "tile",
        "scratch",
        "folding",
    ],
)
def test_refused(problems, recipe, words):
    [found] = problems(recipe)
    assert words in found.message


def test_scratch_is_held_to_the_address_space_of_a_target_from_the_command_line(load):
    recipes = [load(WIDE)]
    assert select(recipes, Selection(targets=("aarch64-neon",)), bool)
    with pytest.raises(UsageError, match="32-bit armv7-neon"):
        select(recipes, Selection(targets=("armv7-neon",)), bool)


def test_reading_stops_at_a_hundred_mistakes(load):
    with pytest.raises(UsageError, match=r"^stopped at 100 mistakes") as caught:
        load(MM + "".join(f"key{i}: 1\n" for i in range(200)))
    assert len(caught.value.problems) == 100
