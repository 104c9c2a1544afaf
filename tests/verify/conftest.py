import pytest

from orchestrator.target import catalog
from orchestrator.verify.runners.qemu import qemu_program


@pytest.fixture
def use_runner(request, needs, needs_cpu):
    """Skips unless this machine has what the runner needs for the target."""

    def use(runner, target):
        if runner == "native":
            # The other systems' targets have the CPU of this one.
            needs_cpu("x86_64-avx2" if target in ("x86_64-macos", "x86_64-windows") else target)
        elif runner == "qemu":
            needs(qemu_program(catalog.load(target)))
        elif runner == "bochs":
            needs("bochs")
        elif runner == "docker":
            request.getfixturevalue("docker_engine")

    return use
