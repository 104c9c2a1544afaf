"""The latest verdict on code that ran replaces earlier ones, in its folder and in the cache."""

from dataclasses import replace

import pytest

from orchestrator import manifest
from orchestrator.pipeline.cache.builds import record_verdict
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest, reuse
from orchestrator.pipeline.tasks import build_into, verify_again
from orchestrator.verify import verifier
from orchestrator.verify.runners.choice import RunnerChoice
from tests.support import describe_build

GAP = "nothing showed that a weight matters"


class Project:
    def __init__(self, out, target, choice):
        self.out, self.choice, self.store = out, choice, Store(out / "cache")
        build = describe_build(target, {"mm": {"m": 3, "n": 5, "k": 4}})
        self.request = BuildRequest.of(build)
        self.folder = out / build.id

    def build(self):
        return build_into(self.request, self.folder, self.choice, self.store)

    def verify(self, choice=None):
        record_verdict(self.store, verify_again(self.folder, choice or self.choice))
        return manifest.read(self.folder)

    def cached(self):
        return reuse(self.request, self.out, self.choice, self.store)


@pytest.fixture
def project(tmp_path, needs):
    needs("qemu-aarch64")
    return Project(tmp_path, "aarch64-neon", RunnerChoice("qemu"))


def leave_a_gap(monkeypatch):
    list_subjects = verifier.list_subjects

    def with_gaps(*arguments):
        symbols, subjects = list_subjects(*arguments)
        return symbols, [replace(each, gap=lambda: GAP) for each in subjects]

    monkeypatch.setattr(verifier, "list_subjects", with_gaps)


def test_a_run_that_cannot_vouch_ends_a_stored_passed(project, monkeypatch):
    project.build()
    assert project.cached().verification.status == "passed"
    leave_a_gap(monkeypatch)
    verdict = project.verify().kernels[0].verification
    assert (verdict.status, verdict.runner, verdict.reason) == ("not_run", "qemu", GAP)
    assert project.cached() is None


def test_such_a_verdict_is_cached_until_the_code_passes(project, monkeypatch):
    with monkeypatch.context() as patch:
        leave_a_gap(patch)
        built = project.build()
        assert built.verification.status == "not_run"
        project.verify()
    assert project.cached() == built
    assert project.verify().verification.status == "passed"
    assert project.cached() is None


def test_a_verification_that_runs_nothing_ends_nothing(project):
    built = project.build()
    assert project.verify(RunnerChoice("docker")) == built
    assert project.cached() == built


@pytest.mark.slow
def test_a_gap_counts_though_another_variant_cannot_be_run(tmp_path, needs, monkeypatch):
    needs("qemu-x86_64")
    project = Project(tmp_path, "x86_64-auto", RunnerChoice("qemu"))
    build_into(project.request, project.folder, None)
    leave_a_gap(monkeypatch)
    assert GAP in project.verify().verification.reason
