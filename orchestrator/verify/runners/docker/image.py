"""Provides the docker runner's image, which holds emulators and nothing from any build.

The Dockerfile's image has them all. Where a static QEMU of the host's is all that a target needs,
an image of only that file is used, since making it takes a second and no network.
"""

import hashlib
import io
import json
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.credentials.errors import StoreError
from docker.errors import APIError, BuildError, ImageLoadError, NotFound
from filelock import FileLock

from orchestrator.verify.runners.base import UnavailableError
from orchestrator.verify.runners.launch import is_user_mode_qemu

DOCKERFILE = Path(__file__).with_name("Dockerfile")
_ELF_MACHINES = {"amd64": 62, "arm64": 183, "arm": 40}


def image_tag(client: DockerClient, program: str) -> str:
    """The tag of the image that has this emulator."""
    qemu = _static_qemu(program, client.version()["Arch"])
    return _tag("orch-qemu", qemu) if qemu else dockerfile_tag()


def dockerfile_tag() -> str:
    return _tag("orch-emulators", DOCKERFILE.read_bytes())


def _tag(repository: str, source: bytes) -> str:
    """From a hash of the image's source, so that it is made once and is never stale."""
    return f"{repository}:{hashlib.sha256(source).hexdigest()[:16]}"


def provide_image(client: DockerClient, program: str) -> str:
    """Returns the image's tag, after making the image if the engine lacks it."""
    if has_image(client, tag := image_tag(client, program)):
        return tag
    # The workers of a run share this folder, so one makes the image while the others wait.
    lock = Path(tempfile.gettempdir(), f"{tag.replace(':', '-')}.lock")
    try:
        with FileLock(lock):
            if not has_image(client, tag):
                _make_image(client, tag, program)
    except (APIError, ImageLoadError):
        # Another run, perhaps on another machine, may have got there first.
        if not has_image(client, tag):
            raise
    finally:
        with suppress(OSError):
            lock.unlink()
    return tag


def _make_image(client: DockerClient, tag: str, name: str) -> None:
    if qemu := _static_qemu(name, client.version()["Arch"]):
        import_image(client, tag, {f"usr/bin/{name}": qemu})
        return
    advice = "name an image with --image"
    if is_user_mode_qemu(name):
        advice = f"install qemu-user-static, or {advice}"
    try:
        client.images.build(fileobj=io.BytesIO(DOCKERFILE.read_bytes()), tag=tag, forcerm=True)
    except BuildError as error:
        raise UnavailableError(
            f"cannot build the image ({str(error).strip()}); {advice}"
        ) from error
    except StoreError as error:
        raise UnavailableError(
            f"cannot build the image ({error}); mend credsStore or credHelpers in Docker's "
            f"config.json, or {advice}"
        ) from error


def has_image(client: DockerClient, name: str) -> bool:
    try:
        client.images.get(name)
    except NotFound:
        return False
    return True


def _static_qemu(name: str, engine: str) -> bytes | None:
    """The host's static QEMU, if it has one that runs on the engine's architecture."""
    if not is_user_mode_qemu(name) or not (path := shutil.which(f"{name}-static")):
        return None
    program = Path(path).read_bytes()
    machine = int.from_bytes(program[18:20], "little")  # e_machine in the ELF header
    return program if machine == _ELF_MACHINES.get(engine) else None


def import_image(client: DockerClient, name: str, files: Mapping[str, bytes]) -> None:
    """Makes an image whose file system holds only these files, as `docker import` does."""
    repository, _, tag = name.rpartition(":")
    progress = client.api.import_image_from_data(
        _tar(files), repository, tag, changes=["ENV PATH=/usr/bin"]
    )
    # Once the engine has begun to answer, it reports a failure in the text and not in the status.
    for message in map(json.loads, progress.splitlines()):
        if "error" in message:
            raise ImageLoadError(message["error"])


def _tar(files: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o555
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()
