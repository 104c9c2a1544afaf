"""The universal macOS library, as Apple's file format and real linkers see it."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from orchestrator.manifest import find_builds, read
from orchestrator.report.baseline import read_baseline
from tests.release.project import contents, edit_manifest, succeed
from tests.support import run_orch

RECIPE = """\
version: 1.2.0
targets:
  - aarch64-ios
  - aarch64-macos
  - x86_64-macos
  - {name: old-intel, base: x86_64-macos, cpu: nehalem}
kernels: {mm: {op: gemm, m: 2, n: 2, k: 2}}
"""
STEM = "demo-1.2.0-universal-macos-default"
SLICES = {"x86_64": "demo/old-intel/default", "arm64": "demo/aarch64-macos/default"}
MAIN = '#include "demo.h"\nint main(void) { static float x[12]; demo_mm(x, x + 4, x + 8); }'

pytestmark = pytest.mark.needs("qemu-aarch64")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macs")
    (folder / "recipes").mkdir()
    (folder / "recipes/demo.yaml").write_text(RECIPE)
    (folder / "LICENSE").write_text("Use it.")
    succeed("build", "--all-targets", "--require-verified", cwd=folder)
    (folder / "said").write_text(succeed("package", cwd=folder).stderr)
    subprocess.run(["tar", "-xf", f"dist/{STEM}.tar.gz"], cwd=folder, check=True)
    return folder


def index_of(project):
    return json.loads((project / "dist/release.json").read_text())


@pytest.mark.needs("llvm-lipo-19")
def test_it_is_what_lipo_makes_of_the_verified_libraries(released, tmp_path):
    thin = [released / "build" / build_id / "libdemo.a" for build_id in SLICES.values()]
    subprocess.run(["llvm-lipo-19", "-create", *thin, "-output", tmp_path / "fat.a"], check=True)
    assert (released / STEM / "lib/libdemo.a").read_bytes() == (tmp_path / "fat.a").read_bytes()
    assert "and not demo/x86_64-macos/default" in (released / "said").read_text()


def test_it_is_listed_apart_from_the_builds(released):
    index = index_of(released)
    (entry,) = index["universal"]
    digest = hashlib.sha256((released / "dist" / entry["archive"]).read_bytes()).hexdigest()
    assert f"{digest}  {STEM}.tar.gz\n" in (released / "dist/SHA256SUMS").read_text()
    assert (entry["sha256"], entry["slices"]) == (digest, list(SLICES.values()))
    assert (entry["verification"]["status"], len(index["builds"])) == ("passed", 4)
    with tarfile.open(released / "dist" / entry["archive"]) as archive:
        names = {name.removeprefix(f"{STEM}/") for name in archive.getnames()}
    assert {"LICENSE", "include/demo.h", "share/demo/old-intel/kernels.json"} <= names


def test_a_baseline_passes_over_it_in_silence(released, tmp_path):
    builds = [read(folder) for folder in find_builds(released / "build")]
    archives = [shutil.copy(path, tmp_path) for path in (released / "dist").glob("*.gz")]
    assert len(archives) == 5
    for paths in ([released / "dist"], [tmp_path], list(tmp_path.iterdir())):
        compared = read_baseline(paths).compare(builds, [])
        assert compared == ([], ["Compared with demo 1.2.0, in 4 archives."])


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_program_for_either_mac_links(released, tmp_path, architecture):
    (tmp_path / "main.c").write_text(MAIN)
    compiler = [sys.executable, "-m", "ziglang", "cc", f"--target={architecture}-macos"]
    package = [f"-I{released / STEM}/include", released / STEM / "lib/libdemo.a"]
    subprocess.run([*compiler, "main.c", *package, "-o", "app"], cwd=tmp_path, check=True)
    assert b"_demo_mm\0" in (tmp_path / "app").read_bytes()


@pytest.mark.needs("cmake", "make")
def test_cmake_finds_it_for_a_mac(released, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app NONE)\n"
        "set(CMAKE_SYSTEM_NAME Darwin)\nset(CMAKE_SIZEOF_VOID_P 8)\n"
        "find_package(demo 1.2 REQUIRED)\n"
    )
    subprocess.run(
        ["cmake", f"-DCMAKE_PREFIX_PATH={released / STEM}", "."], cwd=tmp_path, check=True
    )


def test_its_verdict_is_its_worse_slice_s_and_its_bytes_are_the_same(released, project):
    not_run = {"status": "not_run", "reason": "no such CPU"}
    edit_manifest(project / "build" / SLICES["arm64"], verification=not_run)
    succeed("package", "--allow-unverified", SLICES["arm64"], cwd=project)
    verdict = index_of(project)["universal"][0]["verification"]
    assert (verdict["status"], verdict["reason"]) == ("not_run", f"{SLICES['arm64']}: no such CPU")
    assert contents(project / "dist", "*.gz") == contents(released / "dist", "*.gz")


def test_ios_is_no_slice_and_an_earlier_universal_library_goes(released, project):
    shutil.copytree(released / "dist", project / "dist")
    said = succeed("package", "--skip", "*/aarch64-macos/*", cwd=project).stderr
    assert f"removed dist/{STEM}.tar.gz" in said
    assert (index_of(project)["universal"], contents(project / "dist", "*universal*")) == ([], {})


def test_a_target_of_its_name_is_not_overwritten(project):
    edit_manifest(project / "build/demo/aarch64-ios/default", id="demo/universal-macos/default")
    finished = run_orch("package", "--no-recipe", cwd=project)
    assert (finished.returncode, "would share the archive" in finished.stderr) == (1, True)
