import io
import sys

import pytest

from orchestrator.manifest import LookupRecord, Status, Verification
from orchestrator.report import console
from orchestrator.report.progress import progress
from orchestrator.report.tables import print_builds

PASSED = Verification(status=Status.PASSED, runner="native")


@pytest.fixture
def make(built):
    def make(option_set="speed", names=("mm",), verification=PASSED, **figures):
        kernel = built[1].kernels[0].model_copy(update={"verification": verification, **figures})
        changes = {
            "id": f"demo/x86_64-avx2/{option_set}",
            "kernels": [kernel.model_copy(update={"name": name}) for name in names],
            "verification": verification,
        }
        return built[1].model_copy(update=changes)

    return make


@pytest.fixture
def show(monkeypatch):
    def show(*manifests, width=80, encoding="utf-8", **keywords):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        monkeypatch.setattr(sys, "stdout", stream)
        monkeypatch.setattr(console.stdout, "_width", width)
        print_builds(manifests, **keywords)
        stream.seek(0)
        return stream.read()

    return show


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_option_sets_lie_next_to_each_other(make, show):
    figures = {"tile": "4x8 k1", "spills": 0, "inner_loop_spills": 0, "stack_bytes": 8}
    speed = make("speed", ["a", "b"], code_size_bytes=900, **figures)
    size = make("size", ["a", "b"], code_size_bytes=90, **figures)
    lines = rows(show(speed, size))
    first = lines.index("a speed gebp 4x8 k1 16/16 0 8 4/32 900 passed")
    assert lines[first + 1] == "a size gebp 4x8 k1 16/16 0 8 4/32 90 passed"
    assert "demo/x86_64-avx2 runner: native" in lines
    assert "x86_64-avx2 x86-64-v3 32 16 8/4/8 32" in lines
    assert lines[-1] == "2 builds, 4 kernels: 2 passed"


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_long_names_fit_80_columns(make, show, encoding):
    names = ["covariance_update_12x12", "j" * 70]
    text = show(make("xla_default", names), make("size", names), encoding=encoding)
    assert max(map(len, text.splitlines())) <= 80
    assert names[0] in rows(text)
    assert names[1] in rows(text)
    assert not any(line.endswith(" ") for line in text.splitlines())


def test_a_long_name_is_never_broken(make, show):
    name = "kalman_covariance_update_with_joseph_form_12x12"
    lines = rows(show(make(names=[name, "mm"])))
    assert lines[lines.index(name) + 2] == f"mm {lines[lines.index(name) + 1]}"


