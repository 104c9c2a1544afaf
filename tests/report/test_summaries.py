"""Markdown, baselines, and what GitHub Actions reads."""

import html
import json
import re

import pytest
from markdown_it import MarkdownIt

from orchestrator import manifest
from orchestrator.report import markdown
from orchestrator.report.changes import compare
from orchestrator.report.tables import print_builds
from tests.support import run_orch

ACTIONS = {"GITHUB_ACTIONS": "true"}


def changed(record, **update):
    return record.model_copy(update=update)


def as_html(text):
    return MarkdownIt().enable(["table", "strikethrough"]).render(text)


@pytest.mark.parametrize(
    "text",
    ["a|b\\|c", "<b>x</b> &amp;", "[a](b) ![c](d)", "*a* _b_ __c__ ~~d~~ `e`", "é\n\n# 猫\n- f"],
)
def test_users_text_stays_text(built, text):
    def page(words):
        return as_html(markdown.render([changed(built[1], version=words).failed(words)], None))

    assert re.findall("<.*?>", page(text)) == re.findall("<.*?>", page("plain"))
    assert f"<td>{' '.join(text.split())}</td>" in html.unescape(page(text))


@pytest.mark.slow
def test_a_huge_report_fits_and_keeps_every_section(built):
    def builds(size):
        kernel = changed(built[1].kernels[0], code_size_bytes=size)
        kernels = [changed(kernel, name=f"k{i}") for i in range(100)]
        one = changed(built[1], kernels=kernels, code_size_bytes=size).failed("<" * 10_000)
        return [changed(one, id=f"demo/target/set{i}") for i in range(200)]

    text = markdown.render(builds(2), compare(builds(1), builds(2)))
    assert len(text.encode()) < 1 << 20
    assert "| demo/target/set199 | (library) | grew | 2 (+1) |" in text
    assert "#### demo/target/set0" in text
    assert "left out" in text


def test_a_baseline_shows_what_grew_shrank_came_and_went(built):
    old = built[1]
    product, twin, scaled = old.kernels
    kernels = [
        changed(product, spills=product.spills - 2, stack_bytes=product.stack_bytes - 64),
        twin,
        changed(scaled, name="fresh"),
    ]
    new = changed(old, kernels=kernels, code_size_bytes=old.code_size_bytes + 5)
    broken = changed(old, id="demo/t/broken", files={}, kernels=[], code_size_bytes=0)
    before = [old, changed(old, id="demo/t/gone"), changed(old, id=broken.id)]
    changes = compare(before, [new, broken, changed(old, id="demo/t/new")])
    assert [(c.build.split("/")[2], c.subject, c.kind) for c in changes] == [
        ("broken", "(library)", "not built"),
        ("gone", "(library)", "removed"),
        ("new", "(library)", "added"),
        ("default", "(library)", "grew"),
        ("default", "product", "shrank"),
        ("default", "fresh", "added"),
        ("default", "scaled", "removed"),
    ]
    assert [delta.growth for delta in changes[4].deltas] == [0, 0, -2, -64, 0, 0, 0]
    assert compare([old], [old]) == []


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_a_baseline_needs_only_manifests(built, tmp_path, form):
    folder, record = built
    smaller = changed(record, code_size_bytes=record.code_size_bytes - 12)
    (tmp_path / "manifest.json").write_text(manifest.dump(smaller))
    run = run_orch("report", folder, "--baseline", tmp_path, "--format", form)
    assert run.returncode == 0
    assert f"{record.code_size_bytes} (+12)" in run.stdout


def test_a_figure_that_a_target_lacks_is_absent(built, capsys):
    absent = {"vector_registers_used": None, "spills": None, "inner_loop_spills": None}
    kernel = changed(built[1].kernels[0], stack_bytes=8, **absent)
    record = changed(built[1], kernels=[kernel])
    print_builds([record])
    assert re.search(r"product .* - +- +8 +4/32", capsys.readouterr().out)
    assert f"| - | - | 8 | {kernel.code_size_bytes} |" in markdown.render([record], None)


def commands(run):
    lines = (run.stdout + run.stderr).splitlines()
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


@pytest.mark.parametrize(
    "command", [["matrix"], pytest.param(["build", "--json"], marks=pytest.mark.slow)]
)
def test_a_mistake_is_an_annotation_under_actions(tmp_path, command):
    name = "::a,b%.yaml"
    (tmp_path / name).write_text('name: demo\nkernels: {mm: {m: 1, k: 1, op: "5%\\n::x ##[y]"}}')
    run = run_orch(*command, name, cwd=tmp_path, env=ACTIONS | {"GITHUB_WORKSPACE": str(tmp_path)})
    assert (run.returncode, run.stdout) == (2, "")
    [line] = commands(run)
    assert line.startswith("::error file=%3A%3Aa%2Cb%25.yaml,line=2::kernels.mm.op: ")
    assert "5%25" in line
    assert "%0A    hint: " in line
    assert "::error" not in run_orch("check", name, cwd=tmp_path, env={"GITHUB_ACTIONS": ""}).stderr


@pytest.mark.parametrize("form", ["table", "markdown", "json"])
def test_a_reason_is_never_a_workflow_command(built, tmp_path, form):
    reason = "one\n  ::warning::two ##[group]three"
    record = changed(built[1], files={}).failed(reason)
    (tmp_path / "manifest.json").write_text(manifest.dump(record))
    run = run_orch("report", tmp_path, "--format", form, env=ACTIONS)
    assert "three" in run.stdout
    assert commands(run) == []
    if form == "json":
        assert json.loads(run.stdout)["builds"][0]["error"] == reason
