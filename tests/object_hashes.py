"""Prints a hash of each object for the starters, and for seeded kernels and graphs.

    python -m tests.object_hashes [GLOB] > after.txt

A diff with the same list from another commit shows which objects a change has touched.
"""

import hashlib
import random
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator import resources
from orchestrator.kernels.spec import dump_spec
from orchestrator.pipeline.compile import compile_build
from orchestrator.recipe.build import Build
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection, recipes_in
from orchestrator.recipe.selection import select
from tests.codegen.random_kernels import random_options, random_spec
from tests.program.random_graphs import random_program
from tests.support import describe_build, describe_programs

KERNELS, GRAPHS = 420, 210
TARGETS = (
    *("x86_64-avx2", "x86_64-avx512", "x86_64-sse2", "aarch64-neon"),
    *("armv7-neon", "cortex-m4", "wasm32-simd128"),
)


def builds(folder: Path, pattern: str) -> Iterator[tuple[str, Build]]:
    starters = load_recipes(recipes_in(resources.RECIPES))
    for build in select(starters, Selection(all_targets=True), lambda _: True):
        if fnmatch(name := f"starter/{build.id}", pattern):
            yield name, build
    for seed in range(KERNELS + GRAPHS):
        target, draw = TARGETS[seed % len(TARGETS)], random.Random(seed)
        options = random_options(draw).given()
        kind = "kernel" if seed < KERNELS else "graph"
        if not fnmatch(name := f"{kind}/{seed}/{target}", pattern):
            continue
        if kind == "kernel":
            yield name, describe_build(target, {"k": dump_spec(random_spec(draw))}, options)
        else:
            programs = {"p": random_program(seed)}
            yield name, describe_programs(folder, target, programs, option_sets={"set": options})


def main(pattern: str = "*") -> None:
    with TemporaryDirectory() as folder:
        for name, build in builds(Path(folder), pattern):
            compiled, *_ = compile_build(build)
            print(name, hashlib.sha256(compiled.object_code).hexdigest()[:16], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
