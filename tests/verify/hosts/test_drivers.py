"""The drivers for Windows and macOS, as far as Linux can try them."""

import subprocess
from pathlib import Path

import lief
import pytest

from orchestrator.verify import link
from orchestrator.verify.host import HostSystem
from orchestrator.verify.link.parts import LIBRARY, SOURCES, Driver, compile_functions, token_source
from orchestrator.verify.runners import native, registry
from orchestrator.verify.runners.process import run_process
from tests.marks import slow
from tests.support import build_library, build_programs, dense_layers, describe_build
from tests.verify.hosts.faults import assert_each_fault_is_named
from tests.verify.link.test_formats import KERNELS, MANY_ARGUMENTS
from tests.verify.tamper import verify


def run_through(monkeypatch, system, *command):
    """The native runner is that system's, and its programs are started by `command`."""
    monkeypatch.setattr(registry, "NativeRunner", lambda: native.NativeRunner(system))
    monkeypatch.setattr(native, "run_process", lambda own, job: run_process([*command, *own], job))


@pytest.fixture
def on_windows(wine, needs_cpu, monkeypatch):
    needs_cpu("x86_64-avx2")
    for name, value in wine.items():
        monkeypatch.setenv(name, value)
    run_through(monkeypatch, HostSystem.WINDOWS, "wine")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86_64-windows", "x86_64-sse2"])
def test_windows_names_each_fault(tmp_path, on_windows, target):
    assert_each_fault_is_named(tmp_path, target)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "note"),
    [
        ("x86_64-windows", None),
        ("x86_64-avx2", "linked as ELF, then run in a Windows program"),
        ("x86_64-macos", "linked as Mach-O, then run in a Windows program"),
    ],
)
def test_windows_passes_good_code_of_every_format(tmp_path, on_windows, target, note):
    programs = {"net": dense_layers([5, 9, 3]), "many": MANY_ARGUMENTS}
    folder, manifest = build_programs(tmp_path, target, programs, kernels=KERNELS)
    verdict = verify(folder, manifest, "native").verification
    assert (verdict.status, verdict.reason) == ("passed", None)
    assert (verdict.note and verdict.note.partition(" under")[0]) == note


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "compiler", "emulator"),
    [
        ("x86_64-sse2", "gcc", []),
        ("aarch64-neon", "aarch64-linux-gnu-gcc", ["qemu-aarch64"]),
    ],
)
def test_the_posix_layer_of_macos_names_each_fault(
    tmp_path, monkeypatch, needs, needs_cpu, target, compiler, emulator
):
    needs("clang", compiler, *emulator)
    needs_cpu("x86_64-sse2")

    def link_with_glibc(driver):
        layer = Path(__file__).with_name("posix_on_linux.h")
        flags = [f"--target={driver.target.triple}", "-O1", "-D_GNU_SOURCE", f"-I{SOURCES}"]
        flags += [f'-DSYSTEM_LAYER="{layer}"']
        (driver.folder / "token.c").write_text(token_source(driver))
        inputs = ["driver.o", "token.c", compile_functions(driver), LIBRARY, "-lm"]
        for command in (
            ["clang", *flags, "-fno-strict-aliasing", "-c", SOURCES / "driver.c"],
            [compiler, "-static", "-o", driver.path, *inputs],
        ):
            subprocess.run(command, cwd=driver.folder, check=True)

    run_through(monkeypatch, HostSystem.MACOS, *emulator)
    monkeypatch.setitem(link._HOST_LINKERS, HostSystem.MACOS, link_with_glibc)
    monkeypatch.setattr(native.NativeRunner, "check", lambda *_: None)
    assert "in a macOS program" in assert_each_fault_is_named(tmp_path, target).note


@pytest.mark.parametrize(
    ("target", "cpu"), [("aarch64-macos", "ARM64"), slow("x86_64-macos", "X86_64")]
)
def test_the_macos_driver_links_against_libsystem_alone(tmp_path, target, cpu):
    specs = {"mm": {"m": 2, "n": 3, "k": 4}}
    folder, manifest = build_library(tmp_path, target, specs)
    driver = Driver(describe_build(target, specs).target, tmp_path / "driver", ["demo_mm"], [], [])
    link.link_driver(driver, (folder / manifest.library_file).read_bytes())

    own = link.driver_for(native.NativeRunner(HostSystem.MACOS), driver)

    program = lief.parse(own.path)
    assert (program.header.file_type.name, program.header.cpu_type.name) == ("EXECUTE", cpu)
    assert [each.name for each in program.libraries] == ["/usr/lib/libSystem.B.dylib"]
    assert {"_sigaltstack", "_setitimer"} <= {each.name for each in program.imported_symbols}
    assert program.entrypoint == program.get_symbol("_main").value
    assert program.has_code_signature or cpu != "ARM64"
    assert own.path.stat().st_mode & 0o100
    assert link.describe_link(own) is None
