"""The square root for CPUs without one, compiled for this CPU and held to its instruction."""

import numpy as np
import pytest

from orchestrator.bench.native import Library, link_library
from orchestrator.codegen.builder import llvm
from orchestrator.codegen.square_root import square_root
from orchestrator.dtypes import DType
from orchestrator.target import catalog


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_it_rounds_as_the_instruction_does(tmp_path, needs_cpu, dtype):
    needs_cpu("x86_64-sse2")
    target = catalog.load("x86_64-sse2")
    module = llvm.new_module(target)
    function = square_root(module, target.facts, dtype)
    function.linkage = "dso_local"
    (tmp_path / "root.o").write_bytes(llvm.emit_object(str(module), target))
    root = Library(link_library(tmp_path / "root.o", tmp_path / "root.so")).functions[function.name]
    number, limits = np.dtype(dtype.numpy_name), np.finfo(dtype.numpy_name)
    root.restype = np.ctypeslib.as_ctypes_type(number)
    root.argtypes = [root.restype]

    random = np.random.default_rng(0)
    shifts = random.choice([0, 0, limits.nexp, limits.nmant - 4], 20000)
    bits = (random.integers(0, 1 << limits.bits - 1, 20000) >> shifts).astype(f"i{dtype.size}")
    edges = [limits.smallest_subnormal, limits.tiny, limits.max, np.inf]
    exact, nans = np.array([0, 1, 2, 4, 9, *edges], number), np.array([np.nan, -np.nan], number)
    with np.errstate(all="ignore"):
        near = [np.nextafter(exact, towards) for towards in (0, np.inf)]
        values = np.concatenate([bits.view(number), exact, -exact, *near, nans])
        wanted = np.sqrt(values)
    got = np.array([root(value) for value in values])
    np.testing.assert_array_equal(got, wanted)
    assert np.signbit(root(-0.0))
