"""For each architecture, unicorn's constants and Linux's convention for system calls."""

from dataclasses import dataclass, field, replace

import unicorn
from unicorn import arm64_const as a64
from unicorn import arm_const as a32
from unicorn import riscv_const as riscv
from unicorn import x86_const as x86


@dataclass(frozen=True)
class Machine:
    kind: tuple[int, int]
    """unicorn's architecture and mode."""
    models: dict[str, int]
    word: str
    """struct's format letter for a pointer."""
    stack_pointer: int
    call_number: int
    result: int
    arguments: tuple[int, ...]
    call_numbers: tuple[int, ...]
    """The system calls' numbers, in the order of `linux.CALLS`."""
    call_exception: int | None
    """The number of the exception that a system call raises. x86 has a hook of its own."""
    first_values: dict[int, int] = field(default_factory=dict)
    """Registers to set before the driver starts."""


_GENERIC_CALLS = (63, 64, 222, 226, 215, 134, 132, 103, 94)
"""Linux's newer architectures share one numbering."""

MACHINES = {
    "x86_64": Machine(
        (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64),
        {"qemu64": x86.UC_CPU_X86_QEMU64, "nehalem": x86.UC_CPU_X86_NEHALEM},
        word="Q",
        stack_pointer=x86.UC_X86_REG_RSP,
        call_number=x86.UC_X86_REG_RAX,
        result=x86.UC_X86_REG_RAX,
        arguments=(x86.UC_X86_REG_RDI, x86.UC_X86_REG_RSI, x86.UC_X86_REG_RDX),
        call_numbers=(0, 1, 9, 10, 11, 13, 131, 38, 231),
        call_exception=None,
        # SSE is off until the operating system says that it saves those registers.
        first_values={x86.UC_X86_REG_CR4: 0x620},
    ),
    "aarch64": Machine(
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
        {
            "cortex-a53": a64.UC_CPU_ARM64_A53,
            "cortex-a76": a64.UC_CPU_ARM64_MAX,
            "max": a64.UC_CPU_ARM64_MAX,
        },
        word="Q",
        stack_pointer=a64.UC_ARM64_REG_SP,
        call_number=a64.UC_ARM64_REG_X8,
        result=a64.UC_ARM64_REG_X0,
        arguments=(a64.UC_ARM64_REG_X0, a64.UC_ARM64_REG_X1, a64.UC_ARM64_REG_X2),
        call_numbers=_GENERIC_CALLS,
        call_exception=2,
    ),
    "riscv32": Machine(
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        {"imac": riscv.UC_CPU_RISCV32_SIFIVE_E31, "imafdc": riscv.UC_CPU_RISCV32_SIFIVE_U34},
        word="I",
        stack_pointer=riscv.UC_RISCV_REG_SP,
        call_number=riscv.UC_RISCV_REG_A7,
        result=riscv.UC_RISCV_REG_A0,
        arguments=(riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A1, riscv.UC_RISCV_REG_A2),
        call_numbers=_GENERIC_CALLS,
        call_exception=8,
        # The floating-point unit is off after a reset.
        first_values={riscv.UC_RISCV_REG_MSTATUS: 1 << 13},
    ),
    "arm": Machine(
        (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM),
        {
            "cortex-a9": a32.UC_CPU_ARM_CORTEX_A9,
            "cortex-a7": a32.UC_CPU_ARM_CORTEX_A7,
            "max": a32.UC_CPU_ARM_MAX,
        },
        word="I",
        stack_pointer=a32.UC_ARM_REG_SP,
        call_number=a32.UC_ARM_REG_R7,
        result=a32.UC_ARM_REG_R0,
        arguments=(a32.UC_ARM_REG_R0, a32.UC_ARM_REG_R1, a32.UC_ARM_REG_R2),
        call_numbers=(3, 4, 192, 125, 91, 174, 186, 104, 248),
        call_exception=2,
        # The floating-point unit is off after a reset.
        first_values={a32.UC_ARM_REG_C1_C0_2: 0xF << 20, a32.UC_ARM_REG_FPEXC: 1 << 30},
    ),
}
# Not UC_MODE_MCLASS, with which unicorn takes a Cortex-M33 whatever model is asked for.
MACHINES["thumb"] = replace(
    MACHINES["arm"],
    kind=(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB),
    models={
        "cortex-m0": a32.UC_CPU_ARM_CORTEX_M0,
        "cortex-m3": a32.UC_CPU_ARM_CORTEX_M3,
        "cortex-m4": a32.UC_CPU_ARM_CORTEX_M4,
        "cortex-m7": a32.UC_CPU_ARM_CORTEX_M7,
        "cortex-m33": a32.UC_CPU_ARM_CORTEX_M33,
    },
    first_values={},
)
