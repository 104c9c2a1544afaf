"""Against a baseline, a changed signature or meaning is said before any figure."""

import pytest

from orchestrator.report import markdown
from orchestrator.report.changes import compare, print_changes
from tests.program.importers.onnx.making import build_models, parse
from tests.support import build_programs, dense_layers


def with_first_kernel(build, **update):
    first, *others = build.kernels
    return build.model_copy(update={"kernels": [first.model_copy(update=update), *others]})


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        ({"layout": "col"}, {}, "layout: row -> col"),
        ({"dtype": "f64", "k": 9}, {}, "dtype: f32 -> f64; k: 8 -> 9"),
        ({"activation": "relu"}, {}, "activation: unset -> relu"),
        ({}, {"fast_math": True}, "fast_math: false -> true"),
    ],
)
@pytest.mark.parametrize("saved_bytes", [0, 16])
def test_another_kernel_did_not_shrink(built, capsys, spec, options, said, saved_bytes):
    old, kernel = built[1], built[1].kernels[0]
    size = kernel.code_size_bytes - saved_bytes
    new = with_first_kernel(old, spec=kernel.spec | spec, options=options, code_size_bytes=size)
    new = new.model_copy(update={"code_size_bytes": old.code_size_bytes - saved_bytes})
    changes = compare([old], [new])
    assert {change.kind for change in changes} == {"changed"}
    print_changes(changes)
    table = capsys.readouterr().out
    assert table.index(f"product: {said}\n") < table.index("against the baseline")
    page = markdown.render([new], changes).replace("\\", "").replace("&gt;", ">")
    assert page.index(f"product: {said}\n") < page.index("| product | changed |")


def test_a_change_to_every_build_is_said_once(built, capsys):
    old = [built[1].model_copy(update={"id": f"demo/{cpu}/speed"}) for cpu in "abc"]
    print_changes(compare(old, [with_first_kernel(b, options={"bit_exact": True}) for b in old]))
    [said] = [line for line in capsys.readouterr().out.splitlines() if "bit_exact" in line]
    assert said == "  demo/a/speed product: bit_exact: false -> true (and in 2 other builds)"


def test_another_tile_means_the_same(built):
    assert compare([built[1]], [with_first_kernel(built[1], options={})]) == []


def test_a_target_may_change_under_its_name(built):
    target = built[1].target.model_copy(update={"cpu": "znver4"})
    [change] = compare([built[1]], [built[1].model_copy(update={"target": target})])
    assert change.differences == (f"cpu: {built[1].target.cpu} -> znver4",)


def test_a_programs_signature_steps_and_weights_are_compared(tmp_path):
    def build(name, program):
        return build_programs(tmp_path / name, "x86_64-sse2", {"net": program})[1]

    old = build("old", dense_layers([2, 2]))

    def said(name, program):
        return compare([old], [build(name, program)])[-1].differences

    assert said("retrained", dense_layers([2, 2], seed=1)) == ("other weights",)
    assert said("tanh", dense_layers([2, 2], "tanh")) == ("other steps",)
    assert said("wider", dense_layers([3, 2]))[0] == "arguments: (x f32[1, 2]) -> (x f32[1, 3])"


def test_a_models_file_and_its_fixed_inputs_are_compared(tmp_path):
    def build(op, gain):
        model = parse(f"(float[2] x, float gain) => (float[2] y) {{y = {op}(x, gain)}}")
        (folder := tmp_path / f"{op}{gain}").mkdir()
        return build_models(folder, "x86_64-sse2", {"net": model}, constants={"gain": gain})[1]

    old = build("Mul", 3)
    assert compare([old], [build("Add", 3)])[-1].differences == ("other model",)
    assert compare([old], [build("Mul", 5)])[-1].differences == ("other constants",)
