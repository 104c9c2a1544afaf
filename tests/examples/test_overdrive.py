import runpy
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

from tests.support import run_orch

EXAMPLE = Path(__file__).parents[2] / "examples" / "overdrive"
STRICT = ["-std=c11", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def read(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32767


@pytest.mark.needs("cc")
def test_a_wav_file_comes_out_overdriven(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    subprocess.run([sys.executable, EXAMPLE / "make.py"], cwd=tmp_path, check=True)
    shutil.copy(EXAMPLE / "overdrive.yaml", tmp_path)
    built = run_orch(
        "build", "overdrive.yaml", "--target=x86_64-sse2", "--require-verified", cwd=tmp_path
    )
    assert built.returncode == 0, built.stdout + built.stderr
    folder, program = tmp_path / "build/overdrive/x86_64-sse2/default", tmp_path / "overdrive"
    sources = [EXAMPLE / "main.c", folder / "liboverdrive.a"]
    subprocess.run(["cc", *STRICT, "-I", folder, *sources, "-o", program], check=True)
    subprocess.run([program, "pluck.wav", "driven.wav"], cwd=tmp_path, check=True)

    design, dry = runpy.run_path(EXAMPLE / "make.py"), read(tmp_path / "pluck.wav")
    earlier = np.concatenate([np.zeros(design["DILATION"]), dry])[: len(dry)]
    thinned = np.dot(design["BLEND"], [dry, earlier])
    clipped = np.tanh(np.outer(thinned, design["DRIVES"]) + design["BIASES"])
    mixed = (clipped - np.tanh(design["BIASES"])) @ design["LEVELS"]
    expected = np.convolve(mixed, design["SMOOTHING"])[: len(dry)]
    assert np.abs(expected).max() > 0.4
    assert read(tmp_path / "driven.wav") == pytest.approx(expected, abs=1 / 32767)

    again = subprocess.run([program, "pluck.wav", "pluck.wav"], cwd=tmp_path, capture_output=True)
    assert again.returncode == 1
    assert np.array_equal(read(tmp_path / "pluck.wav"), dry)
