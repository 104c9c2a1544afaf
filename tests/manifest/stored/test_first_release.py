"""What users stored with orch 0.1.0 still opens whole."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.manifest.stored.project import unpack
from tests.release.project import contents, edit_manifest, succeed

BUILDS = ["old/cortex-m4/default", "old/x86_64-sse2/default"]


@pytest.fixture(autouse=True)
def _in_the_stored_project(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(tmp_path))


def verdicts(printed):
    return {
        build["id"]: [
            each["verification"]["status"]
            for each in (build, *build["kernels"], *build["programs"])
        ]
        for build in json.loads(printed)["builds"]
    }


@pytest.mark.slow
def test_its_builds_pass_again():
    for build in BUILDS:
        # Otherwise the stored verdict would stand even if nothing ran.
        edit_manifest(Path("build", build), verification={"status": "not_run"})
    printed = succeed("verify", "--require-verified", "--json").stdout
    assert verdicts(printed) == {build: ["passed"] * 8 for build in BUILDS}
    succeed("package")


@pytest.mark.slow
def test_its_builds_are_reported():
    table = succeed("report", "--baseline", "build").stdout
    assert "2 builds, 10 kernels, 4 programs: 2 passed" in table
    assert "No changes from the baseline." in table
    assert "| sq_2x2x2 |" in succeed("report", "--format", "markdown").stdout
    assert "old_mm" in succeed("disasm", f"build/{BUILDS[0]}", "mm").stdout


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--recipe", "recipes/old.yaml"], marks=pytest.mark.slow)]
)
def test_its_builds_are_packaged_beside_their_recipe(flags):
    assert succeed("package", *flags).stderr == ""
    entries = json.loads(Path("dist/release.json").read_text())["builds"]
    assert [(e["id"], e["verification"]["status"]) for e in entries] == [
        (build, "passed") for build in BUILDS
    ]
    assert set(contents(Path("dist"), "*.gz")) == {each["archive"] for each in entries}
    for entry in entries:
        with tarfile.open(Path("dist", entry["archive"])) as archive:
            stem = entry["archive"].removesuffix(".tar.gz")
            library = archive.extractfile(f"{stem}/lib/libold.a").read()
        assert library == Path("build", entry["id"], "libold.a").read_bytes()


@pytest.mark.slow
def test_its_release_stays_beside_the_next():
    before = contents(Path("dist"))
    recipe = Path("recipes/old.yaml")
    recipe.write_text("version: 1.1.0\ntargets: x86_64-sse2\nkernels: {v: {op: gemv, m: 1, k: 1}}")
    succeed("build", "--all-targets", "--out", "next")
    succeed("package", "next")
    after = contents(Path("dist"))
    earlier, later = json.loads(after["release.json"])["builds"]
    assert ([earlier], later["version"]) == (json.loads(before["release.json"])["builds"], "1.1.0")
    assert after[earlier["archive"]] == before[earlier["archive"]]
    assert after["SHA256SUMS"].startswith(before["SHA256SUMS"])
