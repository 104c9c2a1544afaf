"""Libraries for SVE and RVV, linked by Debian's cross compilers and run on many CPUs."""

import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.codegen.formats.libraries import run
from tests.marks import slow

HERE = Path(__file__).parent
TRAPS = -signal.SIGTRAP
# RISC-V has no clock that every program may read, so a profiled program asks its user for one.
CLOCK = "unsigned long demo_net_clock(void) { return 0; }"


def sve(bits):
    return f"max,sve-default-vector-length={bits // 8}"


@pytest.fixture(scope="module")
def user(variant_build, tmp_path_factory, needs):
    """Returns a function that runs a C file here, linked with a target's library, on a CPU."""

    @cache
    def link(target, source, how):
        built, manifest = variant_build(target)
        machine = manifest.target.triple.partition("-")[0]
        gcc, folder = f"{machine}-linux-gnu-gcc", tmp_path_factory.mktemp("user")
        needs(gcc, f"qemu-{machine}")
        strict = (gcc, "-Wall", "-Wl,--fatal-warnings,-z,text")
        inputs = [built / "libdemo.a", "-static", "-Wl,--gc-sections"]
        if how == "shared":
            whole = ("-Wl,-z,defs,--whole-archive", built / "libdemo.a")
            (folder / "clock.c").write_text(CLOCK)
            run(
                *strict,
                "-shared",
                "-nostdlib",
                folder / "clock.c",
                *whole,
                "-o",
                folder / "libdemo.so",
            )
            inputs = [folder / "libdemo.so"]
        run(*strict, "-I", built, HERE / source, *inputs, "-pthread", "-o", folder / "user")
        loader = Path(run(gcc, "-print-file-name=libc.so.6").strip()).resolve()
        root = loader.parents[1] if loader.parent.name == "lib" else "/"
        return [f"qemu-{machine}", "-L", root], folder / "user"

    def run_on(cpu, target, source="user.c", *arguments, how="static", kernel="6.1.0"):
        qemu, program = link(target, source, how)
        command = [*qemu, "-cpu", cpu, "-r", kernel, program, *map(str, arguments)]
        done = subprocess.run(command, cwd=program.parent, capture_output=True, text=True)
        return " ".join(done.stdout.split()), done.returncode

    return run_on


@pytest.mark.parametrize("how", ["static", "shared"])
@pytest.mark.parametrize("bits", [128, 256, 1024])
def test_rvv_is_right_at_any_length(user, bits, how):
    cpu = f"rv64,v=true,vext_spec=v1.0,vlen={bits},rvv_ta_all_1s=true,rvv_ma_all_1s=true"
    assert user(cpu, "riscv64-rvv", how=how) == ("riscv64-rvv 0", 0)


@pytest.mark.parametrize("how", ["static", "shared"])
@pytest.mark.parametrize(
    ("cpu", "variant"),
    [
        ("cortex-a53", "neon"),
        ("cortex-a76", "dotprod"),
        ("max,sve=off", "dotprod"),
        (sve(128), "dotprod"),
        (sve(256), "sve256"),
        (sve(384), "dotprod"),
        (sve(512), "sve512"),
        (sve(1024), "dotprod"),
        ("a64fx", "sve512"),
        ("a64fx,sve-default-vector-length=32", "neon"),  # It has no dot products.
    ],
)
def test_the_cpu_and_its_vector_length_decide(user, cpu, variant, how):
    assert user(cpu, "aarch64-auto", how=how) == (f"aarch64-{variant} 0", 0)


@pytest.mark.parametrize(
    ("kernel", "variant"),
    [
        *((old, "neon") for old in ("3.18.140", "4.4.194", "4.9.253-tegra", "4.10.17")),
        *((new, "dotprod") for new in ("4.11.0", "4.19.0", "4.20.1", "5.4.0", "10.0.1")),
    ],
)
def test_the_id_registers_are_read_only_if_the_kernel_answers_for_them(user, kernel, variant):
    assert user("cortex-a76", "aarch64-auto", kernel=kernel) == (f"aarch64-{variant} 0", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "variant"),
    [
        ("cortex-a72", "aarch64-neon"),
        ("a64fx", "aarch64-neon"),
        ("max,sve=off", "a55"),
        (f"{sve(128)},pauth=off", "a55"),
        (sve(128), "v2"),
        (sve(384), "v2"),
    ],
)
def test_a_users_own_variants(user, cpu, variant):
    assert user(cpu, "phones") == (f"{variant} 0", 0)


@pytest.mark.parametrize("how", ["static", "shared"])
@pytest.mark.parametrize("bits", [256, slow(512)])
def test_a_fixed_length_library_is_right_at_its_length(user, bits, how):
    assert user(sve(bits), f"aarch64-sve{bits}", how=how) == (f"aarch64-sve{bits} 0", 0)


@pytest.mark.parametrize("target", ["aarch64-sve256", slow("bare")])
@pytest.mark.parametrize("function", ["mm", "twin", "pack", "wide"])
def test_a_fixed_length_library_refuses_any_other_cpu(user, target, function):
    """QEMU's user mode lets the code for bare metal read the ID registers, as firmware may."""
    assert user(sve(256), target, "lengths.c", function) == (target, 0)
    for bits in (128, 384, 512):
        assert user(sve(bits), target, "lengths.c", function) == ("none", TRAPS)
    for cpu in ("cortex-a53", "max,sve=off"):
        assert user(cpu, target, "lengths.c", function) == ("none", -signal.SIGILL)


@pytest.mark.parametrize("target", ["aarch64-sve256", "aarch64-auto"])
def test_a_thread_that_changes_its_length_is_told_and_gets_no_answer(user, target):
    assert user(sve(256), target, "lengths.c", "mm", 64) == ("aarch64-sve256 none", TRAPS)


def test_a_thread_may_change_its_length_to_suit_the_library(user):
    assert user(sve(512), "aarch64-sve256", "lengths.c", "mm", 32) == ("none aarch64-sve256", 0)


PROTECTED = """
#include "demo.h"
static _Alignas(64) float x[3][1024];
void (*volatile kernel)(const float *, const float *, float *) = demo_mm;
const char *(*volatile variant)(void) = demo_variant;
void _start(void) {
    kernel(x[0], x[1], x[2]);
    kernel(x[0], x[1], x[2]);
    register long status __asm__("x0") = variant()[8], exit __asm__("x8") = 94;
    __asm__ volatile("svc 0" : : "r"(status), "r"(exit));
}
"""


@pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_dispatch_works_where_branch_targets_are_enforced(variant_build, tmp_path):
    """Debian's C library is not marked for BTI, so this program has none."""
    built, _ = variant_build("aarch64-auto")
    (tmp_path / "user.c").write_text(PROTECTED)
    flags = ["-mbranch-protection=bti", "-static", "-nostdlib", "-Wl,-z,force-bti,--fatal-warnings"]
    inputs = ["-I", built, "user.c", built / "libdemo.a"]
    run("aarch64-linux-gnu-gcc", *flags, *inputs, "-o", "user", cwd=tmp_path)
    for bits, initial in ((256, "s"), (128, "d")):
        done = subprocess.run(["qemu-aarch64", "-cpu", sve(bits), "user"], cwd=tmp_path)
        assert done.returncode == ord(initial)
