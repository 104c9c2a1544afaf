"""All that is said to the Docker engine about containers."""

import contextlib
import math
import secrets
import tarfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

import docker
from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.types import Ulimit

from orchestrator.verify.runners.base import Job, UnavailableError
from orchestrator.verify.runners.cpus import qemu_cpu
from orchestrator.verify.runners.image import has_image, provide_image
from orchestrator.verify.runners.process import last_line, out_of_time

LABEL = "orch.verification"
_NOBODY = "65534:65534"
_QEMU_BYTES = 512 << 20
_MAX_PROCESSES = 16
_ABANDONED_SECONDS = 600
"""Far longer than it takes to copy the files into a new container."""


def check(image: str | None) -> None:
    with _engine() as client:
        if image and not has_image(client, image):
            raise UnavailableError(f"the engine has no image {image!r}; pull or build it first")


def run(job: Job, image: str | None) -> str:
    qemu = f"qemu-{job.target.architecture}"
    with _engine() as client:
        image = image or provide_image(client, job.target.architecture)
        archive = _pack(job)
        for program in (qemu, f"{qemu}-static"):
            with _container(client, image, program, job) as container:
                with archive.open("rb") as files:
                    container.put_archive("/", files)
                try:
                    return _start_and_follow(client, container, job)
                except APIError as error:
                    if "executable file not found" not in str(error):
                        raise
    raise UnavailableError(f"the image {image!r} has neither {qemu} nor {qemu}-static on its PATH")


@contextlib.contextmanager
def _engine() -> Iterator[docker.DockerClient]:
    try:
        client = docker.from_env()
    except DockerException as error:
        raise UnavailableError(
            "no engine answers; install and start Docker, or set DOCKER_HOST to one you may use"
        ) from error
    try:
        yield client
    except APIError as error:
        raise UnavailableError(f"the engine refused: {error.explanation}") from error
    except (DockerException, OSError) as error:
        raise UnavailableError(
            "the engine stopped answering; start it again, then run `orch verify`"
        ) from error
    finally:
        client.close()


def _pack(job: Job) -> Path:
    """Files are copied in, because a remote or rootless engine cannot mount them."""

    def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode, member.uid, member.gid = 0o555, 0, 0
        return member

    path = job.driver.with_name("job.tar")
    with tarfile.open(path, "w") as archive:
        archive.add(job.driver, "orch-driver", filter=for_anyone)
        archive.add(job.cases, "orch-cases", filter=for_anyone)
    return path


@contextlib.contextmanager
def _container(client: docker.DockerClient, image: str, qemu: str, job: Job) -> Iterator[Container]:
    # Named beforehand, so that it is found even if Ctrl-C comes before the engine's answer.
    name = f"orch-{secrets.token_hex(8)}"
    try:
        container = _create(client, name, image, qemu, job)
        _remove_abandoned(client, name)
        yield container
    finally:
        # The engine answers with an error if it is already removing the container, or has.
        with contextlib.suppress(APIError):
            client.api.remove_container(name, force=True, v=True)
        with contextlib.suppress(APIError):
            client.api.wait(name, condition="removed", timeout=client.api.timeout)


def _remove_abandoned(client: docker.DockerClient, newest: str) -> None:
    """A container whose run was killed before it started never ends, and so is never removed."""
    waiting = client.api.containers(all=True, filters={"label": LABEL, "status": "created"})
    # By the engine's clock, which need not agree with this machine's.
    now = next((each["Created"] for each in waiting if f"/{newest}" in each["Names"]), 0)
    for each in waiting:
        if now - each["Created"] > _ABANDONED_SECONDS:
            with contextlib.suppress(APIError):
                client.api.remove_container(each["Id"], v=True)


def _create(client: docker.DockerClient, name: str, image: str, qemu: str, job: Job) -> Container:
    """If orch is killed, the driver still ends, by its timers or at the CPU limit, and the
    engine then removes the container."""
    memory, seconds = _QEMU_BYTES + 2 * job.case_bytes, math.ceil(job.deadline_seconds)
    return client.containers.create(
        image,
        ["-cpu", qemu_cpu(job.target), "/orch-driver", "/orch-cases"],
        name=name,
        entrypoint=[qemu],
        labels=[LABEL],
        user=_NOBODY,
        network_mode="none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=memory,
        memswap_limit=memory,
        pids_limit=_MAX_PROCESSES,
        ulimits=[
            Ulimit(name="cpu", soft=seconds, hard=seconds),
            Ulimit(name="core", soft=0, hard=0),
        ],
        log_config=docker.types.LogConfig(type="none"),
        auto_remove=True,
    )


def _start_and_follow(client: docker.DockerClient, container: Container, job: Job) -> str:
    output = container.attach(stream=True, demux=True)
    errors: Future[bytes] = Future()

    def copy() -> None:
        said = b""
        try:
            with job.results.open("ab", buffering=0) as results:
                for out, error in output:
                    results.write(out or b"")
                    said = (said + (error or b""))[-4096:]
            errors.set_result(said)
        except Exception as error:
            errors.set_exception(error)

    container.start()
    # The stream has no timeout of its own. Removing the container ends it, and the thread.
    job.results.write_bytes(b"")
    threading.Thread(target=copy, daemon=True).start()
    try:
        said = errors.result(job.deadline_seconds)
    except TimeoutError:
        return out_of_time(job)
    client.ping()  # an engine that dies ends the stream too, and that is no verdict
    return last_line(said) or "the container ended without a word"
