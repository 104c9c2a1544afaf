"""Compares builds with a baseline: what changed in meaning, what grew and what shrank."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from rich.text import Text

from orchestrator.manifest import Manifest
from orchestrator.report.console import counted, literal, paragraphs, stdout
from orchestrator.report.grid import Cell, Grid, fitting_grids, number_columns, text_columns
from orchestrator.report.meaning import function_differences, library_differences

_KEYS = {
    "code": "code_size_bytes",
    "regs": "vector_registers_used",
    "spills": "spills",
    "stack": "stack_bytes",
    "constants": "constant_bytes",
    "scratch": "scratch_bytes",
    "state": "state_bytes",
}
HEADINGS = tuple(_KEYS)
WHOLE_LIBRARY = "(library)"
NEW_MEANING = "Changed signature or meaning"


@dataclass(frozen=True)
class Delta:
    """One metric in the baseline and now. It is None on a side that does not have it."""

    before: int | None
    after: int | None

    @property
    def growth(self) -> int:
        return 0 if self.before is None or self.after is None else self.after - self.before

    def __str__(self) -> str:
        """The current value and its change; for something that was removed, its last value."""
        known = self.before if self.after is None else self.after
        if known is None:
            return "-"
        return f"{known} ({self.growth:+})" if self.growth else str(known)


@dataclass(frozen=True)
class Change:
    build: str
    subject: str
    """A kernel's or a program's name, or WHOLE_LIBRARY."""
    kind: str
    deltas: tuple[Delta, ...]
    """One for each of HEADINGS."""
    differences: tuple[str, ...] = ()
    """How its signature or meaning changed. If it did, the metrics are not comparable."""

    @property
    def statement(self) -> str:
        return f"{self.build} {self.subject}: {'; '.join(self.differences)}"


def compare(baseline: Sequence[Manifest], current: Sequence[Manifest]) -> list[Change]:
    old, new = ({build.id: build for build in builds} for builds in (baseline, current))
    return [
        change
        for name in sorted(old.keys() | new.keys())
        for change in _compare_builds(name, old.get(name), new.get(name))
    ]


def _compare_builds(name: str, old: Manifest | None, new: Manifest | None) -> Iterator[Change]:
    if new is None:
        yield from _compare(name, WHOLE_LIBRARY, old, None)
    elif not new.functions:
        # A build that did not compile has sizes of zero, which must not show as a saving.
        yield Change(name, WHOLE_LIBRARY, "not built", _deltas(None, None))
    elif old is None or not old.functions:
        yield from _compare(name, WHOLE_LIBRARY, None, new)
    else:
        yield from _compare_contents(old, new)


def _compare_contents(old: Manifest, new: Manifest) -> list[Change]:
    """The library's row, then the functions whose meaning changed, then the others."""
    before, after = ({each.name: each for each in build.functions} for build in (old, new))
    functions: list[Change] = []
    for subject in after | before:
        was, now = before.get(subject), after.get(subject)
        differences = function_differences(was, now, old, new) if was and now else []
        functions += _compare(new.id, subject, was, now, differences)
    whole = list(_compare(new.id, WHOLE_LIBRARY, old, new, library_differences(old, new)))
    if any(each.differences for each in functions):
        whole = [replace(each, kind="changed") for each in whole]
    return [*whole, *sorted(functions, key=lambda each: not each.differences)]


def _compare(
    build: str, subject: str, old: object, new: object, differences: Sequence[str] = ()
) -> Iterator[Change]:
    deltas = _deltas(old, new)
    grew = any(delta.growth > 0 for delta in deltas)
    shrank = any(delta.growth < 0 for delta in deltas)
    if old is None or new is None:
        yield Change(build, subject, "added" if old is None else "removed", deltas)
    elif differences:
        yield Change(build, subject, "changed", deltas, tuple(differences))
    elif grew and shrank:
        yield Change(build, subject, "mixed", deltas)
    elif grew or shrank:
        yield Change(build, subject, "grew" if grew else "shrank", deltas)


def _deltas(old: object, new: object) -> tuple[Delta, ...]:
    return tuple(Delta(_metric(old, key), _metric(new, key)) for key in _KEYS.values())


def _metric(subject: object, key: str) -> int | None:
    has_none = key == "state_bytes" and getattr(subject, "state", None) is None
    return None if has_none else getattr(subject, key, None)


def summarize(changes: Sequence[Change]) -> str:
    if not changes:
        return "No changes from the baseline."
    return (
        f"{counted(len({change.build for change in changes}), 'build')} changed since the baseline."
    )


def print_changes(changes: Sequence[Change], remarks: Sequence[str] = ()) -> None:
    """`remarks` say what the baseline is."""
    stdout.print(summarize(changes), style="bold")
    stdout.print(paragraphs("".join(f"{each}\n" for each in remarks)))
    if statements := list(_distinct_statements(changes)):
        stdout.print(NEW_MEANING, style="bold")
        # A tensor's name may contain a newline.
        lines = [f"  {' '.join(statement.split())}" for statement in statements]
        stdout.print(paragraphs("\n".join(lines)), end="\n\n")
    if changes:
        # The code, and each other metric that has moved.
        moved = [i for i in range(1, len(HEADINGS)) if any(c.deltas[i].growth for c in changes)]
        for grid in fitting_grids(partial(_grid, changes), [0, *moved]):
            grid.print()


def _distinct_statements(changes: Sequence[Change]) -> Iterator[str]:
    """States each change once, although an edit to a recipe changes all its builds alike."""
    alike = defaultdict(list)
    for each in changes:
        if each.differences:
            alike[each.build.partition("/")[0], each.subject, each.differences].append(each)
    for first, *others in alike.values():
        more = f" (and in {counted(len(others), 'other build')})" if others else ""
        yield first.statement + more


def _grid(changes: Sequence[Change], shown: Sequence[int]) -> Grid:
    if shown[0]:  # The first part of a split table lists every change. Later ones need not.
        changes = [each for each in changes if any(each.deltas[i].growth for i in shown)]
    columns = [*text_columns("name", "change"), *number_columns(*(HEADINGS[i] for i in shown))]
    rows: list[list[Cell]] = []
    for build, own in groupby(changes, lambda change: change.build):
        rows.append([literal(build, "bold")])
        rows += [[f"  {c.subject}", c.kind, *(_cell(c.deltas[i]) for i in shown)] for c in own]
    return Grid("Changes against the baseline", columns, rows)


def _cell(delta: Delta) -> Text:
    if delta.growth == 0:
        return Text(str(delta))
    return Text(str(delta), "red" if delta.growth > 0 else "green")
