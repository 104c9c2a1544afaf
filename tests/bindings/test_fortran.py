"""The Fortran module, compiled strictly by gfortran and called."""

import json
import subprocess
import tarfile

import numpy as np
import pytest

from orchestrator.bindings.fortran_names import INTRINSICS, fortran_names
from tests.program.importers.tflite.making import save
from tests.program.importers.tflite.micro import QuantizedWriter, scaled
from tests.support import build_programs, run_orch, write_programs

STRICT = ["-std=f2008", "-Wall", "-Wextra", "-pedantic", "-Werror"]
GEMM = {"op": "gemm", "m": 2, "n": 3, "k": 2}
ALLOCATOR = """
    interface
      type(c_ptr) function aligned_alloc(alignment, bytes) bind(c)
        import
        integer(c_size_t), value :: alignment, bytes
      end function
    end interface
"""


@pytest.fixture
def call(tmp_path, needs, needs_cpu):
    """Builds a recipe, runs Fortran statements against it, and returns the printed words."""
    needs("gfortran")
    needs_cpu("x86_64-sse2")

    def run(statements, programs=None, name="demo", module=None, **keys):
        keys["fortran_module"] = True
        folder, made = build_programs(tmp_path, "x86_64-sse2", programs or {}, name=name, **keys)
        assert f"{name}.f90" in made.files
        main = f"use iso_c_binding\nuse {module or name}\nimplicit none\n{statements}\nend\n"
        (tmp_path / "main.f90").write_text(main)
        files = [folder / f"{name}.f90", "main.f90", folder / made.library_file]
        subprocess.run(["gfortran", *STRICT, *files], cwd=tmp_path, check=True)
        return subprocess.check_output([tmp_path / "a.out"], text=True).split()

    return run


def test_kernels_of_every_type_and_a_lookup(call):
    kernels = {name: GEMM | {"dtype": name} for name in ("f32", "f64", "i32", "i8")}
    kernels["rows"] = GEMM | {"m": "runtime"}
    kernels["packed"] = GEMM | {"packed_b": True}
    kernels["sq"] = {"op": "gemm", "n": 3, "k": 2, "sweep": {"m": [1, 2]}}
    statements = """
        integer :: a(2, 2) = reshape([1, 2, 3, 4], [2, 2])
        integer :: b(3, 2) = reshape([1, 0, -1, 2, 5, 7], [3, 2]), i(3, 2)
        real(c_float) :: s(3, 2), packed(DEMO_PACKED_PACKED_B_BYTES / 4)
        real(c_double) :: d(3, 2)
        procedure(demo_sq_fn), pointer :: found
        call demo_f32(real(a), real(b), s); print *, nint(s)
        call demo_f64(dble(a), dble(b), d); print *, nint(d)
        call demo_i32(a, b, i); print *, i
        i = 0; call demo_i8(int(a, c_int8_t), int(b, c_int8_t), i); print *, i
        s = 0; call demo_rows(real(a), real(b), s, 2_c_size_t); print *, nint(s)
        call demo_packed_pack_b(real(b), packed)
        s = 0; call demo_packed(real(a), packed, s); print *, nint(s)
        call c_f_procpointer(demo_sq_find(2_c_size_t, 3_c_size_t, 2_c_size_t), found)
        s = 0; call found(real(a), real(b), s); print *, nint(s)
        print *, c_associated(demo_sq_find(9_c_size_t, 3_c_size_t, 2_c_size_t))
        print *, c_associated(demo_variant()), DEMO_VERSION
    """
    product = (np.array([[1, 2], [3, 4]]) @ [[1, 0, -1], [2, 5, 7]]).ravel().astype(str).tolist()
    assert call(statements, kernels=kernels, version="1.2") == [*product * 7, "F", "T", "1.2"]


