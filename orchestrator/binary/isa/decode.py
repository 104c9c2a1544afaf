"""Disassembles a function with capstone. Every byte ends up in an instruction, in data, or in an
undecoded line."""

import functools
from collections.abc import Callable, Iterator, Mapping

import capstone

from orchestrator.binary.isa.model import DATA, UNDECODED, AsmLine, Effect
from orchestrator.binary.objects import Content, MachineFunction, Run

_WINDOW_BYTES = 1 << 16


class Decoder:
    def __init__(
        self,
        modes: Mapping[Content, tuple[int, int]],
        effect: Callable[[str, str], Effect],
        length: Callable[[bytes, Content], int],
        lookalike: Callable[[bytes], tuple[str, bytes] | None] = lambda code: None,
    ) -> None:
        """`modes` has capstone's architecture and mode, `effect` takes a mnemonic and operands as
        capstone prints them, and `length` measures an instruction that capstone does not know.
        For one of those, `lookalike` may give its mnemonic, and the code of an instruction with the
        same operands that capstone does know."""
        self._length, self._lookalike = length, lookalike
        self._effect = functools.lru_cache(1 << 16)(effect)
        self._engines = {content: capstone.Cs(*mode) for content, mode in modes.items()}

    def lines(self, function: MachineFunction) -> list[AsmLine]:
        return [
            line
            for run in function.runs
            for line in (self._instructions(run) if run.content in self._engines else _words(run))
        ]

    def _instructions(self, run: Run) -> Iterator[AsmLine]:
        """capstone stops silently at an unknown instruction, so this skips it and continues."""
        engine, done = self._engines[run.content], 0
        while done < len(run.data):
            start, window = done, run.data[done : done + _WINDOW_BYTES]
            for offset, size, mnemonic, operands in engine.disasm_lite(window, run.offset + done):
                yield AsmLine(offset, size, mnemonic, operands, self._effect(mnemonic, operands))
                done += size
            if done == start:
                unknown = window[: self._length(window, run.content)]
                yield self._unknown(engine, unknown, run.offset + done)
                done += len(unknown)

    def _unknown(self, engine: capstone.Cs, code: bytes, offset: int) -> AsmLine:
        mnemonic, similar = self._lookalike(code) or ("", b"")
        for _, size, _, operands in engine.disasm_lite(similar, offset):
            return AsmLine(offset, size, mnemonic, operands, self._effect(mnemonic, operands))
        return AsmLine(offset, len(code), UNDECODED, ", ".join(f"{byte:#04x}" for byte in code))


def _words(run: Run) -> Iterator[AsmLine]:
    for start in range(0, len(run.data), 4):
        word = run.data[start : start + 4]
        yield AsmLine(run.offset + start, len(word), DATA, f"0x{word[::-1].hex()}")
