"""The IR as text, for `orch explain`. A plan's key is a digest of this text, so it leaves out
nothing that shapes the code, and no name of a Python class or field appears in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, Opcode, nodes
from orchestrator.ir.frames import Form, FrameNest, FrameRecurrence, Signal
from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.matmul import Matmul, Matrix, Window
from orchestrator.ir.routine import Computation
from orchestrator.ir.sizes import split_size
from orchestrator.ir.strides import Access

_OPERATORS = {
    Opcode.ADD: "+",
    Opcode.SUBTRACT: "-",
    Opcode.MULTIPLY: "*",
    Opcode.DIVIDE: "/",
    Opcode.LESS: "<",
    Opcode.EQUAL: "==",
    Opcode.SHIFT_LEFT: "<<",
    Opcode.SHIFT_RIGHT: ">>",
    Opcode.OR: "|",
    Opcode.AND: "&",
}
_FUNCTIONS = {
    Opcode.MULTIPLY_ADD: "multiply_add",
    Opcode.NEGATE: "neg",
    Opcode.ABS: "abs",
    Opcode.SQRT: "sqrt",
    Opcode.IS_NAN: "is_nan",
    Opcode.SELECT: "select",
    Opcode.MULTIPLY_FRACTION: "multiply_fraction",
    Opcode.HALVING_ADD: "halving_add",
    Opcode.NEAREST_INTEGER: "nearest_integer",
}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def format_computation(computation: Computation) -> list[str]:
    if isinstance(computation, Matmul):
        return _format_matmul(computation)
    if isinstance(computation, FrameNest):
        return _format_frame_nest(computation)
    if isinstance(computation, FrameRecurrence):
        return _format_recurrence(computation)
    if isinstance(computation, Factorization | Substitution):
        return _format_linalg(computation)
    return _format_loop_nest(computation)


def format_assignment(left: str, expr: Expr, arguments: Sequence[str]) -> list[str]:
    """`left` ends in its operator, as `y =` does. A value that is used twice gets a line first."""
    uses = Counter(operand for node in nodes(expr) for operand in node.operands)
    lines: list[str] = []
    texts: dict[Expr, str] = {}
    bracketed: dict[Expr, str] = {}
    for node in nodes(expr):
        if node.opcode is Opcode.ARGUMENT:
            text = arguments[int(node.number)]
        elif node.opcode is Opcode.CONSTANT:
            text = format_number(node.number, node.dtype)
        elif node.opcode in _OPERATORS:
            text = f" {_OPERATORS[node.opcode]} ".join(bracketed[each] for each in node.operands)
        else:
            text = f"{_function_name(node)}({', '.join(texts[each] for each in node.operands)})"
        texts[node] = text
        bracketed[node] = f"({text})" if node.opcode in _OPERATORS else text
        if node.operands and uses[node] > 1:
            texts[node] = bracketed[node] = f"t{len(lines)}"
            lines.append(f"{texts[node]} = {text}")
    return [*lines, f"{left} {texts[expr]}"]


def format_number(number: float, dtype: DType) -> str:
    """With just enough digits to tell it from every other number of its type."""
    return str(np.dtype(dtype.numpy_name).type(number)).removesuffix(".0")


def format_size(size: int) -> str:
    multiple, constant = split_size(size)
    if not multiple:
        return str(constant)
    count = _times(multiple, "count")
    return f"({count} + {constant})" if constant else count


def format_element(access: Access, indices: Sequence[str]) -> str:
    """Such as `a[8*m + k]`."""
    terms = [
        _times(stride, index)
        for stride, index in zip(access.strides, indices, strict=True)
        if stride
    ]
    return f"{access.name}[{' + '.join(terms) or 0}]"


def _function_name(node: Expr) -> str:
    if node.opcode in (Opcode.BITCAST, Opcode.CONVERT, Opcode.SATURATE):
        return f"{node.opcode.name.lower()}_{node.dtype}"
    return node.name or _FUNCTIONS[node.opcode]


def _times(factor: int, name: str) -> str:
    return name if factor == 1 else f"{format_size(factor)}*{name}"


def _loops(indices: Sequence[str], sizes: Sequence[int]) -> str:
    pairs = zip(indices, sizes, strict=True)
    return ", ".join(f"{index} < {format_size(size)}" for index, size in pairs)


def _tap_terms(window: Window) -> Iterator[tuple[int, str]]:
    for tap, terms in zip(window.taps, window.terms_in_each, strict=True):
        yield tap.stride, f"(k/{terms}%{tap.length})"


def _format_matmul(matmul: Matmul) -> list[str]:
    indices = [*(f"b{axis}" for axis in range(len(matmul.batch))), "m", "n", "k"]

    def element(matrix: Matrix) -> str:
        text = format_element(matrix, indices)
        if window := matrix.window:
            text = f"{format_element(matrix, [*indices[:-1], f'(k%{window.run})'])[:-1]}"
            text += "".join(f" + {_times(*each)}" for each in _tap_terms(window)) + "]"
        if matrix.groups:
            text += f", groups of {matrix.groups.terms}{', with sums' * matrix.groups.has_sums}"
        return f"panels({text})" if matrix.in_panels else text

    def scaled(scale: float, text: str) -> str:
        return text if scale == 1 else f"{format_number(scale, matmul.accumulator)} * {text}"

    b = f"({element(matmul.b)} - 128)" if matmul.has_unsigned_b else element(matmul.b)
    product = f"sum(k < {matmul.k}: {element(matmul.a)} * {b})"
    terms = [scaled(matmul.alpha, f"mirrored({product})" if matmul.is_symmetric else product)]
    terms += [scaled(each.scale, element(each.matrix)) for each in matmul.addends]
    body = [f"acc: {matmul.accumulator} = {' + '.join(terms)}"]
    if matmul.epilogue:
        arguments = ["acc", *map(element, matmul.epilogue.inputs)]
        body += format_assignment(
            f"{element(matmul.c)} =", matmul.epilogue.function.expr, arguments
        )
    else:
        body.append(f"{element(matmul.c)} = acc")
    by_name = {matrix.name: matrix for matrix in matmul.matrices}
    loops = _loops(indices[:-1], [*matmul.batch, matmul.m, matmul.n])
    return _function("matmul", [by_name[name] for name in matmul.parameters], loops, body)


def _format_linalg(work: Factorization | Substitution) -> list[str]:
    batch = [f"b{axis}" for axis in range(len(work.batch))]
    *given, result = (format_element(each, [*batch, "i", "j"]) for each in work.accesses)
    if isinstance(work, Factorization):
        kind, line = str(work.method), f"{result} = {work.method}({given[0]})"
    else:
        triangle = f"lower({given[0]}, {work.diagonal} diagonal)"
        kind, line = "substitution", f"{result} = solve({triangle}, {given[1]})"
    loops = _loops([*batch, "i", "j"], [*work.batch, work.size, work.columns])
    return _function(kind, work.accesses, loops, [line])


def _format_loop_nest(nest: LoopNest) -> list[str]:
    indices = [f"i{axis}" for axis in range(len(nest.sizes))]
    arguments = [format_element(each, indices) for each in nest.inputs]
    if nest.index:
        chosen = _times(nest.index.stride, format_element(nest.index.access, indices))
        arguments[0] = f"{arguments[0][:-1]} + {chosen}]"
    left = f"{format_element(nest.result, indices)} {nest.reduction or ''}="
    body = format_assignment(left, nest.body.expr, arguments)
    return _function(
        "loops in place" if nest.is_in_place else "loops",
        nest.accesses,
        _loops(indices, nest.sizes),
        body,
    )


def _format_frame_nest(nest: FrameNest) -> list[str]:
    indices = ["row", *(f"k{loop}" for loop in range(len(nest.reduced)))]

    def element(signal: Signal) -> str:
        text = format_element(signal, indices[: len(signal.strides)])
        tap = f" + dilation*{indices[signal.tap_loop]}" if signal.tap_loop else ""
        return (
            text + {Form.UNIFORM: "", Form.ROWS: "[t]", Form.RING: f"[t - delay{tap}]"}[signal.form]
        )

    body, terms = [], list(map(element, nest.terms))
    if terms:
        first = element(nest.bias) if isinstance(nest.bias, Signal) else nest.bias or 0
        step = [f"acc += {' * '.join(terms)}"]
        if nest.fold:
            step = format_assignment("acc =", nest.fold.expr, ["acc", *terms])
        body = [f"acc = {first}", f"for {_loops(indices[1:], nest.reduced)}", *indented(step)]
    arguments = [*["acc"] * bool(terms), *map(element, nest.inputs)]
    body += format_assignment(f"{element(nest.result)} =", nest.function.expr, arguments)
    return _function("frames", nest.signals, f"row < {nest.rows}, t < frames", body)


def _format_recurrence(work: FrameRecurrence) -> list[str]:
    cell, body = work.cell, []
    for phase in cell.phases:
        names = [f"slot{number}" for number in range(cell.slots)]
        for number, gate in enumerate(phase.gates):
            terms = ["bias", *[f"sum(k < {work.input_size}: w * x[k][t])"] * gate.reads_input]
            terms += [f"sum(k < {cell.size}: w * {names[phase.source]}[k])"] * gate.reads_source
            names.append(f"gate{number}")
            body.append(f"{names[-1]} = {' + '.join(terms)}")
        for target, function, sources in phase.updates:
            body += format_assignment(
                f"{names[target]} =", function.expr, [names[s] for s in sources]
            )
    body += [f"y[{n * cell.size} + unit][t] = slot{n}" for n in range(cell.results)]
    return _function("cell", work.signals, f"t < frames, unit < {cell.size}", body)


def _function(kind: str, parameters: Sequence[Access], loops: str, body: list[str]) -> list[str]:
    signature = ", ".join(f"{each.name}: {each.dtype}" for each in parameters)
    return [f"{kind}({signature})", *indented([f"for {loops}", *indented(body)])]
