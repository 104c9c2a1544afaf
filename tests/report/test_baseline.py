"""A release's archives as the baseline."""

import gzip
import json
import tarfile

import pytest

from orchestrator.errors import UsageError
from orchestrator.manifest import read
from orchestrator.release import kernels_file
from orchestrator.release.archive import write_archive
from orchestrator.release.contents import StoredBuild, archive_stem, describe
from orchestrator.release.folder import write_release
from orchestrator.report.baseline import read_baseline
from orchestrator.report.changes import compare, print_changes
from orchestrator.report.console import stdout
from tests.manifest.stored.project import unpack
from tests.support import build_library, run_orch

MEMBER = "share/demo/kernels.json"


def changed(record, **update):
    return record.model_copy(update=update)


def archive(folder, build, suffix=".tar.gz"):
    path = folder / (archive_stem(build) + suffix)
    write_archive(path, archive_stem(build), {MEMBER: describe(build).encode()})
    return path


def against(paths, *current):
    changes, remarks = read_baseline(paths).compare(current, [])
    return [(each.build.split("/")[2], each.kind) for each in changes], " ".join(remarks)


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_the_changes_since_a_release_come_first(built, tmp_path, form):
    folder, now = built
    before = changed(now, version="0.9", code_size_bytes=now.code_size_bytes - 12)
    write_release([StoredBuild(folder, before)], tmp_path)
    run = run_orch("report", folder, "--baseline", tmp_path, "--format", form)
    assert run.returncode == 0
    places = ["Compared with demo 0.9", f"{now.code_size_bytes} (+12)", "Builds", "scaled"]
    assert sorted(places, key=run.stdout.rindex) == places


@pytest.mark.parametrize("suffix", [".tar.gz", ".zip"])
def test_an_archive_gives_back_what_it_was_made_of(built, tmp_path, suffix):
    back = kernels_file.read_archived_build(archive(tmp_path, built[1], suffix))
    assert describe(back) == describe(built[1])


@pytest.mark.slow
def test_so_does_one_with_variants(tmp_path):
    _, made = build_library(tmp_path / "build", "x86_64-auto", {"mm": {"m": 2, "n": 2, "k": 2}})
    back = kernels_file.read_archived_build(archive(tmp_path, made))
    assert len(back.variants) > 1
    assert describe(back) == describe(made)


def test_what_an_archive_does_not_record_is_no_change(tmp_path):
    project = unpack(tmp_path)
    same = read(project / "build/old/x86_64-sse2/default")
    now = changed(same, target=changed(same.target, sve_vector_bits=256))
    changes, remarks = against([project / "dist"], now)
    assert changes == []
    assert "old 1.0.0" in remarks
    assert "Not compared" not in remarks
    assert "steps or weights" in remarks


@pytest.mark.parametrize(
    "versions",
    [("1.9", "1.10"), ("2.0-rc1", "2.0"), ("2.0-rc9", "2.0-rc10"), ("v1.0", "1.0.1"), ("a", "b")],
)
def test_the_latest_version_is_the_baseline(built, tmp_path, versions):
    older, latest = (changed(built[1], version=each) for each in versions)
    archive(tmp_path, changed(older, code_size_bytes=1))
    archive(tmp_path, changed(older, id="demo/x86_64-avx2/dropped"))
    archive(tmp_path, latest)
    changes, remarks = against([tmp_path], built[1])
    assert changes == []
    assert f"demo {latest.version}, the latest of 2 versions" in remarks
    grown = changed(built[1], code_size_bytes=built[1].code_size_bytes + 1)
    assert against([tmp_path], grown)[0] == [("default", "grew")]


def test_a_build_is_added_only_if_the_release_had_none(built, tmp_path):
    folder, now = built
    other, fresh = (changed(now, id=f"demo/x86_64-avx2/{name}") for name in ("other", "fresh"))
    write_release([StoredBuild(folder, now), StoredBuild(folder, other)], tmp_path)
    next(tmp_path.glob("*-other.tar.gz")).unlink()
    changes, remarks = against([tmp_path], now, other, fresh)
    assert changes == [("fresh", "added")]
    assert other.id in remarks
    assert against(list(tmp_path.glob("*.gz")), now, other, fresh)[0] == []


def test_foreign_archives_are_passed_over(built, tmp_path):
    write_archive(tmp_path / "source.zip", "source", {"README": b"hello"})
    (tmp_path / "release.json").write_text("[]")
    for path in (tmp_path, tmp_path / "source.zip"):
        with pytest.raises(UsageError, match="no archive of one build from `orch package`"):
            read_baseline([path])
    archive(tmp_path, built[1])
    changes, remarks = against([tmp_path], built[1])
    assert (changes, "of one build: source.zip." in remarks) == ([], True)


@pytest.mark.parametrize("suffix", [".tar.gz", ".zip"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"<html>Not Found</html>",
        lambda content: content[:-9],
        lambda content: content[:300] + bytes(40) + content[340:],
    ],
)
def test_a_damaged_archive_is_named_and_is_no_change(built, tmp_path, suffix, damage):
    path = archive(tmp_path, built[1], suffix)
    path.write_bytes(damage(path.read_bytes()))
    assert str(path) in read_baseline([tmp_path]).broken[path]
    assert read_baseline([tmp_path]).compare([built[1]], []) == (None, [])
    whole = changed(built[1], id="demo/x86_64-avx2/whole")
    archive(tmp_path, whole)
    assert against([tmp_path], built[1], whole)[0] == []


@pytest.mark.parametrize("text", ["{", "[" * 100_000, json.dumps({"kernels": 3})], ids=len)
def test_an_invalid_description_is_named(tmp_path, text):
    write_archive(tmp_path / "a.zip", "a", {MEMBER: text.encode()})
    with pytest.raises(UsageError, match=r"kernels\.json in .*a\.zip is not valid"):
        kernels_file.read_archived_build(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [("MAX_FILE_BYTES", ".zip"), ("MAX_FILE_BYTES", ".tar.gz"), ("MAX_UNPACKED_BYTES", ".tar.gz")],
)
def test_sizes_are_bounded(built, tmp_path, monkeypatch, limit, suffix):
    monkeypatch.setattr(kernels_file, limit, 2000)
    with pytest.raises(UsageError, match="more than 2000 bytes"):
        kernels_file.read_archived_build(archive(tmp_path, built[1], suffix))


def test_a_header_s_size_is_not_believed(tmp_path):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(UsageError, match="claims 4294967296 bytes"):
        kernels_file.read_archived_build(tmp_path / "a.tar.gz")


def test_changes_in_every_metric_fit_80_columns(built, capsys, monkeypatch):
    monkeypatch.setattr(stdout, "_width", 80)
    keys = ("code_size_bytes", "vector_registers_used", "spills", "stack_bytes")
    kernels = [changed(each, **dict.fromkeys(keys, 1_000_000)) for each in built[1].kernels]
    print_changes(compare([built[1]], [changed(built[1], kernels=kernels)]))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert printed.count("1000000 (+") == len(keys) * len(kernels)
