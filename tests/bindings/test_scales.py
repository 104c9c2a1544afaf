"""The scale and the zero point of each quantised input and output."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from orchestrator.errors import BuildError
from orchestrator.manifest import Manifest
from orchestrator.verify.cases.program_calls import load_graph
from orchestrator.verify.files import read_files
from tests.program.importers.tflite.making import TARGET, save
from tests.program.importers.tflite.micro import QuantizedWriter, scaled
from tests.support import build_programs
from tests.verify.interface.test_headers import edit
from tests.verify.tamper import verify

THIRD = float(np.float32(1 / 3))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, w = tmp_path_factory.mktemp("scales"), QuantizedWriter()
    x = w.input(3, name="x", **scaled(THIRD, -128))
    y = w.result("QUANTIZE", x, fields=scaled(2, 200, dtype="uint8") | {"name": "y"})
    z = w.result("QUANTIZE", w.input(3, name="x_scale"), fields=scaled(1e-9, 0) | {"name": "z"})
    programs = {"P": {"tflite": str(save(w.finish(y, z), folder))}}
    kernels = {"P_Z_ZERO_POINT": {"op": "gemv", "m": 1, "k": 1}}
    return build_programs(folder, TARGET, programs, name="D", kernels=kernels)


@pytest.fixture
def build(original, tmp_path, needs_cpu):
    needs_cpu(TARGET)
    return shutil.copytree(original[0], tmp_path / "copy"), original[1]


@pytest.mark.needs("g++")
def test_the_header_and_the_class_have_them_under_names_of_their_own(original):
    facts = [
        "D_P_X_SCALE == 1.0f / 3 && 1-D_P_X_ZERO_POINT == 129",
        "D_P_Y_SCALE == 2 && D_P_Y_ZERO_POINT == 200",
        "D_P_Z_2_SCALE == 1e-9f && D_P_Z_2_ZERO_POINT == 0 && D_P_Z_2_COUNT == 3",
        "Net::arg_x_scale() == D_P_X_SCALE && Net::arg0_zero_point() == -128",
        "Net::result0_scale() == 2 && Net::result_y_zero_point() == 200",
        "Net::arg_x_scale_count() == 3",
    ]
    folder, manifest = original
    lines = ['#include "D.hpp"', f"using Net = {manifest.programs[0].cpp_class};"]
    source = "\n".join([*lines, *(f'static_assert({each}, "");' for each in facts)])
    command = ["g++", "-std=c++11", "-Werror", "-fsyntax-only", f"-I{folder}", "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    assert "D_P_X_SCALE_SCALE" not in (folder / "D.h").read_text()


def test_the_manifest_has_them_and_they_must_be_the_graphs(original):
    folder, manifest = original
    stored = json.loads(manifest.model_dump_json())
    ports = stored["programs"][0]["arguments"]
    assert [(each["scale"], each["zero_point"]) for each in ports] == [(THIRD, -128), (None, None)]
    ports[0]["zero_point"], (files, _) = 5, read_files(folder, manifest)
    with pytest.raises(BuildError, match="does not match its graph"):
        load_graph(Manifest.model_validate(stored).programs[0], files)


def test_they_verify(build):
    verdict = verify(*build).verification
    assert verdict.status == "passed", verdict.reason


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "reason"),
    [
        ("D.h", "0.33333334f", "0.3333333f", "does not define D_P_X_SCALE"),
        ("D.h", r"\(200\)", "(-56)", "does not define D_P_Y_ZERO_POINT as 200"),
        ("D.hpp", "0.33333334f", "0.3333333f", "has the wrong arg0_scale()"),
        ("D.hpp", r"(y_zero_point\(\) . return )200", r"\g<1>0", "wrong result_y_zero_point()"),
    ],
)
def test_an_edited_one_does_not_pass(build, name, pattern, replacement, reason):
    verdict = verify(*edit(build, name, pattern, replacement)).verification
    assert verdict.status == "failed" and reason in verdict.reason
