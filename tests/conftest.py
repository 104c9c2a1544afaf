"""Keeps tests away from the user's cache and Docker engine, and says what a test needs.

@pytest.mark.slow                        left out of `make test`; `.ci/run` runs it
@pytest.mark.needs("qemu-aarch64")       programs on the PATH
needs("aarch64-linux-gnu-gcc")           the same, as a fixture
needs_cpu("x86_64-avx2")                 a CPU that runs this target; for AVX-512, Bochs will do
docker_engine                            the engine that ORCH_TEST_DOCKER_HOST names
windows_python                           the python.exe that ORCH_TEST_WINDOWS_PYTHON names
"""

import os
import shutil

import pytest

pytest_plugins = ["tests.codegen.targets", "tests.codegen.dispatch.builds"]


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): skips without them, or fails in CI")
    config.addinivalue_line("markers", "slow: left out of `make test` unless it is given SLOW=1")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        _require(*mark.args)


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip a test for that", pytrace=False)
    pytest.skip(reason)


def _require(*programs):
    for program in programs:
        if not shutil.which(program):
            _missing(f"{program} is not installed")


@pytest.fixture(scope="session")
def needs():
    return _require


@pytest.fixture(scope="session")
def needs_cpu():
    """The one skip that CI allows."""
    from orchestrator.target import catalog
    from orchestrator.verify.runners.native import runs_natively
    from tests.bochs import is_for_bochs

    def require(target_name):
        if is_for_bochs(target_name):
            _require("bochs")
            target_name = "x86_64-sse2"  # Some tests compile with this machine's `cc`.
        if not runs_natively(catalog.load(target_name)):
            pytest.skip(f"this CPU cannot run {target_name}")

    return require


def _isolate(patch, folder):
    patch.setenv("DOCKER_HOST", f"unix://{folder}/no-engine.sock")
    patch.setenv("ORCH_CACHE_DIR", str(folder / "cache"))
    for name in ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        patch.delenv(name, raising=False)


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("session"))
        yield


@pytest.fixture(autouse=True)
def _isolated_test(monkeypatch, tmp_path_factory):
    _isolate(monkeypatch, tmp_path_factory.mktemp("test"))


@pytest.fixture(scope="session")
def windows_python():
    if not (path := os.environ.get("ORCH_TEST_WINDOWS_PYTHON")):
        _missing("ORCH_TEST_WINDOWS_PYTHON names no python.exe")
    return path


@pytest.fixture(scope="session")
def _docker_client():
    import docker

    if not (host := os.environ.get("ORCH_TEST_DOCKER_HOST")):
        _missing("ORCH_TEST_DOCKER_HOST names no Docker engine")
    # With these the image is made offline, and no test pulls from a registry.
    _require(*(f"qemu-{each}-static" for each in ("x86_64", "aarch64", "arm", "riscv64")))
    client = docker.DockerClient(host)
    yield client
    client.close()


@pytest.fixture
def docker_engine(_docker_client, _isolated_test, monkeypatch):
    """A client for the tests' engine, which DOCKER_HOST names during this test."""
    monkeypatch.setenv("DOCKER_HOST", os.environ["ORCH_TEST_DOCKER_HOST"])
    return _docker_client
