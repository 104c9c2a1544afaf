import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.test_examples import blocks
from tests.support import run_orch

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.mark.needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_the_firmware_reads_its_digits_with_the_readme_s_commands(tmp_path):
    pytest.importorskip("ai_edge_litert")
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    (commands,) = blocks(EXAMPLE / "README.md", "sh")
    make, build, link, run = map(str.split, commands.replace("\\\n", "").splitlines())
    subprocess.run([sys.executable, *make[1:]], cwd=tmp_path, check=True)
    built = run_orch(*build[1:], "--require-verified", cwd=tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr
    subprocess.run([*link, *STRICT], cwd=tmp_path, check=True)
    ran = subprocess.run(
        run, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    assert ran.returncode == 0, ran.stderr
    digits, percentages = zip(*re.findall(r"(\d): (\d\d)%", ran.stderr), strict=True)
    assert "".join(digits) == "3149502678"
    assert min(map(int, percentages)) >= 80
