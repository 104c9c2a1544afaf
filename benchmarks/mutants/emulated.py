"""Runs one function in unicorn and checks each memory access.

It shares no code with the verifier.
"""

import lief
import numpy as np
import unicorn
from unicorn import arm64_const, x86_const

PAGE = 4096
STACK, STACK_BYTES, RETURN_ADDRESS = 0x7000_0000, 1 << 17, 0x6000_0000
BUFFERS, BUFFER_BYTES = 0x1_0000_0000, 1 << 20
NO_ACCESS, READ, READ_WRITE = range(3)


def _registers(module, prefix, names):
    return [getattr(module, f"{prefix}_{name}") for name in names]


class X86:
    engine = (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
    arguments = _registers(x86_const, "UC_X86_REG", ["RDI", "RSI", "RDX", "RCX", "R8", "R9"])
    others = _registers(x86_const, "UC_X86_REG", ["RAX", "R10", "R11"])
    saved = _registers(x86_const, "UC_X86_REG", ["RBX", "RBP", "R12", "R13", "R14", "R15"])
    vectors = _registers(x86_const, "UC_X86_REG", [f"XMM{i}" for i in range(16)])
    counter = x86_const.UC_X86_REG_RIP

    @staticmethod
    def enter(cpu, top):
        cpu.mem_write(top - 8, RETURN_ADDRESS.to_bytes(8, "little"))
        cpu.reg_write(x86_const.UC_X86_REG_RSP, top - 8)
        return 8


class AArch64:
    engine = (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    arguments = _registers(arm64_const, "UC_ARM64_REG", [f"X{i}" for i in range(8)])
    others = _registers(arm64_const, "UC_ARM64_REG", [f"X{i}" for i in range(8, 19)])
    saved = _registers(arm64_const, "UC_ARM64_REG", [f"X{i}" for i in range(19, 30)])
    vectors = _registers(arm64_const, "UC_ARM64_REG", [f"Q{i}" for i in range(32)])
    counter = arm64_const.UC_ARM64_REG_PC

    @staticmethod
    def enter(cpu, top):
        cpu.reg_write(arm64_const.UC_ARM64_REG_LR, RETURN_ADDRESS)
        cpu.reg_write(arm64_const.UC_ARM64_REG_SP, top)
        return 0


class MisbehavedError(Exception):
    """The function touched memory that is not its own, or did not return."""


class UnknownInstructionError(Exception):
    """unicorn lacks some instructions that a real CPU has, so it cannot judge this mutant."""


def segments_of(program, patch):
    """The first page's address, and the program's memory from there, with the patch put in."""
    loaded = [each for each in program.segments if each.type == lief.ELF.Segment.TYPE.LOAD]
    low = loaded[0].virtual_address & -PAGE
    image = bytearray(loaded[-1].virtual_address + loaded[-1].virtual_size - low)
    pieces = [(each.virtual_address, bytes(each.content)) for each in loaded]
    for address, content in [*pieces, patch] if patch else pieces:
        image[address - low : address - low + len(content)] = content
    return low, bytes(image)


class Emulated:
    """A function of a linked program. A `patch` is an address and the bytes to put there."""

    def __init__(self, machine, program, symbol, stack_bytes, patch=None):
        self._machine, self._stack_bytes = machine, stack_bytes
        self._cpu = cpu = unicorn.Uc(*machine.engine)
        low, image = segments_of(program, patch)
        cpu.mem_map(low, (len(image) + PAGE) & -PAGE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        cpu.mem_write(low, image)
        self._start = program.get_symbol(symbol).value
        data = [each for each in program.sections if each.name == ".rodata"]
        self._constants = [(each.virtual_address, bytes([READ]) * each.size) for each in data]
        cpu.mem_map(STACK, STACK_BYTES)
        cpu.mem_map(RETURN_ADDRESS, PAGE)
        cpu.mem_map(BUFFERS, 8 * BUFFER_BYTES)
        cpu.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._check)

    def call(self, buffers, counts, seed):
        """Returns the buffers after the call. Each buffer is given as an array and the access
        rights of its elements."""
        cpu, machine, random = self._cpu, self._machine, np.random.default_rng(seed)
        for register in (*machine.arguments, *machine.others, *machine.saved):
            cpu.reg_write(register, int.from_bytes(random.bytes(8)))
        for register in machine.vectors:
            cpu.reg_write(register, int.from_bytes(random.bytes(16)))
        cpu.mem_write(STACK, random.bytes(STACK_BYTES))
        top = STACK + STACK_BYTES - PAGE
        frame = self._stack_bytes + machine.enter(cpu, top)
        self._rights = [*self._constants, (top - frame, bytes([READ_WRITE]) * frame)]
        addresses = [BUFFERS + i * BUFFER_BYTES + PAGE for i in range(len(buffers))]
        for address, (array, rights) in zip(addresses, buffers, strict=True):
            cpu.mem_write(address, array.tobytes())
            self._rights.append((address, np.repeat(rights.astype("u1"), array.itemsize).tobytes()))
        for register, value in zip(machine.arguments, [*addresses, *counts], strict=False):
            cpu.reg_write(register, value)
        self._has_strayed = False
        try:
            cpu.emu_start(self._start, RETURN_ADDRESS, count=500_000)
        except unicorn.UcError as error:
            is_unknown = error.errno == unicorn.UC_ERR_INSN_INVALID
            raise (UnknownInstructionError if is_unknown else MisbehavedError) from error
        if self._has_strayed or cpu.reg_read(machine.counter) != RETURN_ADDRESS:
            raise MisbehavedError
        placed = zip(addresses, buffers, strict=True)
        return [np.frombuffer(cpu.mem_read(at, x.nbytes), x.dtype) for at, (x, _) in placed]

    def _check(self, cpu, access, address, size, *_):
        needed = READ_WRITE if access == unicorn.UC_MEM_WRITE else READ
        for start, rights in self._rights:
            offset = address - start
            if 0 <= offset <= len(rights) - size and min(rights[offset : offset + size]) >= needed:
                return
        self._has_strayed = True
        cpu.emu_stop()
