import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import run_orch

EXAMPLE = Path(__file__).parents[2] / "examples" / "waveform"
STRICT = ["-std=c++11", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "cpu"), [("x86_64-avx2", "x86_64"), ("aarch64-neon", "aarch64")]
)
def test_the_cpp_program_predicts_as_the_trained_model_does(tmp_path, needs, target, cpu):
    compiler, qemu = f"{cpu}-linux-gnu-g++", f"qemu-{cpu}"
    needs(compiler, qemu)
    flags = ["--target", target, "--out", tmp_path, "--require-verified"]
    built = run_orch("build", EXAMPLE / "waveform.yaml", *flags)
    assert built.returncode == 0, built.stdout + built.stderr
    folder, program = tmp_path / "waveform" / target / "default", tmp_path / "classify"
    sources = [EXAMPLE / "main.cpp", folder / "libwaveform.a"]
    subprocess.run(
        [compiler, *STRICT, "-static", "-I", folder, *sources, "-o", program], check=True
    )

    def predict(text):
        printed = subprocess.check_output([qemu, "-cpu", "max", program], input=text, text=True)
        return printed.split()[::2], np.array(printed.split()[1::2], float)

    training = runpy.run_path(EXAMPLE / "train.py")
    classes = np.array(training["CLASSES"])
    assert predict((EXAMPLE / "signals.txt").read_text())[0] == list(classes)

    signals, labels = training["signals"](np.random.default_rng(7), 300)
    layers = [[np.load(EXAMPLE / "weights" / f"{p}{n}.npy") for p in "wb"] for n in (1, 2, 3)]
    expected = training["forward"](layers, signals)[1]
    names, confidences = predict(" ".join(map(str, signals.flat)))
    assert names == list(classes[expected.argmax(axis=1)])
    assert confidences == pytest.approx(expected.max(axis=1), abs=1e-4)
    assert np.mean(names == classes[labels]) > 0.97
