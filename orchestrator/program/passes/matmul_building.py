"""Makes the IR's matmul from the views that a product works on."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.ir.expr import Expr
from orchestrator.ir.matmul import Addend, Epilogue, Matmul, Matrix
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Layout, merge_axes
from orchestrator.program.buffers import View, Weights


def build_matmul(
    a: View,
    b: View,
    c: View,
    alpha: float,
    bias: View | None,
    epilogue: Expr | None,
    inputs: Sequence[View],
) -> Matmul:
    """The bias and the epilogue's inputs have the shape of `c`."""
    (*batch, m, n), k = c.shape, a.shape[-1]
    a, b = a.broadcast((*batch, m, k)), b.broadcast((*batch, k, n))
    like_c = {f"x{number}": view for number, view in enumerate(inputs)} | {"c": c}
    if bias:
        like_c["bias"] = bias
    # For each matrix: its strides along the batch axes and M, and then those along N and K.
    outer = {"a": a.strides[:-1], "b": (*b.strides[:-2], 0)}
    inner = {"a": (0, a.strides[-1]), "b": (b.strides[-1], b.strides[-2])}
    for name, view in like_c.items():
        outer[name], inner[name] = view.strides[:-1], (view.strides[-1], 0)
    rows = _fewest_loops({name: Layout((*batch, m), each) for name, each in outer.items()})

    matrices = {
        name: Matrix(name, view.dtype, (*rows[name].strides, *inner[name]))
        for name, view in {"a": a, "b": b, **like_c}.items()
    }
    side_inputs = tuple(matrices[f"x{number}"] for number in range(len(inputs)))
    return Matmul(
        batch=rows["c"].shape[:-1],
        m=rows["c"].shape[-1],
        n=n,
        k=k,
        a=matrices["a"],
        b=replace(matrices["b"], is_packable=isinstance(b.address.buffer, Weights)),
        c=matrices["c"],
        accumulator=a.dtype,
        alpha=alpha,
        addends=(Addend(1.0, matrices["bias"], may_be_c=False),) if bias else (),
        epilogue=None if epilogue is None else Epilogue(ScalarFunction.of(epilogue), side_inputs),
    )


def _fewest_loops(layouts: dict[str, Layout]) -> dict[str, Layout]:
    """Merges the batch axes and M. Products that share B become one taller product, as far as
    their rows follow each other evenly. The last axis of the result is the new M."""
    merged = dict(zip(layouts, merge_axes(list(layouts.values())), strict=True))
    b = merged["b"]
    if b.shape and b.strides[-1] == 0:
        return merged
    # M was 1, and merging dropped it. No other axis can take its place, so it comes back.
    return {name: Layout((*each.shape, 1), (*each.strides, 0)) for name, each in merged.items()}