def test_a_cell_is_one_line_of_plain_text(make, show, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = show(make(names=["::a"], tile="[red]\n\x1b[2J\u202e"), width=200)
    assert r"\x3a:a gebp [red]\n\x1b[2J\u202e 16/16" in " ".join(text.split())


def test_a_narrow_window_loses_no_digit(make, show):
    text = show(make(code_size_bytes=123456789, stack_bytes=987654321), width=20)
    assert any("987654321 4/32 123456789 passed" in line for line in rows(text))


def test_many_kernels_are_summarised_unless_all_are_asked_for(make, show):
    build = make(names=[f"sq_{n}" for n in range(300)])
    summary = show(build)
    assert len(summary.splitlines()) < 30
    assert "300/300" in summary
    assert "orch report --all" in summary
    assert show(build, all_rows=True).count("sq_") == 2 * 300


def on_target(build, target):
    return build.model_copy(update={"id": f"demo/{target}/{build.option_set}"})


def closing_table(text):
    return rows(text.partition("Across targets\n")[2].partition("regs: ")[0])


def test_a_few_targets_stand_side_by_side(make, show):
    builds = [
        on_target(make(option_set, code_size_bytes=size), target)
        for target, option_set, size in [("a", "speed", 900), ("a", "size", 90), ("b", "size", 70)]
    ]
    groups, _, _, speed, size, _ = closing_table(show(*builds))
    assert groups == "a b"
    assert speed == "mm speed 16/16 4/32 900 - - -"
    assert size == "mm size 16/16 4/32 90 16/16 4/32 70"


@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize("length", [2, 30, 75])
def test_many_targets_stand_below_each_other_and_fit(make, show, width, length):
    names = [letter * length for letter in "pqrstuv"]
    builds = [on_target(make(names=names, code_size_bytes=n), f"cpu-{n}") for n in range(24)]
    text = show(*builds, width=width)
    assert max(map(len, text.splitlines())) <= width
    table = closing_table(text)
    assert [word for line in table for word in line.split() if word in names] == names
    for n in range(24):
        own = [line for line in table if line.startswith(f"cpu-{n} ")]
        cells = [word for line in own for word in line.split()[1:]]
        assert cells == ["16/16", "4/32", str(n)] * len(names)


def test_a_large_sweep_is_one_entry_of_the_closing_table(make, show):
    build = make(names=["mm", *(f"sq_{n}" for n in range(150))])
    kernels = [k.model_copy(update={"code_size_bytes": n}) for n, k in enumerate(build.kernels)]
    lookup = LookupRecord(symbol="demo_sq_find", kernels=[each.name for each in kernels[1:]])
    table = closing_table(show(build.model_copy(update={"kernels": kernels, "lookups": [lookup]})))
    assert table[3:5] == ["mm 16/16 4/32 0", "sq (150) 16/16 4/32 1-150"]


def test_a_summary_is_the_end_of_the_report(make, show):
    builds = [make(inner_loop_spills=0), make("size", inner_loop_spills=0).failed("it hangs")]
    summary = show(*builds, summary=True)
    assert summary.startswith("Builds\n")
    assert show(*builds).endswith(summary)
    assert rows(summary)[-3:] == ["it hangs", "", "2 builds, 2 kernels: 1 passed, 1 failed"]


def test_a_build_s_row_has_its_flash_and_ram(make, show):
    build = make(stack_bytes=40).model_copy(update={"code_size_bytes": 700, "constant_bytes": 21})
    assert "demo/x86_64-avx2/speed 700 21 721 40 passed native" in rows(show(build))


def test_reasons_are_whole_and_stay_text(make, show):
    reason = "[bold]c[0][/red] :smile: \x1b[2J é " + "long " * 40 + "end"
    failed = make("a", verification=Verification(status=Status.FAILED, reason=reason))
    skipped = Verification(status=Status.NOT_RUN, reason="install qemu-user")
    others = [make(name, verification=skipped) for name in "bc"]
    text = show(failed, *others, encoding="ascii")
    assert reason.replace("\x1b", r"\x1b").replace("é", r"\xe9") in text
    assert text.count("install qemu-user") == 1
    assert rows(text)[-1] == "3 builds, 3 kernels: 1 failed, 2 not_run"


def test_each_failing_kernel_is_named(make, show):
    build = make(names=["p", "q"], verification=Verification(status=Status.FAILED, reason="hangs"))
    assert "p, q: hangs" in rows(show(build.failed("2 kernels failed")))


def test_a_build_that_was_never_compiled_has_no_figures(make, show):
    build = make(names=[]).model_copy(update={"files": {}}).failed("the compiler stopped")
    lines = rows(show(build))
    assert "demo/x86_64-avx2/speed - - - - failed -" in lines
    assert "the compiler stopped" in lines


def test_doubtful_figures_and_needed_symbols_are_noted(make, show):
    build = make(undecoded_bytes=6).model_copy(update={"undefined_symbols": ["__aeabi_dmul"]})
    text = show(build)
    assert "undecoded bytes in 1 kernel" in text
    assert "needs __aeabi_dmul" in text
    assert f" {build.kernels[0].spills}! " in text


def test_progress_without_a_terminal_is_plain_lines_on_stderr(capsys):
    with progress(2) as advance:
        advance("[red]one")
        advance("two")
    assert capsys.readouterr() == ("", "[1/2] [red]one\n[2/2] two\n")
