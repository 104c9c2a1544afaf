"""A microcontroller's library links with Debian's own GCC against libgcc alone, and is right."""

import subprocess

import numpy as np
import pytest

from orchestrator.target import catalog
from orchestrator.target.helpers import arithmetic_helpers
from orchestrator.verify.runners.base import Job
from orchestrator.verify.runners.board.launch import DDR_ADDRESS
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner
from orchestrator.verify.runners.qemu import QemuRunner
from tests.support import build_programs, dense_layers

ARM, RISCV = "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc"
COMPILERS = {
    "cortex-m0plus": [ARM, "-mcpu=cortex-m0plus"],
    "cortex-m7": [ARM, "-mcpu=cortex-m7", "-mfloat-abi=hard"],
    "cortex-m55": [ARM, "-mcpu=cortex-m55", "-mfloat-abi=hard", f"-Wl,-Ttext={DDR_ADDRESS:#x}"],
    "riscv32-imc": [RISCV, "-march=rv32imc", "-mabi=ilp32"],
}
STRICT = ("-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-Wl,--fatal-warnings")
# Both emulators answer Linux's system calls, which stand in for a board's serial port here.
MAIN = """
#include "demo.h"

static void system_call(long arm_number, long riscv_number, long a, const void *b, long c) {{
#ifdef __arm__
    register long r0 __asm__("r0") = a, r1 __asm__("r1") = (long)b, r2 __asm__("r2") = c;
    __asm__ volatile("mov r7, %3; svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(arm_number)
                     : "r7", "memory");
    (void)riscv_number;
#else
    register long a0 __asm__("a0") = a, a1 __asm__("a1") = (long)b, a2 __asm__("a2") = c;
    register long a7 __asm__("a7") = riscv_number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    (void)arm_number;
#endif
}}

static const float x[] = {{{x}}};
static const double wide[] = {{{wide}}};
static float y[3];
static double root[4];
static _Alignas(64) char scratch[1024];

void _start(void) {{
    demo_net(x, wide, y, root, scratch);
    system_call(4, 64, 1, y, sizeof y);
    system_call(4, 64, 1, root, sizeof root);
    system_call(248, 94, 0, 0, 0);
}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILERS)
def test_gcc_links_the_library_and_it_gives_right_answers(tmp_path, needs, name):
    target, compiler = catalog.load(name), COMPILERS[name]
    runner = QemuRunner() if name == "cortex-m55" else EmbeddedRunner()
    needs(compiler[0], *(["qemu-system-arm"] if name == "cortex-m55" else []))
    program = dense_layers([5, 9, 3], "tanh")
    program["inputs"]["wide"] = {"dtype": "f64", "shape": [4]}
    program["steps"]["third"] = {"op": "div", "args": ["wide", 3]}
    program["steps"]["root"] = {"op": "sqrt", "args": ["third"]}
    program["outputs"].append("root")
    folder, manifest = build_programs(tmp_path, name, {"net": program})
    x, wide = np.array([0.5, -1.25, 2, 0.125, -0.75]), np.array([2, 0.1, 1e300, 1e-310])
    (tmp_path / "main.c").write_text(
        MAIN.format(x=", ".join(map(str, x)), wide=", ".join(map(str, wide)))
    )
    # Every helper that orch allows is in libgcc, not only those that this program calls.
    required = [f"-Wl,--require-defined={each}" for each in arithmetic_helpers(target)]
    inputs = ["main.c", folder / manifest.library_file, "-nostdlib", "-lgcc"]

    linked = subprocess.run(
        [*compiler, *STRICT, *required, "-I", folder, *inputs, "-o", "program"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert (linked.returncode, linked.stderr) == (0, "")
    (tmp_path / "cases").touch()
    job = Job(target, *(tmp_path / each for each in ("program", "cases", "results")), 60, 0)
    exit_message, output = runner.run(job), job.results.read_bytes()
    assert len(output) == 3 * 4 + 4 * 8, exit_message
    constants = program["constants"]
    for layer in range(2):
        x = np.tanh(x @ constants[f"w{layer}"] + constants[f"b{layer}"])
    np.testing.assert_allclose(np.frombuffer(output[:12], "f4"), x, atol=2e-6)
    np.testing.assert_array_equal(np.frombuffer(output[12:]), np.sqrt(wide / 3))
