"""Whether the verifier catches damaged code: `python -m benchmarks.mutants [ROUNDS [SEED]]`.

Each round flips one bit of one instruction in each kernel of a real object, and verifies the
build. watched.py tells, with inputs of its own, which of these mutants are really wrong.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import capstone
import lief
import numpy as np

from benchmarks.watched import X86, AArch64, MisbehavedError, UnknownInstructionError, Watched
from orchestrator import manifest, toolchain
from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.build import Build
from orchestrator.target import catalog
from orchestrator.verify.choice import RunnerChoice
from orchestrator.verify.verifier import verify_folder

TARGETS = {
    "x86_64-sse2": (X86, capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)),
    "aarch64-neon": (AArch64, capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)),
}
KERNELS = {
    "square": {"op": "gemm", "m": 9, "n": 13, "k": 11},
    "padded": {"op": "gemm", "m": 5, "n": 7, "k": 6, "lda": 9, "ldb": 8, "ldc": 10, "beta": 0.7},
    "dots": {"op": "gemm", "m": 3, "n": 5, "k": 37, "trans_b": True, "dtype": "f64", "alpha": 0.3},
    "whole": {"op": "gemm", "m": 4, "n": 6, "k": 5, "dtype": "i32", "batch": 2},
    "counted": {"op": "gemm", "m": "runtime", "n": 6, "k": 5},
    "relu": {"op": "gemm", "m": 2, "n": 11, "k": 9, "bias": True, "activation": "relu"},
    "tanh": {"op": "gemm", "m": 1, "n": 9, "k": 8, "bias": True, "activation": "tanh"},
    "gemv": {"op": "gemv", "m": 10, "k": 19, "addend": True},
    "sum": {"op": "reduce", "fn": "sum", "shape": [7, 19], "axes": [0]},
    "max": {"op": "reduce", "fn": "max", "shape": [3, 37], "axes": [1]},
}
CALLS = 60
ROUNDING = 1e-4
"""Of the largest result. A smaller change is what another order of summation may make."""
WRONG = ("strays", "changes a result")


def make_calls(spec, random):
    """Each call's buffers and counts, with values of several scales, and some not finite."""
    for number in range(CALLS):
        counts = [number % 21] if spec.runtime_key else []
        buffers = []
        for operand in spec.with_count(max([1, *counts])).operands():
            scale = 2.0 ** random.integers(-2, 3) if spec.dtype.is_float else 1000
            array = random.uniform(-scale, scale, operand.extent).astype(spec.dtype.numpy_name)
            if spec.dtype.is_float and number % 4 == 3:
                array[random.integers(array.size)] = random.choice([np.nan, np.inf, -np.inf])
            rights = np.zeros(operand.extent, int)
            places = np.tensordot(operand.strides, np.indices(operand.shape), 1)
            rights[places] = 0 if counts == [0] and operand.is_written else 1 + operand.is_written
            buffers.append((array, rights))
        yield buffers, counts, number


def effect_of(mutant, calls, answers):
    effect = "harmless"
    for call, right in zip(calls, answers, strict=True):
        try:
            found = mutant.call(*call)
        except MisbehavedError:
            return "strays"
        except UnknownInstructionError:
            return "unknown to unicorn"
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
    """One kernel, where it lies in the object, and what it gives when unharmed."""

    def __init__(self, record, target, folder, random):
        self._machine, self._decoder = TARGETS[target]
        self._record, self._program = record, lief.parse(folder / "linked")
        parsed = lief.parse(folder / "demo.o")
        section = parsed.get_section(f".text.{record.symbol}")
        self.start = section.offset
        # The linker would overwrite a change in an instruction that it completes.
        linked = [each.address for each in parsed.relocations if each.section.name == section.name]
        self._instructions = [
            each
            for each in self._decoder.disasm(bytes(section.content), 0)
            if not any(0 <= place - each.address < each.size for place in linked)
        ]
        self._calls = list(make_calls(load_spec(record.spec), random))
        original = self._watched((0, b""))
        self._answers = [original.call(*call) for call in self._calls]

    def _watched(self, patch):
        record = self._record
        return Watched(self._machine, self._program, record.symbol, record.stack_bytes, patch)

    def mutate(self, random):
        """An offset, a valid instruction of the same length to put there, its text and effect."""
        while True:
            old = self._instructions[random.integers(len(self._instructions))]
            bits = int.from_bytes(old.bytes) ^ 1 << int(random.integers(8 * old.size))
            code = bits.to_bytes(old.size)
            new = next(self._decoder.disasm(code, old.address), None)
            if new and new.size == old.size and not self._is_system_call(new):
                break
        text = f"{old.address:#x}: {old.mnemonic} {old.op_str} -> {new.mnemonic} {new.op_str}"
        effect = effect_of(self._watched((old.address, code)), self._calls, self._answers)
        return old.address, code, text, effect

    @staticmethod
    def _is_system_call(instruction):
        """No mutant may call the host's kernel, since it really runs."""
        return instruction.mnemonic in ("syscall", "sysenter", "int", "svc")


def verdicts_with(patches, original, folder, made):
    """The object is damaged and the hashes are mended, so that only execution can tell."""
    code = bytearray(original)
    for offset, patch in patches:
        code[offset : offset + len(patch)] = patch
    (folder / "demo.o").write_bytes(code)
    toolchain.run("ar", "rcsD", "libdemo.a", "demo.o", folder=folder)
    files = {name: manifest.digest(folder / name) for name in made.files}
    result = verify_folder(folder, made.model_copy(update={"files": files}), RunnerChoice())
    return [kernel.verification for kernel in result.kernels]


def study(target, rounds, seed, folder):
    """Yields each mutant's description, its effect, and whether the verifier failed it."""
    random, options = np.random.default_rng(seed), Options()
    kernels = tuple(Kernel(n, f"demo_{n}", load_spec(keys), options) for n, keys in KERNELS.items())
    made = make_build(Build("demo", "1", catalog.load(target), "all", options, kernels, ()), folder)
    toolchain.run("ld.lld", "-static", "-e", "0", "-o", "linked", "demo.o", folder=folder)
    original = (folder / "demo.o").read_bytes()
    assert all(each.status == "passed" for each in verdicts_with([], original, folder, made))
    subjects = [Subject(record, target, folder, random) for record in made.kernels]
    for _ in range(rounds):
        mutants = [each.mutate(random) for each in subjects]
        patches = [
            (s.start + at, code) for s, (at, code, *_) in zip(subjects, mutants, strict=True)
        ]
        verdicts = verdicts_with(patches, original, folder, made)
        for index, (record, (*_, text, effect)) in enumerate(
            zip(made.kernels, mutants, strict=True)
        ):
            verdict = verdicts[index]
            if "driver" in (verdict.reason or ""):
                # Another mutant may be to blame.
                verdict = verdicts_with([patches[index]], original, folder, made)[index]
            yield f"{record.name} {text}", effect, verdict.status == "failed"


def main(rounds=100, seed=0):
    missed = 0
    for target in TARGETS:
        made, caught = Counter(), Counter()
        with tempfile.TemporaryDirectory() as folder:
            for text, effect, has_failed in study(target, rounds, seed, Path(folder)):
                made[effect] += 1
                caught[effect] += has_failed
                if effect in WRONG and not has_failed:
                    missed += 1
                    print(f"missed on {target}: {text} ({effect})", flush=True)
        for effect in sorted(made):
            print(f"{target}: {effect}: {made[effect]} mutants, {caught[effect]} caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
