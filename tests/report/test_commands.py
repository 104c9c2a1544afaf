import json
import shutil

import pytest

from orchestrator import manifest
from orchestrator.cli.commands.disasm import disasm
from orchestrator.errors import UsageError
from orchestrator.target import catalog
from tests.marks import slow_except
from tests.support import run_orch


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "one")


def test_targets_lists_the_catalog_in_an_ascii_locale():
    result = run_orch("targets", env={"PYTHONIOENCODING": "ascii", "COLUMNS": "80"})
    assert result.returncode == 0
    assert result.stdout.isascii()
    assert "\\u" not in result.stdout
    rows = {line.split()[0]: line.split()[2:] for line in result.stdout.splitlines()[::-1] if line}
    assert set(catalog.names()) <= set(rows)
    assert rows["x86_64-avx512"] == ["64", "32", "16/8/16", "64"]


def test_report_prints_the_manifests_as_json(built):
    result = run_orch("report", built[0].parent, "--format", "json")
    stored = json.loads((built[0] / manifest.FILE_NAME).read_bytes())
    assert (result.returncode, json.loads(result.stdout)) == (0, {"builds": [stored]})


def test_report_shows_no_stale_verdict(built, copy):
    passed = manifest.Verification(status=manifest.Status.PASSED, runner="native")
    verified = built[1].model_copy(update={"verification": passed})
    (copy / manifest.FILE_NAME).write_text(manifest.dump(verified))
    (copy / "libdemo.a").write_bytes(b"other")
    shown = run_orch("report", copy).stdout
    assert "changed since the build: libdemo.a" in shown
    assert "passed" not in shown


@pytest.mark.parametrize("form", slow_except(["table", "markdown", "json"], "table"))
def test_report_names_every_broken_manifest_and_shows_the_rest(built, copy, form):
    for name in ("a", "z"):
        copy.with_name(name).mkdir()
        (copy.with_name(name) / manifest.FILE_NAME).write_text("{")
    result = run_orch("report", copy.parent, "--format", form)
    assert result.returncode == 2
    assert result.stdout == run_orch("report", copy, "--format", form).stdout != ""
    assert result.stderr.count("is not a valid manifest") == 2


@pytest.mark.slow
@pytest.mark.parametrize("side", ["now", "before"])
def test_a_broken_manifest_is_no_change(built, tmp_path, side):
    recipe, target, _ = built[1].id.split("/")
    for root in ("now", "before"):
        for name in ("whole", "damaged"):
            build = built[1].model_copy(update={"id": f"{recipe}/{target}/{name}"})
            folder = shutil.copytree(built[0], tmp_path / root / build.id)
            (folder / manifest.FILE_NAME).write_text(manifest.dump(build))
    (tmp_path / side / build.id / manifest.FILE_NAME).write_text("{")
    result = run_orch("report", "now", "--baseline", "before", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("is not a valid manifest")) == (2, 1)
    assert "whole" in result.stdout
    assert not {"added", "removed"} & set(result.stdout.split())


def test_disasm_marks_what_the_manifest_counts(built, capsys):
    disasm(built[0], "twin")
    text, kernel = capsys.readouterr().out, built[1].kernels[1]
    assert text.startswith("demo_twin:\n; shares its code with demo_product\n")
    assert f"; {kernel.code_size_bytes} bytes of code, {kernel.stack_bytes} of stack" in text
    assert text.count("  ; spill") == kernel.spills > 0
    assert "innermost\n" in text
    assert "demo_scaled" not in text


def test_disasm_shows_each_function_once_and_names_references(built, capsys):
    disasm(built[0], None)
    text = capsys.readouterr().out
    assert text.count("bytes of code") == 4
    assert "; .LCPI" in text
    assert "demo_scaled" in text.partition("demo_all_find:")[2]


def test_disasm_shows_a_sweeps_kernels(built, capsys):
    disasm(built[0], "all")
    headings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("demo_")]
    assert headings == ["demo_product:", "demo_scaled:"]


def test_disasm_suggests_a_kernel(built):
    with pytest.raises(UsageError, match="no kernel 'prodcut'; did you mean 'product'"):
        disasm(built[0], "prodcut")


def test_disasm_asks_which_build(copy):
    shutil.copytree(copy, copy.with_name("two"))
    with pytest.raises(UsageError, match=r"holds 2 builds.*\n.*one\n.*two"):
        disasm(copy.parent, None)


def test_disasm_names_a_damaged_object(copy):
    (copy / "demo.o").write_bytes(b"\x7fELF")
    with pytest.raises(UsageError, match=r"demo\.o: not an ELF object"):
        disasm(copy, None)
