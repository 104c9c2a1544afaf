"""Measures an object and each function in it, from its bytes alone."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from orchestrator.binary.flow import Blocks, MachineLoop, find_blocks, find_loops, reference_in
from orchestrator.binary.formats import read_object
from orchestrator.binary.frame import Frame, Traffic, trace_frame, without_probes
from orchestrator.binary.isa import instruction_set
from orchestrator.binary.isa.model import UNDECODED, AsmLine, IsaModel, Transfer
from orchestrator.binary.objects import MachineFunction, ObjectFile
from orchestrator.errors import BuildError
from orchestrator.target.model import Target
from orchestrator.target.variants import variant_symbol


@dataclass(frozen=True)
class FunctionFacts:
    code_size_bytes: int
    vector_registers_used: int | None
    """None, like the spills, where the instruction set has no registers."""
    spills: int | None
    """Stores of registers to stack slots, other than the saves that the ABI demands."""
    inner_loop_spills: int | None
    """Spills and reloads in loops that hold no other loop."""
    stack_bytes: int
    """The deepest stack use below the stack pointer at entry, including callees in this object."""
    undecoded_bytes: int


class Measurement(NamedTuple):
    """A function's facts, which hold in any object where it has the same content."""

    content: list[object]
    facts: FunctionFacts


@dataclass(frozen=True)
class ObjectFacts:
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: list[str]
    functions: dict[str, FunctionFacts]
    """By symbol; aliases have the same facts."""
    file: ObjectFile

    def measurement(self, symbol: str) -> Measurement:
        return Measurement(self.file.content_of(symbol), self.functions[symbol])

    def with_callees(self, *symbols: str) -> FunctionFacts:
        """The combined figures of some functions and all that they call, each counted once."""
        parts = [self.functions[each.symbols[0]] for each in self.file.reached_from(*symbols)]
        return FunctionFacts(
            code_size_bytes=sum(part.code_size_bytes for part in parts),
            vector_registers_used=_of_all(max, (part.vector_registers_used for part in parts)),
            spills=_of_all(sum, (part.spills for part in parts)),
            inner_loop_spills=_of_all(sum, (part.inner_loop_spills for part in parts)),
            stack_bytes=max(self.functions[each].stack_bytes for each in symbols),
            undecoded_bytes=sum(part.undecoded_bytes for part in parts),
        )


def _of_all(combine: Callable[[list[int]], int], figures: Iterable[int | None]) -> int | None:
    known = [figure for figure in figures if figure is not None]
    return combine(known) if known else None


class Analysis(NamedTuple):
    function: MachineFunction
    lines: list[AsmLine]
    blocks: Blocks
    loops: list[MachineLoop]
    frame: Frame


class Cpu(Protocol):
    """A target or a variant, or a manifest's record of one."""

    @property
    def name(self) -> str: ...

    @property
    def vector_register_bytes(self) -> int: ...


def inspect_for(
    target: Target, code: bytes, earlier: Mapping[str, Measurement] | None = None
) -> ObjectFacts:
    vector_bytes = target.vector_register_bytes
    return inspect_object(code, target.triple, vector_bytes, target.variants, earlier)


def inspect_object(
    code: bytes,
    triple: str,
    vector_bytes: int = 0,
    variants: Sequence[Cpu] = (),
    earlier: Mapping[str, Measurement] | None = None,
) -> ObjectFacts:
    """A function that is still as `earlier` has it, under its symbol, is not decoded again."""
    inspector = Inspector(code, triple, vector_bytes, variants)
    for symbol, measurement in (earlier or {}).items():
        inspector.take_over(symbol, measurement)
    padding = sum(
        each.size - inspector.facts(each).code_size_bytes for each in inspector.file.functions
    )
    return ObjectFacts(
        inspector.file.code_size_bytes - padding,
        inspector.file.constant_bytes,
        list(inspector.file.undefined_symbols),
        {symbol: inspector.facts(function) for symbol, function in inspector.functions.items()},
        inspector.file,
    )


