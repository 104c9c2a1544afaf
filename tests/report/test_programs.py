import re

import pytest

from tests.support import build_programs, dense_layers, run_orch


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    programs = {"net": dense_layers([12, 64, 4]), "other": dense_layers([3, 3], "tanh")}
    return build_programs(tmp_path_factory.mktemp("build"), "x86_64-avx2", programs)


def test_the_report_shows_programs_and_their_buffers(built):
    folder, made = built
    net = made.programs[0]
    printed = run_orch("report", folder, env={"COLUMNS": "80"}).stdout
    rows = [line.split() for line in printed.splitlines()]
    figures = [net.spills, net.stack_bytes, net.scratch_bytes, 4 * (13 * 64 + 65 * 4)]
    registers = f"{net.vector_registers_used}/16"
    assert ["net", registers, *map(str, [*figures, net.code_size_bytes]), "not_run"] in rows
    assert re.search(
        r"x +argument +f32\[1, 12\] +48 +4/32\ny +result +f32\[1, 4\] +16 +4/16", printed
    )
    alignment = f"{net.scratch_alignment}/{net.scratch_alignment}"
    assert ["scratch", "scratch", "-", str(net.scratch_bytes), alignment] in rows
    assert "kernel" not in printed
    assert printed.endswith("1 build, 2 programs: 1 not_run\n")


def test_disasm_shows_a_program_with_all_that_it_calls(built):
    folder, made = built
    printed = run_orch("disasm", folder, "net").stdout
    sizes = [int(size) for size in re.findall(r"; (\d+) bytes of code", printed)]
    assert printed.startswith("demo_net:")
    assert len(sizes) > 1
    assert re.findall("; serves (.*)", printed) == [
        "the steps 'p0', 's0', 'h0'",
        "the steps 'p1', 's1', 'y'",
    ]
    assert sum(sizes) == made.programs[0].code_size_bytes < made.code_size_bytes
    assert (
        "no kernel or program 'nett'; did you mean 'net'?"
        in run_orch("disasm", folder, "nett").stderr
    )
