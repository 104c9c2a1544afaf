"""The members of a library that hold only data."""

import subprocess

import pytest

from orchestrator.binary.formats import read_object
from orchestrator.codegen.read_only_data import OffsetTable
from orchestrator.options import Visibility
from orchestrator.pipeline.library import write_archive, write_metadata, write_weights
from orchestrator.target import catalog

DATA = ("const int demo_shape[2] = {1, 2};", ["demo_shape"], Visibility.DEFAULT)


@pytest.mark.parametrize(
    "name", ["x86_64-macos", "aarch64-ios", "x86_64-windows", "cortex-m4", "wasm32-simd128"]
)
def test_members_may_be_empty(tmp_path, name):
    target = catalog.load(name)
    write_weights({}, target, tmp_path / "weights.o")
    write_metadata("typedef int nothing;", [], Visibility.DEFAULT, target, tmp_path / "metadata.o")
    write_archive(["weights.o", "metadata.o"], target, tmp_path / "library.a")
    assert read_object((tmp_path / "metadata.o").read_bytes(), target.triple).constant_bytes == 0


def test_windows_members_have_no_time_stamp(tmp_path):
    target = catalog.load("x86_64-windows")
    write_weights({"table": OffsetTable((1, 2))}, target, tmp_path / "weights.obj")
    write_metadata(*DATA, target, tmp_path / "metadata.obj")
    assert [path.read_bytes()[4:8] for path in tmp_path.iterdir()] == [bytes(4)] * 2


@pytest.mark.needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("flags", [["-fshort-wchar", "-fno-short-enums"], ["-fshort-enums"]])
def test_arm_metadata_suits_any_size_of_wchar_and_enums(tmp_path, flags):
    write_metadata(*DATA, catalog.load("cortex-m4"), tmp_path / "metadata.o")
    (tmp_path / "user.c").write_text("void _start(void) {}")
    cpu = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-nostdlib"]
    command = ["arm-none-eabi-gcc", *cpu, *flags, "user.c", "metadata.o"]
    linked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (linked.returncode, linked.stderr) == (0, "")
