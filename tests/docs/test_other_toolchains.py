"""What the docs say about Fortran, Rust and clang's sanitizers holds with the real tools."""

import os
import re
import subprocess

import pytest

from tests.build_systems.test_depfile import CountedOrch
from tests.docs.test_examples import blocks
from tests.support import run_orch

pytestmark = pytest.mark.slow
LANGUAGES = "docs/languages.md"
MAIN = """
int main(void) {
    float a[4] = {1, 2, 3, 4}, c[4];
    multiply(a, a, c);
    if (c[3] != 22) return 3;
}
"""


@pytest.mark.parametrize(
    ("position", "language", "file", "tools", "printed"),
    [
        (0, "fortran", "main.f90", ["gfortran"], [5, 10, 13, 11, 20, 25, 0, 2]),
        (1, "rust", "main.rs", ["bindgen", "rustc"], [0, 2]),
    ],
)
def test_the_documented_commands(
    tmp_path, needs, needs_cpu, position, language, file, tools, printed
):
    needs(*tools)
    needs_cpu("x86_64-avx2")
    (tmp_path / "demo.yaml").write_text(blocks(LANGUAGES, "yaml")[0])
    (tmp_path / file).write_text(blocks(LANGUAGES, language)[0])
    *commands, program = blocks(LANGUAGES, "sh")[position].splitlines()
    # The system's own folder comes first, since rustup's rustc depends on the user's settings.
    script = "\n".join([f"PATH=$PWD/bin:{os.defpath}:$PATH", *commands])
    CountedOrch(tmp_path / "bin").run("sh", "-ec", script, cwd=tmp_path)
    output = subprocess.check_output([program], cwd=tmp_path, text=True)
    assert [float(each) for each in re.findall(r"\d+\.\d+", output)] == printed


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """With run-time dispatch, whose indirect jumps the sanitizers must accept too."""
    folder = tmp_path_factory.mktemp("library")
    (folder / "demo.yaml").write_text(
        "kernels: {mm: {op: gemm, m: 2, n: 2, k: 2}, sq: {op: gemm, sweep: {m: [2]}, n: 2, k: 2}}"
    )
    finished = run_orch("build", "demo.yaml", "--target=x86_64-auto", "--no-verify", cwd=folder)
    assert finished.returncode == 0, finished.stderr
    return folder / "build/demo/x86_64-auto/default"


@pytest.fixture
def run_with(library, tmp_path, needs, needs_cpu):
    needs("clang", "ld.lld")
    needs_cpu("x86_64-sse2")

    def run(flags, source):
        (tmp_path / "main.c").write_text(source + MAIN)
        command = ["clang", *flags.split(), "-I", library, "main.c", library / "libdemo.a"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return subprocess.run([tmp_path / "a.out"], capture_output=True, text=True)

    return run


def test_memory_sanitizer_needs_the_outputs_unpoisoned(run_with):
    source = blocks("docs/linking.md", "c")[0]
    assert run_with("-fsanitize=memory", source).returncode == 0
    without = re.sub(r"__msan_unpoison.*", "", source)
    assert "use-of-uninitialized-value" in run_with("-fsanitize=memory", without).stderr


def test_cfi_needs_an_exemption_only_for_a_lookup_s_pointer(run_with):
    flags = "-fsanitize=cfi -fno-sanitize-trap=cfi -flto -fvisibility=hidden -fuse-ld=lld"
    source = blocks("docs/linking.md", "c")[1]
    assert run_with(flags, source).returncode == 0
    without = re.sub(r"__attribute__.*", "", source)
    assert "control flow integrity check" in run_with(flags, without).stderr
    own = without.replace("demo_sq_find(2, 2, 2)", "demo_sq_fn volatile own = demo_mm; own")
    assert run_with(flags, own).returncode == 0
