"""Replays the workflows' own scripts, each job in a checkout of its own.

actionlint and zizmor check the YAML. The few tests here that only read it check rules that span
several jobs, which no linter knows.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from orchestrator import __version__
from tests.release.project import ARM, contents, succeed

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"
SETUP = "../actions/setup/action.yml"
PUBLISH = "../actions/publish/action.yml"
DEFAULTS = {"RECIPES": "my recipes\n", "CHECK_TAG": "true", "GITHUB_REF_TYPE": "branch"}
DEFAULTS |= dict.fromkeys(("SKIP", "RUNS_ON", "ALLOW_UNVERIFIED", "LICENSES"), "")


def jobs(workflow):
    document = yaml.safe_load((WORKFLOWS / workflow).read_bytes())
    return document.get("jobs") or {"action": document["runs"]}


def steps(workflow):
    return [step for job in jobs(workflow).values() for step in job.get("steps", [])]


def replay(workflow, step_id, folder, shell=sys.executable, **variables):
    """Runs the script of the step with this id or name. `variables` stand in for its `env`."""
    (script,) = [s["run"] for s in steps(workflow) if step_id in (s.get("id"), s.get("name"))]
    assert "${{" not in script, "GitHub would run other text than this test does"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | DEFAULTS | variables
    command = [shell, "-ec" if shell == "bash" else "-c", script]
    subprocess.run(command, cwd=folder, env=environment, umask=0o077, check=True)


@pytest.fixture
def checkout(released, tmp_path):
    return lambda job: (
        shutil.copytree(released / "my recipes", tmp_path / job / "my recipes").parent
    )


@pytest.mark.slow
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
    replay("build.yml", "package", gathering, TZ="Asia/Tokyo")

    dist = gathering / "orch.work/dist"
    assert contents(dist, "*.gz") == contents(released / "dist", "*.gz") != {}
    replay(PUBLISH, "check", gathering, shell="bash")
    replay(PUBLISH, "notes", gathering)
    notes = (gathering / "orch.work/notes.md").read_text()
    assert notes.count(".tar.gz` | passed | embedded |") == 4


def test_a_job_installs_its_row_s_emulators(tmp_path):
    (sudo := tmp_path / "sudo").write_text('#!/bin/sh\necho "$@" >>asked\n')
    sudo.chmod(0o755)
    install = partial(replay, "build.yml", "Install the emulators", tmp_path, PATH=str(tmp_path))
    install(PACKAGES="[]")
    assert not (tmp_path / "asked").exists()
    install(PACKAGES='["bochs", "bochs-term"]')
    assert (tmp_path / "asked").read_text().endswith("recommends bochs bochs-term\n")


def test_the_required_check_is_never_skipped_and_waits_for_every_job():
    """GitHub counts a skipped check as passed."""
    others = jobs("build.yml")
    check = others.pop("package")
    assert (check["if"], set(check["needs"])) == ("always()", set(others))


def test_the_required_check_fails_without_a_plan(tmp_path):
    replay("build.yml", "planned", tmp_path, PLAN="success")
    with pytest.raises(subprocess.CalledProcessError):
        replay("build.yml", "planned", tmp_path, PLAN="failure")


@pytest.mark.slow
def test_the_summary_compares_with_what_the_base_branch_could_build(released, checkout, tmp_path):
    base, gathering = checkout("baseline"), checkout("package")
    recipe = base / "my recipes/demo.yaml"
    recipe.write_text(recipe.read_text().replace("k: 2", "k: 3"))
    (base / "orch.work/baseline/demo").mkdir(parents=True)
    (base / "orch.work/baseline/demo/aarch64-neon").write_text("This file fails two builds.")
    with pytest.raises(subprocess.CalledProcessError):
        replay("build.yml", "Build the base branch", base)
    [step] = [each for each in steps("build.yml") if each.get("name") == "Build the base branch"]
    assert step["continue-on-error"], "otherwise the job would end here, and upload nothing"

    def summarise():
        page = tmp_path / "summary.md"
        page.write_text("")
        replay("build.yml", "summary", gathering, GITHUB_STEP_SUMMARY=str(page))
        return page.read_text()

    shutil.copytree(released / "build", gathering / "orch.work/build")
    alone = summarise()
    assert ("4 passed" in alone, "baseline" in alone) == (True, False)
    for path in base.glob("orch.work/baseline/**/manifest.json"):
        downloaded = gathering / path.relative_to(base)
        downloaded.parent.mkdir(parents=True)
        shutil.copy(path, downloaded)
    compared = summarise()
    assert "| demo/x86_64-sse2/speed | mm | changed |" in compared
    assert "| demo/aarch64-neon/speed | (library) | added |" in compared


def test_the_setup_action_installs_the_versions_that_it_recorded(tmp_path):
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


@pytest.mark.parametrize("name", [name for name in jobs("build.yml") if name != "plan"])
def test_every_job_gets_the_same_files_and_tools_as_the_plan(name):
    def inputs(job, action):
        """Of the job's first step that uses `action`."""
        steps = jobs("build.yml")[job]["steps"]
        return next(step["with"] for step in steps if action in step.get("uses", ""))

    assert inputs(name, "actions/checkout").items() >= inputs("plan", "actions/checkout").items()
    assert "needs.plan.outputs.versions" in inputs(name, "actions/setup")["versions"]


