import pytest

from orchestrator.release.tags import tag_disagreements
from tests.release.project import RECIPE, succeed
from tests.support import run_orch


@pytest.mark.parametrize(
    ("version", "agreeing", "disagreeing"),
    [
        (
            "1.2.0",
            ["1.2.0", "v1.2.0", "V1.2.0", "release-1.2.0", "kernels/v1.2.0", "demo-v1.2.0"],
            ["v1.2", "v1.2.1", "v11.2.0", "v1.2.0-rc1", "v2.0-1.2.0", "nightly", ""],
        ),
        ("v1.2.0-rc1", ["1.2.0-rc1", "v1.2.0-rc1"], ["v1.2.0", "v1.2.0-rc2"]),
        ("nightly-3", ["nightly-3", "demo-nightly-3"], ["v3", "weekly-3"]),
    ],
)
def test_which_tags_agree(version, agreeing, disagreeing):
    tags = agreeing + disagreeing
    assert [tag for tag in tags if any(tag_disagreements(tag, [("demo", version)]))] == disagreeing


def test_matrix_names_each_recipe_that_disagrees_unless_it_is_skipped(tmp_path):
    for name, line in {"same": "version: 1.2.0", "older": "version: 1.1.0", "bare": ""}.items():
        text = RECIPE.replace("version: 1.2.0", line).replace("Twice", f"Twice_{name}")
        (tmp_path / f"{name}.yaml").write_text(text)
    finished = run_orch("matrix", tmp_path, "--tag", "v1.2.0")
    assert (finished.returncode, finished.stdout) == (1, "")
    bare, older = finished.stderr.splitlines()
    assert "bare has no version, which means 0.0.0; add `version: 1.2.0`" in bare
    assert "the tag is v1.2.0, but the recipe older has version 1.1.0" in older
    succeed("matrix", tmp_path, "--tag", "v1.2.0", "--skip", "older/*", "--skip", "bare/*")


def test_package_writes_nothing_for_another_tag(project):
    finished = run_orch("package", "--tag", "v1.3.0", cwd=project)
    assert (finished.returncode, (project / "dist").exists()) == (1, False)
    assert finished.stderr.count("the recipe demo has version 1.2.0") == 1
    succeed("package", "--tag", "v1.2.0", cwd=project)
