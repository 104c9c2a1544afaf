"""Whether the verifier catches damaged builds: `python -m benchmarks.mutants [ROUNDS [SEED]]`.

Each round flips one bit in each function of a real build, and verifies the build. The bit is in
an instruction of a kernel, an instruction of a program, or a program's weights. watched.py and
guarded.py tell, with inputs of their own, which of these mutants are really wrong.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path
from typing import NamedTuple

import capstone
import lief
import numpy as np

from benchmarks import guarded
from benchmarks.mutant_subjects import KERNELS, kernel_calls, program_calls, programs
from benchmarks.watched import X86, AArch64, MisbehavedError, UnknownInstructionError, Watched
from orchestrator import manifest, toolchain
from orchestrator.kernels.spec import load_spec
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.target import catalog
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.native import runs_natively
from orchestrator.verify.verifier import verify_folder

X86_DECODER = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
# unicorn has no AVX, so that code runs on this CPU.
TARGETS = {
    "x86_64-sse2": (X86, X86_DECODER),
    "x86_64-avx2": (None, X86_DECODER),
    "aarch64-neon": (AArch64, capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)),
}
KINDS = ("kernels", "programs", "weights")
ROUNDING = 1e-4
"""Of the largest result. A smaller change is what another order of summation may make."""
WRONG = ("strays", "changes a result")
SYSTEM_CALLS = ("syscall", "sysenter", "int", "svc")
"""No mutant may call the host's kernel, since it really runs."""


class Mutation(NamedTuple):
    text: str
    offset: int
    """In the object file."""
    address: int
    """In the linked program."""
    content: bytes


class Part(NamedTuple):
    """A function or a constant, which has a section of its own."""

    name: str
    offset: int
    address: int
    content: bytes
    relocations: list[int]


def parts_of(symbol, path, program):
    """What an object holds of a kernel or a program, whose helpers and weights bear its name."""
    parsed = lief.parse(path)
    for each in parsed.symbols:
        if each.size and (each.name == symbol or each.name.startswith(f"{symbol}.")):
            section = each.section
            places = [r.address for r in parsed.relocations if r.section.name == section.name]
            address = program.get_symbol(each.name).value
            yield Part(each.name, section.offset, address, bytes(section.content), places)


def code_mutations(parts, decoder, random):
    """Each is a valid instruction of the same length, with one bit changed."""
    # The linker would overwrite a change in an instruction that it completes.
    instructions = [
        (part, each)
        for part in parts
        for each in decoder.disasm(part.content, 0)
        if not any(0 <= place - each.address < each.size for place in part.relocations)
    ]
    while True:
        part, old = instructions[random.integers(len(instructions))]
        bits = int.from_bytes(old.bytes) ^ 1 << int(random.integers(8 * old.size))
        code, at = bits.to_bytes(old.size), old.address
        new = next(decoder.disasm(code, at), None)
        if new and new.size == old.size and new.mnemonic not in SYSTEM_CALLS:
            change = f"{old.mnemonic} {old.op_str} -> {new.mnemonic} {new.op_str}"
            yield Mutation(
                f"{part.name}+{at:#x}: {change}", part.offset + at, part.address + at, code
            )


def weight_mutations(parts, random):
    weights = [(part, at) for part in parts for at in range(0, len(part.content), 4)]
    while True:
        part, at = weights[random.integers(len(weights))]
        old = np.frombuffer(part.content, "<u4", 1, at)
        new = old ^ 1 << int(random.integers(32))
        text = f"{part.name}+{at:#x}: {old.view('<f4')[0]!s} -> {new.view('<f4')[0]!s}"
        yield Mutation(text, part.offset + at, part.address + at, new.tobytes())


def effect_of(results, answers):
    effect = "harmless"
    for found, right in zip(results, answers, strict=True):
        if np.array_equal(found, right, equal_nan=True):
            continue
        largest = np.abs(right[np.isfinite(right)]).max(initial=0)
        slack = ROUNDING * largest if right.dtype.kind == "f" else 0
        with np.errstate(all="ignore"):
            if not np.allclose(found, right, rtol=0, atol=slack, equal_nan=True):
                return "changes a result"
        effect = "changes rounding"
    return effect


