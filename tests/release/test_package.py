import errno
import hashlib
import json
import shutil
import tarfile
import zipfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp

import pytest

from orchestrator import manifest
from orchestrator.errors import OrchError, UsageError
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select
from orchestrator.release.contents import archive_files
from orchestrator.release.folder import write_release
from orchestrator.release.index import Index
from orchestrator.release.validate import validate_release
from tests.release.project import ARM, RECIPE, contents, edit_manifest, succeed
from tests.support import dense_layers, describe_build, run_orch, write_programs

STEM = "demo-1.2.0-aarch64-neon-speed"
FILES = [
    "include/demo.h",
    "include/demo.hpp",
    "lib/cmake/demo/demoConfig.cmake",
    "lib/cmake/demo/demoConfigVersion.cmake",
    "lib/libdemo.a",
    "lib/pkgconfig/demo.pc",
    "share/demo/kernels.json",
]
NOT_RUN = {"status": "not_run", "reason": "no such CPU"}
MM = {"mm": {"m": 1, "n": 1, "k": 1}}
BUILD, DIST = Path("build"), Path("dist")


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)


def release(*roots, allow=()):
    write_release(validate_release(roots or [BUILD], allow, []), DIST)
    return Index.model_validate_json((DIST / "release.json").read_bytes())


def refusal(*roots, recipe=None):
    with pytest.raises(OrchError) as caught:
        validate_release(roots or [BUILD], [], load_recipes([recipe]) if recipe else [])
    return str(caught.value)


def fill_the_disk_at(patch, name):
    move = Path.replace

    def fail(source, destination):
        if source.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return move(source, destination)

    patch.setattr(Path, "replace", fail)


def test_what_a_release_holds(released):
    dist = released / DIST
    with tarfile.open(dist / f"{STEM}.tar.gz") as archive:
        assert [m.name for m in archive if m.isfile()] == [f"{STEM}/{name}" for name in FILES]
        library = archive.extractfile(f"{STEM}/lib/libdemo.a").read()
        description = archive.extractfile(f"{STEM}/share/demo/kernels.json").read()
    assert library == (BUILD / ARM / "libdemo.a").read_bytes()
    assert json.loads(description)["kernels"][0]["symbol"] == "demo_mm"
    assert b"passed" not in description
    sums = {n: hashlib.sha256(data).hexdigest() for n, data in contents(dist, "*.gz").items()}
    assert len(sums) == 4
    assert set(contents(dist)) == {*sums, "SHA256SUMS", "release.json"}
    assert (dist / "SHA256SUMS").read_text() == "".join(f"{sums[n]}  {n}\n" for n in sorted(sums))
    builds = json.loads((dist / "release.json").read_text())["builds"]
    assert {each["archive"]: each["sha256"] for each in builds} == sums
    assert {each["verification"]["status"] for each in builds} == {"passed"}
    assert builds[0]["tools"]["ziglang"] == version("ziglang")


def test_tool_versions_are_those_of_the_build():
    edit_manifest(BUILD / ARM, tools={"llvm": "1.0"})
    assert {each.id: each.tools for each in release().builds}[ARM] == {"llvm": "1.0"}


def test_windows_gets_a_zip():
    build = manifest.read(BUILD / ARM)
    target = build.target.model_dump() | {"triple": "aarch64-pc-windows-msvc"}
    shutil.copy(BUILD / ARM / "libdemo.a", BUILD / ARM / "demo.lib")
    files = build.files | {"demo.lib": build.files["libdemo.a"]}
    edit_manifest(BUILD / ARM, target=target, files=files)
    release(BUILD / ARM)
    with zipfile.ZipFile(DIST / f"{STEM}.zip") as archive:
        names = sorted(name.replace("libdemo.a", "demo.lib") for name in FILES)
        assert archive.namelist() == [f"{STEM}/{name}" for name in names]
        assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_a_refusal_gives_every_reason_and_writes_nothing():
    (BUILD / ARM / "libdemo.a").write_bytes(b"other")
    edit_manifest(BUILD / "demo/x86_64-sse2/size", verification={"status": "failed", "reason": "x"})
    edit_manifest(BUILD / "demo/x86_64-sse2/speed", verification=NOT_RUN)
    shutil.rmtree(BUILD / "demo/aarch64-neon/size")
    finished = run_orch("package", "--recipe", "my recipes", "--allow-unverified", "*/size")
    assert (finished.returncode, finished.stdout, DIST.exists()) == (1, "", False)
    assert "changed since the build: libdemo.a" in finished.stderr
    assert "x86_64-sse2/size failed: x" in finished.stderr
    assert "--allow-unverified demo/x86_64-sse2/speed" in finished.stderr
    assert "demo/aarch64-neon/size is missing" in finished.stderr