@pytest.mark.slow
def test_programs_with_state_weights_frames_and_every_type(call):
    total = {
        "inputs": {"x": {"shape": [2]}},
        "constants": {"w": np.ones(2, np.float32)},
        "state": {"s": {"shape": [2], "next": "y", "initial": 100}},
        "steps": {"p": {"op": "mul", "args": ["x", "w"]}, "y": {"op": "add", "args": ["p", "s"]}},
        "outputs": ["y"],
        "weights": "runtime",
    }
    stream = {
        "inputs": {"x": {"shape": ["time"]}},
        "steps": {"y": {"op": "mul", "args": ["x", 2]}},
        "outputs": ["y"],
        "stream": "time",
    }
    # These names differ only in case, or are taken by a kind and by the subroutine itself.
    dtypes = {"x": "u8", "X": "i64", "c_float": "bool", "demo_types": "f64"}
    types = {
        "inputs": {name: {"shape": [1], "dtype": dtype} for name, dtype in dtypes.items()},
        "steps": {
            f"y{i}": {"op": "cast", "args": [n], "dtype": "f32"} for i, n in enumerate(dtypes)
        },
        "outputs": ["y0", "y1", "y2", "y3"],
        "gen_hlo_profile_printer_data": True,
    }
    statements = f"""{ALLOCATOR}
        type(c_ptr) :: weights, state, scratch
        real :: y(DEMO_TOTAL_Y_COUNT), flat(DEMO_TOTAL_WEIGHT_COUNT) = [2, 3], z(4)
        integer(c_int64_t) :: counters(DEMO_TYPES_NUM_COUNTERS) = 0
        weights = aligned_alloc(DEMO_TOTAL_WEIGHTS_ALIGN, DEMO_TOTAL_WEIGHTS_BYTES)
        state = aligned_alloc(DEMO_TOTAL_STATE_ALIGN, DEMO_TOTAL_STATE_BYTES)
        scratch = aligned_alloc(64_c_size_t, 65536_c_size_t)
        call demo_total_pack(flat, weights)
        call demo_total_reset(weights, state, scratch)
        call demo_total([1., 10.], y, weights, state, scratch)
        call demo_total([1., 10.], y, weights, state, scratch)
        state = aligned_alloc(DEMO_TWICE_STATE_ALIGN, DEMO_TWICE_STATE_BYTES)
        call demo_twice_reset(state, scratch)
        z = 0
        call demo_twice([1., 2., 3., 4.], z, 3_c_size_t, state, scratch)
        print *, nint(y), nint(z)
        call demo_types([-1_c_int8_t], [-7_c_int64_t], [.true._c_bool], [9d0], &
                        z(1), z(2), z(3), z(4), scratch, counters)
        print *, nint(z), sum(counters) > 0
    """
    printed = call(statements, {"total": total, "twice": stream, "types": types})
    assert " ".join(printed) == "104 160 2 4 6 0 255 -7 1 9 T"


@pytest.mark.parametrize(
    ("recipe", "kernels"),
    [
        ("dot", ["product", "product_2", "version"]),
        ("c", ["ptr", "loc"]),
        ("matmul", ["mm"]),
        ("_r" + "r" * 98, ["k" * 99 + "a", "k" * 99 + "b"]),
    ],
    ids=["case", "kinds", "module", "long"],
)
def test_awkward_names_reach_their_own_kernels(call, recipe, kernels):
    chosen = fortran_names([recipe, *(f"{recipe}_{each}" for each in kernels)], INTRINSICS)
    module, *procedures = chosen.values()
    specs = {
        name: {"op": "gemm", "m": 1, "n": 1, "k": 1, "alpha": number}
        for number, name in enumerate(kernels, 1)
    }
    calls = [f"call {name}([1.], [1.], y); print *, nint(y)" for name in procedures]
    intrinsics = "print *, dot_product([2], matmul([3], reshape([7], [1, 1])))"
    statements = "\n".join(["real :: y(1)", *calls, intrinsics])
    printed = call(statements, name=recipe, module=module, kernels=specs)
    assert printed == [*(str(each["alpha"]) for each in specs.values()), "42"]


def test_scales_and_zero_points_are_exact(call, tmp_path):
    w = QuantizedWriter()
    x = w.input(3, name="x", **scaled(float(np.float32(1 / 3)), -128))
    y = w.result("QUANTIZE", x, fields=scaled(2, 200, dtype="uint8") | {"name": "y"})
    z = w.result("QUANTIZE", w.input(3, name="f"), fields=scaled(1e-9, 0) | {"name": "z"})
    statements = """
        print *, transfer([DEMO_P_X_SCALE, DEMO_P_Y_SCALE, DEMO_P_Z_SCALE], [0])
        print *, DEMO_P_X_ZERO_POINT, DEMO_P_Y_ZERO_POINT
    """
    printed = call(statements, {"p": {"tflite": str(save(w.finish(y, z), tmp_path))}})
    assert list(map(int, printed)) == [*np.float32([1 / 3, 2, 1e-9]).view(np.int32), -128, 200]


def test_a_name_is_numbered_only_if_it_collides():
    chosen = fortran_names(["sum", "d_mm", "d_MM", "d_mm_2", "_x"], INTRINSICS)
    assert list(chosen.values()) == ["sum_2", "d_mm", "d_MM_3", "d_mm_2", "f_x"]


@pytest.mark.slow
def test_the_module_is_verified_released_and_goes_with_its_key(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    keys = {"targets": ["x86_64-sse2"], "kernels": {"mm": GEMM}}
    recipe = write_programs(tmp_path, {}, fortran_module=True, **keys)
    built = run_orch("build", recipe, "--json", cwd=tmp_path)
    assert json.loads(built.stdout)["builds"][0]["verification"]["status"] == "passed"
    assert run_orch("package", "--recipe", recipe, cwd=tmp_path).returncode == 0
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as archive:
        assert any(name.endswith("/include/demo.f90") for name in archive.getnames())
    write_programs(tmp_path, {}, **keys)
    assert "fortran_module" in run_orch("package", "--recipe", recipe, cwd=tmp_path).stderr
    assert run_orch("build", recipe, cwd=tmp_path).returncode == 0
    assert list(tmp_path.glob("build/**/*.f90")) == []
