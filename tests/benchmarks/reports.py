"""Runs a benchmark as a user does, and reads the Markdown tables that it prints."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_benchmark(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    env = os.environ | {"ORCH_BENCH_MODELS": ""}
    finished = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def run_sections(*arguments: object) -> str:
    return run_benchmark("benchmarks", "--suite", "tiny", "--isa", "avx2", *arguments)


def table(report: str, title: str) -> list[dict[str, str]]:
    """The rows of the one table whose title starts so, as cells by column heading."""
    _, after = report.split(f"### {title}")
    lines = after.split("\n\n")[1].splitlines()
    header, _rule, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def column(rows: list[dict[str, str]], heading: str) -> list[str]:
    return [row[heading] for row in rows]


def number(cell: str) -> float:
    return float(cell.replace(",", "").removesuffix("%"))


def are_numbers(rows: list[dict[str, str]], *headings: str) -> bool:
    """All that a test may ask of a time: that there is one."""
    return all(abs(number(row[heading])) < float("inf") for row in rows for heading in headings)
