"""The starter `control.yaml`, as a filter that runs for a long time."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.marks import slow_except
from tests.support import run_orch

RECIPE = Path(__file__).parents[2] / "recipes" / "control.yaml"
STEPS = 10_000


@pytest.mark.parametrize("target", slow_except(["x86_64-avx2", "pi4", "cortex-m4"], "x86_64-avx2"))
def test_it_stays_symmetric_and_follows_numpy(tmp_path, needs_cpu, target):
    if target.startswith("x86"):
        needs_cpu(target)
    constants = yaml.safe_load(RECIPE.read_text())["programs"]["kalman"]["constants"]
    f, b, h, q, r, p = (np.array(each, np.float32).astype(float) for each in constants.values())
    random, time = np.random.default_rng(0), 0.02 * np.arange(1, STEPS + 1)[:, None]
    rates = np.array([0.3, 0.5, 0.2])
    path = 20 * np.sin(rates * time)
    u = (-(rates**2) * path + random.normal(0, 0.3, path.shape)).astype(np.float32)
    z = (path + random.multivariate_normal(np.zeros(3), r, STEPS)).astype(np.float32)
    np.savez(tmp_path / "flight.npz", u=u, z=z)

    chosen = ["--target", target, "--option-set", "speed", "--require-verified"]
    built = run_orch("build", RECIPE, *chosen, cwd=tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr
    folder = f"build/control/{target}/speed"
    ran = run_orch("run", folder, "kalman", "flight.npz", "--out", "out.npz", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    estimates, covariances = np.load(tmp_path / "out.npz").values()

    x, expected = np.zeros(6), []
    for acceleration, fix in zip(u, z, strict=True):
        x, p = f @ x + b @ acceleration, f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        kept = np.eye(6) - gain @ h
        x, p = x + gain @ (fix - h @ x), kept @ p @ kept.T + gain @ r @ gain.T
        expected.append(x)
    assert covariances.tobytes() == covariances.swapaxes(1, 2).tobytes()
    assert np.linalg.eigvalsh(covariances).min() > 0
    assert covariances[-1] == pytest.approx(p, abs=1e-6)
    assert estimates == pytest.approx(np.array(expected), abs=1e-3)
    assert np.std(estimates[500:, :3] - path[500:]) < np.std(z - path) / 4
