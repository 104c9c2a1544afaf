"""The libraries of other systems, as their formats' own linkers and LLVM's tools meet them."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from orchestrator import toolchain
from orchestrator.binary.formats import read_object
from orchestrator.binary.inspect import Inspector
from orchestrator.errors import BuildError
from orchestrator.manifest import Manifest
from orchestrator.target.probe import clang_flags, resolve
from tests.marks import slow_except
from tests.support import build_programs, dense_layers, run_orch

pytestmark = pytest.mark.needs("llvm-nm", "llvm-objdump", "llvm-readobj")

INLINE = {
    "mingw": {"triple": "x86_64-w64-mingw32", "cpu": "haswell"},
    "windows-arm": {"triple": "aarch64-pc-windows-msvc"},
}
APPLE = {
    "aarch64-macos": ("macos", "11.0"),
    "x86_64-macos": ("macos", "10.14"),
    "aarch64-ios": ("ios", "12.0"),
}
DOUBLES = ["add", "cmpgt", "cmplt", "cmpun", "div", "mul", "sub"]
NEEDS = {
    **{name: [] for name in (*APPLE, "aarch64-android")},
    "x86_64-windows": ["__chkstk", "_fltused"],
    "mingw": ["___chkstk_ms"],
    "windows-arm": ["__chkstk"],
    "cortex-m4": [*(f"__aeabi_d{each}" for each in DOUBLES), "one_exact_clock"],
    "wasm32-simd128": ["__memory_base", "__stack_pointer", "__table_base", "one_exact_clock"],
}
ONE_OF_EACH_FORMAT = ("aarch64-macos", "x86_64-windows", "cortex-m4", "wasm32-simd128")
SMALL = {"op": "gemm", "m": 5, "n": 7, "k": 3, "activation": "tanh"}
KERNELS = {
    "mm": SMALL,
    "twin": SMALL,
    "big": {"op": "gemm", "m": 96, "n": 96, "k": 300, "trans_b": True},
    "fill": {"op": "gemm", "m": 300, "n": 300, "k": 1, "alpha": 0},
    "sq": {"op": "gemm", "dtype": "i32", "sweep": {"n": [4, 9]}, "m": 4, "k": 4},
}
EXACT = {
    "inputs": {"x": {"dtype": "f64", "shape": [2, 3]}},
    "steps": {"r": {"op": "sqrt", "args": ["x"]}, "y": {"op": "softmax", "args": ["r"]}},
    "outputs": ["y"],
    "gen_hlo_profile_printer_data": True,
}
PROGRAMS = {
    "deep": dense_layers([8] * 7, seed=1) | {"gen_program_shape": True, "gen_name_to_index": True},
    "other": dense_layers([3, 5], seed=2),
    "exact": EXACT,
}
USER = """
#include "one.h"
#include "two.h"
int _fltused;
void entry(float *p) { one_twin(p, p, p); one_deep(p, p, p); two_mm(p, p, p); }
/* Some linkers want every symbol of a member, also those of the code that they drop. */
void __chkstk(void) {}
void ___chkstk_ms(void) {}
uint64_t one_exact_clock(void) { return 0; }
"""


class Built(NamedTuple):
    name: str
    folder: Path
    made: Manifest

    @property
    def library(self):
        return self.folder / self.made.library_file

    @property
    def code(self):
        return self.folder / self.made.object_file


def tool(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    root, done = tmp_path_factory.mktemp("formats"), {}

    def once(target, name="one"):
        if (target, name) not in done:
            kernels, programs = (KERNELS, PROGRAMS) if name == "one" else ({"mm": SMALL}, {})
            keys = {"kernels": kernels, "targets": [{"name": k, **v} for k, v in INLINE.items()]}
            made = build_programs(root, target, programs, name=name, **keys)
            done[target, name] = Built(target, *made)
        return done[target, name]

    return once


@pytest.fixture(params=slow_except(NEEDS, *ONE_OF_EACH_FORMAT))
def built(request, build):
    return build(request.param)


def link(folder, *libraries):
    """With the format's linker, told to drop what is unused."""
    record, user, output = libraries[0].made.target, folder / "user.o", folder / "user"
    flags = [*clang_flags(resolve("user", record.triple, record.cpu)), "-ffreestanding", "-O1"]
    flags += [f"-I{toolchain.FREESTANDING_HEADERS}", *(f"-I{each.folder}" for each in libraries)]
    flags += ["-fshort-enums", "-fno-unwind-tables", "-c", "-xc", "-", "-o", user]
    toolchain.run("clang", *flags, source=USER)
    inputs = [user, *(each.library for each in libraries)]
    if record.triple.startswith("thumb"):
        cpu = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-nostdlib"]
        # clang gave the user's object a stack note, and libgcc has none.
        flags = ["-Wl,--gc-sections,--fatal-warnings,-eentry,-z,noexecstack", "-o", output]
        tool("arm-none-eabi-gcc", *cpu, *flags, *inputs, "-lgcc")
    elif record.object_format == "Mach-O":
        machine = "x86_64" if record.triple.startswith("x86") else "aarch64"
        system = "-".join([machine, ".".join(APPLE[record.name]), "none"])
        flags = ["-target", system, "-nostdlib", "-Wl,-dead_strip", "-Wl,-e,_entry"]
        toolchain.run("cc", *flags, *inputs, "-o", output)
    elif record.object_format == "COFF":
        flags = ["/dll", "/noentry", "/nodefaultlib", "/export:entry", "/debug:symtab", "/opt:ref"]
        flags += ["-lldmingw"] if record.triple.endswith("gnu") else ["/wx"]
        toolchain.run("lld-link", *flags, *inputs, f"/out:{output}")
    elif record.object_format == "wasm":
        flags = ["--fatal-warnings", "--no-entry", "--export=entry", "--shared-memory"]
        flags.append("--features=atomics,bulk-memory,simd128,sign-ext,nontrapping-fptoint")
        toolchain.run("wasm-ld", *flags, *inputs, "-o", output)
    else:
        flags = ["--fatal-warnings", "-pie", "-z", "text", "--gc-sections", "-eentry"]
        toolchain.run("ld.lld", *flags, *inputs, "-o", output)
    return output.read_bytes()