class Subject:
    """One kernel or program, and what it gives when unharmed."""

    def __init__(self, record, machine, folder, program, random):
        self._record, self._machine, self._folder, self._program = record, machine, folder, program
        if isinstance(record, manifest.KernelRecord):
            self._calls, self._result = list(kernel_calls(load_spec(record.spec), random)), -1
        else:
            self._calls, self._result = list(program_calls(record, random)), -2
        self._answers = list(self._results(None))

    def _results(self, patch):
        code = (self._program, self._record.symbol, self._record.stack_bytes, patch)
        if self._machine:
            function = Watched(self._machine, *code)
        else:
            function = guarded.Guarded(self._folder / "enter.so", *code)
        return (function.call(*call)[self._result] for call in self._calls)

    def effect(self, mutation):
        def judge():
            try:
                return effect_of(self._results((mutation.address, mutation.content)), self._answers)
            except MisbehavedError:
                return "strays"
            except UnknownInstructionError:
                return "unknown to unicorn"

        return judge() if self._machine else guarded.in_a_child(judge) or "strays"


def build(target, kind, folder):
    recipe = {"kernels": KERNELS} if kind == "kernels" else {"programs": programs()}
    (folder / "demo.yaml").write_text(json.dumps(recipe))
    recipes = load_recipes([folder / "demo.yaml"])
    [described] = select(recipes, Selection(False, (target,), (), ()), lambda _: True)
    made = make_build(described, folder)
    link = ("-static", "-e", "0", "-o", "linked", "--whole-archive", made.library_file)
    toolchain.run("ld.lld", *link, folder=folder)
    if not TARGETS[target][0]:
        assemble = ("-c", "-x", "assembler", "-", "-o", "enter.o")
        toolchain.run("clang", *assemble, folder=folder, source=guarded.ENTER)
        toolchain.run("ld.lld", "-shared", "-o", "enter.so", "enter.o", folder=folder)
    return made


def study(target, kind, rounds, seed, folder):
    """Yields each mutant's description, its effect, and whether the verifier failed it."""
    random, (machine, decoder) = np.random.default_rng(seed), TARGETS[target]
    made = build(target, kind, folder)
    path = folder / (made.weights_file if kind == "weights" else made.object_file)
    original, program = path.read_bytes(), lief.parse(folder / "linked")
    records, subjects, sources = [*made.kernels, *made.programs], [], []
    for record in records:
        subjects.append(Subject(record, machine, folder, program, random))
        parts = list(parts_of(record.symbol, path, program))
        if kind == "weights":
            sources.append(weight_mutations(parts, random))
        else:
            sources.append(code_mutations(parts, decoder, random))

    def verdicts_with(mutations):
        """The object is damaged and the hashes are mended, so that only execution can tell."""
        damaged = bytearray(original)
        for each in mutations:
            damaged[each.offset : each.offset + len(each.content)] = each.content
        path.write_bytes(damaged)
        toolchain.run("ar", "rcsD", made.library_file, path.name, folder=folder)
        files = {name: manifest.digest(folder / name) for name in made.files}
        result = verify_folder(folder, made.model_copy(update={"files": files}), RunnerChoice())
        return [each.verification for each in [*result.kernels, *result.programs]]

    unharmed = verdicts_with([])
    assert all(each.status == "passed" for each in unharmed), unharmed
    for _ in range(rounds):
        mutations = [next(each) for each in sources]
        for index, verdict in enumerate(verdicts_with(mutations)):
            mutation = mutations[index]
            if verdict.status == "not_run" or "driver" in (verdict.reason or ""):
                # Another mutant may be to blame.
                verdict = verdicts_with([mutation])[index]
            yield mutation.text, subjects[index].effect(mutation), verdict.status == "failed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=100)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    given, missed = parser.parse_args(), 0
    for target, kind in product(given.target or TARGETS, given.kind or KINDS):
        if not TARGETS[target][0] and not runs_natively(catalog.load(target)):
            print(f"{target} {kind}: left out, since this CPU cannot run it")
            continue
        made, caught = Counter(), Counter()
        with tempfile.TemporaryDirectory() as folder:
            for text, effect, failed in study(target, kind, given.rounds, given.seed, Path(folder)):
                made[effect] += 1
                caught[effect] += failed
                if effect in WRONG and not failed:
                    missed += 1
                    print(f"missed on {target}: {text} ({effect})", flush=True)
        for effect in sorted(made):
            counts = f"{made[effect]} mutants, {caught[effect]} caught"
            print(f"{target} {kind}: {effect}: {counts}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
