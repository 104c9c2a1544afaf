"""Follows docs/tutorial.md as its reader does, and sees the output that the page shows.

Only the section on installing is not run as written, since it needs the network. In its place, pip
installs this checkout offline and without its dependencies, and a link stands for the clone.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
LESSONS = PAGE[PAGE.index("\n## 2. ") :]

_STEP = re.compile(
    r"[Ii]n\s`(?P<edited>\S+)`,\schange\s`(?P<old>[^`]+)`\sto\s`(?P<new>[^`]+)`"
    r"|(?P<verb>[Ss]ave|Add)\s[\w\s]+`(?P<file>\S+)`:\n\n```\w+\n(?P<content>.*?)```"
    r"|```sh\n(?P<commands>.*?)```(\n\n```text\n(?P<shown>.*?)```)?",
    re.S,
)


def test_every_block_is_a_file_or_commands_or_their_output():
    assert "```" not in _STEP.sub("", LESSONS)


@pytest.mark.slow
@pytest.mark.needs("cc", "cmake", "git", "make", "arm-none-eabi-gcc", "qemu-system-arm")
def test_a_reader_sees_what_the_page_shows(tmp_path, needs_cpu):
    needs_cpu("x86_64-sse2")
    environment = install(tmp_path)
    project = tmp_path / "sensor"
    project.mkdir()
    for step in _STEP.finditer(LESSONS):
        if step["edited"]:
            change(project / step["edited"], step["old"], step["new"])
        elif step["file"]:
            write(project / step["file"], step["content"], "a" if step["verb"] == "Add" else "x")
        else:
            run(step["commands"], step["shown"] or "", project, environment)
    assert len(list(project.glob("dist/*.tar.gz"))) == 2
    tree = ["git", "ls-tree", "-d", "--name-only", "HEAD"]
    folders = subprocess.check_output(tree, cwd=project, env=environment, text=True)
    assert folders.split() == [".github", "model", "recipes"]


def install(folder):
    """The environment of a shell in which `orch` is the installed one."""
    (folder / "orch").symlink_to(ROOT)
    site = folder / "site"
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, ROOT], check=True)
    path = [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    (folder / "gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.com\n")
    return os.environ | {
        "PATH": os.pathsep.join(path),
        "PYTHONPATH": str(site),
        "COLUMNS": "100",
        "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
    }


def write(path, content, mode):
    path.parent.mkdir(exist_ok=True)
    with path.open(mode, encoding="utf-8") as file:
        file.write(content)


def change(path, old, new):
    text = path.read_text("utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), "utf-8")


def run(commands, shown, folder, environment):
    """The commands must succeed, unless the page shows them failing."""
    finished = subprocess.run(
        ["sh", "-ec", commands],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
    )
    assert finished.returncode == int(shown.startswith("failed ")), commands + finished.stdout
    assert f"\n{shown}" in f"\n{finished.stdout}", commands + finished.stdout
