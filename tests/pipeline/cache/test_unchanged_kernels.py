"""A build takes over the work on the kernels that an edit left alone, and is the same for it."""

import re
import struct
from collections import Counter

import lief
import pytest

from orchestrator.binary.formats import read_object
from orchestrator.codegen import routines
from orchestrator.manifest import Status, Verification
from orchestrator.pipeline import compile as compiling
from orchestrator.pipeline.cache.builds import record_verdict
from orchestrator.pipeline.cache.identities import kernel_identities
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.tasks import build_into
from orchestrator.verify import session
from orchestrator.verify.runners.choice import RunnerChoice
from tests.marks import slow_except
from tests.support import build_library, describe_build

EMBEDDED = RunnerChoice("embedded")
NEW = {"new": {"m": 3, "n": 7, "k": 2, "dtype": "f64", "alpha": 0.3, "activation": "tanh"}}
OLD = {
    "scaled": {"m": 5, "n": 3, "k": 4, "alpha": 1.25},
    "twin": {"m": 5, "n": 3, "k": 4, "alpha": 1.25},
    "packed": {"m": "runtime", "n": 9, "k": 3, "packed_b": True},
    "smooth": {"m": 2, "n": 6, "k": 2, "activation": "gelu"},
    "sum": {"op": "reduce", "fn": "sum", "shape": [3, 11], "axes": [1]},
}
ONE = {"scaled": OLD["scaled"]}
TARGETS = [
    "aarch64-neon",
    "x86_64-avx2",
    "x86_64-avx512",
    "x86_64-auto",
    "x86_64-windows",
    "aarch64-macos",
]
TARGETS += ["armv7-neon", "cortex-m4", "riscv64-rvv", "aarch64-sve256", "wasm32-simd128"]


