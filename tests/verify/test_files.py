"""`passed` is about the very bytes that the manifest describes."""

import pytest

from orchestrator.errors import HostError
from orchestrator.verify.files import read_files
from tests.support import build_library
from tests.verify import tamper
from tests.verify.tamper import verify


@pytest.fixture
def build(tmp_path):
    specs = {"mm": {"m": 3, "n": 5, "k": 4}, "other": {"m": 2, "n": 4, "k": 2}}
    return build_library(tmp_path, "aarch64-neon", specs)


def failure(folder, manifest):
    result = verify(folder, manifest, "embedded")
    assert {k.verification.status for k in [result, *result.kernels]} == {"failed"}
    return result.verification.reason


def test_changed_code_is_still_run_to_name_the_kernel(build):
    tamper.overwrite(*build, {"mm": tamper.RETURN})
    reason = failure(*build)
    assert reason.startswith("demo_mm: c[0][0] is nan")
    assert "libdemo.a differs from the manifest" in reason


def test_a_changed_header_fails_code_that_is_right(build):
    (build[0] / "demo.h").write_text("")
    assert failure(*build) == "demo.h differs from the manifest"


def test_a_changed_file_fails_even_where_nothing_can_run(build):
    (build[0] / "demo.h").write_text("")
    assert verify(*build, "docker").verification.status == "failed"


def test_the_object_must_be_the_one_in_the_library(build):
    folder, manifest = build
    library = (folder / "libdemo.a").read_bytes()
    tamper.overwrite(folder, manifest, {"mm": tamper.RETURN})
    (folder / "libdemo.a").write_bytes(library)
    reason = failure(folder, tamper.rehash(folder, manifest))
    assert reason == "demo.o is not the object in libdemo.a"


@pytest.mark.parametrize("name", ["demo.o", "libdemo.a"])
def test_a_missing_file_fails(build, name):
    (build[0] / name).unlink()
    assert f"cannot read {name}" in failure(*build)


def test_a_file_that_changes_after_it_was_hashed_is_not_used(build):
    files, differences = read_files(*build)
    assert (files["libdemo.a"], differences) == ((build[0] / "libdemo.a").read_bytes(), [])
    tamper.overwrite(*build, {"mm": tamper.RETURN})
    with pytest.raises(HostError, match="changed while it was in use"):
        files["libdemo.a"]


def test_a_truncated_library_fails(build):
    library = build[0] / "libdemo.a"
    library.write_bytes(library.read_bytes()[:300])
    assert "does not link" in failure(build[0], tamper.rehash(*build))


def test_a_manifest_without_kernels_does_not_pass(build):
    folder, manifest = build
    result = verify(folder, manifest.model_copy(update={"kernels": []}), "embedded")
    assert result.verification.status == "not_run"
