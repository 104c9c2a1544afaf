"""The tuning file that a recipe names: its entries, and which of them concern a build."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from orchestrator.fields import Mistake, Number, Settings, expected, integer, listed
from orchestrator.kernels.base import MAX_DIMENSION
from orchestrator.recipe.build import Pin
from orchestrator.source import json_tree
from orchestrator.source.entry import Entry, read
from orchestrator.source.problems import Problems
from orchestrator.target.model import Target

FORMAT = 1
SUFFIX = ".tuning.json"

_FILE_EXAMPLE = '{"format": 1, "plans": []}'
_ENTRY_EXAMPLE = '{"function": "mm", "plan": ["the lines", "that orch explain prints"]}'
# What `orch explain` prints around a plan, and so may have been pasted with it.
_BEFORE_PLAN = re.compile(r"^(plan|[\d,.]+cycles\([^)]*\):)")
_AFTER_PLAN = re.compile(r"(estimatedcost|compiled):.*")


def condensed(plan: Iterable[str]) -> str:
    """A plan's lines in the form in which they are compared: alone, and without whitespace."""
    text = "".join(word for line in plan for word in line.split())
    return _AFTER_PLAN.sub("", _BEFORE_PLAN.sub("", text))


def _parse_text(value: object) -> str:
    if not isinstance(value, str):
        raise expected("text", value, "write it in double quotes")
    return value


def _parse_plan(value: object) -> tuple[str, ...]:
    lines = listed(value)
    if not isinstance(lines, list | tuple) or not condensed(map(_parse_text, lines)):
        raise expected("the lines of a plan", value, "copy them from `orch explain`")
    return tuple(lines)


_Text = Annotated[str, BeforeValidator(_parse_text)]


class Measurement(Settings):
    cpu: _Text = Field(description="The CPU that `orch tune` ran on.")
    count: Annotated[int, integer(1, MAX_DIMENSION)] | None = None
    """The run-time size that was timed."""
    default_ns: Number = Field(description="The time of the planner's own choice.")
    tuned_ns: Number = Field(description="The time of this plan.")
    checksum: _Text = Field(description="It shows whether the entry has been edited.")


class TuningEntry(Settings):
    function: _Text = Field(description="It is a kernel's name, or like net.gemm0 in a program.")
    target: _Text | None = None
    """None stands for every target, and the name of one with variants for each of them."""
    option_set: _Text | None = None
    computation: _Text | None = None
    """What the function computed when it was tuned."""
    plan: Annotated[tuple[str, ...], BeforeValidator(_parse_plan)] = Field(
        description="It holds the lines that `orch explain` prints."
    )
    note: _Text | None = None
    measured: Measurement | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.target or "", self.option_set or "", self.function

    @property
    def checksum(self) -> str:
        return hashlib.sha256("\n".join([*self.key, condensed(self.plan)]).encode()).hexdigest()[:8]

    @property
    def is_by_hand(self) -> bool:
        """Whether someone wrote it, or changed what the tuner wrote."""
        return self.measured is None or self.measured.checksum != self.checksum


class PlacedEntry(NamedTuple):
    line: int
    entry: TuningEntry


def target_names(target: Target, cpu: Target) -> list[str]:
    """What an entry may call `cpu`, which is `target` or a variant of it. The narrowest is last."""
    return [target.name, cpu.name, f"{target.name}:{cpu.name}"] if target.variants else [cpu.name]


@dataclass(frozen=True)
class TuningFile:
    path: Path
    entries: tuple[PlacedEntry, ...] = ()
    exists: bool = True

    def entries_for(self, target: Target, cpu: Target, option_set: str) -> dict[str, TuningEntry]:
        """By function. Of several, one by hand wins, and then the one with the narrowest scope."""
        matching = [
            entry
            for name in ("", *target_names(target, cpu))
            for options in ("", option_set)
            for entry in self._by_scope.get((name, options), ())
        ]
        matching.sort(key=lambda entry: entry.is_by_hand)
        return {entry.function: entry for entry in matching}

    def pins_for(self, target: Target, option_set: str) -> list[Pin]:
        return [
            Pin(cpu.name, function, condensed(entry.plan), entry.computation)
            for cpu in target.variants or [target]
            for function, entry in sorted(self.entries_for(target, cpu, option_set).items())
        ]

    @cached_property
    def _by_scope(self) -> Mapping[tuple[str, str], list[TuningEntry]]:
        scopes = defaultdict(list)
        for _, entry in self.entries:
            scopes[entry.target or "", entry.option_set or ""].append(entry)
        return scopes


def format_tuning(entries: Iterable[TuningEntry]) -> str:
    in_order = sorted(entries, key=lambda entry: entry.key)
    plans = [entry.model_dump(mode="json", exclude_none=True) for entry in in_order]
    return json.dumps({"format": FORMAT, "plans": plans}, indent=2, ensure_ascii=False) + "\n"


def read_tuning_key(key: Entry) -> TuningFile | None:
    def parse_path(value: object) -> Path:
        if not isinstance(value, str) or not value.strip() or not value.isprintable():
            hint = f"write it like tuning: {key.path.stem}{SUFFIX}"
            raise expected("the path of a tuning file", value, hint)
        return key.file(value)

    path = key.parse(parse_path)
    return read_tuning(path, key.problems, key) if path else None


def read_tuning(path: Path, problems: Problems, named_by: Entry | None = None) -> TuningFile:
    """A file that is missing or empty has no entries yet."""
    if not path.exists():
        return TuningFile(path, exists=False)
    top = read(path, problems, named_by, json_tree.parse)
    if top is None or top.is_empty or not _has_known_format(top):
        return TuningFile(path)
    top.known(("format", "plans"), _FILE_EXAMPLE)
    return TuningFile(path, _read_entries(top.child("plans").items()))


def _has_known_format(top: Entry) -> bool:
    version = top.child("format")
    if version.is_empty:
        hint = f"it starts like {_FILE_EXAMPLE}"
        top.complain(Mistake("expected a tuning file, but this has no key 'format'", hint))
    elif version.node.value != str(FORMAT):
        hint = "a later format needs a later version of orch"
        version.complain(expected(f"format {FORMAT}", version.node.plain(), hint))
    return version.node.value == str(FORMAT)


def _read_entries(items: Sequence[Entry]) -> tuple[PlacedEntry, ...]:
    by_key: dict[tuple[str, str, str], PlacedEntry] = {}
    for item in items:
        if not (entry := _read_entry(item)):
            continue
        if earlier := by_key.get(entry.key):
            message = (
                f"expected one plan for {entry.function} with this target and option set, "
                f"but line {earlier.line} has another"
            )
            item.complain(Mistake(message, "remove one"))
        by_key.setdefault(entry.key, PlacedEntry(item.line, entry))
    return tuple(by_key.values())


def _read_entry(item: Entry) -> TuningEntry | None:
    if not item.is_mapping:
        item.complain(expected("an entry", item.node.plain(), f"write it like {_ENTRY_EXAMPLE}"))
        return None
    fields = item.known(TuningEntry.model_fields, _ENTRY_EXAMPLE)
    if (measured := fields.get("measured")) and not measured.is_empty:
        # Checked by itself first, so that a mistake in it is reported at its own key.
        before = item.problems.count
        measured.validate(Measurement, measured.known(Measurement.model_fields, "{...}"))
        if item.problems.count > before:
            return None
    return item.validate(TuningEntry, fields)
