"""What must work on every host. The macOS and Windows jobs of CI run this file."""

import pytest

from orchestrator.verify.host import HostSystem, this_architecture, this_system
from tests.support import run_orch
from tests.verify.hosts.faults import assert_each_fault_is_named
from tests.verify.hosts.session import assert_a_project_is_built_and_packaged

pytestmark = pytest.mark.slow


@pytest.fixture
def own_target():
    architecture = this_architecture()
    if this_system() is HostSystem.LINUX:
        return {"x86_64": "x86_64-sse2", "aarch64": "aarch64-neon"}[architecture]
    return f"{architecture}-{this_system().lower()}"


def test_each_fault_is_named(tmp_path, own_target):
    assert assert_each_fault_is_named(tmp_path, own_target).note is None


def test_a_project_is_built_and_packaged(tmp_path, own_target):
    assert_a_project_is_built_and_packaged(run_orch, tmp_path, own_target)
