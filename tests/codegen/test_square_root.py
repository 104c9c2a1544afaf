"""The square root for CPUs without one, compiled for this CPU and held to its instruction."""

import ctypes

import numpy as np

from orchestrator.bench.native import Library, link_library
from orchestrator.codegen.builder import llvm
from orchestrator.codegen.square_root import square_root
from orchestrator.target import catalog


def test_it_rounds_as_the_instruction_does(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    target = catalog.load("x86_64-sse2")
    module = llvm.new_module(target)
    function = square_root(module, target.facts)
    function.linkage = "dso_local"
    (tmp_path / "root.o").write_bytes(llvm.emit_object(str(module), target))
    root = Library(link_library(tmp_path / "root.o", tmp_path / "root.so")).functions[function.name]
    root.argtypes, root.restype = [ctypes.c_double], ctypes.c_double

    random = np.random.default_rng(0)
    bits = random.integers(0, 1 << 63, 20000) >> random.choice([0, 0, 11, 40], 20000)
    exact = np.array([0, 1, 2, 4, 9, 5e-324, np.finfo(float).tiny, np.finfo(float).max, np.inf])
    with np.errstate(all="ignore"):
        near = [np.nextafter(exact, towards) for towards in (0, np.inf)]
        values = np.concatenate([bits.view(float), exact, -exact, *near, [np.nan, -np.nan]])
        wanted = np.sqrt(values)
    got = np.array([root(value) for value in values])
    np.testing.assert_array_equal(got, wanted)
    assert np.signbit(root(-0.0))
