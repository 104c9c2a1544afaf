"""Which members link together, and what a linker keeps of them."""

import re

import numpy as np
import pytest
import wasmtime

from orchestrator import toolchain
from orchestrator.codegen.read_only_data import OffsetTable, ReadOnlyData
from tests.codegen.formats.libraries import Library, Linux, programs, run
from tests.support import build_programs, dense_layers

RUNTIME = "int _fltused; void __chkstk(void) {}"


def link_alone(built, weights, output, entry="demo_net"):
    """With the format's linker, told to drop all else."""
    record = built.made.target
    members = [built.folder / built.made.object_file, weights.folder / weights.made.weights_file]
    match record.object_format:
        case "ELF":
            toolchain.run("ld.lld", "--gc-sections", f"-e{entry}", *members, "-o", output)
        case "Mach-O":
            system = f"{record.triple.partition('-')[0].replace('arm64', 'aarch64')}-macos"
            flags = ["-target", system, "-nostdlib", "-Wl,-dead_strip", f"-Wl,-e,_{entry}"]
            toolchain.run("cc", *flags, *members, "-o", output)
        case "COFF":
            members.append(built.compile(RUNTIME, output.with_name("runtime.o")))
            flags = [f"-entry:{entry}", "-subsystem:console", "-opt:ref,noicf", f"-lldmap:{output}"]
            toolchain.run("lld-link", *flags, *members, f"-out:{output}.exe")
        case "wasm":
            toolchain.run("wasm-ld", f"--entry={entry}", *members, "-o", output)


@pytest.mark.parametrize("target", ["x86_64-sse2", "aarch64-macos", "windows-arm", "emscripten"])
def test_code_does_not_link_with_another_builds_weights(library, target, tmp_path):
    own, other = library(target, model=2), library(target)
    link_alone(own, own, tmp_path / "right", "demo_p")
    with pytest.raises(toolchain.ToolError, match=r"undefined (hidden )?symbol: _?demo_p\.data"):
        link_alone(own, other, tmp_path / "wrong", "demo_p")


def test_nor_with_the_same_weights_in_another_layout(tmp_path):
    net = {"net": dense_layers([64, 200])}
    built = [Library(*build_programs(tmp_path, t, net)) for t in ("x86_64-sse2", "x86_64-avx2")]
    with pytest.raises(toolchain.ToolError, match=r"undefined hidden symbol: demo_net\.data"):
        link_alone(*built, tmp_path / "wrong")


def test_a_table_is_named_by_its_entries():
    tables = [(1, 23), (12, 3), (1, "a.data"), (1, "b.data")]
    assert len({ReadOnlyData().add_table("table", OffsetTable(each)) for each in tables}) == len(
        tables
    )


@pytest.mark.parametrize(
    "target", ["x86_64-sse2", "x86_64-auto", "aarch64-neon", "armv7-neon", "cortex-m4"]
)
def test_a_programs_row_is_what_gnu_ld_keeps(library, target, tmp_path, needs):
    built = library(target)
    prefix = "arm-none-eabi" if target == "cortex-m4" else Linux(target, needs).prefix
    needs(f"{prefix}-ld")
    for program in built.made.programs:
        flags = ["--gc-sections", f"-e{program.symbol}", "-M", "-o", tmp_path / "linked"]
        kept = run(f"{prefix}-ld", *flags, built.archive).partition("Memory Configuration")[2]
        sections = re.findall(r"(?m)^ \.(text|rodata)\S*\s+0x\w+ +(0x\w+) ", kept)
        code, constants = (
            sum(int(size, 16) for name, size in sections if name == kind)
            for kind in ("text", "rodata")
        )
        assert (program.code_size_bytes, program.constant_bytes) == (code, constants)
        if target == "cortex-m4":
            paddings = re.findall(r"\*fill\* +\w+ +(\w+)", kept)
            assert [size for size in paddings if int(size, 16) >= 8] == []


@pytest.mark.needs("llvm-size")
@pytest.mark.parametrize("target", ["x86_64-macos", "aarch64-macos"])
def test_a_programs_constants_are_what_a_mach_o_linker_keeps(library, target, tmp_path):
    built = library(target)
    link_alone(built, built, tmp_path / "linked")
    listing = run("llvm-size", "-A", tmp_path / "linked")
    kept = sum(map(int, re.findall(r"(?m)^__(?:const|literal\d+) +(\d+)", listing)))
    padding = kept - built.made.programs[1].constant_bytes
    # Each of the six biases is half of the 64 bytes to which it is aligned.
    assert 0 <= padding <= 6 * 32 + 64


@pytest.mark.parametrize("target", ["x86_64-windows", "windows-arm"])
def test_a_programs_constants_are_what_a_coff_linker_keeps(library, target, tmp_path):
    built = library(target)
    link_alone(built, built, tmp_path / "map")
    sizes = re.findall(r"(?m)^\w+ (\w+) .*:\(\.rdata", (tmp_path / "map").read_text())
    assert sum(int(size, 16) for size in sizes) == built.made.programs[1].constant_bytes


@pytest.mark.parametrize("target", ["emscripten", "wasm32-simd128"])
def test_a_wasm_side_module_runs_wherever_it_is_loaded(library, target, tmp_path):
    built, module = library(target), tmp_path / "side.wasm"
    flags = ["--experimental-pic", "-shared", "--fatal-warnings", "--whole-archive"]
    toolchain.run("wasm-ld", *flags, built.archive, "-o", module)

    store = wasmtime.Store()
    memory = wasmtime.Memory(store, wasmtime.MemoryType(wasmtime.Limits(2, None)))
    table_type = wasmtime.TableType(wasmtime.ValType.funcref(), wasmtime.Limits(16, None))
    table = wasmtime.Table(store, table_type, None)
    given = {"memory": memory, "__indirect_function_table": table}
    numbers = {"__memory_base": 0x10040, "__table_base": 5, "__stack_pointer": 0x10000}
    for name, value in numbers.items():
        kind = wasmtime.GlobalType(wasmtime.ValType.i32(), name == "__stack_pointer")
        given[name] = wasmtime.Global(store, kind, value)
    side = wasmtime.Module.from_file(store.engine, str(module))
    exports = wasmtime.Instance(store, side, [given[e.name] for e in side.imports]).exports(store)
    exports["__wasm_apply_data_relocs"](store)

    x, y, scratch = 64, 128, 1024
    expected = np.linspace(-1, 1, 8, dtype="<f4")
    memory.write(store, expected.tobytes(), x)
    exports["demo_net"](store, x, y, scratch)
    weights = programs(1)["net"]["constants"]
    for layer in range(6):
        expected = np.tanh(expected @ weights[f"w{layer}"] + weights[f"b{layer}"])
    assert np.frombuffer(memory.read(store, y, y + 32), "<f4") == pytest.approx(expected, abs=1e-5)
    assert exports["demo_sq_find"](store, 2, 4, 4) in (5, 6)