def test_an_allowed_build_ships_openly_in_the_same_archive(released):
    edit_manifest(BUILD / ARM, verification=NOT_RUN)
    finished = succeed("package", "--allow-unverified", "*/aarch64-*/*")
    assert f"{ARM} is packaged, but is not_run: no such CPU" in finished.stderr
    builds = json.loads((DIST / "release.json").read_text())["builds"]
    assert [each["id"] for each in builds if each["verification"]["status"] == "not_run"] == [ARM]
    assert contents(DIST, "*.gz") == contents(released / DIST, "*.gz")


def test_duplicates_merge_only_when_they_agree():
    copy = shutil.copytree(BUILD / ARM, Path("copy"))
    edit_manifest(copy, verification=NOT_RUN)
    assert release(copy, BUILD) == release(BUILD, copy) == release(BUILD)
    edit_manifest(copy, verification={"status": "failed", "reason": "wrong there"})
    assert "wrong there" in refusal(BUILD, copy)
    (copy / "demo.h").write_text("other")
    files = manifest.read(copy).files | {"demo.h": manifest.digest(copy / "demo.h")}
    edit_manifest(copy, verification=NOT_RUN, files=files)
    assert f"{ARM} differs between" in refusal(BUILD, copy)


def test_a_library_that_the_manifest_does_not_hash_is_refused():
    edit_manifest(BUILD / ARM, files={})
    assert "demo.h, libdemo.a" in refusal()


def test_two_builds_never_share_an_archive():
    edit_manifest(BUILD / "demo/aarch64-neon/size", id="demo/aarch64/neon-Speed")
    assert "would share the archive" in refusal()


@pytest.mark.parametrize("text", ["../../1", '1")\nmessage("', "${HOME}", "1\n", ""])
def test_a_version_stays_a_version(text):
    edit_manifest(BUILD / ARM, version=text)
    assert "is not a valid manifest (expected a version" in refusal()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", aarch64-neon]", "]", f"{ARM} is not a build of"),
        ("1.2.0", "1.3.0", "in its version"),
        ("k: 2", "k: 3", "in its kernels"),
        ("twice:", "again:", "in its programs"),
        ("op: add", "op: mul", "in its programs"),
        ("shape: [4]", "shape: [5]", "in its programs"),
        ("speed: {}", "speed: {fast_math: true}", "and options"),
        ("aarch64-neon", "{name: aarch64-neon, base: aarch64-neon, cpu: cortex-a72}", "its target"),
    ],
)
def test_builds_must_be_those_of_the_recipe(old, new, message):
    recipe = Path("demo.yaml")
    recipe.write_text(RECIPE.replace(old, new))
    assert message in refusal(recipe=recipe)


@pytest.mark.slow
def test_a_left_over_build_is_noticed_without_the_recipe():
    Path("demo.yaml").write_text(RECIPE.replace(", aarch64-neon]", "]"))
    succeed("build", "demo.yaml", "--only", "demo/x86_64-sse2/size")
    assert f"the recipe had no {ARM} when demo/x86_64-sse2/size was built" in refusal()
    Path("demo.yaml").write_text(RECIPE.replace("1.2.0", "1.1.0"))
    succeed("build", "demo.yaml", "--only", ARM, "--no-verify")
    assert f"{ARM} is 1.1.0" in refusal()


