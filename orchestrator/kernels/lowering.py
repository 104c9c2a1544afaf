"""From a kernel's spec to the IR. Layouts, transposes and leading dimensions all become strides."""

from dataclasses import replace

from orchestrator.ir.expr import argument
from orchestrator.ir.loop_nest import LoopNest, loop_nest
from orchestrator.ir.math.activations import ACTIVATIONS
from orchestrator.ir.matmul import Addend, Epilogue, Matmul, Matrix
from orchestrator.ir.routine import Routine
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sizes import RUNTIME
from orchestrator.ir.strides import Layout
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.operand import Operand
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Kernel


def lower_kernel(kernel: Kernel) -> Routine:
    spec, options = kernel.spec, kernel.options
    if isinstance(spec, Reduce):
        return Routine(kernel.symbol, lower_reduce(spec), options)
    if isinstance(spec, Gemv):
        # These two options are for gemm alone, and past this point a gemv looks like any matmul.
        options = options.model_copy(update={"gemm_tile_size": None, "force_tiled_gemm": False})
    return Routine(kernel.symbol, lower_product(spec), options)


def lower_product(spec: Gemm | Gemv) -> Matmul:
    """Vectors lie along N, so a column-major kernel becomes the transposed matmul."""
    matmul = _lower_gemm(spec.with_count(RUNTIME)) if isinstance(spec, Gemm) else _lower_gemv(spec)
    return matmul.transposed() if spec.layout == "col" else matmul


def lower_reduce(spec: Reduce) -> LoopNest:
    kept = tuple(1 if axis in spec.reduced_axes else n for axis, n in enumerate(spec.shape))
    x, y = Layout.tight(spec.shape), Layout.tight(kept).broadcast(spec.shape)
    return loop_nest(argument(0, spec.dtype), [(spec.dtype, x)], y, spec.fn)


def _lower_gemm(spec: Gemm) -> Matmul:
    operands = {operand.name: operand for operand in spec.operands()}
    is_batched = spec.size("batch") > 1
    loops = "bmnk" if is_batched else "mnk"
    c = _matrix(operands["c"], "bmn", loops)
    addends = []
    if spec.beta:
        addends.append(Addend(spec.beta, c, may_be_c=True))
    if spec.bias:
        addends.append(Addend(1.0, _matrix(operands["bias"], "n", loops), may_be_c=False))
    epilogue = None
    if spec.activation:
        activated = ACTIVATIONS[spec.activation](argument(0, spec.accumulator))
        epilogue = Epilogue(ScalarFunction.of(activated))
    return Matmul(
        batch=(spec.size("batch"),) if is_batched else (),
        m=spec.size("m"),
        n=spec.size("n"),
        # With an alpha of 0, a and b must not be read: the sum has no terms.
        k=spec.k if spec.alpha else 0,
        a=_matrix(operands["a"], "bmk", loops),
        b=replace(_matrix(operands["b"], "bkn", loops), is_packable=spec.packed_b),
        c=c,
        accumulator=spec.accumulator,
        alpha=spec.alpha or 1.0,
        addends=tuple(addends),
        epilogue=epilogue,
    )


def _lower_gemv(spec: Gemv) -> Matmul:
    a, x, *addends, y = spec.operands()
    return Matmul(
        batch=(),
        m=spec.m,
        n=1,
        k=spec.k,
        a=_matrix(a, "mk"),
        b=_matrix(x, "k"),
        c=_matrix(y, "m"),
        accumulator=spec.accumulator,
        addends=tuple(Addend(1.0, _matrix(each, "m"), may_be_c=True) for each in addends),
    )


def _matrix(operand: Operand, axes: str, loops: str = "mnk") -> Matrix:
    """`axes` has a letter for each of the operand's axes, and `loops` for each of the matmul's."""
    strides = dict(zip(axes, operand.used_strides, strict=True))
    return Matrix(operand.name, operand.dtype, tuple(strides.get(loop, 0) for loop in loops))
