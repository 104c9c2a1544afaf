"""A static ELF program: where its parts are, and how many instructions a stretch of it has."""

from pathlib import Path

import lief

from orchestrator.binary.isa import instruction_set
from orchestrator.binary.objects import Content, MachineFunction, Run

_LONGEST_INSTRUCTION_BYTES = 15


class Executable:
    def __init__(self, path: Path, triple: str) -> None:
        program = lief.ELF.parse(path)
        assert program is not None
        self._program = program
        self._lines = instruction_set(triple).lines
        self._content = Content.THUMB if triple.startswith("thumb") else Content.CODE
        thumb_bit = int(self._content is Content.THUMB)
        self.symbols = {str(each.name): each.value for each in program.symtab_symbols}
        self._functions = {
            # Bit 0 of a function's address may say that it is Thumb code.
            str(each.name): (each.value & ~thumb_bit, each.size)
            for each in program.symtab_symbols
            if each.is_function
        }
        self.sections = {
            str(each.name): range(each.virtual_address, each.virtual_address + each.size)
            for each in program.sections
        }

    def function_at(self, address: int) -> str | None:
        """Its symbol, if it has one."""
        places = self._functions.items()
        return next((name for name, (start, size) in places if 0 <= address - start < size), None)

    def instructions_in(self, address: int, size: int) -> int:
        """The instructions that lie wholly in these bytes. The first one starts at `address`.

        QEMU 7 may report a block with the first bytes of an instruction that crosses a page,
        although it leaves that instruction to the next block.
        """
        wanted = size + _LONGEST_INSTRUCTION_BYTES
        code = bytes(self._program.get_content_from_virtual_address(address, wanted))
        lines = self._lines(MachineFunction((), (Run(0, self._content, code),), {}))
        ends = (
            line.offset + line.size * (part + 1) // line.instructions
            for line in lines
            for part in range(line.instructions)
        )
        return sum(end <= size for end in ends)