def test_every_input_is_used():
    text = (WORKFLOWS / "build.yml").read_text()
    declared = yaml.load(text, yaml.BaseLoader)["on"]["workflow_call"]["inputs"]
    assert set(re.findall(r"\binputs\.([\w-]+)", text)) == set(declared)


@pytest.mark.slow
@pytest.mark.needs("bash", "python3")
def test_a_runners_own_python_becomes_the_jobs(tmp_path):
    places = {"RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(tmp_path / "path")}
    replay(SETUP, "own-python", tmp_path, shell="bash", **places)
    python = Path((tmp_path / "path").read_text().strip(), "python")
    assert str(tmp_path) in subprocess.check_output([python, "-m", "pip", "-V"], text=True)


def test_the_plan_stops_a_tag_that_is_not_the_version(checkout, tmp_path):
    output = tmp_path / "output"
    plan = partial(replay, "build.yml", "plan", checkout("plan"), GITHUB_OUTPUT=str(output))
    with pytest.raises(subprocess.CalledProcessError):
        plan(GITHUB_REF_TYPE="tag", GITHUB_REF_NAME="v1.3.0")
    assert not output.exists()
    plan(GITHUB_REF_TYPE="tag", GITHUB_REF_NAME="v1.3.0", CHECK_TAG="false")
    assert output.exists()


@pytest.mark.slow
def test_skip_and_licenses_reach_every_job(released, checkout, tmp_path):
    job, output = checkout("job"), tmp_path / "output"
    run = partial(replay, "build.yml", folder=job, SKIP="*/aarch64-*/*\n*/size\n")
    run("plan", GITHUB_OUTPUT=str(output), GITHUB_REF_TYPE="tag", GITHUB_REF_NAME="v1.2.0")
    (row,) = json.loads(output.read_text().removeprefix("matrix="))["include"]
    run("build", ARGS=json.dumps(row["args"]))
    (job / "my terms").write_text("Use it.")
    run("package", LICENSES="my terms\n")
    (archive,) = job.glob("orch.work/dist/*.gz")
    with tarfile.open(archive) as opened:
        assert "demo-1.2.0-x86_64-sse2-speed/my terms" in opened.getnames()
    run("Build the base branch")
    assert len(list(job.glob("orch.work/baseline/**/manifest.json"))) == 1
    run("Build the base branch", SKIP="*/only-in-the-pull-request/*")
    assert len(list(job.glob("orch.work/baseline/**/manifest.json"))) == 4


@pytest.fixture
def github(tmp_path, monkeypatch):
    """The folder in which the stand-in for `gh` keeps releases. See gh.py."""
    (tmp_path / "bin").mkdir()
    (gh := tmp_path / "bin/gh").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("gh.py")}" "$@"\n'
    )
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RELEASES", str(releases := tmp_path / "releases"))
    releases.mkdir()
    return releases


