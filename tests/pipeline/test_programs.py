"""Libraries that hold programs: their members, their figures, and how they link."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from orchestrator import manifest
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.tasks import build_into
from tests.marks import slow_except
from tests.support import (
    ORCH,
    build_programs,
    dense_layers,
    describe_build,
    describe_programs,
    write_programs,
)

PREFIXES = {
    "x86_64-avx2": ("x86_64-linux-gnu", "qemu-x86_64"),
    "aarch64-neon": ("aarch64-linux-gnu", "qemu-aarch64"),
    "armv7-neon": ("arm-linux-gnueabihf", "qemu-arm"),
}
NETS = {"one": dense_layers([8, 16, 4], "tanh", 1), "two": dense_layers([8, 16, 4], "tanh", 2)}
UNUSED = dense_layers([256, 256])
USER = """
#include <stdio.h>
#include "one.h"
#include "two.h"
static _Alignas(64) char scratch[ONE_NET_SCRATCH_BYTES + TWO_NET_SCRATCH_BYTES];
int main(void) {
    float x[8] = {0, 1, 2, 3, 4, 5, 6, 7}, y[8];
    one_net(x, y, scratch);
    two_net(x, y + 4, scratch);
    for (int i = 0; i < 8; i++) printf("%.9g ", y[i]);
    puts(one_net_program_shape.args[0].name);
}
"""


@pytest.fixture(scope="module", params=slow_except(PREFIXES, "x86_64-avx2"))
def built(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("programs")
    (root / "user.c").write_text(USER)
    one = {"net": NETS["one"] | {"gen_program_shape": True}, "unused": UNUSED}
    folders = [
        build_programs(root, request.param, programs, name=name)[0]
        for name, programs in (("one", one), ("two", {"net": NETS["two"]}))
    ]
    return request.param, root / "user.c", *folders


@pytest.fixture
def tool(built, needs):
    prefix = PREFIXES[built[0]][0]
    needs(f"{prefix}-gcc")
    return lambda name, *words: subprocess.check_output([f"{prefix}-{name}", *words], text=True)


@pytest.fixture
def link(built, tool, tmp_path):
    _, user, one, two = built

    def linked(*words):
        flags = ["-Wl,--fatal-warnings", f"-I{one}", f"-I{two}", "-o", tmp_path / "user"]
        tool("gcc", *flags, user, *words)
        return tmp_path / "user"

    return linked


def test_two_recipes_link_in_either_order_or_as_objects(built, link, needs):
    target, _, one, two = built
    needs(qemu := PREFIXES[target][1])
    expected = []
    for weights in (net["constants"] for net in NETS.values()):
        hidden = np.tanh(np.arange(8) @ weights["w0"] + weights["b0"])
        expected += list(np.tanh(hidden @ weights["w1"] + weights["b1"]))
    archives = [one / "libone.a", two / "libtwo.a"]
    for inputs in (archives, archives[::-1], [*one.glob("*.o"), *two.glob("*.o")]):
        printed = subprocess.check_output([qemu, "-cpu", "max", link("-static", *inputs)])
        *numbers, name = printed.split()
        assert (list(map(float, numbers)), name) == (pytest.approx(expected, abs=1e-5), b"x")


def test_unused_weights_are_dropped_from_a_pie(built, link, tool):
    flags = ["-fPIE", "-pie", "-Wl,-z,text", built[2] / "libone.a", built[3] / "libtwo.a"]
    whole = int(tool("size", link(*flags)).split()[6])
    trimmed = link(*flags, "-Wl,--gc-sections")
    assert whole - int(tool("size", trimmed).split()[6]) > 256 * 256 * 4
    segments = tool("readelf", "-lW", trimmed).splitlines()
    assert [line.split()[-2] for line in segments if "GNU_STACK" in line] == ["RW"]


def test_a_shared_library_needs_nothing_and_exports_no_weights(built, tool, tmp_path):
    flags = ["-shared", "-nostdlib", "-Wl,-z,text,-z,defs,--whole-archive"]
    tool("gcc", *flags, built[2] / "libone.a", "-o", tmp_path / "one.so")
    exported = tool("nm", "-D", "--format=just-symbols", tmp_path / "one.so").split()
    shape = ["one_net_program_shape", "one_net_program_shape.own"]
    assert exported == ["one_net", *shape, "one_unused", "one_variant"]


def test_the_manifest_describes_the_whole_library(built, tool):
    library, made = built[2] / "libone.a", manifest.read(built[2])
    listing = tool("nm", "--extern-only", "--defined-only", "--format=posix", library)
    symbols = [line.split() for line in listing.splitlines() if not line.endswith(":")]
    assert {(name[:4], kind) for name, kind, *_ in symbols} == {("one_", "T"), ("one_", "R")}
    sections = [
        line.split() for line in tool("size", "-A", library).splitlines() if line[:1] == "."
    ]
    assert made.constant_bytes == sum(int(s[1]) for s in sections if s[0].startswith(".rodata"))
    assert not any(int(s[1]) for s in sections if s[0].startswith((".data", ".bss")))
    assert made.undefined_symbols == []
    assert made.programs[1].constant_bytes == 4 * (256 * 256 + 256)


def test_the_bytes_depend_on_no_folder_and_the_headers_on_no_target(tmp_path):
    programs = {
        "net": NETS["one"] | {"gen_program_shape": True, "gen_hlo_profile_printer_data": True}
    }
    files = [build_programs(tmp_path / "a", target, programs)[1].files for target in PREFIXES]
    assert len({(each["demo.h"], each["demo.hpp"]) for each in files}) == 1
    assert build_programs(tmp_path / "b é", "x86_64-avx2", programs)[1].files == files[0]


@pytest.mark.parametrize("target", slow_except(PREFIXES, "x86_64-avx2"))
def test_ten_equal_layers_have_under_twice_the_code_of_one(tmp_path, target):
    one, ten = (
        build_programs(tmp_path / str(n), target, {"net": dense_layers([64] * (n + 1))})[1]
        for n in (1, 10)
    )
    assert ten.code_size_bytes < 2 * one.code_size_bytes
    rest = ten.code_size_bytes - ten.programs[0].code_size_bytes
    assert 0 < rest <= 16, "with the functions it calls, all but demo_variant"


def test_a_rebuild_without_programs_removes_their_files_alone(tmp_path):
    folder = tmp_path / "out"
    with_programs = BuildRequest.of(
        describe_programs(tmp_path, "x86_64-sse2", {"net": NETS["one"]})
    )
    without = BuildRequest.of(describe_build("x86_64-sse2", {"mm": {"m": 1, "n": 1, "k": 1}}))
    made = build_into(with_programs, folder, None)
    assert any(name.startswith("reference/") for name in made.files)
    assert manifest.changed_files(folder, made) == []
    made = build_into(without, folder, None)
    assert {path.name for path in folder.iterdir()} == {*made.files, "manifest.json"}
    build_into(with_programs, folder, None)
    (folder / "reference" / "notes.txt").write_text("mine")
    build_into(without, folder, None)
    assert [path.name for path in (folder / "reference").iterdir()] == ["notes.txt"]


def peak_bytes(recipe):
    """The most that the command and all its descendants held at once, sampled."""
    flags = ["--target", "x86_64-sse2", "--require-verified", "--out", recipe.parent / "out"]
    process = subprocess.Popen([*ORCH, "build", recipe, *flags], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(0.01)
    assert process.returncode == 0
    return peak


def resident_bytes(root):
    children, pages = defaultdict(list), {}
    for pid in map(int, filter(str.isdigit, (path.name for path in Path("/proc").iterdir()))):
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            children[int(fields[1])].append(pid)
            pages[pid] = int(fields[21])
    family = [root]
    for pid in family:
        family += children[pid]
    return sum(pages.get(pid, 0) for pid in family) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_fifty_megabytes_of_weights_build_and_verify_in_ten_times_that(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    empty = peak_bytes(write_programs(tmp_path / "empty", {"net": dense_layers([1, 1])}))
    large = peak_bytes(write_programs(tmp_path / "large", {"net": dense_layers([3536, 3536])}))
    assert 50e6 < large - empty < 500e6
