"""What changed its meaning, what grew and what shrank since a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from orchestrator.manifest import Manifest
from orchestrator.report.console import counted, literal, stdout
from orchestrator.report.grid import Cell, Grid, figures, words
from orchestrator.report.meaning import function_differences, library_differences

_KEYS = {
    "code": "code_size_bytes",
    "regs": "vector_registers_used",
    "spills": "spills",
    "stack": "stack_bytes",
    "constants": "constant_bytes",
    "scratch": "scratch_bytes",
}
HEADINGS = tuple(_KEYS)
WHOLE = "(library)"
NEW_MEANING = "Changed signature or meaning"


@dataclass(frozen=True)
class Shift:
    before: int | None
    after: int | None

    @property
    def growth(self) -> int:
        return 0 if self.before is None or self.after is None else self.after - self.before

    def __str__(self) -> str:
        """The figure as it is now; of what is gone, as it was."""
        known = self.before if self.after is None else self.after
        if known is None:
            return "-"
        return f"{known} ({self.growth:+})" if self.growth else str(known)


@dataclass(frozen=True)
class Change:
    build: str
    subject: str
    """A kernel's or a program's name, or WHOLE."""
    kind: str
    shifts: tuple[Shift, ...]
    """One for each of HEADINGS."""
    differences: tuple[str, ...] = ()
    """In its signature or meaning. With any, the figures are those of two different things."""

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
    # One that did not compile has zeros for figures, which are no saving.
    if new and not new.files:
        yield Change(name, WHOLE, "not built", _shifts(None, None))
    elif not (old and old.files and new):
        yield from _compare(name, WHOLE, old if not new else None, new)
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
    whole = list(_compare(new.id, WHOLE, old, new, library_differences(old, new)))
    if any(each.differences for each in functions):
        whole = [replace(each, kind="changed") for each in whole]
    return [*whole, *sorted(functions, key=lambda each: not each.differences)]


def _compare(
    build: str, subject: str, old: object, new: object, differences: Sequence[str] = ()
) -> Iterator[Change]:
    shifts = _shifts(old, new)
    directions = {shift.growth > 0 for shift in shifts if shift.growth}
    if old is None or new is None:
        yield Change(build, subject, "added" if old is None else "removed", shifts)
    elif differences:
        yield Change(build, subject, "changed", shifts, tuple(differences))
    elif directions:
        kind = "mixed" if len(directions) > 1 else "grew" if True in directions else "shrank"
        yield Change(build, subject, kind, shifts)


def _shifts(old: object, new: object) -> tuple[Shift, ...]:
    return tuple(Shift(getattr(old, key, None), getattr(new, key, None)) for key in _KEYS.values())


def summarize(changes: Sequence[Change]) -> str:
    if not changes:
        return "No changes from the baseline."
    return f"{counted(len({change.build for change in changes}), 'build')} changed."


def print_changes(changes: Sequence[Change]) -> None:
    by_build: dict[str, list[Change]] = {}
    for change in changes:
        by_build.setdefault(change.build, []).append(change)
    stdout.print()
    if statements := [change.statement for change in changes if change.differences]:
        stdout.print(NEW_MEANING, style="bold")
        # A tensor's name may hold a line end.
        lines = [f"  {' '.join(statement.split())}" for statement in statements]
        stdout.print(literal("\n".join(lines)), end="\n\n")
    for build, own in by_build.items():
        shown = [i for i in range(len(HEADINGS)) if any(str(c.shifts[i]) != "-" for c in own)]
        columns = [*words("name", "change"), *figures(*(HEADINGS[i] for i in shown))]
        rows: list[list[Cell]] = [
            [change.subject, change.kind, *(_cell(change.shifts[i]) for i in shown)]
            for change in own
        ]
        Grid(f"{build} against the baseline", columns, rows).print()
    stdout.print(summarize(changes), style="bold")


def _cell(shift: Shift) -> Text:
    return Text(str(shift), "red" if shift.growth > 0 else "green" if shift.growth else "")