class Inspector:
    """Analyses an object's functions as they are asked for."""

    def __init__(
        self, code: bytes, triple: str, vector_bytes: int = 0, variants: Sequence[Cpu] = ()
    ) -> None:
        self.file = read_object(code, triple)
        self.functions = self.file.by_symbol
        # By the part of a symbol that names its variant. Every symbol has the empty one.
        self._models = {"": instruction_set(triple, vector_bytes)} | {
            variant_symbol("", each.name): instruction_set(triple, each.vector_register_bytes)
            for each in variants
        }
        self._facts: dict[MachineFunction, FunctionFacts | None] = {}
        self.analyse = functools.lru_cache(1)(self._analyse)

    def _isa(self, function: MachineFunction) -> IsaModel:
        """A frame that holds scalable vectors is as large as its own variant's make it."""
        return self._models[max((m for m in self._models if m in function.symbols[0]), key=len)]

    def _analyse(self, function: MachineFunction) -> Analysis:
        isa = self._isa(function)
        lines = isa.lines(function)
        while lines and lines[-1].mnemonic == "nop":  # Padding before the next function.
            lines.pop()
        lines = without_probes(lines, function.references)
        blocks = find_blocks(lines, function.references)
        return Analysis(function, lines, blocks, find_loops(blocks), trace_frame(blocks, isa))

    def take_over(self, symbol: str, earlier: Measurement) -> None:
        if self.file.content_of(symbol) == earlier.content:
            self._facts[self.functions[symbol]] = earlier.facts

    def facts(self, function: MachineFunction) -> FunctionFacts:
        if function not in self._facts:
            self._facts[function] = None  # A recursive call finds this, and is refused.
            self._facts[function] = self._measure(self.analyse(function))
        if (facts := self._facts[function]) is None:
            raise BuildError(f"the stack that {function.symbols[0]} uses has no bound")
        return facts

    def _measure(self, analysis: Analysis) -> FunctionFacts | None:
        _, lines, blocks, loops, frame = analysis
        if not frame.is_bounded:
            return None
        registers = set[str]().union(*(line.effect.registers for line in lines))
        inner = (blocks[block] for loop in loops if loop.is_innermost for block in loop.blocks)
        facts = FunctionFacts(
            code_size_bytes=sum(line.size for line in lines),
            vector_registers_used=sum(register.startswith("v") for register in registers),
            spills=list(frame.traffic.values()).count(Traffic.SPILL),
            inner_loop_spills=sum(line.offset in frame.traffic for b in inner for line in b.lines),
            stack_bytes=max([frame.depth, *self._call_depths(analysis)]),
            undecoded_bytes=sum(line.size for line in lines if line.mnemonic == UNDECODED),
        )
        if self._isa(analysis.function).has_registers:
            return facts
        return replace(facts, vector_registers_used=None, spills=None, inner_loop_spills=None)

    def _call_depths(self, analysis: Analysis) -> Iterator[int]:
        for block in analysis.blocks.values():
            line = block.lines[-1]
            if (branch := line.effect.branch) and line.offset in analysis.frame.branch_depths:
                depth = analysis.frame.branch_depths[line.offset]
                if branch.transfer is Transfer.CALL:
                    depth += self._isa(analysis.function).return_address_bytes
                stacks = (self.facts(each).stack_bytes for each in self._callees(line, analysis))
                yield depth + max(stacks, default=0)

    def _callees(self, line: AsmLine, analysis: Analysis) -> list[MachineFunction]:
        """The functions that a branch may reach.

        An indirect call may reach any function whose address the caller takes. An indirect jump
        reaches none: it stays in its function, or it is a dispatcher's, whose variants are measured
        separately.
        """
        references, branch = analysis.function.references, line.effect.branch
        names = [reference_in(line, references)]
        if branch and branch.transfer is Transfer.CALL and branch.target is None and not names[0]:
            others = (each for each in analysis.lines if not each.effect.branch)
            names = [reference_in(each, references) for each in others]
        return [self.functions[name] for name in names if name in self.functions]