def test_other_weights_are_refused_and_no_reference_ships(tmp_path):
    def recipe(seed):
        programs = {"net": dense_layers([2, 2], seed=seed)}
        return write_programs(tmp_path, programs, targets=["x86_64-sse2", "aarch64-neon"])

    out = tmp_path / "out"
    for seed, target in enumerate(["aarch64-neon", "x86_64-sse2"]):
        (loaded,) = load_recipes([recipe(seed)])
        (build,) = select([loaded], Selection(targets=(target,)), lambda _: True)
        make_build(build, out / target)
    assert "have different programs or weights" in refusal(out)
    stale = [line for line in refusal(out, recipe=recipe(1)).splitlines() if "programs" in line]
    assert [line.split()[0] for line in stale] == ["demo/aarch64-neon/default"]
    (found,) = validate_release([out / "x86_64-sse2"], ["*"], [])
    assert (found.folder / "reference").is_dir()
    assert sorted(archive_files(found)) == FILES


@pytest.mark.parametrize("recipe", [None, Path("my recipes/demo.yaml")])
def test_an_option_set_has_one_header(recipe):
    (BUILD / ARM / "demo.hpp").write_text("class Other;")
    files = manifest.read(BUILD / ARM).files
    edit_manifest(
        BUILD / ARM, files=files | {"demo.hpp": manifest.digest(BUILD / ARM / "demo.hpp")}
    )
    assert f"{ARM} and demo/x86_64-sse2/speed have different headers" in refusal(recipe=recipe)


def test_absent_builds_unmatched_globs_and_mixed_tools_are_mentioned():
    (BUILD / ARM / "manifest.json").unlink()
    edit_manifest(BUILD / "demo/x86_64-sse2/size", tools={"numpy": "1.0"})
    said = succeed("package", "--allow-unverified", "typo*", "--allow-unverified", "*").stderr
    no_recipe, absent, tools, glob = said.splitlines()
    assert "the builds of demo may be stale" in no_recipe
    assert f"{ARM} is not packaged" in absent
    assert "different versions of numpy: 1.0, " in tools
    assert "'typo*' matches no build" in glob


def test_only_its_own_files_are_replaced():
    release()
    (DIST / "notes.txt").write_text("mine")
    (DIST / "demo-1.2.0-x86_64-sse2-size.tar.gz").write_text("mine too")
    before = contents(DIST)
    with pytest.raises(UsageError, match=r"sse2-size\.tar\.gz, which orch did not write"):
        release()
    assert contents(DIST) == before
    release(BUILD / ARM)
    mine = {"notes.txt", "demo-1.2.0-x86_64-sse2-size.tar.gz"}
    assert set(contents(DIST)) == {*mine, f"{STEM}.tar.gz", "SHA256SUMS", "release.json"}


@pytest.mark.parametrize("name", ["release.json", "SHA256SUMS"])
def test_another_tools_index_is_kept(name):
    DIST.mkdir()
    (DIST / name).write_text("{}")
    with pytest.raises(UsageError, match=name):
        release()
    assert contents(DIST) == {name: b"{}"}


@pytest.mark.parametrize("failing", [f"{STEM}.tar.gz", "SHA256SUMS", "release.json"])
def test_a_release_cut_short_has_no_index_and_is_repaired(failing, monkeypatch):
    release(BUILD / "demo/x86_64-sse2")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_the_disk_at(patch, failing)
        release()
    assert not (DIST / "release.json").exists()
    release(BUILD / ARM)
    assert set(contents(DIST)) == {f"{STEM}.tar.gz", "SHA256SUMS", "release.json"}


@pytest.mark.slow
def test_a_build_that_no_recipe_vouches_for_is_named():
    warning = "the builds of demo may be stale: recipes/ has no such recipe"
    assert warning in succeed("package", BUILD / ARM).stderr
    assert warning not in succeed("package", BUILD / ARM, "--no-recipe").stderr
    Path("recipes").mkdir()
    Path("recipes/other.yaml").write_text(RECIPE)
    assert warning in succeed("package", BUILD / ARM).stderr


def other_build(name, version):
    build = replace(describe_build("x86_64-sse2", MM, name=name), version=version)
    folder = Path(mkdtemp(dir="."))
    make_build(build, folder)
    return folder


