"""The macros that count the elements of a program's inputs and outputs."""

import subprocess

import pytest

from tests.support import build_programs


def passing_on(**shapes):
    """A program with these inputs, whose output `y` is the first, negated."""
    return {
        "inputs": {name: {"shape": shape} for name, shape in shapes.items()},
        "steps": {"y": {"op": "neg", "args": [next(iter(shapes))]}},
        "outputs": ["y"],
    }


@pytest.mark.needs("g++")
def test_each_tensor_has_a_macro_of_its_own(tmp_path):
    programs = {
        "a": passing_on(x=[2, 3], X=[4], x_2=[5], b_c=[], scratch=[7], k=[8], n=[9]),
        "a_b": passing_on(c=[10]) | {"cpp_class": "D_A_N_COUNT::Net"},
    }
    kernels = {"A_K_COUNT": {"op": "gemv", "m": 1, "k": 1}}
    folder, made = build_programs(tmp_path, "x86_64-sse2", programs, name="D", kernels=kernels)
    counts = {
        "D_A_X_COUNT": 6,
        "D_A_X_3_COUNT": 4,
        "D_A_X_2_COUNT": 5,
        "D_A_B_C_COUNT": 1,
        "D_A_SCRATCH_2_COUNT": 7,
        "D_A_K_2_COUNT": 8,
        "D_A_N_2_COUNT": 9,
        "D_A_Y_COUNT": 6,
        "D_A_B_C_2_COUNT": 10,
        "D_A_B_Y_COUNT": 10,
    }
    assert [*made.count_macros["a"], *made.count_macros["a_b"]] == list(counts)
    checks = [f'static_assert({macro} == {count}, "");' for macro, count in counts.items()]
    source = "\n".join(['#include "D.hpp"', "D_A_N_COUNT::Net net;", *checks])
    command = ["g++", "-std=c++11", "-Werror", "-fsyntax-only", f"-I{folder}", "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
