"""Replays the workflows' own scripts, each job in a checkout of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.release.project import contents

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"


def steps(workflow):
    jobs = yaml.safe_load((WORKFLOWS / workflow).read_bytes())["jobs"]
    return [step for job in jobs.values() for step in job.get("steps", [])]


def replay(workflow, step_id, folder, shell=sys.executable, **variables):
    (script,) = [step["run"] for step in steps(workflow) if step.get("id") == step_id]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RECIPES": "my recipes\n"} | variables
    subprocess.run([shell, "-c", script], cwd=folder, env=environment, umask=0o077, check=True)


@pytest.fixture
def checkout(released, tmp_path):
    return lambda job: (
        shutil.copytree(released / "my recipes", tmp_path / job / "my recipes").parent
    )


def test_rows_built_apart_give_the_archives_of_one_run(released, checkout, tmp_path):
    output = tmp_path / "output"
    replay("build.yml", "plan", checkout("plan"), GITHUB_OUTPUT=str(output), RUNS_ON="x86*=big\n")
    rows = json.loads(output.read_text().removeprefix("matrix="))["include"]
    assert [row["runs_on"] for row in rows] == ["big", "ubuntu-24.04-arm"]

    gathering = checkout("package")
    for seed, row in enumerate(rows):
        job, arguments = checkout(row["name"]), [*row["args"], "--runner=embedded", "--jobs=1"]
        replay("build.yml", "build", job, ARGS=json.dumps(arguments), PYTHONHASHSEED=str(seed))
        shutil.copytree(job / "orch.work/build", gathering / "orch.work/build", dirs_exist_ok=True)
    replay("build.yml", "package", gathering, ALLOW_UNVERIFIED="", TZ="Asia/Tokyo")

    dist = (gathering / "orch.work/dist").rename(gathering / "dist")
    assert contents(dist, "*.gz") == contents(released / "dist", "*.gz") != {}
    replay("release.yml", "check", gathering, shell="bash")
    replay("release.yml", "notes", gathering)
    assert (gathering / "notes.md").read_text().count(".tar.gz` | passed | embedded |") == 4


@pytest.mark.parametrize("workflow", sorted(path.name for path in WORKFLOWS.iterdir()))
def test_no_script_holds_an_expression(workflow):
    assert [step["run"] for step in steps(workflow) if "${{" in step.get("run", "")] == []