@pytest.mark.slow
def test_a_tag_s_summary_compares_with_the_last_release(released, checkout, github, tmp_path):
    job, page = checkout("package"), tmp_path / "summary.md"
    shutil.copytree(released / "build", job / "orch.work/build")

    def summarise():
        page.write_text("")
        replay("build.yml", "summary", job, GITHUB_STEP_SUMMARY=str(page))
        return page.read_text()

    download = partial(replay, "build.yml", "last-release", job, GITHUB_REF_NAME="v1.2.0")
    shutil.copytree(released / "dist", github / "v1.2.0/assets")
    download()
    first = summarise()
    assert ("4 passed" in first, "baseline" in first) == (True, False)

    (github / "v1.1.1/assets").mkdir(parents=True)
    for tag, mark in {"v1.1.2": "draft", "v1.1.3-rc1": "prerelease"}.items():
        shutil.copytree(released / "dist", github / tag / "assets")
        (github / tag / mark).touch()
    last = github / "v1.1.0/assets"
    succeed("package", "--skip", ARM, "--out", last, cwd=released)
    download()
    assert f"| {ARM} | (library) | added |" in summarise()

    for archive in job.glob("orch.work/baseline/*.gz"):
        archive.write_bytes(b"cut short")
    assert summarise() == first
    [step] = [each for each in steps("build.yml") if each.get("id") == "last-release"]
    assert step["continue-on-error"], "otherwise a failed download would stop the release"


@pytest.fixture
def dist(tmp_path):
    (folder := tmp_path / "orch.work/dist").mkdir(parents=True)
    return folder


def test_the_notes_list_every_archive_and_a_runners_name_stays_text(dist, tmp_path):
    build = {"archive": "a.zip", "verification": {"status": "passed", "runner": "[a](b)|\n# c"}}
    universal = {"archive": "u.tar.gz", "verification": {"status": "not_run", "runner": None}}
    (dist / "release.json").write_text(json.dumps({"builds": [build], "universal": [universal]}))
    replay(PUBLISH, "notes", tmp_path)
    assert (dist.parent / "notes.md").read_text().splitlines()[2:] == [
        "| `a.zip` | passed | &#91;a&#93;&#40;b&#41;&#124;&#10;&#35; c |",
        "| `u.tar.gz` | not_run | none |",
    ]


@pytest.mark.needs("bash")
@pytest.mark.parametrize(
    ("tag", "written"), [("v1.0", None), ("v1.0-rc1", None), ("v1.0", "My own $(notes)")]
)
def test_a_release_is_published_whether_or_not_it_exists(github, dist, tmp_path, tag, written):
    if written:
        (github / tag / "assets").mkdir(parents=True)
        (github / tag / "body").write_text(written)
    (dist.parent / "notes.md").write_text("table")
    (dist / "a.zip").write_text("archive")
    replay(PUBLISH, "publish", tmp_path, "bash", GITHUB_REF_NAME=tag)
    assert contents(github / tag / "assets") == {"a.zip": b"archive"}
    lines = [line for line in (github / tag / "body").read_text().splitlines() if line]
    assert lines == [*filter(None, [written]), "table"]
    assert (github / tag / "prerelease").exists() == tag.endswith("rc1")


@pytest.mark.slow
@pytest.mark.needs("bash")
def test_orch_s_wheel_joins_the_archives_and_their_checksums(released, tmp_path):
    source = tmp_path / "source"
    left_out = shutil.ignore_patterns(".*", "build", "dist", "tests", "__pycache__")
    shutil.copytree(WORKFLOWS.parents[1], source, ignore=left_out)
    # To pip, 0 means that the flag --no-build-isolation is given.
    replay("release.yml", "wheel", source, "bash", PIP_NO_INDEX="1", PIP_NO_BUILD_ISOLATION="0")
    dist = shutil.copytree(released / "dist", tmp_path / "orch.work/dist")
    (source / "dist").rename(tmp_path / "orch.work/extra")
    replay(PUBLISH, "extra", tmp_path, "bash")
    replay(PUBLISH, "check", tmp_path, "bash")
    assert f"  orch-{__version__}-py3-none-any.whl\n" in (dist / "SHA256SUMS").read_text()
    with pytest.raises(subprocess.CalledProcessError):
        replay(PUBLISH, "extra", tmp_path, "bash")


def test_orch_s_tag_must_be_its_version():
    check = partial(replay, "release.yml", "version", WORKFLOWS.parents[1])
    check(GITHUB_REF_NAME=f"v{__version__}")
    with pytest.raises(subprocess.CalledProcessError):
        check(GITHUB_REF_NAME=f"v{__version__}1")


def test_orch_builds_and_publishes_nothing_before_its_tests_pass():
    release = jobs("release.yml")
    assert release["test"] == {"needs": "version", "uses": "./.github/workflows/ci.yml"}
    assert release["build"]["needs"] == release["wheel"]["needs"] == "test"
    assert release["publish"]["needs"] == ["build", "wheel"]
    assert not any("if" in job for job in release.values())