def test_it_needs_only_what_its_abi_demands(built):
    assert built.made.error is None
    assert built.made.undefined_symbols == NEEDS[built.name]


def test_only_the_recipes_own_symbols_are_global_and_none_is_weak(built):
    listing = tool("llvm-nm", "--extern-only", "--defined-only", "--format=posix", built.library)
    symbols = dict(line.split()[:2] for line in listing.splitlines() if " " in line)
    prefix = "_one_" if built.name in APPLE else "one_"
    assert {f"{prefix}{name}" for name in ("mm", "twin", "sq_find", "deep")} <= symbols.keys()
    assert [name for name in symbols if not name.startswith(prefix)] == []
    assert set(symbols.values()) <= set("TRDS")


@pytest.mark.parametrize("order", [1, -1])
def test_two_recipes_link_and_what_is_unused_is_dropped(built, build, order, tmp_path, needs):
    if built.name == "cortex-m4":
        needs("arm-none-eabi-gcc")
    linked = link(tmp_path, *[built, build(built.name, "two")][::order])
    functions = read_object(built.code.read_bytes(), built.made.target.triple).by_symbol

    def has_code(symbol):
        """Its longest stretch that no linker changes."""
        function = functions[symbol]
        data = b"".join(run.data for run in function.runs)
        cuts = [-5, *sorted(function.references), len(data) - 64 * (built.name in APPLE)]
        return max((data[a + 5 : b] for a, b in pairwise(cuts)), key=len) in linked

    def has_weights(program):
        return np.float32(PROGRAMS[program]["constants"]["b0"]).tobytes() in linked

    assert [has_code(f"one_{name}") for name in ("twin", "big", "sq_4x9x4")] == [True, False, False]
    assert [has_weights(name) for name in ("deep", "other")] == [True, False]


def test_the_figures_cover_every_byte(built):
    assert {each.undecoded_bytes for each in built.made.functions} == {0}
    mm, twin = built.made.kernels[:2]
    assert mm.code_size_bytes == twin.code_size_bytes > 0
    deep = built.made.programs[0]
    own = Inspector(built.code.read_bytes(), built.made.target.triple).functions["one_deep"]
    assert deep.code_size_bytes > own.size


