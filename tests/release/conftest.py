import shutil

import pytest

from tests.release.project import RECIPE, succeed


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A project after one `orch build --all-targets` and `orch package`. Tests only read it."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "my recipes").mkdir()
    (folder / "my recipes/demo.yaml").write_text(RECIPE)
    succeed("build", "my recipes", "--all-targets", "--require-verified", cwd=folder)
    succeed("package", "--recipe", "my recipes", cwd=folder)
    return folder


@pytest.fixture
def project(released, tmp_path):
    """A copy with the builds, and no release yet."""
    return shutil.copytree(released, tmp_path / "project", ignore=shutil.ignore_patterns("dist"))
