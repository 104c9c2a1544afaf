"""The figures of an object and of each function in it, from its bytes alone."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.binary.decode import UNDECODED, Decoder, Line
from orchestrator.binary.elf import read_elf
from orchestrator.binary.flow import Blocks, Loop, find_blocks, find_loops, reference_in
from orchestrator.binary.frame import Frame, Traffic, trace_frame
from orchestrator.binary.isa import INSTRUCTION_SETS
from orchestrator.binary.isa.model import Transfer
from orchestrator.binary.objects import Function, ObjectFile
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture


@dataclass(frozen=True)
class FunctionFacts:
    code_size_bytes: int
    vector_registers_used: int
    spills: int
    """Stores of registers to stack slots, other than the saves that the ABI demands."""
    inner_loop_spills: int
    """Spills and reloads in loops that hold no other loop."""
    stack_bytes: int
    """The most that a call takes below the stack pointer at its entry, with the functions of
    this object that it calls."""
    undecoded_bytes: int


@dataclass(frozen=True)
class ObjectFacts:
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: list[str]
    functions: dict[str, FunctionFacts]
    """By symbol; aliases have the same facts."""
    file: ObjectFile

    def with_callees(self, symbol: str) -> FunctionFacts:
        """Of a function and all that it reaches, each counted once."""
        parts = [self.functions[each.symbols[0]] for each in self.file.reached_from(symbol)]
        return FunctionFacts(
            code_size_bytes=sum(part.code_size_bytes for part in parts),
            vector_registers_used=max(part.vector_registers_used for part in parts),
            spills=sum(part.spills for part in parts),
            inner_loop_spills=sum(part.inner_loop_spills for part in parts),
            stack_bytes=self.functions[symbol].stack_bytes,
            undecoded_bytes=sum(part.undecoded_bytes for part in parts),
        )


class Analysis(NamedTuple):
    function: Function
    lines: list[Line]
    blocks: Blocks
    loops: list[Loop]
    frame: Frame


def inspect_object(code: bytes, architecture: Architecture) -> ObjectFacts:
    inspector = Inspector(code, architecture)
    return ObjectFacts(
        inspector.file.code_size_bytes,
        inspector.file.constant_bytes,
        list(inspector.file.undefined_symbols),
        {symbol: inspector.facts(function) for symbol, function in inspector.functions.items()},
        inspector.file,
    )


class Inspector:
    """Analyses an object's functions as they are asked for."""

    def __init__(self, code: bytes, architecture: Architecture) -> None:
        self.file = read_elf(code, architecture)
        self.functions = self.file.by_symbol
        self._isa = INSTRUCTION_SETS[architecture]
        self._decoder = Decoder(self._isa)
        self._facts: dict[Function, FunctionFacts | None] = {}
        self.analyse = functools.lru_cache(1)(self._analyse)

    def _analyse(self, function: Function) -> Analysis:
        lines = self._decoder.lines(function)
        blocks = find_blocks(lines, function.references)
        return Analysis(function, lines, blocks, find_loops(blocks), trace_frame(blocks, self._isa))

    def facts(self, function: Function) -> FunctionFacts:
        if function not in self._facts:
            self._facts[function] = None  # Stays so for a call that leads back here.
            self._facts[function] = self._measure(self.analyse(function))
        if (facts := self._facts[function]) is None:
            raise BuildError(f"the stack that {function.symbols[0]} uses has no bound")
        return facts

    def _measure(self, analysis: Analysis) -> FunctionFacts | None:
        function, lines, blocks, loops, frame = analysis
        if not frame.is_bounded:
            return None
        registers = set[str]().union(*(line.effect.registers for line in lines))
        inner = (blocks[block] for loop in loops if loop.is_innermost for block in loop.blocks)
        return FunctionFacts(
            code_size_bytes=function.size,
            vector_registers_used=sum(register.startswith("v") for register in registers),
            spills=list(frame.traffic.values()).count(Traffic.SPILL),
            inner_loop_spills=sum(line.offset in frame.traffic for b in inner for line in b.lines),
            stack_bytes=max([frame.depth, *self._call_depths(analysis)]),
            undecoded_bytes=sum(line.size for line in lines if line.mnemonic == UNDECODED),
        )

    def _call_depths(self, analysis: Analysis) -> Iterator[int]:
        for block in analysis.blocks.values():
            line = block.lines[-1]
            if (branch := line.effect.branch) and line.offset in analysis.frame.branch_depths:
                depth = analysis.frame.branch_depths[line.offset]
                if branch.transfer is Transfer.CALL:
                    depth += self._isa.return_address_bytes
                callee = self.functions.get(reference_in(line, analysis.function.references) or "")
                yield depth + (self.facts(callee).stack_bytes if callee else 0)
