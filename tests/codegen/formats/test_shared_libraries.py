"""What a shared library exports, and whose copy of the code and data it uses."""

import re

import pytest
import wasmtime

from orchestrator import toolchain
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verifier import verify_folder
from tests.codegen.formats.libraries import LINUX, PUBLIC, TARGETS, Linux, programs, run
from tests.support import build_programs

C_PLUGIN = """
#include "demo.h"
void entry(long *out) {
    _Alignas(64) char scratch[DEMO_P_SCRATCH_BYTES + 1];
    float x[2] = {1, 0}, y[2];
    demo_p(x, y, scratch);
    out[0] = y[0];
    out[1] = demo_p_program_shape.results[0].dims[1];
    out[2] = (long)demo_sq_2x4x4;
    out[3] = (long)demo_sq_find(2, 4, 4);
}
"""
CPP_PLUGIN = """
#include "demo.hpp"
struct Holder { DemoP program; };  // gcc would warn of this if the class itself were hidden.
// As with make_unique, the instance has one name in both plug-ins, and differs.
template <class T> long columns() { return T::ProgramShape()->results[0].dims[1]; }
extern "C" void entry(long *out) {
    DemoP program;
    program.arg_x(0, 0) = 1;
    program.Run();
    out[0] = program.result_y(0, 0);
    out[1] = columns<DemoP>();
    out[2] = (long)demo_sq_2x4x4;
    out[3] = (long)demo_sq_find(2, 4, 4);
}
"""
HOST = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    void *plugins[] = {
        dlopen("./1.so", RTLD_NOW | RTLD_GLOBAL), dlopen("./2.so", RTLD_NOW | RTLD_GLOBAL)};
    long out[2][4];
    for (int i = 0; i < 2; i++) {
        ((void (*)(long *))dlsym(plugins[i], "entry"))(out[i]);
        printf("%ld %ld %d\n", out[i][0], out[i][1], out[i][2] == out[i][3]);
    }
    return out[0][2] == out[1][2];
}
"""
APPLICATION = """
#include "demo.h"
int main(void) {
    demo_sq_fn volatile kernel = demo_sq_2x4x4;
    return demo_p_program_shape.num_args != 1 || kernel != demo_sq_find(2, 4, 4);
}
"""
WINDOWS_RUNTIME = "int _fltused; void __chkstk(void) {} void ___chkstk_ms(void) {}"


@pytest.mark.parametrize(
    ("target", "compiler"),
    [*((target, "gcc") for target in LINUX), ("x86_64-sse2", "g++"), ("x86_64-sse2", "clang++")],
)
def test_two_plugins_each_use_their_own_copy(library, target, compiler, tmp_path, needs):
    linux = Linux(target, needs)
    command = compiler if compiler == "clang++" else f"{linux.prefix}-{compiler}"
    needs(command)
    source = tmp_path / ("plugin.c" if compiler == "gcc" else "plugin.cpp")
    source.write_text(C_PLUGIN if compiler == "gcc" else CPP_PLUGIN)
    for model in (1, 2):
        built = library(target, model=model)
        flags = ["-shared", "-fPIC", "-Wall", "-I", built.folder]
        run(command, *flags, source, built.archive, "-o", tmp_path / f"{model}.so")
    (tmp_path / "host.c").write_text(HOST)
    run(linux.gcc, "host.c", "-ldl", "-o", "host", cwd=tmp_path)
    assert run(*linux.command("host"), cwd=tmp_path) == "1 1 1\n2 2 1\n"


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("flags", ["-fPIE -pie", "-fno-pie -no-pie", "-fPIC -pie"])
def test_an_executable_reads_a_shared_librarys_data_and_takes_its_addresses(
    library, language, flags, tmp_path, needs
):
    linux, built = Linux("x86_64-sse2", needs), library("x86_64-sse2")
    whole = ["-Wl,--whole-archive", built.archive, "-Wl,--no-whole-archive"]
    run(linux.gcc, "-shared", *whole, "-o", tmp_path / "demo.so")
    (tmp_path / "main.c").write_text(APPLICATION)
    sources = ["-I", built.folder, "-x", language, "main.c", "-x", "none", tmp_path / "demo.so"]
    run(linux.gcc, *flags.split(), *sources, "-o", "main", cwd=tmp_path)
    run(*linux.command("main"), cwd=tmp_path)


def exports(built, folder):
    """Of a shared library that has all of the archive, and was not told what to export."""
    record, output = built.made.target, folder / "shared"
    match record.object_format:
        case "ELF":
            toolchain.run("ld.lld", "-shared", "--whole-archive", built.archive, "-o", output)
            listing = run("llvm-readelf", "--dyn-syms", output)
        case "Mach-O":
            members = sorted(built.folder.glob("*.o"))
            flags = ["-target", "aarch64-macos", "-shared", "-nostdlib"]
            toolchain.run("cc", *flags, *members, "-o", output)
            listing = run("llvm-objdump", "--macho", "--exports-trie", output)
        case "COFF":
            runtime = built.compile(WINDOWS_RUNTIME, folder / "runtime.o")
            flags = ["-lldmingw", "-dll", "-noentry", f"-wholearchive:{built.archive}"]
            toolchain.run("lld-link", *flags, runtime, f"-out:{output}")
            listing = run("llvm-readobj", "--coff-exports", output)
        case "wasm":
            flags = ["--experimental-pic", "-shared", "--whole-archive"]
            toolchain.run("wasm-ld", *flags, built.archive, "-o", output)
            module = wasmtime.Module.from_file(wasmtime.Engine(), str(output))
            listing = " ".join(each.name for each in module.exports)
    return set(re.findall(r"demo_[\w.]+", listing.replace(str(output), "")))


FORMATS = ["x86_64-auto", "armv7-neon", "aarch64-macos", "mingw", "emscripten"]


@pytest.mark.needs("llvm-readelf", "llvm-objdump", "llvm-readobj")
@pytest.mark.parametrize("target", FORMATS)
def test_only_the_headers_symbols_are_exported_and_none_if_hidden(library, target, tmp_path):
    shown, hidden = library(target), library(target, "hidden")
    exported = exports(shown, tmp_path) - {"demo_p_program_shape.own"}
    # MinGW's linker also exports the weights, unless it is told not to.
    assert exported >= PUBLIC if target == "mingw" else exported == PUBLIC
    assert exports(hidden, tmp_path) == set()
    assert (hidden.folder / "demo.h").read_bytes() == (shown.folder / "demo.h").read_bytes()


def test_a_plugin_keeps_only_the_hidden_functions_that_it_calls(library, tmp_path, needs):
    linux, built = Linux("x86_64-auto", needs), library("x86_64-auto", "hidden")
    (tmp_path / "plugin.c").write_text(C_PLUGIN)
    flags = ["-shared", "-fPIC", "-Wl,--gc-sections", "-I", built.folder]
    run(linux.gcc, *flags, "plugin.c", built.archive, "-o", "plugin.so", cwd=tmp_path)
    kept = run(f"{linux.prefix}-nm", tmp_path / "plugin.so")
    assert set(re.findall(r"demo_(p|net|deep|wide)\b", kept)) == {"p"}


@pytest.mark.parametrize("target", ["x86_64-sse2", "x86_64-macos", "x86_64-windows", "emscripten"])
def test_a_hidden_build_verifies(tmp_path, target):
    keys = {"targets": TARGETS, "visibility": "hidden"}
    built = build_programs(tmp_path, target, {"p": programs(1)["p"]}, **keys)
    verdict = verify_folder(*built, RunnerChoice()).verification
    assert verdict.status == "passed", verdict.reason
