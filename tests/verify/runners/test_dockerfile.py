"""Builds the shipped Dockerfile, and verifies a build of each kind in its image.

The base image comes from this machine's apt mirror, so no registry is needed.
"""

import os
import platform
import re
import subprocess
from functools import partialmethod
from pathlib import Path

import pytest
from docker.models.images import ImageCollection

from orchestrator.verify.runners.docker import image
from tests.support import build_library
from tests.verify.runners.test_microcontrollers import assert_each_fault_is_named
from tests.verify.runners.test_runners import assert_corruption_is_caught
from tests.verify.tamper import verify

BASE = "orch-test:debootstrap"
SMALL = {"mm": {"m": 3, "n": 5, "k": 4}}
TARGETS = [
    *("x86_64-avx2", "x86_64-avx512", "x86_64-avx512vnni", "x86_64-auto", "armv7-neon"),
    *("aarch64-neon", "aarch64-sve256", "aarch64-auto", "riscv64-rvv"),
]
MICROCONTROLLERS = ["riscv32-imc", "cortex-m0plus", "cortex-m4", "cortex-m7", "cortex-m55"]


def as_root(*command):
    sudo = ["sudo", "--non-interactive"] if os.geteuid() else []
    return subprocess.check_output([*sudo, *map(str, command)])


def own_mirror(release):
    """The address from which apt gets this release, and its components there."""
    listing = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(COMPONENT)"]
    lines = subprocess.check_output([*listing, f"Release: {release}", "Identifier: Packages"])
    sources = [line.split() for line in lines.decode().splitlines()]
    assert sources, "apt has no lists of packages; run apt-get update"
    # Other vendors' repositories name the release too, but are listed after the system's own.
    address = sources[0][0]
    components = dict.fromkeys(component for each, component in sources if each == address)
    if address.startswith("mirror+file:"):  # A list of mirrors, as on GitHub's runners.
        address = Path(address.removeprefix("mirror+file:")).read_text().split()[0]
    return address, ",".join(components)


@pytest.fixture
def base_image(docker_engine, needs, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    needs("debootstrap")
    release, root = platform.freedesktop_os_release()["VERSION_CODENAME"], tmp_path / "root"
    address, components = own_mirror(release)
    try:
        flags = ("--variant=minbase", f"--components={components}")
        as_root("debootstrap", *flags, release, root, address)
        files = as_root("tar", "--create", "--exclude=*.deb", "--directory", root, ".")
    finally:
        as_root("rm", "-rf", "--one-file-system", root)
    docker_engine.api.import_image_from_data(files, *BASE.split(":"))
    yield BASE
    docker_engine.images.remove(BASE)


@pytest.fixture
def shipped_image(base_image, docker_engine, tmp_path, monkeypatch):
    """Makes the Dockerfile's image, with only its base changed, the default for every target."""
    text, count = re.subn(r"(?m)^FROM .*", f"FROM {base_image}", image.DOCKERFILE.read_text())
    assert count == 1
    (tmp_path / "Dockerfile").write_text(text)
    monkeypatch.setattr(image, "DOCKERFILE", tmp_path / "Dockerfile")
    monkeypatch.setattr(image, "_static_qemu", lambda *_: None)
    # The tests' engine has no network of its own.
    build = partialmethod(ImageCollection.build, network_mode="host")
    monkeypatch.setattr(ImageCollection, "build", build)
    yield
    if image.has_image(docker_engine, image.dockerfile_tag()):
        docker_engine.images.remove(image.dockerfile_tag())


@pytest.mark.slow
def test_one_image_verifies_every_kind_of_target(shipped_image, tmp_path):
    """One test for all, since each worker of pytest would build the image again."""
    for target in TARGETS:
        verdict = verify(*build_library(tmp_path, target, SMALL), "docker").verification
        assert (verdict.status, verdict.runner) == ("passed", "docker"), (target, verdict.reason)
    for target in MICROCONTROLLERS:
        assert_each_fault_is_named(tmp_path / "faults", "docker", target)
    assert_corruption_is_caught(tmp_path / "faults", "docker", "x86_64-avx512")
