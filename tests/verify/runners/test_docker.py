"""The docker runner, against a real engine."""

import os
import secrets
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
from docker.errors import ImageLoadError
from docker.models.containers import Container
from requests.adapters import HTTPAdapter

from orchestrator import manifest as manifests
from orchestrator.verify.driver import batches
from orchestrator.verify.runners.docker import engine, image
from tests.support import ORCH, build_library, wait_until
from tests.verify import tamper
from tests.verify.tamper import verify

SMALL = {"mm": {"m": 3, "n": 5, "k": 4}}


@pytest.fixture
def started(docker_engine, monkeypatch):
    """The containers that orch starts. None may be left afterwards."""
    containers, start = [], Container.start
    monkeypatch.setattr(Container, "start", lambda self: (containers.append(self), start(self)))
    yield containers
    assert not {container.id for container in containers} & existing(docker_engine)


def existing(client, **filters):
    return {each["Id"] for each in client.api.containers(all=True, filters=filters)}


def make_image(client, name, files):
    image.import_image(client, name, files)
    return name


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86_64-avx2", "armv7-neon"])
def test_the_container_is_confined_and_removed(tmp_path, started, target):
    verdict = verify(*build_library(tmp_path, target, SMALL), "docker").verification
    assert (verdict.status, verdict.runner) == ("passed", "docker")
    [container] = started
    limits = container.attrs["HostConfig"]
    assert (limits["NetworkMode"], limits["CapDrop"]) == ("none", ["ALL"])
    assert limits["SecurityOpt"] == ["no-new-privileges"]
    assert {"cpu", "core"} == {limit["Name"] for limit in limits["Ulimits"]}
    assert 0 < limits["Memory"] < 2**30
    assert 0 < limits["PidsLimit"] < 100
    assert container.attrs["Config"]["User"] == "65534:65534"
    assert not container.attrs["Mounts"]


@pytest.mark.slow
def test_the_deadline_removes_a_container_that_runs_on(tmp_path, started, monkeypatch):
    folder, manifest = build_library(tmp_path, "aarch64-neon", SMALL)
    manifest = tamper.overwrite(folder, manifest, {"mm": tamper.JUMP_TO_SELF})
    monkeypatch.setattr(batches, "_SECONDS_FOR_ANY_CASE", 600)
    monkeypatch.setattr(batches, "_BUSY_MACHINE_FACTOR", 0)
    monkeypatch.setattr(batches, "_SECONDS_TO_START", 1)
    verdict = verify(folder, manifest, "docker").verification
    assert verdict.status != "passed"
    assert started


@pytest.mark.slow
def test_the_container_ends_by_itself_if_orch_is_killed(tmp_path, docker_engine):
    qemu = Path(shutil.which("qemu-aarch64-static")).read_bytes()
    name = make_image(
        docker_engine, "orch-test:killed", {"usr/bin/qemu-aarch64": qemu, "mark": b""}
    )
    specs = {f"k{k}": {"m": 3, "n": 5, "k": k} for k in (2, 3)}
    folder, manifest = build_library(tmp_path, "aarch64-neon", specs)
    manifest = tamper.overwrite(folder, manifest, dict.fromkeys(specs, tamper.JUMP_TO_SELF))
    (folder / manifests.FILE_NAME).write_text(manifest.model_dump_json())

    command = [*ORCH, "verify", folder, "--runner", "docker", "--image", name]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as orch:
        try:
            wait_until(lambda: existing(docker_engine, ancestor=name, status="running"))
        finally:
            os.killpg(orch.pid, 9)
    wait_until(lambda: not existing(docker_engine, ancestor=name))


@pytest.mark.slow
def test_an_image_of_the_users(tmp_path, docker_engine, started):
    build = build_library(tmp_path, "aarch64-neon", SMALL)
    files = {"usr/bin/qemu-aarch64-static": Path(shutil.which("qemu-aarch64-static")).read_bytes()}
    good = make_image(docker_engine, "orch-test:static", files)
    empty = make_image(docker_engine, "orch-test:empty", {"note": b"no emulator"})

    assert verify(*build, "docker", good).verification.status == "passed"
    assert started[-1].attrs["Config"]["Image"] == good
    for name, words in [(empty, "neither qemu-aarch64 nor"), ("orch-test:absent", "pull or build")]:
        verdict = verify(*build, "docker", name).verification
        assert verdict.status == "not_run"
        assert words in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "emulator"),
    [("x86_64-avx512", "bochs"), ("cortex-m55", "qemu-system-arm"), ("cortex-m4", "python3")],
)
def test_an_image_without_the_targets_emulator_gives_no_verdict(
    tmp_path, docker_engine, target, emulator
):
    only_qemu = image.provide_image(docker_engine, "qemu-x86_64")
    verdict = verify(*build_library(tmp_path, target, SMALL), "docker", only_qemu).verification
    assert verdict.status == "not_run"
    assert f"could not start {emulator} in {only_qemu!r}" in verdict.reason


