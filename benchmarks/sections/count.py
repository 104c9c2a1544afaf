"""Instructions executed on AArch64. An emulator's time means nothing, but its count is exact."""

from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm64_const

from benchmarks.commands import Built, build
from benchmarks.markdown import print_table
from benchmarks.shapes import Shape
from orchestrator import toolchain
from orchestrator.binary.image import Image, lay_out_elf
from orchestrator.errors import OrchError

_TARGET = "aarch64-neon"
_REGION = 1 << 20
_CODE, _A, _B, _C, _STACK_END = (_REGION * index for index in (1, 2, 3, 4, 6))
_RETURN = _STACK_END


def print_count(product: Shape, scratch: Path) -> None:
    built = build(scratch, _TARGET, kernels={product.name: product.keys})
    executed = _execute(_image(built, product), product)
    needed = product.m * product.n * product.k // built.manifest.target.lanes[product.dtype]
    header = ["target", "M×N×K", "instructions", "vector FMAs needed", "instructions per FMA"]
    row = [_TARGET, product, f"{executed:,}", f"{needed:,}", f"{executed / needed:.3f}"]
    print_table("A count under emulation, not a time", header, [row], text_columns=2)


def _image(built: Built, product: Shape) -> Image:
    """The library's only kernel, linked as a static program at `_CODE`."""
    symbol, program = built.kernel(product.name).symbol, built.folder / "kernel.elf"
    flags = ("-static", f"--image-base={_CODE}", "--entry", symbol)
    toolchain.run("ld.lld", *flags, built.archive, "-o", program)
    return lay_out_elf(program, symbol)


def _execute(image: Image, product: Shape) -> int:
    random = np.random.default_rng(0)
    a = random.integers(-9, 10, (product.m, product.k)).astype(product.dtype.numpy_name)
    b = random.integers(-9, 10, (product.k, product.n)).astype(product.dtype.numpy_name)
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    cpu.mem_map(_CODE, _STACK_END)
    for segment in image.segments:
        cpu.mem_write(segment.address, bytes(segment.content))
    cpu.mem_write(_A, a.tobytes())
    cpu.mem_write(_B, b.tobytes())
    for name, value in {"X0": _A, "X1": _B, "X2": _C, "SP": _STACK_END, "LR": _RETURN}.items():
        cpu.reg_write(getattr(arm64_const, f"UC_ARM64_REG_{name}"), value)
    executed: list[int] = []
    cpu.hook_add(unicorn.UC_HOOK_CODE, lambda _cpu, address, *_: executed.append(address))
    cpu.emu_start(image.exported, _RETURN)
    expected = a @ b
    if not np.array_equal(np.frombuffer(cpu.mem_read(_C, expected.nbytes), a.dtype), expected.flat):
        raise OrchError(f"orch's {_TARGET} kernel is wrong at {product}")
    return len(executed)
