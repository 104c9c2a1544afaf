"""The notes by which ELF linkers decide what protections a whole program gets."""

import re
import signal
import subprocess

import pytest

from tests.codegen.formats.libraries import Linux, run

# Without a C library, whose objects may have no notes. Each function is reached through a pointer.
INDIRECT = r"""
#include "demo.h"
static float x[16];
static _Alignas(64) char scratch[DEMO_P_SCRATCH_BYTES + 1];
void _start(void) {
    void (*volatile program)(const float *, float *, void *) = demo_p;
    demo_sq_fn (*volatile find)(size_t, size_t, size_t) = demo_sq_find;
    program(x, x + 8, scratch);
    find(2, 4, 4)(x, x, x);
    ((void (*)(const float *, const float *, float *))((char *)find(2, 4, 4) + SKIP))(x, x, x);
    __asm__("mov x0, 0; mov x8, 93; svc 0");
}
"""
FIRMWARE = """
#include "demo.h"
float x[8];
void _start(void) { demo_p(x, x + demo_p_program_shape.num_args, x); }
"""


@pytest.mark.parametrize(
    ("target", "strict", "features"),
    [
        ("x86_64-auto", "cet-report=error", "IBT, SHSTK"),
        ("aarch64-neon", "force-bti", "BTI, PAC"),
    ],
)
def test_every_member_keeps_branch_protection_on(
    library, target, strict, features, tmp_path, needs
):
    linux, built = Linux(target, needs), library(target)
    assert run(f"{linux.prefix}-readelf", "-n", built.archive).count(features) == 3
    flags = ["-shared", "-nostdlib", f"-Wl,-z,{strict},--whole-archive"]
    run(linux.gcc, *flags, built.archive, "-o", tmp_path / "demo.so")
    assert features in run(f"{linux.prefix}-readelf", "-n", tmp_path / "demo.so")


@pytest.mark.needs("llvm-objdump")
def test_all_that_x86_reaches_through_a_pointer_has_a_landing_pad(library):
    listing = run("llvm-objdump", "-d", "--no-show-raw-insn", library("x86_64-auto").archive)
    starts = dict(re.findall(r"<(demo_\S+)>:\n +\w+:\s+(\w+)", listing))
    indirect = [name for name in starts if re.fullmatch(r"\w+(\.x86_64_\w+|\.entry\.first)?", name)]
    assert {"demo_p", "demo_p.entry.first", "demo_p.x86_64_sse2"} <= set(indirect)
    assert {starts[name] for name in indirect} == {"endbr64"}


@pytest.mark.parametrize(("skip", "status"), [(0, 0), (4, -signal.SIGILL)])
def test_aarch64_runs_with_bti_enforced(library, skip, status, tmp_path, needs):
    """A call that skips the landing pad shows that it is enforced."""
    linux, built = Linux("aarch64-neon", needs), library("aarch64-neon")
    (tmp_path / "user.c").write_text(INDIRECT)
    flags = ["-static", "-nostdlib", "-mbranch-protection=standard", f"-DSKIP={skip}"]
    run(linux.gcc, *flags, "-I", built.folder, "user.c", built.archive, "-o", "user", cwd=tmp_path)
    done = subprocess.run(linux.command("user"), cwd=tmp_path, capture_output=True)
    assert done.returncode == status


@pytest.mark.needs("arm-none-eabi-gcc")
def test_firmware_links_in_silence(library, tmp_path):
    built = library("cortex-m4")
    (tmp_path / "main.c").write_text(FIRMWARE)
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-ffreestanding", "-nostdlib"]
    run("arm-none-eabi-gcc", *flags, "-I", built.folder, "main.c", built.archive, cwd=tmp_path)
    run("arm-none-eabi-objcopy", "--strip-debug", built.archive, tmp_path / "stripped.a")
