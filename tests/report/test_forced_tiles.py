import pytest

from orchestrator.recipe.load import load_recipes
from orchestrator.report import markdown
from orchestrator.report.forced_tiles import tile_warnings
from orchestrator.source.problems import SourceError
from tests.support import build_library, run_orch


def warnings(folder, spec, options, target="x86_64-avx2"):
    return list(tile_warnings([build_library(folder, target, {"mm": spec}, options)[1]]))


def load(folder, options):
    path = folder / "demo.yaml"
    path.write_text(f"kernels:\n  mm: {{op: gemm, m: 8, n: 8, k: 8, options: {{{options}}}}}")
    return load_recipes([path])[0]


def test_a_tile_that_spills_is_explained(built):
    [warning] = tile_warnings([built[1]])
    spills = built[1].kernels[0].spills
    assert warning.splitlines()[:3] == [
        "gemm_tile_size 8:1:4*vectwidth does not fit the registers: product in "
        f"demo/x86_64-avx2/default has {spills} spills (and 1 more).",
        "  The sums alone of its tile, 8x32 k1, take 32 registers, of 16.",
        "  In M:K:N, N counts whole vectors. For 4 columns, write 8x4 k1.",
    ]
    assert "does not fit the registers" in markdown.render([built[1]], None)
    assert "does not fit the registers" in run_orch("report", built[0], "--summary").stderr


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        ({"m": 4, "n": 4, "k": 4}, {"gemm_tile_size": "11x8 k8"}, "is too large: mm in"),
        ({"op": "gemv", "m": 4, "k": 4}, {"gemm_tile_size": "2x1"}, "takes gemv_tiling_factor"),
        ({"op": "gemv", "m": 40, "k": 96}, {"gemv_tiling_factor": 40}, "40 does not fit"),
    ],
)
def test_an_option_that_misses_its_aim_says_so(tmp_path, spec, options, said):
    [warning] = warnings(tmp_path, spec, options)
    assert said in warning


@pytest.mark.parametrize("tile", ["11:9:1*vectwidth", "3x32 k4", "4x24"])
def test_a_tile_that_fits_gets_no_warning(tmp_path, tile):
    assert warnings(tmp_path, {"m": 32, "n": 32, "k": 32}, {"gemm_tile_size": tile}) == []


@pytest.mark.parametrize("written", ["3:4:32", '"3:4:32"'])
def test_a_tile_that_fits_no_cpu_is_noted_when_it_is_read(tmp_path, written):
    [note] = load(tmp_path, f"gemm_tile_size: {written}").notes
    assert "3:4:32*vectwidth needs 96 registers" in note
    assert note.endswith("write 3x32 k4")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("gemv_tiling_factor: 4x1 k8", "a whole tile as gemm_tile_size"),
        ("k_tiling_factor: k8", "8 steps of K"),
        ("gemm_tile_size: 4x8x2", "4 rows by 16 columns"),
        ("gemm_tile_size: 0x8", "from 1 to 64"),
        ("gemm_tile_size: 4x5000", "from 1 to 4096"),
        ("gemm_tile_size: 4x8 k0", "from 1 to 4096"),
        ("gemm_tile_size: 4x8 k2, k_tiling_factor: 4", "contradicts"),
    ],
)
def test_a_wrong_tile_is_explained(tmp_path, options, said):
    with pytest.raises(SourceError, match=said):
        load(tmp_path, options)


def test_spills_are_not_blamed_on_a_tile_that_leaves_registers_free(tmp_path):
    spec, options = {"m": 8, "n": 8, "k": 8}, {"gemm_tile_size": "2x8"}
    _, build = build_library(tmp_path, "x86_64-avx2", {"mm": spec}, options)

    def warns(**figures):
        kernel = build.kernels[0].model_copy(update={"spills": 3, "inner_loop_spills": 1} | figures)
        return any(tile_warnings([build.model_copy(update={"kernels": [kernel]})]))

    assert warns(vector_registers_used=16)
    assert not warns(vector_registers_used=5)
    assert not warns(vector_registers_used=16, inner_loop_spills=0)
