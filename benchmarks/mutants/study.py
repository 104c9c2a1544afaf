"""Makes the mutants of one build, and compares what each does with the verifier's verdict."""

import json
from typing import NamedTuple

import capstone
import lief
import numpy as np

from benchmarks.mutants import guarded
from benchmarks.mutants.emulated import (
    X86,
    AArch64,
    Emulated,
    MisbehavedError,
    UnknownInstructionError,
)
from benchmarks.mutants.subjects import KERNELS, kernel_calls, program_calls, programs
from orchestrator import manifest, toolchain
from orchestrator.kernels.spec import load_spec
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verifier import verify_folder

X86_DECODER = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
# unicorn has no AVX, so that code runs on this CPU.
TARGETS = {
    "x86_64-sse2": (X86, X86_DECODER),
    "x86_64-avx2": (None, X86_DECODER),
    "aarch64-neon": (AArch64, capstone.Cs(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)),
}
KINDS = ("kernels", "programs", "weights")
ROUNDING = 1e-4
"""Relative to the largest result. A smaller change could come from another order of summation."""
WRONG = ("strays", "changes a result")
"""The effects that the verifier must catch. To stray is to touch foreign memory, or to hang."""
SYSTEM_CALLS = ("syscall", "sysenter", "int", "svc")
"""Mutants really run, so none may make a system call."""


class Mutation(NamedTuple):
    text: str
    offset: int
    """In the object file."""
    address: int
    """In the linked program."""
    content: bytes


class SymbolBytes(NamedTuple):
    """A function or a constant, which has a section of its own."""

    name: str
    offset: int
    address: int
    content: bytes
    relocations: list[int]


def parts_of(symbol, path, program):
    """A kernel's or program's function, helpers and weights, whose names start with its symbol."""
    parsed = lief.parse(path)
    for each in parsed.symbols:
        if each.size and (each.name == symbol or each.name.startswith(f"{symbol}.")):
            section = each.section
            places = [r.address for r in parsed.relocations if r.section.name == section.name]
            address = program.get_symbol(each.name).value
            yield SymbolBytes(each.name, section.offset, address, bytes(section.content), places)


def code_mutations(parts, decoder, random):
    """Each is a valid instruction of the same length, with one bit changed."""
    # The linker would overwrite a change in an instruction that has a relocation.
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


class Baseline:
    """One kernel or program, with the results that it gives before any mutation."""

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
            function = Emulated(self._machine, *code)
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
    records, baselines, sources = [*made.kernels, *made.programs], [], []
    for record in records:
        baselines.append(Baseline(record, machine, folder, program, random))
        parts = list(parts_of(record.symbol, path, program))
        if kind == "weights":
            sources.append(weight_mutations(parts, random))
        else:
            sources.append(code_mutations(parts, decoder, random))

    def verdicts_with(mutations):
        """Updates the manifest's hashes too, so that only running the code can reveal a mutant."""
        damaged = bytearray(original)
        for each in mutations:
            damaged[each.offset : each.offset + len(each.content)] = each.content
        path.write_bytes(damaged)
        toolchain.run("ar", "rcsD", made.library_file, path.name, folder=folder)
        files = {name: manifest.digest(folder / name) for name in made.files}
        result = verify_folder(folder, made.model_copy(update={"files": files}), RunnerChoice())
        return [each.verification for each in [*result.kernels, *result.programs]]

    unmutated = verdicts_with([])
    assert all(each.status == "passed" for each in unmutated), unmutated
    for _ in range(rounds):
        mutations = [next(each) for each in sources]
        for index, verdict in enumerate(verdicts_with(mutations)):
            mutation = mutations[index]
            if verdict.status == "not_run" or "driver" in (verdict.reason or ""):
                # Another mutant may be to blame.
                verdict = verdicts_with([mutation])[index]
            yield mutation.text, baselines[index].effect(mutation), verdict.status == "failed"
