"""A kernel as the plain C loops that one would write without orch."""

from collections.abc import Iterator
from math import prod

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Matmul, Matrix
from orchestrator.kernels.lowering import lower_product, lower_reduce
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec

# Beyond this many multiply-adds, the loop order that strides through memory is always slower,
# and timing it would take seconds.
_WORTH_BOTH_ORDERS = 1 << 22

_TYPES = {DType.F32: "float", DType.F64: "double", DType.I32: "int", DType.I8: "signed char"}

_ACTIVATIONS = {
    "relu": "x < 0 ? 0 : x",
    "tanh": "__builtin_tanh{f}(x)",
    "sigmoid": "1 / (1 + __builtin_exp{f}(-x))",
    "gelu": "x / 2 * (1 + __builtin_erf{f}(x * 0.7071067811865476{f}))",
}


def plain_functions(name: str, spec: Spec) -> dict[str, str]:
    """C source by symbol, for each loop order that may be the fastest. Sizes must be fixed."""
    parameters = ", ".join(
        f"{'' if operand.is_written else 'const '}{_TYPES[operand.dtype]} *restrict {operand.name}"
        for operand in spec.operands()
    )
    bodies = {"loops": _reduce(spec)} if isinstance(spec, Reduce) else _orders(lower_product(spec))
    return {
        f"{name}_{order}": "\n".join(
            [
                f"void {name}_{order}({parameters}) {{",
                f"typedef {_TYPES[spec.accumulator]} T;",
                *body,
                "}\n",
            ]
        )
        for order, body in bodies.items()
    }


def _reduce(spec: Reduce) -> list[str]:
    nest, results = lower_reduce(spec), spec.operands()[-1].extent
    x, y = (
        " + ".join(f"i{axis} * {stride}" for axis, stride in enumerate(access.strides))
        for access in nest.accesses
    )
    limit = "__builtin_inf()" if spec.dtype.is_float else "2147483647"
    lowest = f"-{limit}" if spec.dtype.is_float else f"-{limit} - 1"
    identity, combined = {
        "sum": ("0", "a + b"),
        "prod": ("1", "a * b"),
        "min": (limit, "b < a || b != b ? b : a"),
        "max": (lowest, "b > a || b != b ? b : a"),
    }[spec.fn]
    return [
        f"{_loop('i', results)} y[i] = {identity};",
        *(_loop(f"i{axis}", size) for axis, size in enumerate(nest.sizes)),
        f"{{ T a = y[{y}], b = x[{x}]; y[{y}] = {combined}; }}",
    ]


def _orders(product: Matmul) -> dict[str, list[str]]:
    orders = {"ikj": _add_rows, "ijk": _dot_products}
    if product.m * product.n * product.k > _WORTH_BOTH_ORDERS:
        del orders["ijk" if product.b.n == 1 else "ikj"]
    rows = f"{_loop('p', prod(product.batch))} {_loop('i', product.m)} {{"
    return {order: [rows, *row(product), "}"] for order, row in orders.items()}


def _add_rows(product: Matmul) -> Iterator[str]:
    columns, c = _loop("j", product.n), _element(product.c)
    term = f"{_scaled(product.alpha, _element(product.a))} * {_element(product.b)}"
    yield f"{columns} {c} = {' + '.join(_addends(product)) or 0};"
    yield f"{_loop('k', product.k)} {columns} {c} += {term};"
    if product.epilogue:
        yield f"{columns} {{ T x = {c}; {c} = {_activated(product)}; }}"


def _dot_products(product: Matmul) -> Iterator[str]:
    yield f"{_loop('j', product.n)} {{ T sum = 0;"
    yield f"{_loop('k', product.k)} sum += {_element(product.a)} * {_element(product.b)};"
    yield f"T x = {' + '.join([_scaled(product.alpha, 'sum'), *_addends(product)])};"
    yield f"{_element(product.c)} = {_activated(product)}; }}"


def _loop(index: str, count: int) -> str:
    return f"for (long {index} = 0; {index} < {count}; {index}++)"


def _element(matrix: Matrix) -> str:
    # A kernel has one batch loop at most.
    strides = {"p": sum(matrix.batch), "i": matrix.m, "j": matrix.n, "k": matrix.k}
    offset = " + ".join(f"{index} * {stride}" for index, stride in strides.items() if stride)
    return f"{matrix.name}[{offset or 0}]"


def _scaled(scale: float, value: str) -> str:
    return value if scale == 1 else f"(T){scale!r} * {value}"


def _addends(product: Matmul) -> list[str]:
    return [_scaled(addend.scale, _element(addend.matrix)) for addend in product.addends]


def _activated(product: Matmul) -> str:
    if product.epilogue is None:
        return "x"
    return _ACTIVATIONS[product.epilogue.function.expr.name].format(
        f="f" if product.accumulator.size == 4 else ""
    )
