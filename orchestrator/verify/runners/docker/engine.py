"""Creates, runs and removes the container, and turns the engine's failures into messages."""

import contextlib
import math
import secrets
import tarfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import docker
from docker.errors import APIError, ImageLoadError
from docker.models.containers import Container
from docker.types import Ulimit

from orchestrator.errors import OrchError, naming
from orchestrator.verify.runners.base import Job, UnavailableError
from orchestrator.verify.runners.docker.image import (
    dockerfile_tag,
    has_image,
    image_tag,
    provide_image,
)
from orchestrator.verify.runners.launch import Launch, program_names
from orchestrator.verify.runners.process import last_line, out_of_time

LABEL = "orch.verification"
_NOBODY = "65534:65534"
_FOLDER = "orch"
_EMULATOR_BYTES = 512 << 20
_MAX_PROCESSES = 16
_ABANDONED_SECONDS = 600
"""A container still not started after this long was left by a run that was killed."""


def check(image: str | None) -> None:
    with _engine() as client:
        if image and not has_image(client, image):
            raise UnavailableError(f"the engine has no image {image!r}; pull or build it first")


def image_ids(architecture: str, image: str | None) -> list[str | None]:
    """Of the user's image, or else of those that orch has made for the architecture's targets."""
    with _engine() as client:
        if image:
            return [client.images.get(image).id]
        tags = dict.fromkeys((image_tag(client, f"qemu-{architecture}"), dockerfile_tag()))
        return [client.images.get(tag).id for tag in tags if has_image(client, tag)]


def run(launch: Launch, job: Job, image: str | None) -> tuple[str, list[str]]:
    """Returns the driver's exit message, and the engine's warnings, such as of an ignored limit."""
    names, archive = program_names(launch.program), _pack(launch, job)
    refusals = []
    with _engine() as client:
        image = image or provide_image(client, launch.program)
        for name in names:
            attempt = replace(launch, program=name)
            with _container(client, image, attempt, job) as (container, warnings):
                with archive.open("rb") as files:
                    container.put_archive("/", files)
                try:
                    return _start_and_follow(client, container, job), warnings
                except APIError as error:
                    # Engines word "no such program" differently, so try the next on any error.
                    refusals.append(error.explanation)
    failure = f"start neither {' nor '.join(names)}" if names[1:] else f"not start {names[0]}"
    raise UnavailableError(
        f"the engine could {failure} in {image!r}, which this target needs: {refusals[0]}"
    )


@contextlib.contextmanager
def _engine() -> Iterator[docker.DockerClient]:
    """A client whose failures become UnavailableError.

    It catches every exception, because the SDK passes on whatever its transports raise: sockets,
    requests, paramiko or pywin32.
    """
    try:
        client = docker.from_env()
    except Exception as error:
        raise UnavailableError(
            f"no engine answers ({_root_cause(error)}); install and start Docker, or choose an "
            "engine that you may use with DOCKER_HOST or a Docker context"
        ) from error
    try:
        yield client
    except (OrchError, MemoryError):
        raise
    except APIError as error:
        raise UnavailableError(f"the engine refused: {error.explanation}") from error
    except ImageLoadError as error:
        raise UnavailableError(f"the engine cannot load the image: {error}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:  # A local file failed, not the engine.
            raise
        raise UnavailableError(_explain_loss(client, error)) from error
    finally:
        client.close()


def _explain_loss(client: docker.DockerClient, error: Exception) -> str:
    try:
        client.ping()
    except Exception:
        return "the engine stopped answering; start it again, then run `orch verify`"
    # An engine that cannot store an upload hangs up, and its answer is lost.
    return (
        f"the engine is running, but broke off a request ({_root_cause(error)}); "
        "its disk may be full, which `docker system df` shows"
    )


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)


def _pack(launch: Launch, job: Job) -> Path:
    """A tar of the emulator's files. A remote or rootless engine could not mount them."""

    def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode, member.uid, member.gid = 0o555, 0, 0
        return member

    path = job.driver.with_name("job.tar")
    with tarfile.open(path, "w") as archive:
        for file in launch.files:
            archive.add(file, f"{_FOLDER}/{file.name}", filter=for_anyone)
    return path


@contextlib.contextmanager
def _container(
    client: docker.DockerClient, image: str, launch: Launch, job: Job
) -> Iterator[tuple[Container, list[str]]]:
    # Named beforehand, so that it is found even if Ctrl-C comes before the engine's answer.
    name = f"orch-{secrets.token_hex(8)}"
    try:
        warnings = _create(client, name, image, launch, job)
        _remove_abandoned(client, name)
        yield client.containers.get(name), warnings
    finally:
        # The engine answers with an error if it is already removing the container, or has.
        with contextlib.suppress(APIError):
            client.api.remove_container(name, force=True, v=True)
        with contextlib.suppress(APIError):
            client.api.wait(name, condition="removed", timeout=client.api.timeout)


def _remove_abandoned(client: docker.DockerClient, newest: str) -> None:
    """Removes containers that a killed run created but never started, which auto-remove misses."""
    waiting = client.api.containers(all=True, filters={"label": LABEL, "status": "created"})
    # By the engine's clock, which need not agree with this machine's.
    now = next((each["Created"] for each in waiting if f"/{newest}" in each["Names"]), 0)
    for each in waiting:
        if now - each["Created"] > _ABANDONED_SECONDS:
            with contextlib.suppress(APIError):
                client.api.remove_container(each["Id"], v=True)


def _create(
    client: docker.DockerClient, name: str, image: str, launch: Launch, job: Job
) -> list[str]:
    """Creates the container, and returns the engine's warnings.

    If orch is killed, the driver's timers or the CPU limit still end it, and the engine then
    removes the container.
    """
    memory, seconds = _EMULATOR_BYTES + launch.memory_bytes, math.ceil(job.deadline_seconds)
    limits = client.api.create_host_config(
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
    created = client.api.create_container(
        image,
        list(launch.arguments),
        name=name,
        entrypoint=[*launch.wrapper, launch.program],
        working_dir=f"/{_FOLDER}",
        labels=[LABEL],
        user=_NOBODY,
        host_config=limits,
    )
    return list(created.get("Warnings") or ())


def _start_and_follow(client: docker.DockerClient, container: Container, job: Job) -> str:
    """Starts the container, copies its output to `job.results`, and returns its exit message."""
    output = container.attach(stream=True, demux=True)
    errors: Future[bytes] = Future()

    def copy() -> None:
        stderr = b""
        try:
            with job.results.open("ab", buffering=0) as results:
                for out, error in output:
                    with naming(job.results):
                        results.write(out or b"")
                    stderr = (stderr + (error or b""))[-4096:]
            errors.set_result(stderr)
        except Exception as error:
            errors.set_exception(error)

    container.start()
    # The stream has no timeout of its own. Removing the container ends it, and the thread.
    job.results.write_bytes(b"")
    threading.Thread(target=copy, daemon=True).start()
    try:
        stderr = errors.result(job.deadline_seconds)
    except TimeoutError:
        return out_of_time(job)
    client.ping()  # The stream also ends if the engine dies, which must not blame the code.
    return last_line(stderr) or "the container was killed, or the connection to it was lost"
