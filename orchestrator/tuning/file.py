"""Changes a tuning file. It is read anew each time, so edits made during a run are kept."""

import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.errors import UsageError
from orchestrator.pipeline.pins import describe_computation, explained_lines
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.stray_entries import stray_entries
from orchestrator.recipe.tuning import (
    SUFFIX,
    Measurement,
    TuningEntry,
    TuningFile,
    format_tuning,
    read_tuning,
)
from orchestrator.source.entry import MAX_FILE_BYTES
from orchestrator.source.problems import Problems
from orchestrator.tuning.comparison import Role
from orchestrator.tuning.jobs import Job
from orchestrator.tuning.search import SearchResult

_CPU_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part")


def files_of(recipes: Sequence[Recipe]) -> dict[str, TuningFile]:
    """By the recipe's name. One that names no file gets one beside itself."""
    files = {each.name: each.tuning or load(each.path.with_suffix(SUFFIX)) for each in recipes}
    owners: dict[Path, str] = {}
    for name, each in files.items():
        if (owner := owners.setdefault(each.path.resolve(), name)) != name:
            raise UsageError(f"{owner} and {name} would share {each.path}; give each a tuning key")
    return files


def load(path: Path) -> TuningFile:
    problems = Problems()
    tuning = read_tuning(path, problems)
    problems.raise_if_any()
    return tuning


def save(path: Path, entries: Iterable[TuningEntry]) -> None:
    """Replaces the file atomically, or the one that it links to."""
    content = format_tuning(entries).encode()
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} would exceed {MAX_FILE_BYTES >> 20} MiB; split the recipe")
    real = path.resolve()
    try:
        with TemporaryDirectory(prefix=".orch-", dir=real.parent) as folder:
            part = Path(folder, real.name)
            part.write_bytes(content)
            if real.exists():
                shutil.copymode(real, part)
            part.replace(real)
    except OSError as error:
        error.filename = str(path)  # The temporary's name would mean nothing to the user.
        raise


def remove_strays(recipe: Recipe) -> list[TuningEntry]:
    """Removes and returns the tuner's own entries for what the recipe no longer has. One with a
    note stays."""
    strays = [stray.placed.entry for stray in stray_entries(recipe)]
    removed = [entry for entry in strays if not entry.is_by_hand and not entry.note]
    if recipe.tuning and removed:
        kept = [entry for _, entry in recipe.tuning.entries if entry not in removed]
        save(recipe.tuning.path, kept)
    return removed


def record(path: Path, job: Job, found: SearchResult) -> bool:
    """Returns False, and changes nothing, if the function has been pinned by hand meanwhile."""
    entries = {entry.key: entry for _, entry in load(path).entries}
    old, winner = entries.get(job.key), found.comparison.winner
    if old and old.is_by_hand:
        return False
    if winner is Role.CHALLENGER:
        entries[job.key] = _new_entry(job, found, note=old.note if old else None)
        save(path, entries.values())
    elif winner is Role.DEFAULT and old:
        del entries[job.key]
        save(path, entries.values())
    return True


def _new_entry(job: Job, found: SearchResult, note: str | None) -> TuningEntry:
    entry = TuningEntry(
        function=job.function,
        target=job.target.name,
        option_set=job.option_set,
        computation=describe_computation(job.matmul),
        plan=tuple(explained_lines(found.plans[Role.CHALLENGER], job.routine)),
        note=note,
    )
    measured = Measurement(
        cpu=cpu_name(),
        count=job.count,
        default_ns=round(found.comparison.time(Role.DEFAULT), 2),
        tuned_ns=round(found.comparison.time(Role.CHALLENGER), 2),
        checksum=entry.checksum,
    )
    return entry.model_copy(update={"measured": measured})


def cpu_name() -> str:
    """With its numbers, since a virtual machine may give many generations one name."""
    facts: dict[str, str] = {}
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text("utf-8", "replace")
        facts = dict(re.findall(r"(?m)^(\w[\w ]*?)\s*: (.+)$", text))
    numbers = ", ".join(f"{key} {facts[key]}" for key in _CPU_FIELDS if key in facts)
    name = facts.get("model name", platform.machine()).strip()
    return f"{name} ({numbers})" if numbers else name
