"""Files as people save them, and the limits."""

import pytest
import yaml

from orchestrator.options import TileSize

KERNELS = "kernels:\n  mm: {op: gemm, m: 4, n: 5, k: 6}\n"
CLEAN = f"# Größe 行列\nversion: 1.10\n{KERNELS}"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("1.10", "1.10\t# after a tab").encode(),
        f"---\n{CLEAN}---\n".encode(),
        CLEAN.replace("op: gemm, m: 4", "op: GEMM, dtype: Float32, m: '4'").encode(),
    ],
)
def test_every_way_to_save_it_gives_the_same_recipe(load, content):
    assert load(content) == load(CLEAN)


def test_scalars_mean_what_their_writer_meant(load):
    recipe = load("""
        version: 1.10
        option_sets:
          no: {gemm_tile_size: 11:9:1, fast_math: on, optimize_for_size: }
          010:
        kernels:
          on: {op: gemm, m: 010, n: 1, k: 1, alpha: 1e-5, trans_a: no}
    """)
    options, spec = recipe.option_sets["no"], recipe.groups[0].specs["on"]
    assert recipe.version == "1.10"
    assert list(recipe.option_sets) == ["no", "010"]
    assert options.gemm_tile_size == TileSize(11, 9, 1)
    assert options.fast_math and options.optimize_for_size
    assert (spec.m, spec.alpha, spec.trans_a) == (10, 1e-5, False)
    assert yaml.safe_load("010") == 8, "PyYAML's own loader stays as it was"


def test_own_keys_win_a_merge_and_then_the_first_mapping(load):
    recipe = load("""
        x-small: &small {op: gemm, m: 1, n: 2}
        x-large: &large {m: 7, n: 8, k: 9}
        kernels:
          mm: {n: 5, <<: [*small, *large]}
    """)
    assert recipe.groups[0].specs["mm"].shape_key == (1, 5, 9)


def test_a_duplicate_key_names_both_lines(problems):
    [problem] = problems(KERNELS + "  mm: {op: gemm, m: 1, n: 1, k: 1}\n")
    assert (problem.line, problem.key) == (3, "kernels.mm")
    assert "lines 2 and 3" in problem.message


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"version: 1\n# Gr\xf6\xdfe\n", 2, "UTF-8"),
        (b"\x7fELF\x02\x01\x00", 1, "UTF-8"),
        (b"kernels:\n\tmm: {}\n", 2, "tabs"),
        ("kernels:\n  mm: {op: gemm\nname: x\n", 3, "from line 2"),
        ("kernels: {mm: {trans_a:}}", 1, "space after each key's colon"),
        (KERNELS + "---\n" + KERNELS, 4, "one document"),
        ("kernels: &self {mm: *self}", 1, "anchor"),
        ("kernels: {{mm}}", 1, "as a key"),
        (KERNELS + "<<: 3", 3, "mapping to merge"),
        ("", 1, "at least one kernel"),
        ("- kernels", 1, "expected a mapping"),
        ("triple: x86_64-linux-gnu", 1, "target file"),
    ],
)
def test_a_broken_file_is_told_the_cause(problems, content, line, words):
    [problem] = problems(content)
    assert problem.line == line
    assert words in str(problem)


def bomb(form):
    levels = [f"x-{i}: &a{i} " + form % ", ".join([f"*a{i - 1}"] * 9) for i in range(1, 12)]
    return "\n".join(["x-0: &a0 {m: 1}", *levels])


SIZES = str(list(range(1, 1001)))
CHAIN = "x-0: &a0 []\n" + "".join(f"x-{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 2000))
BEYOND_LIMITS = {
    "file": ("#" * (1 << 20) + "\n", "1 MiB"),
    "nesting": ("[" * 33 + "]" * 33, "32 levels"),
    "endless nesting": ("[" * 500_000, "nesting"),
    "nesting by aliases": (CHAIN, "32 levels"),
    "aliases": (bomb("[%s]"), "aliases expanded"),
    "merges": (bomb("{<<: [%s]}"), "aliases expanded"),
    "sweep": (
        f"kernels: {{s: {{op: gemm, sweep: {{m: {SIZES}, n: {SIZES}, k: {SIZES}}}}}}}",
        "at most 10000 kernels after sweeps, got 1000000000",
    ),
    "targets": (f"{KERNELS}targets: {['x86_64-sse2'] * 257}", "256 targets"),
    "option sets": (f"{KERNELS}option_sets: {set(range(257))}", "256 option sets"),
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
def test_limits(problems, limit):
    content, words = BEYOND_LIMITS[limit]
    [problem] = problems(content)
    assert words in problem.message
