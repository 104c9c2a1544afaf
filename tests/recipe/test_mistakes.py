"""What a wrong recipe is told."""

import copy
import json
import random

import pytest
import yaml

from orchestrator import resources
from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError

MM = "{op: gemm, m: 4, n: 4, k: 4}"
KERNELS = f"kernels: {{mm: {MM}}}\n"


def test_all_mistakes_at_once(problems):
    found = problems("""
        version: ../1
        tragets: []
        targets:
          - x86_64-avx
          - name: a/b
            base: aarch64-neon
            cpu: cortex-a72x
            features: [+dotprd]
            option_sets: [sped]
        option_sets:
          speed: {k_tiling_factor: 0, fast_math: , bit_exact: }
        kernels:
          mm:
            op: gem
            dtype: f23
            m: -1
            n: 4
    """)
    assert {(each.line, each.key): each.suggestion for each in found} == {
        (1, "version"): "try '1.2.0'",
        (2, "tragets"): "did you mean 'targets'?",
        (4, "targets[0]"): "did you mean 'x86_64-avx2'?",
        (5, "targets[1].name"): "try 'a-b'",
        (7, "targets[1].cpu"): "did you mean 'cortex-a72' or 'cortex-a725' or 'cortex-a720'?",
        (8, "targets[1].features"): "did you mean '+dotprod'?",
        (9, "targets[1].option_sets"): "did you mean 'speed'?",
        (11, "option_sets.speed.k_tiling_factor"): "the nearest allowed is 1",
        (11, "option_sets.speed.fast_math"): "turn one of them off",
        (14, "kernels.mm.op"): "did you mean 'gemm'?",
        (15, "kernels.mm.dtype"): "did you mean 'f32'?",
        (16, "kernels.mm.m"): "the nearest allowed is 1",
    }
    assert [each.line for each in found] == sorted(each.line for each in found)


@pytest.mark.parametrize(
    ("kernels", "key", "words"),
    [
        (f"class: {MM}", "class", "keyword"),
        (f"3d: {MM}", "3d", "try 'my_3d'"),
        (f"'x:0': {MM}", "x:0", "C identifier"),
        (f"a-b: {MM}, a_b: {MM}", "a-b", "C identifier"),
        (f"variant: {MM}", "variant", "CPU variant"),
        (f"mm: {MM}, mm_pack_b: {MM}", "mm_pack_b", "pack function of mm"),
        (f"mm_pack_b: {MM}, mm: {MM}", "mm", "kernel mm_pack_b"),
        (f"mm: {MM}, MM: {MM}", "MM", "only in case"),
        (f"s: {{op: gemm, sweep: {{m: 1, n: 1, k: 1}}}}, s_find: {MM}", "s_find", "lookup"),
        (f"s: {{op: gemm, sweep: {{m: 1, n: 1, k: 1}}}}, s_fn: {MM}", "s_fn", "function type"),
        (f"s_1x1x1: {MM}, s: {{op: gemm, sweep: {{m: 1, n: 1, k: 1}}}}", "s", "kernel s_1x1x1"),
        ("mm: {m: 1, n: 1, k: 1}", "mm.op", "got nothing"),
        ("mm: gemm", "mm", "a mapping"),
        ("mm: {op: gemm, m: 1, n: 1, k: 1, lda:4}", "mm.lda:4", "space after the colon"),
        ("mm: {op: gemm, m: 4, n: 4, k: 4, lda: 3}", "mm.lda", "at least 4"),
        ("s: {op: gemm, m: 1, n: 1, lda: 1, sweep: {k: [1, 2, 3]}}", "s.lda", "for 1x1x2"),
        ("s: {op: gemm, m: 1, n: 1, sweep: {k: [2, 02]}}", "s.sweep", "1x1x2 again"),
        ("s: {op: gemm, m: 1, n: 1, sweep: {k: [1, x]}}", "s.sweep.k[1]", "whole number"),
        ("s: {op: gemm, m: 1, n: 1, sweep: {k: []}}", "s.sweep.k", "at least one size"),
        ("s: {op: gemm, m: 1, n: 1, k: 1, sweep: []}", "s.sweep", "at least one shape"),
        ("s: {op: gemm, m: 1, n: 1, k: 1, sweep: {k: [2]}}", "s.k", "in both"),
        ("s: {op: gemm, m: 1, sweep: [{n: 1, k: 1}, {n: 2}]}", "s.sweep[1].k", "missing"),
        ("s: {op: gemm, m: runtime, n: 1, sweep: {k: [1, 2]}}", "s.m", "found by their shape"),
        ("s: {op: gemv, m: 1, k: 1, sweep: {n: [1]}}", "s.sweep", "a known key"),
    ],
)
def test_kernel_mistakes(problems, kernels, key, words):
    [problem] = problems(f"kernels: {{{kernels}}}")
    assert problem.key == f"kernels.{key}"
    assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: int", "keyword"),
        ("name: aux", "Windows"),
        ('version: "1\\n#include <x>"', "a version"),
        ("option_sets: {'..': {}}", "folder name"),
        ("option_sets: {-rf: {}}", "folder name"),
        ("option_sets: {fast: {}, Fast: {}}", "only in case"),
        ("option_sets: {}", "at least one"),
        ("option_sets: {a: {fast_math: true, xla_enable_fast_math: false}}", "same option"),
        ("option_sets: {a: {xla_llvm_ir_gemm_tile_size: '4:8'}}", "M:K:N*vectwidth"),
        ("option_sets: {a: {gemm_tile_size: '4:8:1', k_tiling_factor: 2}}", "contradicts"),
        ("targets: []", "at least one"),
        ("targets: [x86_64-sse2, x86_64-sse2]", "also names"),
        ("targets: [boards/gone.yaml]", "relative to the file"),
        ("targets: [{base: x86_64-sse2}]", "name the target"),
        ("targets: [{name: x86_64-sse2}]", "base: x86_64-sse2"),
        ("targets: [{name: a, base: a}]", "a cycle"),
        ("targets: [{name: a, base: x86_64-avx2, triple: aarch64-linux}]", "demo.yaml:2"),
    ],
)
def test_other_mistakes(problems, text, words):
    [problem] = problems(KERNELS + text)
    assert problem.line == 2
    assert words in str(problem)


