import dataclasses
import json
import os
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

from orchestrator import manifest
from orchestrator.pipeline.cache import keys
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import BuildRequest, reuse
from orchestrator.pipeline.tasks import COMPILER, VERIFIER, build_into
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.identity import runner_identity
from tests.support import ORCH, dense_layers, describe_build, run_orch, write_programs

SPECS = {"mm": {"m": 4, "n": 4, "k": 4}}
TARGET = "aarch64-neon"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "cache")


def make(build, out, store, choice=None):
    wanted = BuildRequest.of(build)
    return wanted, build_into(wanted, out / build.id, choice, store)


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_the_key_follows_each_part_of_a_build():
    base = describe_build(TARGET, SPECS)
    others = [
        dataclasses.replace(base, version="2"),
        dataclasses.replace(base, target=dataclasses.replace(base.target, cpu="cortex-a72")),
        describe_build(TARGET, SPECS, {"fast_math": True}),
        describe_build(TARGET, SPECS, {"fast_math": False}),
        describe_build(TARGET, {"mm": SPECS["mm"] | {"beta": 1}}),
        describe_build(TARGET, SPECS, sweeps={"all": ["mm"]}),
    ]
    assert len({BuildRequest.of(each).key for each in [base, *others]}) == len(others) + 1
    assert BuildRequest.of(describe_build(TARGET, SPECS)).key == BuildRequest.of(base).key


def test_unequal_values_have_unequal_fingerprints():
    zeros = np.zeros(4, np.float32)
    values = [0.0, -0.0, 0, False, "0", ("a", "b"), ("ab",), zeros, zeros.reshape(2, 2)]
    values += [zeros.view(np.int32), zeros[:0], zeros[:1].reshape(()), {1: 2, 3: 4}, {3: 4, 1: 2}]
    assert len(set(map(keys.fingerprint, values))) == len(values)
    with pytest.raises(TypeError):
        keys.fingerprint(object())


def test_the_key_follows_orchs_own_files(tmp_path, monkeypatch):
    monkeypatch.setattr(keys.resources, "_PACKAGE", tmp_path)
    digests = set()
    for text in ("one", "two"):
        (tmp_path / "header.h.j2").write_text(text)
        digests.add(keys.orch_fingerprint.__wrapped__())
    assert len(digests) == 2


@pytest.mark.slow
def test_a_failure_outranks_a_kept_pass_until_the_code_has_run_again(tmp_path, store, monkeypatch):
    build, choice = describe_build(TARGET, SPECS), RunnerChoice("embedded")
    wanted, passed = make(build, tmp_path, store, choice)
    assert reuse(wanted, tmp_path, choice, store) == passed
    (tmp_path / build.id / "demo.h").write_text("")
    monkeypatch.setenv("ORCH_CACHE_DIR", str(store.folder))
    assert run_orch("verify", tmp_path / build.id).returncode == 1
    assert reuse(wanted, tmp_path, choice, store) is None
    make(build, tmp_path, store, choice)
    assert reuse(wanted, tmp_path, choice, store) == passed


def test_a_rebuild_touches_only_what_changed(tmp_path):
    build = describe_build(TARGET, SPECS)
    make(build, tmp_path, None)
    before = times(tmp_path / build.id)
    make(build, tmp_path, None)
    assert times(tmp_path / build.id) == before
    make(dataclasses.replace(build, version="2.0.0"), tmp_path, None)
    changed = {name for name, time in times(tmp_path / build.id).items() if time != before[name]}
    assert "demo.h" in changed
    assert not changed & {"demo.o", "libdemo.a"}


def test_any_damaged_entry_is_made_again(tmp_path, store):
    build = describe_build(TARGET, SPECS)
    wanted, made = make(build, tmp_path / "first", store)
    needed = [each for each in store.folder.iterdir() if not each.name.startswith(wanted.lineage)]
    for number, path in enumerate(sorted(needed)):
        whole, out = path.read_bytes(), tmp_path / str(number)
        path.write_bytes(whole[:-9] if number % 2 else whole[:-9] + b"0" * 9)
        assert reuse(wanted, out, None, store) is None
        assert make(build, out, store)[1] == made
        assert path.read_bytes() == whole
    (tmp_path / "first" / build.id / "libdemo.a").write_text("damaged")
    assert reuse(wanted, tmp_path / "first", None, store) == made
    assert manifest.changed_files(tmp_path / "first" / build.id, made) == []


