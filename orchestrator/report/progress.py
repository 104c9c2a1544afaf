"""Progress on stderr: a bar on a terminal, and a line for each step anywhere else."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from orchestrator.report.console import literal, stderr


@contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """Yields the function to call, with a description, as each of `total` steps is done."""
    if not stderr.is_interactive:
        done = itertools.count(1)
        yield lambda step: stderr.print(literal(f"[{next(done)}/{total}] {step}", console=stderr))
        return
    columns = (BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
    # Refreshing by itself would take a thread, and workers are forked from this process.
    with Progress(
        *columns, console=stderr, auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda step: bar.update(
            task, advance=1, description=literal(step, console=stderr).plain, refresh=True
        )