def test_the_headers_are_those_of_any_other_target(built, build):
    for header in ("one.h", "one.hpp"):
        wanted = (build("x86_64-sse2").folder / header).read_bytes()
        assert (built.folder / header).read_bytes() == wanted


def test_a_damaged_object_is_refused(built):
    code = built.code.read_bytes()
    for damaged in (b"", b"text" * 20, code[:30], code[: len(code) // 2]):
        with pytest.raises(BuildError):
            Inspector(damaged, built.made.target.triple)


@pytest.mark.parametrize("target", slow_except(APPLE, "aarch64-macos"))
def test_every_mach_o_member_has_its_platform_and_may_be_cut_at_symbols(build, target):
    headers = tool("llvm-objdump", "--macho", "--private-headers", build(target).library)
    assert re.findall(r"platform (\w+)\s+sdk \S+\s+minos (\S+)", headers) == [APPLE[target]] * 3
    assert headers.count("SUBSECTIONS_VIA_SYMBOLS") == 3
    assert b"__.SYMDEF" in build(target).library.read_bytes()[:100]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", ["aarch64-macos", "aarch64-ios", "aarch64-android", "windows-arm"]
)
def test_the_platform_register_never_appears(build, target):
    def registers(name):
        return set(re.findall(r"\b[xw](1[789])\b", tool("llvm-objdump", "-d", build(name).code)))

    assert "18" in registers("aarch64-neon")
    assert registers(target) == {"17", "19"}


@pytest.mark.slow
def test_windows_saves_are_no_spills_and_a_probed_frame_counts(build):
    windows, linux = (build(name).made.kernels[2] for name in ("x86_64-windows", "x86_64-avx2"))
    assert windows.spills < 10
    assert 4096 < linux.stack_bytes < windows.stack_bytes < linux.stack_bytes + 256
    unwinding = tool("llvm-readobj", "--unwind", build("x86_64-windows").code)
    [entry] = re.findall(r"StartAddress: one_big .*?\n  }", unwinding, re.DOTALL)
    saved = [int(number) for number in re.findall(r"SAVE_XMM128 reg=XMM(\d+)", entry)]
    assert len(saved) > 6
    assert saved == list(range(6, windows.vector_registers_used))


@pytest.mark.parametrize(
    "target", slow_except(["x86_64-windows", "x86_64-macos"], "x86_64-windows")
)
def test_avx_code_clears_the_upper_halves(build, target):
    text = tool("llvm-objdump", "-d", build(target).code)
    wide = [part for part in text.split(">:\n") if "%ymm" in part]
    assert wide
    assert all(part.count("vzeroupper") == part.count("retq") > 0 for part in wide)


@pytest.mark.slow
def test_cortex_m4_is_tiled_and_needs_no_offset_table(build):
    built = build("cortex-m4")
    big = built.made.kernels[2]
    assert (big.inner_loop_spills, big.vector_registers_used > 24) == (0, True)
    assert max(each.stack_bytes for each in built.made.functions) <= 1024
    assert "vfma.f32" in run_orch("disasm", built.folder, "big").stdout
    assert "GOT" not in tool("llvm-objdump", "-r", built.library)


@pytest.mark.slow
def test_wasm_has_no_register_figures_and_is_disassembled_as_by_llvm(build):
    built = build("wasm32-simd128")
    figures = {
        (f.vector_registers_used, f.spills, f.inner_loop_spills) for f in built.made.functions
    }
    assert figures == {(None, None, None)}
    assert built.made.target.vector_register_count is None
    assert [each.stack_bytes > 4096 for each in built.made.kernels[1:3]] == [False, True]

    shown = run_orch("disasm", built.folder)
    assert (shown.stderr, "None" in shown.stdout) == ("", False)
    assert re.search(r"innermost\n(.*\|.*\n)*.*f32x4\.mul", shown.stdout)
    ours = re.findall(r"^ +[0-9a-f]+  [| ]*([a-z][\w.]+)", shown.stdout, re.MULTILINE)
    listing = tool("llvm-objdump", "-d", "--no-show-raw-insn", built.code)
    theirs = re.findall(r"^ +[0-9a-f]+:\s+([a-z][\w.]+)", listing, re.MULTILINE)
    assert ours == [re.sub(r".*\.select", "select", name) for name in theirs]
