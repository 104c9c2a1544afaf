"""From a kernel's spec to the product that it computes."""

from dataclasses import replace

from orchestrator.ir.expr import argument
from orchestrator.ir.loop_nest import Nest, loops_over
from orchestrator.ir.matmul import RUNTIME, Addend, Matrix, Product
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.operand import Operand, tight_strides
from orchestrator.kernels.reduce import Reduce


def lower(spec: Gemm | Gemv) -> Product:
    """N is the axis along which the layout makes vectors natural."""
    product = _gemm(spec.with_count(RUNTIME)) if isinstance(spec, Gemm) else _gemv(spec)
    return product.transposed() if spec.layout == "col" else product


def _gemm(spec: Gemm) -> Product:
    a, b, *bias, c = spec.operands()
    result = _matrix(c, "batch", "m", "n")
    old = [Addend(spec.beta, result)] if spec.beta else []
    return Product(
        spec.dtype,
        m=spec.size("m"),
        n=spec.size("n"),
        k=spec.k if spec.alpha else 0,
        batch=spec.size("batch"),
        a=_matrix(a, "batch", "m", "k"),
        b=_matrix(b, "batch", "k", "n"),
        c=result,
        alpha=spec.alpha or 1.0,
        addends=(*old, *(Addend(1.0, _matrix(each, "n"), may_be_c=False) for each in bias)),
        activation=spec.activation,
    )


def _gemv(spec: Gemv) -> Product:
    a, x, *addend, y = spec.operands()
    return Product(
        spec.dtype,
        m=spec.m,
        n=1,
        k=spec.k,
        batch=1,
        a=_matrix(a, "m", "k"),
        b=_matrix(x, "k"),
        c=_matrix(y, "m"),
        addends=tuple(Addend(1.0, _matrix(each, "m")) for each in addend),
    )


def stack_batches(product: Product) -> Product:
    """Batches that share B, and follow each other as further rows would, are one taller product."""
    if product.batch == 1 or RUNTIME in (product.m, product.batch) or product.m == 1:
        return product
    if any(matrix.batch != matrix.m * product.m for matrix in product.matrices):
        return product
    return replace(product, m=product.m * product.batch, batch=1)


def _matrix(operand: Operand, *axes: str) -> Matrix:
    """An axis of length 1 gets no stride, so that kernels which differ only there are equal."""
    geometry = zip(axes, operand.shape, operand.strides, strict=True)
    strides = {axis: stride for axis, size, stride in geometry if size > 1}
    m, n, k, batch = (strides.get(axis, 0) for axis in ("m", "n", "k", "batch"))
    return Matrix(operand.name, m, n, k, batch)


def lower_reduce(spec: Reduce) -> Nest:
    axes = spec.reduced_axes
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(spec.shape))
    result = [0 if axis in axes else step for axis, step in enumerate(tight_strides(kept))]
    loops = loops_over(spec.shape, [tight_strides(spec.shape), result])
    return Nest.of(spec.dtype, loops, argument(0), spec.fn)
