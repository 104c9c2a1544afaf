"""The README's and the docs' examples really run, and their links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import run_orch

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/README.md")]
FOLDERS = ("orchestrator", "tests", "benchmarks", "examples", "recipes", "targets")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [text for kind, text in found if kind == language]


def build(folder, name, recipe, *flags):
    (folder / "recipes").mkdir()
    (folder / "recipes" / name).write_text(recipe, "utf-8")
    finished = run_orch("build", *flags, cwd=folder)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def link_and_run(compiler, source, built):
    (library,) = built.glob("*.a")
    program = built / "example"
    language = "c++" if compiler == "g++" else "c"
    command = [compiler, *STRICT, "-I", built, "-x", language, "-", "-x", "none", library]
    subprocess.run([*command, "-o", program], input=source, encoding="utf-8", check=True)
    return subprocess.run([program], capture_output=True, encoding="utf-8", check=True).stdout


@pytest.mark.needs("gcc", "qemu-aarch64")
def test_the_readme_s_first_screen(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    printed = build(tmp_path, "mixer.yaml", blocks("README.md", "yaml")[0], "--all-targets")
    for table in blocks("README.md", ""):
        assert table in printed
    main = """
        #include <stdio.h>
        int main(void) {
            static float frames[64 * 8] = {[511] = 2}, gains[8 * 8] = {[63] = 3}, out[64 * 8];
            process(frames, gains, out);
            printf("%g", out[511]);
        }"""
    built = tmp_path / "build/mixer/x86_64-avx2/speed"
    assert link_and_run("gcc", blocks("README.md", "c")[0] + main, built) == "6"


@pytest.mark.slow
@pytest.mark.needs("gcc", "g++")
def test_the_documented_program_is_called_from_c_and_cpp(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    recipe = blocks("docs/programs.md", "yaml")[0]
    build(tmp_path, "demo.yaml", recipe, "--target=x86_64-avx2")
    built = tmp_path / "build/demo/x86_64-avx2/default"
    main = """
        #include <stdio.h>
        int main(void) { float obs[3] = {0, 0, 0.5f}, action[2]; act(obs, action);
                         printf("%.4f", action[0]); }"""
    assert link_and_run("gcc", blocks("docs/cpp.md", "c")[0] + main, built) == "0.5370"
    include, statements = blocks("docs/cpp.md", "cpp")[0].split("\n", 1)
    use = '#include <cstdio>\nvoid use(float x) { std::printf("%.4f", x); }'
    assert link_and_run("g++", f"{include}\n{use}\nint main() {{{statements}}}", built) == "0.5370"


@pytest.mark.slow
@pytest.mark.needs("gcc")
def test_the_documented_stream_echoes(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    build(tmp_path, "demo.yaml", blocks("docs/streams.md", "yaml")[2], "--target=x86_64-avx2")
    main = """
        #include <stdio.h>
        int main(void) { static float in[10000] = {8}, out[10000];
                         start(); process(in, out, 77); process(in + 77, out + 77, 9923);
                         printf("%g %g %g %g", out[0], out[4800], out[9600], out[9601]); }"""
    source, built = blocks("docs/streams.md", "c")[0], tmp_path / "build/demo/x86_64-avx2/default"
    assert link_and_run("gcc", source + main, built) == "8 4 2 0"


def test_the_documented_target_file_and_tile_comparison_are_valid(tmp_path):
    files = {
        "board.yaml": blocks("docs/adding-a-target.md", "yaml")[0],
        "own.yaml": "targets: [board.yaml]\nkernels: {mm: {op: gemm, m: 2, n: 2, k: 2}}",
        "tiles.yaml": blocks("docs/bench.md", "yaml")[0],
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    checked = run_orch("check", "own.yaml", "tiles.yaml", cwd=tmp_path)
    assert checked.returncode == 0, checked.stderr


def test_the_documented_explanations_are_what_is_printed(tmp_path):
    (tmp_path / "demo.yaml").write_text(blocks("docs/explain.md", "yaml")[0], "utf-8")
    for name, documented in zip(("mm", "block"), blocks("docs/explain.md", ""), strict=True):
        flags = ("--target=x86_64-avx2", f"--runners-up={int(name == 'mm')}")
        assert run_orch("explain", "demo.yaml", name, *flags, cwd=tmp_path).stdout.startswith(
            documented
        )


def test_the_paths_in_the_architecture_page_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    files = [path.as_posix() for name in FOLDERS for path in (ROOT / name).rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(named) > 50
    endings = [f"/{each.rstrip('/')}" for each in named if each.rstrip("/") not in FOLDERS]
    assert [each for each in endings if not any(file.endswith(each) for file in files)] == []


def test_every_documented_command_line_has_real_flags():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    lines = re.findall(r"(?:^|`|&& )orch ([a-z]+ [^`#&>|\n]*--[^`#&>|\n]*)", text, re.M)
    used = {}
    for command, *words in map(shlex.split, lines):
        used.setdefault(command, set()).update(re.findall(r"--[a-z-]+", " ".join(words)))
    assert len(used) > 4
    for command, flags in used.items():
        offered = run_orch(command, "--help", env={"COLUMNS": "200"}).stdout
        assert flags <= set(re.findall(r"--[a-z-]+", offered)), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