@pytest.mark.parametrize(("name", "kernel"), [("size", "t"), ("co", "await"), ("A", "VERSION")])
def test_a_symbol_that_c_or_the_header_has_is_refused(problems, name, kernel):
    [problem] = problems(f"name: {name}\nkernels: {{{kernel}: {MM}}}")
    assert f"already has {name}_{kernel}" in problem.message


def test_a_file_name_that_is_no_identifier_asks_for_a_name(problems):
    [problem] = problems(KERNELS, "3d.yaml")
    assert "add a name" in problem.suggestion


def test_a_kernels_options_may_not_contradict_a_sets(problems):
    [problem] = problems("""
        option_sets: {plain: {}, narrow: {max_vectorization_width: 4}}
        kernels:
          mm: {op: gemm, m: 1, n: 1, k: 1, options: {min_vectorization_width: 8}}
    """)
    assert (problem.line, problem.key) == (3, "kernels.mm.options")
    assert "option set narrow" in problem.message


def test_a_mistake_in_a_target_file_is_placed_there(problems, write):
    write("base: b.yaml", "boards/a.yaml")
    path = write("cpu: znver3\nbase: ../boards/a.yaml", "boards/b.yaml")
    [problem] = problems(KERNELS + "targets: [boards/a.yaml]")
    assert (problem.path, problem.line, problem.key) == (path, 2, "base")
    assert "a cycle" in problem.message


@pytest.mark.parametrize(("name", "kernel"), [("a", "other"), ("A", "other"), ("a_b", "c")])
def test_two_recipes_may_not_collide(write, name, kernel):
    first = write(f"name: a\nkernels: {{b_c: {MM}}}", "first.yaml")
    second = write(f"name: {name}\nkernels: {{{kernel}: {MM}}}", "second.yaml")
    with pytest.raises(SourceError) as caught:
        load_recipes([first, second])
    [problem] = caught.value.problems
    assert problem.path == second
    assert str(first) in problem.message


def test_users_text_cannot_start_a_line_of_the_message(problems):
    [problem] = problems(KERNELS + '"a\\n::error::\\e[2J": 1')
    assert len(str(problem).splitlines()) == 2
    assert "\x1b" not in str(problem)


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@pytest.mark.slow
def test_no_value_in_any_place_gives_a_traceback(load):
    odd = [None, "", " ", "x", "\0", "-", "9" * 5000, "runtime", [], {}, [[]], [None], {"m": {}}]
    paths = sorted(resources.RECIPES.glob("*.yaml"))
    originals = [yaml.safe_load(path.read_bytes()) for path in paths]
    chance, refused = random.Random(1), 0
    for _ in range(600):
        recipe = copy.deepcopy(chance.choice(originals))
        holder, key = chance.choice(list(slots(recipe)))
        holder[key] = chance.choice(odd)
        try:
            load(json.dumps(recipe))
        except SourceError as error:
            assert all(each.key and each.suggestion for each in error.problems)
            refused += 1
    assert refused > 450
