"""C and C++ source that calls each peer library for a shape, and its compilation.

All but OpenBLAS and plain C are column-major, and compute C' = B'A', which is the same memory.
"""

import ctypes
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import conda
from benchmarks.commands import note, run
from benchmarks.isas import IsaSetting
from benchmarks.shapes import Shape
from orchestrator.bench.native import Library, NativeCall
from orchestrator.bench.plain import plain_functions
from orchestrator.bench.workload import allocate
from orchestrator.dtypes import DType
from orchestrator.reference.kernels import Array

_EIGEN_FIXED_SIZE_FLOPS = 1 << 21


@dataclass(frozen=True)
class Peer:
    name: str
    preamble: str
    functions: Callable[[Shape], dict[str, str]]
    """Gives source code by symbol. If a shape has several functions, the fastest counts."""
    libraries: tuple[str, ...] = ()
    language: str = "c"
    is_jit: bool = False
    """If so, its function generates a kernel and returns the kernel's address and argument."""

    def compile(self, shapes: Sequence[Shape], isa: IsaSetting) -> Path:
        bodies = (body for shape in shapes for body in self.functions(shape).values())
        source = "\n".join([self.preamble, *bodies])
        return compile_peer(self.name, source, isa, self.language, self.libraries)

    def calls(self, library: Library, shape: Shape, pointers: Sequence[int]) -> list[NativeCall]:
        if not self.is_jit:
            return [library.call(symbol, *pointers) for symbol in self.functions(shape)]
        answer = (ctypes.c_size_t * 2)()
        library.functions[shape.name](*map(ctypes.c_void_p, pointers), answer)
        kernel, parameters = answer
        return [NativeCall(kernel, (parameters,))] if kernel else []


def compile_peer(
    name: str, source: str, isa: IsaSetting, language: str, libraries: Sequence[str] = ()
) -> Path:
    """Compiles a shared object, which is cached between runs because Eigen takes a minute."""
    prefix = conda.prefix()
    command = [
        *("g++" if language == "c++" else "gcc", "-O3", *isa.compiler_flags, "-DNDEBUG"),
        *("-shared", "-fPIC", "-fno-plt", "-fno-semantic-interposition", "-Wl,-Bsymbolic"),
        *(f"-I{prefix}/include", f"-I{prefix}/include/eigen3", "-x", language, "-"),
        *(f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *(f"-l{each}" for each in libraries)),
    ]
    inputs = (source, command, run(command[0], "--version"), conda.versions(prefix))
    output = conda.CACHE / "compiled" / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()}.so"
    if not output.exists():
        note(f"compiling {name} for {isa.title}")
        output.parent.mkdir(parents=True, exist_ok=True)
        unfinished = output.with_suffix(f".{os.getpid()}")
        run(*command, "-o", unfinished, source=source)
        unfinished.replace(output)
    return output


def pointer_table(*arrays: Array) -> tuple[Array, list[Array]]:
    """For a peer that takes its operands through one pointer: the addresses of flat, aligned copies
    of the arrays, and those copies, which the caller must keep alive."""
    buffers = allocate(*(each.nbytes for each in arrays))
    copies = [buffer.view(array.dtype) for buffer, array in zip(buffers, arrays, strict=True)]
    for copy, array in zip(copies, arrays, strict=True):
        copy[:] = array.ravel()
    return np.array([copy.ctypes.data for copy in copies], np.uintp), copies


def _function(shape: Shape, body: str, extra: str = "", linkage: str = "") -> dict[str, str]:
    element = shape.dtype.c_name
    parameters = f"{element} *a, {element} *b, {element} *c{extra}"
    sizes = f"typedef {element} T; enum {{ M = {shape.m}, N = {shape.n}, K = {shape.k} }};"
    return {shape.name: f"{linkage} void {shape.name}({parameters}) {{ {sizes} {body} }}"}


def _gemm(shape: Shape) -> str:
    return "sgemm" if shape.dtype is DType.F32 else "dgemm"


def _libxsmm(shape: Shape) -> dict[str, str]:
    """LIBXSMM's kernels take a structure. It is filled beforehand, so no wrapper is timed."""
    body = f"""
        static libxsmm_gemm_param parameters;
        parameters.a.primary = b, parameters.b.primary = a, parameters.c.primary = c;
        libxsmm_datatype t = LIBXSMM_DATATYPE_{shape.dtype.upper()};
        libxsmm_gemm_shape shape = libxsmm_create_gemm_shape(N, M, K, N, K, N, t, t, t, t);
        answer[0] = libxsmm_dispatch_gemm(shape, LIBXSMM_GEMM_FLAG_BETA_0, 0);
        answer[1] = &parameters;"""
    return _function(shape, body, extra=", void **answer")


def _openblas(shape: Shape) -> dict[str, str]:
    layout = "CblasRowMajor, CblasNoTrans, CblasNoTrans"
    return _function(shape, f"cblas_{_gemm(shape)}({layout}, M, N, K, 1, a, K, b, N, 0, c, N);")


def _blasfeo(shape: Shape) -> dict[str, str]:
    body = f"""
        static int m = M, n = N, k = K;
        static T one = 1, zero = 0;
        blasfeo_blas_{_gemm(shape)}("n", "n", &n, &m, &k, &one, b, &n, a, &k, &zero, c, &n);"""
    return _function(shape, body)


def _eigen(shape: Shape) -> dict[str, str]:
    def matrix(pointer: str, rows: str, columns: str) -> str:
        size = f"{rows}, {columns}" if shape.flops <= _EIGEN_FIXED_SIZE_FLOPS else "-1, -1"
        return f"Map<Matrix<T, {size}>, Aligned64>({pointer}, {rows}, {columns})"

    a, b, c = matrix("a", "K", "M"), matrix("b", "N", "K"), matrix("c", "N", "M")
    return _function(shape, f"{c}.noalias() = {b} * {a};", linkage='extern "C"')


LIBXSMM = Peer("LIBXSMM", "#include <libxsmm.h>", _libxsmm, ("xsmm",), is_jit=True)
PEERS = (
    LIBXSMM,
    Peer("OpenBLAS", "#include <cblas.h>", _openblas, ("openblas",)),
    Peer("BLASFEO", "#include <blasfeo.h>", _blasfeo, ("blasfeo",)),
    Peer("Eigen", "#include <Eigen/Core>\nusing namespace Eigen;", _eigen, language="c++"),
    Peer("plain C", "", lambda shape: plain_functions(shape.name, shape.spec)),
)