class Project:
    """Builds with one cache, and notes which kernels were planned, emitted and tried."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.store = folder, Store(folder / "cache")
        self.planned, self.emitted, self.trials = set(), set(), Counter()
        plan, emit, judge = compiling.plan_routine, routines._emit_alone, session._judge

        def planning(routine, facts):
            self.planned.add(name_in(routine.symbol))
            return plan(routine, facts)

        def emitting(symbol, *others):
            self.emitted.add(name_in(symbol))
            return emit(symbol, *others)

        def judging(subject, *others):
            name = name_in(subject.symbol)
            self.trials[name] = max(self.trials[name], sum(1 for _ in subject.trials()))
            return judge(subject, *others)

        monkeypatch.setattr(compiling, "plan_routine", planning)
        monkeypatch.setattr(routines, "_emit_alone", emitting)
        monkeypatch.setattr(session, "_judge", judging)

    def build(self, specs, options=None, target="aarch64-neon", choice=EMBEDDED, is_cached=True):
        for each in (self.planned, self.emitted, self.trials):
            each.clear()
        request = BuildRequest.of(describe_build(target, specs, options))
        return build_into(request, self.folder / "out", choice, self.store if is_cached else None)

    def fully_tried(self):
        # A variant's kernel has one more trial, of where its entry jumps.
        return {name for name, count in self.trials.items() if count > 2}


def name_in(symbol):
    return symbol.removeprefix("demo_").partition(".")[0]


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


@pytest.mark.needs("qemu-aarch64", "qemu-arm", "qemu-riscv64", "qemu-x86_64", "bochs")
@pytest.mark.parametrize("target", slow_except(TARGETS, "aarch64-neon"))
def test_only_a_new_kernel_takes_work_and_the_build_is_a_cold_one(project, target):
    how = {"options": {"bit_exact": True}, "target": target, "choice": RunnerChoice()}
    project.build(OLD, **how)
    assert project.fully_tried() == set(OLD)
    added = project.build(NEW | OLD, **how)
    assert project.planned == project.emitted == {"new"}
    assert all(project.trials[name] for name in OLD)
    # Wasm's code holds the addresses of its constants, which a kernel in front of it moves.
    assert project.fully_tried() - ({"smooth"} if "wasm" in target else set()) == {"new"}
    assert added.verification.status == "passed"
    assert all(each.verification.output_digest for each in added.kernels)
    assert added == project.build(NEW | OLD, **how, is_cached=False)


def test_an_alias_gets_the_code_when_its_original_goes(project):
    project.build(ONE | {"twin": OLD["twin"]}, choice=None)
    alone = project.build({"twin": OLD["twin"]}, choice=None)
    assert (project.planned, project.emitted) == (set(), {"twin"})
    assert alone == project.build({"twin": OLD["twin"]}, choice=None, is_cached=False)


def test_a_replanned_kernel_keeps_its_last_plan(project):
    deep = {"deep": {"m": 24, "n": 40, "k": 9, "trans_b": True, "activation": "gelu"}}
    how = {"options": {"max_stack_bytes": 0}, "target": "armv7-neon", "choice": None}
    compiles, compile_object = [], compiling.compile_object
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            compiling, "compile_object", lambda *all: compiles.append(1) or compile_object(*all)
        )
        project.build(deep, **how)
        assert len(compiles) == 2
        renamed = project.build(deep | {"again": deep["deep"]}, **how)
    assert project.planned == {"again"}
    assert renamed == project.build(deep | {"again": deep["deep"]}, **how, is_cached=False)


def test_a_changed_kernel_or_option_or_runner_is_tried_in_full(project):
    project.build(ONE)
    project.build({"scaled": OLD["scaled"] | {"alpha": 1.375}})
    assert project.planned == project.emitted == project.fully_tried() == {"scaled"}
    project.build(ONE, {"fast_math": True})
    assert project.planned == project.fully_tried() == {"scaled"}
    project.build(NEW | ONE, {"fast_math": True}, choice=RunnerChoice())
    assert project.fully_tried() == {"new", "scaled"}


def test_no_pass_outlives_a_failure_of_its_library(project):
    def refute(build):
        record_verdict(project.store, build.refuted(Verification(status=Status.FAILED)))

    first = project.build(ONE)
    refute(first)
    project.build(NEW | ONE)
    assert project.fully_tried() == {"new", "scaled"}
    project.build(ONE)
    assert project.fully_tried() == {"scaled"}


def test_a_damaged_entry_costs_only_the_work(project):
    project.build(ONE, choice=None)
    lineage = BuildRequest.of(describe_build("aarch64-neon", ONE)).lineage
    (path,) = project.store.folder.glob(f"{lineage}.*")
    path.write_bytes(path.read_bytes()[:-9])
    assert not project.build(NEW | ONE, choice=None).error
    assert project.planned == {"new", "scaled"}


@pytest.mark.parametrize("target", ["x86_64-avx2", "x86_64-windows", "aarch64-macos"])
def test_an_identity_follows_each_byte_of_code_and_constants(tmp_path, target):

    specs = {"scaled": OLD["scaled"] | {"alpha": 1.2345}, "plain": {"m": 2, "n": 8, "k": 2}}
    folder, build = build_library(tmp_path, target, specs)
    path, before = folder / build.object_file, kernel_identities(folder, build)
    whole = path.read_bytes()

    def changed_with(part):
        assert part in whole
        path.write_bytes(whole.replace(part, bytes([part[0] ^ 1]) + part[1:]))
        return {symbol for symbol, _ in kernel_identities(folder, build).items() - before.items()}

    (run,) = read_object(whole, build.target.triple).by_symbol["demo_plain"].runs
    assert changed_with(run.data) == {"demo_plain"}
    if "x86" in target:  # AArch64 makes the number from immediates.
        assert changed_with(struct.pack("<f", 1.2345)) == {"demo_scaled"}


@pytest.mark.parametrize("target", ["x86_64-avx2", "x86_64-avx512", "riscv64-rvv"])
def test_every_literal_that_a_kernel_reads_is_in_its_identity(tmp_path, target):
    # These numbers are too long to make from immediates.
    doubles = {f"f64_{n}": OLD["scaled"] | {"dtype": "f64", "alpha": 1 / n} for n in (7, 11)}
    folder, build = build_library(tmp_path, target, NEW | OLD | doubles)
    path, before = folder / build.object_file, kernel_identities(folder, build)
    whole = path.read_bytes()
    parsed = lief.ELF.parse(path)
    shared = [s for s in parsed.sections if re.fullmatch(r"\.rodata(\.cst\d+)?", s.name)]
    assert shared
    for section in shared:
        for at in range(section.offset, section.offset + section.size, 7):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            changed = dict(kernel_identities(folder, build).items() - before.items())
            assert len(changed.keys() - {"demo_twin"}) == 1, (section.name, at - section.offset)
