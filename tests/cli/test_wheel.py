import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.needs("bochs", "qemu-aarch64", "qemu-riscv64", "qemu-system-arm")
def test_an_installed_wheel_builds_the_starter_recipes(tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    project.mkdir()
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", site, CHECKOUT], check=True
    )

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=project, env=environment, text=True)

    catalog = run(sys.executable, "-c", "from orchestrator.resources import *; print(TARGETS)")
    assert Path(catalog.strip()).is_relative_to(site)
    run(site / "bin/orch", "init", "--github")
    assert len(list(project.glob(".github/workflows/*.yml"))) == 2
    builds = json.loads(run(site / "bin/orch", "build", "--all-targets", "--json"))["builds"]
    verdicts = {(each["target"]["name"], each["verification"]["status"]) for each in builds}
    assert {status for _, status in verdicts} == {"passed"}, verdicts
    assert {name for name, _ in verdicts} >= {p.stem for p in Path(catalog.strip()).glob("*.yaml")}
