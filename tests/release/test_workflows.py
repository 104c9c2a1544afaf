"""Replays the workflows' own scripts, each job in a checkout of its own."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from tests.release.project import contents

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"
SETUP = "../actions/setup/action.yml"


def jobs(workflow):
    document = yaml.safe_load((WORKFLOWS / workflow).read_bytes())
    return document.get("jobs") or {"action": document["runs"]}


def steps(workflow):
    return [step for job in jobs(workflow).values() for step in job.get("steps", [])]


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


@pytest.mark.parametrize("workflow", [SETUP, *sorted(path.name for path in WORKFLOWS.iterdir())])
def test_no_script_holds_an_expression(workflow):
    assert [step["run"] for step in steps(workflow) if "${{" in step.get("run", "")] == []


def test_the_required_check_fails_without_a_plan(tmp_path):
    package = jobs("build.yml")["package"]
    assert (package["if"], package["steps"][0]["id"]) == ("always()", "planned")
    replay("build.yml", "planned", tmp_path, PLAN="success")
    with pytest.raises(subprocess.CalledProcessError):
        replay("build.yml", "planned", tmp_path, PLAN="failure")


def test_the_baseline_is_uploaded_however_its_build_ended():
    *_, build, upload = jobs("build.yml")["baseline"]["steps"]
    assert build["continue-on-error"]
    assert "if" not in upload


def test_every_job_installs_the_versions_that_the_plan_did(tmp_path):
    output = tmp_path / "output"
    replay(SETUP, "record", tmp_path, GITHUB_OUTPUT=str(output))
    (line,) = output.read_text().splitlines()
    versions = line.removeprefix("versions=")
    assert f"ziglang=={version('ziglang')}" in versions.split()

    # In place of pip, a module that lists the constraints which it is given.
    (tmp_path / "pip.py").write_text(
        "import sys\n"
        "files = [a.partition('=')[2] for a in sys.argv if a.startswith('--constraint=')]\n"
        "open('given', 'w').write(' '.join(open(file).read() for file in files))"
    )
    (tmp_path / "my pins.txt").write_text("numpy<9")
    places = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str((WORKFLOWS / SETUP).parent)}
    places |= {"PYTHONPATH": str(tmp_path), "PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1"}
    replay(SETUP, "install", tmp_path, VERSIONS=versions, CONSTRAINTS="my pins.txt", **places)
    assert (tmp_path / "given").read_text().split() == [*versions.split(), "numpy<9"]

    setups = [
        step["with"] for step in steps("build.yml") if step.get("uses", "").endswith("/setup")
    ]
    assert setups[1:] == [{"versions": "${{ needs.plan.outputs.versions }}"}] * 3


def test_a_runners_name_stays_text_in_the_notes(tmp_path):
    build = {"archive": "a.zip", "verification": {"status": "passed", "runner": "[a](b)|\n# c"}}
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/release.json").write_text(json.dumps({"builds": [build]}))
    replay("release.yml", "notes", tmp_path)
    row = (tmp_path / "notes.md").read_text().splitlines()[-1]
    assert row == "| `a.zip` | passed | &#91;a&#93;&#40;b&#41;&#124;&#10;&#35; c |"


def test_every_job_checks_out_the_callers_large_files_and_submodules():
    checkouts = [s["with"] for s in steps("build.yml") if "actions/checkout" in s.get("uses", "")]
    callers = [(each["lfs"], each["submodules"]) for each in checkouts if "repository" not in each]
    assert callers == [("${{ inputs.lfs }}", "${{ inputs.submodules }}")] * len(jobs("build.yml"))


@pytest.mark.needs("bash", "python3")
def test_a_runners_own_python_becomes_the_jobs(tmp_path):
    places = {"RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(tmp_path / "path")}
    replay(SETUP, "own-python", tmp_path, shell="bash", **places)
    python = Path((tmp_path / "path").read_text().strip(), "python")
    assert str(tmp_path) in subprocess.check_output([python, "-m", "pip", "-V"], text=True)


# A release is the file `body` and the folder `assets`.
GH = """#!/usr/bin/env bash
set -e
case $2 in
view) cat body ;;
create) test ! -e body; cp "$5" body; mkdir assets; cp "${@:8}" assets ;;
upload) test "$3" = --; mkdir -p assets; ln "${@:5}" assets ;;
edit) cp "$4" body ;;
esac
"""


@pytest.mark.needs("bash")
@pytest.mark.parametrize("written", [None, "My own $(notes)"])
def test_a_release_is_published_whether_or_not_it_exists(tmp_path, written):
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    (tmp_path / "dist").mkdir()
    if written:
        (tmp_path / "body").write_text(written)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_REF_NAME": "v1"}
    (tmp_path / "notes.md").write_text("table")
    (tmp_path / "dist/a.zip").write_text("archive")
    replay("release.yml", "publish", tmp_path, "bash", SHELLOPTS="errexit", **variables)
    assert (tmp_path / "assets/a.zip").read_text() == "archive"
    lines = [line for line in (tmp_path / "body").read_text().splitlines() if line]
    assert lines == [*filter(None, [written]), "table"]