@pytest.mark.slow
def test_the_image_is_imported_once_from_the_hosts_static_qemu(docker_engine, monkeypatch):
    name = f"orch-test:{secrets.token_hex(4)}"
    monkeypatch.setattr(image, "image_tag", lambda *_: name)
    first = docker_engine.images.get(image.provide_image(docker_engine, "qemu-aarch64"))
    again = docker_engine.images.get(image.provide_image(docker_engine, "qemu-aarch64"))
    assert again.id == first.id
    assert first.attrs["Config"]["Env"] == ["PATH=/usr/bin"]
    assert first.attrs["Size"] == Path(shutil.which("qemu-aarch64-static")).stat().st_size
    first.remove()


@pytest.mark.slow
def test_an_image_that_the_engine_cannot_import_gives_no_verdict(
    tmp_path, docker_engine, monkeypatch
):
    monkeypatch.setattr(image, "image_tag", lambda *_: "orch-test:truncated")
    truncated = image._tar({"usr/bin/qemu-aarch64": bytes(4096)})[:1000]
    monkeypatch.setattr(image, "_tar", lambda _: truncated)
    verdict = verify(*build_library(tmp_path, "aarch64-neon", SMALL), "docker").verification
    assert verdict.status == "not_run"
    assert "unexpected EOF" in verdict.reason


def test_a_failure_that_the_engine_reports_in_its_progress_is_raised():
    client = Mock()
    client.api.import_image_from_data.return_value = '{"status": "x"}\r\n{"error": "no space"}\r\n'
    with pytest.raises(ImageLoadError, match="no space"):
        image.import_image(client, "orch-test:full", {})


@pytest.mark.slow
@pytest.mark.parametrize(("step", "words"), [("USER 65534", None), ("RUN absent", "--image")])
def test_without_a_static_qemu_the_dockerfile_is_built(
    tmp_path, docker_engine, monkeypatch, step, words
):
    # The shipped file needs a registry, so this one starts from an image that is already here.
    base = image.provide_image(docker_engine, "qemu-aarch64")
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\n{step}\n")
    monkeypatch.setattr(image, "DOCKERFILE", tmp_path / "Dockerfile")
    monkeypatch.setenv("PATH", str(tmp_path))
    verdict = verify(*build_library(tmp_path, "aarch64-neon", SMALL), "docker").verification
    assert verdict.status == ("not_run" if words else "passed")
    assert words is None or words in verdict.reason


def test_without_an_engine_nothing_is_run(tmp_path):
    verdict = verify(*build_library(tmp_path, "aarch64-neon", SMALL), "docker").verification
    assert verdict.status == "not_run"
    assert "DOCKER_HOST" in verdict.reason


@pytest.mark.slow
def test_a_container_that_a_killed_run_never_started_is_removed(
    tmp_path, docker_engine, monkeypatch
):
    name = image.provide_image(docker_engine, "qemu-aarch64")
    create = partial(docker_engine.containers.create, name, ["qemu-aarch64"], network_mode="none")
    abandoned, users = create(labels=[engine.LABEL]), create()
    build = build_library(tmp_path, "aarch64-neon", SMALL)
    verify(*build, "docker")
    assert abandoned.id in existing(docker_engine)
    monkeypatch.setattr(engine, "_ABANDONED_SECONDS", 0)
    time.sleep(1)  # The engine counts whole seconds.
    assert verify(*build, "docker").verification.status == "passed"
    assert abandoned.id not in existing(docker_engine)
    users.remove()


@pytest.mark.slow
def test_an_engine_that_is_lost_in_mid_run_gives_no_verdict(tmp_path, docker_engine, monkeypatch):
    """The engine is shared, so only the link to its socket goes, and the container is killed."""
    if not (host := os.environ["DOCKER_HOST"]).startswith("unix://"):
        pytest.skip("the engine has no socket to link to")
    link, start, send = tmp_path / "s", Container.start, HTTPAdapter.send
    link.symlink_to(host.removeprefix("unix://"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{link}")

    def send_afresh(adapter, *arguments, **keywords):
        adapter.close()
        return send(adapter, *arguments, **keywords)

    def start_and_vanish(container):
        start(container)
        container.kill()
        link.unlink()
        monkeypatch.setattr(HTTPAdapter, "send", send_afresh)

    monkeypatch.setattr(Container, "start", start_and_vanish)
    folder, manifest = build_library(tmp_path, "aarch64-neon", SMALL)
    manifest = tamper.overwrite(folder, manifest, {"mm": tamper.JUMP_TO_SELF})
    verdict = verify(folder, manifest, "docker").verification
    assert verdict.status == "not_run"
    assert "stopped answering" in verdict.reason
