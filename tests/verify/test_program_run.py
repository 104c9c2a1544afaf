"""`orch run`."""

import functools
import shutil

import numpy as np
import pytest

from tests.marks import slow
from tests.program.importers.onnx.making import weights
from tests.support import dense_layers, run_orch, write_programs

HOST = "x86_64-sse2"
NET = dense_layers([3, 2], "tanh")
X = weights(6, 1, 3)
Y = np.tanh(X @ NET["constants"]["w0"] + NET["constants"]["b0"])


@pytest.fixture(scope="module")
def built_for(tmp_path_factory):
    """Gives a project's folder, after building the target if no earlier test has."""
    folder = tmp_path_factory.mktemp("run")
    np.savez(folder / "in.npz", x=X, labels=np.arange(6))
    recipe = write_programs(folder, {"p": NET})

    @functools.cache
    def build(target):
        done = run_orch("build", recipe, "--target", target, "--no-verify", cwd=folder)
        assert done.returncode == 0, done.stderr
        return folder

    return build


@pytest.mark.parametrize(
    ("target", "runner"),
    [
        (HOST, "native"),
        slow(HOST, "docker"),
        slow("x86_64-auto", "auto"),
        slow("aarch64-macos", "qemu"),
        slow("cortex-m4", "embedded"),
        slow("cortex-m55", "qemu"),
        slow("riscv32-imc", "embedded"),
        slow("wasm32-simd128", "auto"),
    ],
)
def test_run_gives_the_programs_outputs(built_for, tmp_path, use_runner, target, runner):
    use_runner(runner, target)
    arguments = (f"build/demo/{target}", "p", "in.npz", "--runner", runner)
    done = run_orch("run", *arguments, "--out", tmp_path / "out", cwd=built_for(target))
    assert done.returncode == 0, done.stderr
    with np.load(tmp_path / "out") as outputs:
        assert list(outputs) == ["y"]
        np.testing.assert_allclose(outputs["y"], Y, rtol=1e-5, strict=True)


@pytest.mark.slow
def test_run_refuses_what_is_wrong_and_writes_nothing(built_for, tmp_path):
    shutil.copytree(built_for(HOST) / f"build/demo/{HOST}/default", tmp_path / "b")
    np.savez(tmp_path / "flat.npz", x=X[:, 0])
    np.savez(tmp_path / "in.npz", x=X)

    def refused(name="p", data="in.npz", out="out.npz"):
        done = run_orch("run", "b", name, data, "--out", out, cwd=tmp_path)
        assert not (tmp_path / "out.npz").exists()
        return f"{done.returncode} {done.stderr}"

    assert refused(data="flat.npz").startswith("2 error: expected the shape [samples, 1, 3]")
    assert refused(name="q").startswith("2 error: demo/x86_64-sse2/default has no program 'q'")
    assert refused(out="in.npz").startswith("2 error: --out in.npz is the input")
    with (tmp_path / "b/libdemo.a").open("ab") as library:
        library.write(b"\n")
    assert refused().startswith("1 error: b: libdemo.a differs from the manifest")
