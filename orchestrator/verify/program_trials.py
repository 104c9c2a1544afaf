"""The calls that put one program to the test."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.kernels.operand import Operand, tight_strides
from orchestrator.kernels.reference import Array, Expectation
from orchestrator.manifest import PortRecord, ProgramRecord
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.stored import load_reference
from orchestrator.verify import operands
from orchestrator.verify.counter_trials import COUNTERS, counter_trial
from orchestrator.verify.operands import POISON, Placement
from orchestrator.verify.portable import SUBNORMAL_SLOWDOWN, canonical_bytes
from orchestrator.verify.program_inputs import (
    Draw,
    PortableDraw,
    choose_inputs,
    portable_draws,
    work_of,
)
from orchestrator.verify.program_oracle import Oracle, oracle_of
from orchestrator.verify.protocol import Buffer, Call, Case, Report
from orchestrator.verify.trial import Subject, Trial

_MAX_SCRATCH_ALIGNMENT = 64
_MAX_SCRATCH_BYTES = 1 << 34


def program_subject(program: ProgramRecord, files: Mapping[str, bytes], function: int) -> Subject:
    graph = load_reference(program.name, files)
    _check_record(program, graph)
    fast_math = bool(program.options.get("fast_math"))
    draws, unchecked = choose_inputs(graph, program.symbol, fast_math)
    oracle, gap = oracle_of(graph, fast_math)
    if unchecked:
        name, count = next(iter(unchecked.items()))
        gap = (
            f"output {name} was NaN, infinite or at the mercy of rounding for all inputs that were "
            f"tried, so {count} of its {graph.tensors[name].count} numbers are unchecked"
        )
    trials = partial(_trials, program, graph, function, draws, oracle)
    return Subject(program.symbol, trials, gap)


def _check_record(program: ProgramRecord, graph: Graph) -> None:
    def described(ports: Sequence[PortRecord]) -> list[tuple[str, Tensor]]:
        return [(port.name, Tensor(port.dtype, tuple(port.shape))) for port in ports]

    results = [(name, graph.tensors[name]) for name in graph.outputs]
    if (
        described(program.arguments) != list(graph.inputs.items())
        or described(program.results) != results
        or not 0 < program.scratch_alignment <= _MAX_SCRATCH_ALIGNMENT
        or program.scratch_bytes > _MAX_SCRATCH_BYTES
    ):
        raise BuildError(f"the manifest's {program.symbol} does not match its graph")


def _trials(
    program: ProgramRecord, graph: Graph, function: int, draws: Sequence[Draw], oracle: Oracle
) -> Iterator[Trial]:
    work = work_of(graph)
    shared = portable_draws(graph) if program.options.get("bit_exact") else []
    every: list[Draw | PortableDraw] = [*draws, *shared]
    for draw, placement in zip(every, cycle(Placement)):
        inputs, is_shared = draw.inputs(), isinstance(draw, PortableDraw)
        buffers = tuple(_buffers(program, graph, inputs, placement))
        call = Call(function, tuple(buffer.name for buffer in buffers))
        allowed = work * (SUBNORMAL_SLOWDOWN if is_shared else 1)
        case = Case(buffers, (call,), allowed, program.stack_bytes)
        yield Trial(
            f"{draw}, {placement.value}",
            case,
            partial(_wrong_answer, graph, inputs, oracle),
            partial(_output_bytes, graph) if is_shared else None,
        )
        if program.counters and draw is draws[0]:
            yield counter_trial(program.counters, case)


def _output_bytes(graph: Graph, report: Report) -> bytes:
    contents = (report.contents[f"output {name}"] for name in graph.outputs)
    return b"".join(canonical_bytes(np.frombuffer(c, graph.dtype.numpy_name)) for c in contents)


def _buffers(
    program: ProgramRecord, graph: Graph, inputs: Mapping[str, Array], placement: Placement
) -> Iterator[Buffer]:
    poison = POISON[graph.dtype]
    offset = placement.offset(len(poison))
    for name, array in inputs.items():
        yield Buffer(f"input {name}", array.tobytes(), poison, offset)
    for name in graph.outputs:
        yield Buffer(f"output {name}", poison * graph.tensors[name].count, poison, offset)
    size, alignment = program.scratch_bytes, program.scratch_alignment
    # Flush against the end it would be misaligned, unless its size is a multiple.
    offset = placement.offset(alignment) if size % alignment == 0 else alignment
    yield Buffer("scratch", (poison * (size // len(poison) + 1))[:size], poison, offset)
    if program.counters is not None:
        word = np.dtype(np.uint64).itemsize
        fill = (poison * 2)[:word]
        yield Buffer(COUNTERS, bytes(word * len(program.counters)), fill, placement.offset(word))


def _wrong_answer(
    graph: Graph, inputs: Mapping[str, Array], oracle: Oracle, report: Report, _: Sequence[int]
) -> str | None:
    def content(buffer: str) -> Array:
        return np.frombuffer(report.contents[buffer], graph.dtype.numpy_name)

    for name, before in inputs.items():
        operand = _operand(f"input {name}", before)
        after = content(operand.name)
        if change := operands.forbidden_change(operand, before.ravel(), after, writes=False):
            return change

    def findings(outputs: Mapping[str, Expectation]) -> Iterator[str | None]:
        for name, (value, tolerance) in outputs.items():
            expected = Expectation(np.atleast_1d(value), np.atleast_1d(tolerance))
            operand = _operand(name, expected.value)
            yield operands.wrong_element(operand, content(f"output {name}"), expected)

    finding = None
    for outputs in oracle(inputs):
        if not (finding := next(filter(None, findings(outputs)), None)):
            break
    return finding


def _operand(name: str, like: Array) -> Operand:
    return Operand(name, like.shape, tight_strides(like.shape))