def test_other_versions_and_recipes_stay_in_the_release(monkeypatch):
    first = release().builds
    archives = contents(DIST, "*.gz")
    release(other_build("extra", "1.2.0"), allow=["*"])
    later = other_build("demo", "1.3.0")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_the_disk_at(patch, "SHA256SUMS")
        release(later, allow=["*"])
    index = release(later, allow=["*"])
    assert [each for each in index.builds if each.release == ("demo", "1.2.0")] == first
    assert archives.items() < contents(DIST, "*.gz").items()
    sums = {f"{manifest.digest(path)}  {path.name}" for path in DIST.glob("*.gz")}
    assert set((DIST / "SHA256SUMS").read_text().splitlines()) == sums
    assert (len(sums), len(contents(DIST))) == (6, 8)

    (DIST / "extra-1.2.0-x86_64-sse2-default.tar.gz").unlink()
    said = succeed("package", BUILD / ARM).stderr
    assert said.count("its version was packaged again without it") == 3
    assert [each.version for each in release(BUILD / ARM).builds] == ["1.2.0", "1.3.0"]


def test_another_versions_archive_is_not_overwritten():
    release(other_build("demo", "1.0-rc"), allow=["*"])
    before = contents(DIST)
    with pytest.raises(UsageError, match=r"holds version 1\.0-rc"):
        release(other_build("demo", "1.0-RC"), allow=["*"])
    assert contents(DIST) == before


def test_every_broken_manifest_is_named_beside_the_other_reasons():
    (BUILD / ARM / "manifest.json").write_text("{")
    edit_manifest(BUILD / "demo/aarch64-neon/size", version="../1")
    edit_manifest(BUILD / "demo/x86_64-sse2/size", verification=NOT_RUN)
    finished = run_orch("package")
    assert (finished.returncode, finished.stderr.count("is not a valid manifest")) == (2, 2)
    assert "size is not_run (no such CPU); verify it" in finished.stderr
    assert not DIST.exists()


def test_a_build_that_ran_unchecked_is_not_sent_to_verify():
    unchecked = manifest.Verification(status="not_run", runner="qemu", reason="add `samples`")
    passed = manifest.Verification(status="passed", runner="qemu")
    build = manifest.read(BUILD / ARM).judged(unchecked, {"demo_mm": passed})
    (BUILD / ARM / "manifest.json").write_text(manifest.dump(build))
    assert "it ran, but could not be checked (twice: add `samples`)" in refusal()
    assert "verify it" not in refusal()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernels": [], "programs": []}, "no kernel and no program"),
        ({"version": "1.2"}, "version 1.2 is not its header's"),
        ({"verification": {"status": "failed"}}, "failed: its manifest gives no reason"),
    ],
)
def test_an_edited_manifest_is_refused(changes, message):
    edit_manifest(BUILD / ARM, **changes)
    assert message in refusal(BUILD / ARM)


def test_a_manifest_needs_a_real_triple():
    target = manifest.read(BUILD / ARM).target.model_dump()
    edit_manifest(BUILD / ARM, target=target | {"triple": "nonsense"})
    assert "expected a triple" in refusal(BUILD / ARM)


def test_another_tools_manifest_is_passed_over_unless_it_lies_where_a_build_would():
    builds = manifest.find_builds(BUILD)
    (BUILD / "web").mkdir()
    for folder in (BUILD, BUILD / "web"):
        (folder / "manifest.json").write_text('{"name": "app"}')
    assert manifest.find_builds(BUILD) == builds
    (BUILD / ARM / "manifest.json").write_text('{"name": "app"}')
    assert "move it if it is not orch's" in refusal()


def test_a_skipped_build_is_neither_missing_nor_shipped():
    shutil.rmtree(BUILD / ARM)
    (BUILD / "demo/aarch64-neon/size/manifest.json").write_text("{")
    edit_manifest(BUILD / "demo/x86_64-sse2/size", verification=NOT_RUN)
    finished = succeed("package", "--recipe=my recipes", "--skip=*/aarch64-*", "--skip=*/size")
    assert finished.stderr == ""
    assert list(contents(DIST, "*.gz")) == ["demo-1.2.0-x86_64-sse2-speed.tar.gz"]


@pytest.mark.parametrize(
    ("glob", "message"), [("*/arch64-neon/*", "matches no build"), ("*", "leaves out every build")]
)
def test_a_glob_that_skips_none_or_all_is_a_mistake(glob, message):
    with pytest.raises(UsageError, match=message):
        validate_release([BUILD], [], [], skip=[glob])


def test_an_index_from_before_universal_libraries_is_replaced():
    first = release()
    (DIST / "release.json").write_text(first.model_dump_json(exclude={"universal"}))
    assert release() == first
