import io
import sys

import pytest

from orchestrator.manifest import Status, Verification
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
    assert len(summary.splitlines()) < 25
    assert "300/300" in summary
    assert "orch report --all" in summary
    assert show(build, all_rows=True).count("sq_") == 300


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
    assert "demo/x86_64-avx2/speed - - failed -" in lines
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
