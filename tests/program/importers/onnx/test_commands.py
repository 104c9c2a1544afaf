"""From a model to a verified build, as a user gets there."""

import json

import jsonschema
import pytest
import yaml

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.schema import recipe_schema
from orchestrator.recipe.starter import write_starters
from tests.program.importers.onnx.making import parse, save, weights
from tests.support import run_orch


def dense():
    return parse("(float[?,3] x) => (float[?,4] y) {y = MatMul(x, w)}", w=weights(3, 4))


@pytest.mark.slow
def test_init_writes_a_recipe_whose_builds_follow_the_external_data(tmp_path):
    save(dense(), tmp_path, save_as_external_data=True, size_threshold=0, location="net.data")
    assert run_orch("init", "--from", "net.onnx", cwd=tmp_path).returncode == 0
    assert [path.name for path in (tmp_path / "recipes").iterdir()] == ["net.yaml"]

    def built_weights():
        done = run_orch("build", "--target", "aarch64-neon", "--json", cwd=tmp_path)
        (build,) = json.loads(done.stdout)["builds"]
        assert build["verification"]["status"] == "passed"
        return (tmp_path / "build" / build["id"] / "reference/model.weights.bin").read_bytes()

    assert built_weights() == weights(3, 4).tobytes()
    (tmp_path / "net.data").write_bytes(weights(12).tobytes())
    assert built_weights() == weights(12).tobytes()


@pytest.mark.parametrize(
    ("stem", "name"), [("my net: #2 é", "my_net_2_e"), ("3d", "net_3d"), ("模型", "net")]
)
def test_any_name_of_a_file_or_a_dimension_gives_a_working_recipe(tmp_path, stem, name):
    model = dense()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "2*s0: {é}\n"
    ((path, _, warning),) = write_starters(tmp_path / "project", save(model, tmp_path, stem))
    (recipe,) = load_recipes([path])
    assert (recipe.name, warning) == (name, None)
    jsonschema.validate(yaml.safe_load(path.read_bytes()), recipe_schema())


def test_init_names_the_dims_to_set_where_1_does_not_do(tmp_path):
    save(parse("(float[1,K] x) => (float[1,4] y) {y = MatMul(x, w)}", w=weights(3, 4)), tmp_path)
    done = run_orch("init", "--from", "net.onnx", cwd=tmp_path)
    assert done.returncode == 0 and "set 'K' in dims" in done.stderr
    path = tmp_path / "recipes/net.yaml"
    path.write_text(path.read_text().replace("{K: 1}", "{K: 3}"))
    assert [recipe.name for recipe in load_recipes([path])] == ["net"]


def test_init_names_the_input_that_an_if_depends_on(tmp_path):
    text = """(float[?,K] x, int64 sr) => (float[?,4] y) <int64 wide = {16000}> {
        c = Equal(sr, wide)
        y = If<then_branch = a () => (float p) {p = MatMul(x, w)},
               else_branch = b () => (float q) {q = Neg(x)}>(c)}"""
    model = save(parse(text, w=weights(3, 4)), tmp_path)
    ((path, _, warning),) = write_starters(tmp_path, model)
    assert "set 'sr' in constants" in warning and "set 'x.0', 'K' in dims" in warning
    with pytest.raises(UsageError, match=r"constants: \{sr: 16000\}"):
        load_recipes([path])
    path.write_text(path.read_text().replace("# constants", "constants").replace("K: 1", "K: 3"))
    assert [recipe.name for recipe in load_recipes([path])] == ["net"]


def test_init_writes_nothing_for_a_model_that_is_refused(tmp_path):
    save(parse("(float[2] x) => (float[2] y) {y = Asinh(x)}"), tmp_path)
    done = run_orch("init", "--from", "net.onnx", cwd=tmp_path)
    assert done.returncode == 2 and "Asinh × 1" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "recipes").exists()