def test_a_cache_that_cannot_be_written_fails_nothing(tmp_path):
    (tmp_path / "file").write_text("mine")
    store = Store(tmp_path / "file" / "cache")
    wanted, made = make(describe_build(TARGET, SPECS), tmp_path, store)
    store.trim()
    assert made.error is None
    assert reuse(wanted, tmp_path, None, store) is None


@pytest.mark.needs("qemu-aarch64")
def test_a_verdict_holds_for_its_runner_alone(tmp_path, store, monkeypatch, request):
    request.addfinalizer(runner_identity.cache_clear)
    build, qemu = describe_build(TARGET, SPECS), RunnerChoice("qemu")
    wanted, made = make(build, tmp_path, store, qemu)
    assert made.verification.status == "passed"
    assert reuse(wanted, tmp_path, qemu, store) == made
    assert reuse(wanted, tmp_path, RunnerChoice("embedded"), store) is None
    assert reuse(wanted, tmp_path, None, store).verification.status == "not_run"

    shutil.copy(shutil.which("qemu-aarch64"), tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    runner_identity.cache_clear()
    assert reuse(wanted, tmp_path, qemu, store) is None


@pytest.mark.parametrize(
    ("runner", "architecture", "program"),
    [
        ("bochs", "x86_64", "bochs"),
        ("bochs", "x86_64", "bochs-bin"),
        ("qemu", "arm", "qemu-system-arm"),
        ("native", "aarch64", "qemu-aarch64"),
    ],
)
def test_a_runner_changes_with_its_emulator(
    tmp_path, monkeypatch, needs, runner, architecture, program
):
    needs(program)
    identity = partial(runner_identity.__wrapped__, runner, architecture, RunnerChoice())
    before = identity()
    assert identity() == before
    shutil.copy(shutil.which(program), tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert identity() not in (before, None)


@pytest.mark.needs("qemu-aarch64")
def test_a_verdict_gives_way_to_a_better_runner(tmp_path, store, monkeypatch, request):
    request.addfinalizer(runner_identity.cache_clear)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        runner_identity.cache_clear()
        wanted, made = make(describe_build(TARGET, SPECS), tmp_path, store, RunnerChoice())
        if made.verification.runner == "native":
            pytest.skip("no runner is better than this CPU")
        assert reuse(wanted, tmp_path, RunnerChoice(), store) == made
    runner_identity.cache_clear()
    assert reuse(wanted, tmp_path, RunnerChoice(), store) is None


def test_that_no_runner_has_the_instructions_is_kept(tmp_path, store):
    qemu = RunnerChoice("qemu")
    wanted, made = make(describe_build("x86_64-avx512", SPECS), tmp_path, store, qemu)
    assert made.verification.status == "not_run"
    assert reuse(wanted, tmp_path, qemu, store) == made
    assert reuse(wanted, tmp_path, RunnerChoice(), store) is None


def test_that_no_engine_answered_is_not_kept(tmp_path, store):
    docker = RunnerChoice("docker")
    wanted, made = make(describe_build(TARGET, SPECS), tmp_path, store, docker)
    assert made.verification.status == "not_run"
    assert reuse(wanted, tmp_path, docker, store) is None


@pytest.mark.needs("qemu-aarch64")
def test_a_pass_by_the_users_command_is_not_kept(tmp_path, store):
    choice = RunnerChoice(command=("qemu-aarch64",))
    wanted, made = make(describe_build(TARGET, SPECS), tmp_path, store, choice)
    assert made.verification.status == "passed"
    assert reuse(wanted, tmp_path, choice, store) is None


def test_a_docker_verdict_follows_the_image(tmp_path, store, docker_engine, request):
    request.addfinalizer(runner_identity.cache_clear)
    make(describe_build(TARGET, SPECS), tmp_path, None, RunnerChoice("docker"))
    image = json.loads(runner_identity("docker", "aarch64", RunnerChoice("docker")))[-1][0]
    docker_engine.images.get(image).tag("orch-cache-test")
    request.addfinalizer(lambda: docker_engine.images.remove("orch-cache-test"))
    choice = RunnerChoice("docker", "orch-cache-test")
    wanted, made = make(describe_build(TARGET, SPECS), tmp_path, store, choice)
    assert reuse(wanted, tmp_path, choice, store) == made

    container = docker_engine.containers.create(image, ["qemu-aarch64"], network_mode="none")
    container.commit("orch-cache-test")
    container.remove()
    runner_identity.cache_clear()
    assert reuse(wanted, tmp_path, choice, store) is None


def test_the_least_recently_used_go_first_and_other_files_stay(tmp_path):
    store = Store(tmp_path, limit_bytes=2 * 4096)
    others = {"notes.txt", "a" * 64, "a.orch-file"}
    for name in others:
        (tmp_path / name).write_bytes(bytes(10_000))
    for age, letter in enumerate("abc"):
        store.write_record(letter * 64, letter)
        os.utime(tmp_path / f"{letter * 64}.orch-record", (age, age))
    store.read_record("a" * 64)
    store.trim()
    assert [store.read_record(letter * 64) for letter in "abc"] == ["a", None, "c"]
    cleaned = run_orch("cache", "clean", env={"ORCH_CACHE_DIR": str(tmp_path)})
    assert cleaned.returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == others


@pytest.mark.slow
def test_a_recipe_from_a_pipe_is_read_every_time(tmp_path):
    command = [*ORCH, "build", "/dev/stdin", "--target", TARGET, "--no-verify", "--json"]
    for m in (2, 3):
        recipe = f"name: demo\nkernels: {{mv: {{op: gemv, m: {m}, k: 1}}}}"
        printed = subprocess.check_output(command, input=recipe, text=True, cwd=tmp_path)
        assert json.loads(printed)["builds"][0]["kernels"][0]["spec"]["m"] == m


def test_an_unchanged_rebuild_compiles_and_verifies_nothing_and_new_weights_are_seen(tmp_path):
    recipe = write_programs(tmp_path, {"net": dense_layers([4, 4])})
    command = ("build", recipe, "--target", TARGET, "--out", tmp_path / "out", "--json")
    cold = run_orch(*command)
    before = times(tmp_path / "out")
    warm = run_orch(*command, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (warm.returncode, warm.stdout) == (0, cold.stdout)
    assert times(tmp_path / "out") == before
    imported = {line.rpartition("|")[2].strip() for line in warm.stderr.splitlines()}
    assert "orchestrator.manifest" in imported
    assert "1 build from the cache" in warm.stderr
    assert not imported & {COMPILER, VERIFIER, "multiprocessing", "jinja2", "lief", "capstone"}

    weights = tmp_path / "demo-net-0.npy"
    status = weights.stat()
    np.save(weights, np.load(weights) * 2)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    old, new = (json.loads(run.stdout)["builds"][0] for run in (cold, run_orch(*command)))
    assert old["files"]["libdemo.a"] != new["files"]["libdemo.a"]
    assert new["verification"]["status"] == "passed"


@pytest.mark.slow
def test_two_runs_share_a_cache_and_no_cache_leaves_it_alone(tmp_path):
    (tmp_path / "demo.yaml").write_text("kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}")
    command = [*ORCH, "build", "demo.yaml", "--target", TARGET, "--no-verify", "--json", "--out"]
    alone = subprocess.check_output([*command, "alone", "--no-cache"], cwd=tmp_path)
    assert not os.path.lexists(run_orch("cache", "dir").stdout.strip())
    runs = [subprocess.Popen([*command, out], cwd=tmp_path, stdout=subprocess.PIPE) for out in "ab"]
    assert [run.communicate()[0] for run in runs] == [alone, alone]
    assert subprocess.check_output([*command, "c"], cwd=tmp_path) == alone
    assert times(tmp_path / "c").keys() == times(tmp_path / "alone").keys()
