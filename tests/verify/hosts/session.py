"""A new user's first commands."""

import json

RECIPE = """\
name: demo
targets: [{target}, cortex-m4]
kernels:
  mm: {{op: gemm, m: 3, n: 9, k: 5, bias: true, activation: tanh}}
"""


def assert_a_project_is_built_and_packaged(run_orch, tmp_path, target):
    """Returns the project's folder."""
    project = tmp_path / "my próject"
    project.mkdir()

    def orch(*arguments):
        finished = run_orch(*arguments, cwd=project)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    def runners():
        manifests = (json.loads(p.read_bytes()) for p in project.glob("build/*/*/*/manifest.json"))
        return {each["target"]["name"]: each["verification"]["runner"] for each in manifests}

    orch("init")
    assert (project / "recipes/policy.yaml").exists()
    (project / "demo.yaml").write_text(RECIPE.format(target=target))
    orch("build", "demo.yaml", "--require-verified")
    assert runners() == {target: "native"}
    # The glob is orch's to match, though a file matches it too.
    (project / "cortex-notes.txt").touch()
    orch("build", "demo.yaml", "--target", "cortex-*", "--no-verify")
    orch("verify", "--require-verified")
    assert runners() == {target: "native", "cortex-m4": "embedded"}
    assert "2 passed" in orch("report")
    orch("package", "--recipe", "demo.yaml")
    assert len(json.loads((project / "dist/release.json").read_bytes())["builds"]) == 2
    return project
