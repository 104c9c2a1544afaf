"""Objects from assembly text, whose figures can be counted by eye."""

from orchestrator import toolchain
from orchestrator.binary.inspect import inspect_object

DIALECTS = {
    "x86": ("x86_64-linux-gnu", ".intel_syntax noprefix"),
    "a64": ("aarch64-linux-gnu", ""),
    "a32": ("armv7-linux-gnueabihf", ".fpu neon-vfpv4\n.arm"),
    "t32": ("armv7-linux-gnueabihf", ".fpu neon-vfpv4\n.thumb"),
    "sve": ("aarch64-linux-gnu", ".arch_extension sve\n.arch_extension dotprod"),
    "m0": ("thumbv6m-none-eabi", ".syntax unified"),
    "m55": ("thumbv8.1m.main-none-eabihf", ".cpu cortex-m55"),
    "rv64": ("riscv64-linux-gnu", ".option norelax\n.option arch, +v, +zba"),
}


def function(name, body):
    """`body` has a semicolon between instructions."""
    lines = [f".globl {name}", f".type {name}, %function", f"{name}:", *body.split(";")]
    return "\n".join([*lines, f".size {name}, . - {name}", ""])


def assemble(folder, dialect, source):
    triple, preamble = DIALECTS[dialect]
    arguments = (f"--target={triple}", "-c", "-x", "assembler", "-o", folder / "f.o", "-")
    toolchain.run("clang", *arguments, source=f"{preamble}\n{source}")
    return (folder / "f.o").read_bytes(), triple


def facts_of(folder, dialect, body, vector_bytes=0):
    code, triple = assemble(folder, dialect, function("f", body))
    return inspect_object(code, triple, vector_bytes).functions["f"]
