import io
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.examples.test_overdrive import STRICT
from tests.marks import slow_except
from tests.support import run_orch

EXAMPLE = Path(__file__).parents[2] / "examples" / "mpc"
DESIGN = runpy.run_path(EXAMPLE / "make.py")
RHO = 2


def build(folder, target):
    subprocess.run([sys.executable, EXAMPLE / "make.py"], cwd=folder, check=True)
    shutil.copy(EXAMPLE / "mpc.yaml", folder)
    built = run_orch("build", "mpc.yaml", "--target", target, "--require-verified", cwd=folder)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder / "build/mpc" / target / "default"


@pytest.mark.needs("cc")
def test_the_cart_comes_to_rest_as_numpy_drives_it(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    folder, program = build(tmp_path, "x86_64-sse2"), tmp_path / "cart"
    sources = [EXAMPLE / "main.c", folder / "libmpc.a"]
    subprocess.run(["cc", *STRICT, "-I", folder, *sources, "-o", program], check=True)
    printed = np.loadtxt(io.BytesIO(subprocess.check_output([program])))

    h, f, c, limits = DESIGN["matrices"]().values()
    cart, z, y, expected = np.array([3.0, 0]), 0 * limits, 0 * limits, []
    for _ in range(50):
        for _ in range(20):
            plan = np.linalg.solve(h + RHO * c.T @ c, RHO * c.T @ (z - y) - f @ cart)
            z = np.clip(c @ plan + y, -limits, limits)
            y = y + c @ plan - z
        expected.append([*cart, z[0]])
        cart = DESIGN["A"] @ cart + DESIGN["B"] * z[0]
    assert printed == pytest.approx(np.array(expected), abs=1e-3)
    assert np.abs(printed[:, 2]).max() == DESIGN["MOST_FORCE"]
    assert np.abs(printed[-1]).max() < 0.01


@pytest.mark.parametrize("target", slow_except(["aarch64-neon", "cortex-m4"]))
def test_the_iterations_converge_to_the_best_plan(tmp_path, target):
    cart = np.array([1.5, -0.5], np.float32)
    np.savez(tmp_path / "in.npz", cart=np.tile(cart, (1000, 1)))
    ran = run_orch("run", build(tmp_path, target), "iterate", "in.npz", "--out=o.npz", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    plan = np.load(tmp_path / "o.npz")["plan"][-1]

    # The conditions of Karush, Kuhn and Tucker: only the limits that it touches hold it back.
    h, f, c, limits = DESIGN["matrices"]().values()
    assert (np.abs(c @ plan) <= limits + 1e-4).all()
    outwards = (c * np.sign(c @ plan)[:, None])[np.abs(c @ plan) > limits - 1e-4]
    gradient = h @ plan + f @ cart
    multipliers = np.linalg.lstsq(outwards.T, -gradient)[0]
    assert len(multipliers) > 2 and (multipliers > -1e-3).all()
    assert outwards.T @ multipliers == pytest.approx(-gradient, abs=1e-3)
