import tarfile
from pathlib import Path

import pytest

from orchestrator.errors import UsageError
from orchestrator.release.contents import with_licences
from orchestrator.release.licences import named_licences, usual_licences
from tests.release.project import contents, succeed

USUAL = [
    *("LICENSE", "LICENCE", "License.md", "license.txt", "LICENSE-MIT", "LICENSE-APACHE-2.0.txt"),
    *("COPYING", "COPYING.LESSER", "NOTICE", "UNLICENSE", "LICENSES/MIT.txt", "MIT-LICENSE"),
    *("license-bsd-3-clause.rst", "COPYING.GPLv2", "LICENSES/GPL-3.0-or-later.txt"),
]
SIMILAR = [
    *("LICENSE_KEY.txt", "LICENSE.KEY", "LICENSE.PEM", "LICENSE.DAT", "LICENSE.BAK", "LICENSE~"),
    *("LICENSE-SERVER", "NOTICE-INTERNAL.md", "LICENSE-MIT.key", "LICENSE-MITRE", "LICENSE-1234"),
    *("license.py", "THIRD_PARTY_NOTICES.md", "COPYRIGHT", "LICENSES/customer.txt"),
]


def write(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(name.as_posix())


@pytest.fixture(autouse=True)
def _in_an_empty_project(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")


def test_only_what_is_surely_a_licence_text_is_taken():
    write(*USUAL, *SIMILAR, "docs/LICENSE", "NOTICE.md/readme", "MIT.txt", ".licenserc")
    found, warnings, similar = usual_licences(Path())
    assert found == {name: name.encode() for name in USUAL}
    assert (warnings, sorted(similar)) == ([], sorted(SIMILAR))


def test_a_link_is_followed_only_within_the_project():
    write("docs/terms", "../private", ".git/config")
    links = {"LICENSE": "docs/terms", "COPYING": "../private", "NOTICE": ".git/config"}
    for name, target in (links | {"LICENCE": "gone", "LICENSE.md": "LICENSE.md"}).items():
        Path(name).symlink_to(target)
    found, warnings, _ = usual_licences(Path())
    assert found == {"LICENSE": b"docs/terms"}
    assert [each.split()[0] for each in warnings] == ["COPYING", "LICENCE", "LICENSE.md", "NOTICE"]
    with pytest.raises(UsageError, match="a link leads out of the project"):
        named_licences([Path("COPYING")], Path())


def test_named_files_keep_their_paths():
    names = ["LICENSE", "models/vad/LICENSE", "../NOTICE"]
    write(*names, "../LICENSE")
    assert list(named_licences([*map(Path, names)], Path()).files) == [*names[:2], "NOTICE"]
    with pytest.raises(UsageError, match="would both be LICENSE"):
        named_licences([Path("LICENSE"), Path("../LICENSE")], Path())
    with pytest.raises(UsageError, match="--license models is not a file"):
        named_licences([Path("models")], Path())


@pytest.mark.parametrize("name", ["Lib", "lib/libdemo.a"])
def test_a_licence_replaces_none_of_the_archive_s_files(name):
    with pytest.raises(UsageError, match="has its own"):
        with_licences({"lib/libdemo.a": b"code"}, {name: b"text"})


def test_every_archive_has_them_and_stays_reproducible(released, project):
    (project / "LICENSE").write_bytes(b"\xa9 me\r\n")
    (project / "LICENSE_KEY.txt").write_text("secret")
    taken, left_out = succeed("package", cwd=project).stderr.splitlines()[-2:]
    assert taken == "note: licence files in every archive: LICENSE"
    assert "LICENSE_KEY.txt; to publish one, give `--license FILE`" in left_out
    archives = contents(project / "dist", "*.gz")
    assert len(archives) == 4
    for name in archives:
        with tarfile.open(project / "dist" / name) as archive:
            member = archive.extractfile(f"{name.removesuffix('.tar.gz')}/LICENSE")
            assert member.read() == b"\xa9 me\r\n"
            assert not any("KEY" in each for each in archive.getnames())
    (project / "LICENSE").chmod(0o700)
    (project / "NOTICE").write_text("not named")
    succeed("package", "--license", project / "LICENSE", cwd=project)
    assert contents(project / "dist", "*.gz") == archives
    succeed("package", "--no-license", cwd=project)
    assert contents(project / "dist", "*.gz") == contents(released / "dist", "*.gz")
