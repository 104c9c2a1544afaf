"""A recipe's `budgets`."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from orchestrator.fields import Mistake, Settings, expected, listed, parse_integer, suggest
from orchestrator.recipe.globs import matches, matching
from orchestrator.source.entry import Entry

MAX_BUDGETS = 256
_UNITS = {"K": 1 << 10, "M": 1 << 20}
_EXAMPLE = '{builds: "*/x86_64-avx2/*", code_size_bytes: 4096}'


def _parse_globs(value: object) -> object:
    globs = listed(value)
    if not isinstance(globs, list) or not globs or not all(isinstance(g, str) for g in globs):
        raise expected("a glob over build ids, or a list of them", value, f"as in {_EXAMPLE}")
    return globs


def _parse_size(value: object) -> int:
    """Also as a linker script writes it."""
    text = str(value)
    if scaled := re.fullmatch(r"(\d{1,12}) ?([KM])(iB|B)?", text, re.IGNORECASE | re.ASCII):
        count, unit, suffix = scaled[1], scaled[2].upper(), scaled[3] or ""
        value = int(count) * _UNITS[unit]
        if suffix.upper() == "B":
            hint = f"write {count}{unit} for {value} bytes, or the number itself"
            raise Mistake(f"{text} may count in units of 1000 or of 1024", hint)
    elif re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        value = int(text, 16)
    return parse_integer(value, 0, (1 << 63) - 1)


_Bytes = Annotated[int | None, BeforeValidator(_parse_size)]


class Budget(Settings):
    builds: Annotated[tuple[str, ...], BeforeValidator(_parse_globs)] = Field(
        ("*",), description="Globs over recipe/target/option set; default: every build."
    )
    flash_bytes: _Bytes = Field(None, description="The library's code and constants together.")
    ram_bytes: _Bytes = Field(None, description="The largest stack, scratch and state together.")
    code_size_bytes: _Bytes = Field(None, description="The library's code.")
    constant_bytes: _Bytes = Field(None, description="The library's read-only data.")
    stack_bytes: _Bytes = Field(None, description="The stack of each kernel and program.")
    scratch_bytes: _Bytes = Field(None, description="The scratch of each program.")
    state_bytes: _Bytes = Field(None, description="The state of each program.")
    weights_bytes: _Bytes = Field(None, description="The packed run-time weights of each program.")

    @property
    def limits(self) -> dict[str, int]:
        return self.model_dump(exclude={"builds"}, exclude_none=True)


LIMITS = tuple(key for key in Budget.model_fields if key != "builds")


def read_budgets(
    entry: Entry, listed_ids: Sequence[str], addable_ids: Sequence[str]
) -> tuple[Budget, ...]:
    """Reads the budgets, and checks that each glob can match a build.

    `addable_ids` are the builds that `--target` can add. `listed_ids` is empty after a mistake in
    the targets, and then the globs are not checked.
    """
    count = sum(len(item.child("builds").items()) or 1 for item in entry.items())
    if not entry.is_within(count, MAX_BUDGETS, "budgets, counting each glob"):
        return ()
    budgets = []
    for item in entry.items():
        if not (budget := item.validate(Budget, item.known(Budget.model_fields, _EXAMPLE))):
            continue
        if item.is_empty or (item.is_mapping and item.mapping(_EXAMPLE).keys() <= {"builds"}):
            item.complain(Mistake("expected at least one limit", f"add one of {', '.join(LIMITS)}"))
        if listed_ids:
            for glob in budget.builds:
                _check_glob(item, glob, listed_ids, addable_ids)
        budgets.append(budget)
    return tuple(budgets)


def _check_glob(
    item: Entry, glob: str, listed_ids: Sequence[str], addable_ids: Sequence[str]
) -> None:
    if matching(listed_ids, glob):
        return
    if matching(addable_ids, glob):
        item.note(f"the budget for {glob!r} matches only builds that --target adds")
    else:
        what = "a glob that matches a build's id, which is recipe/target/option set"
        item.child("builds").complain(expected(what, glob, suggest(glob, listed_ids)))


def tightest(budgets: Iterable[Budget], build_id: str) -> tuple[tuple[str, int], ...]:
    """The lowest limit on each metric, among the budgets that match this build."""
    limits: dict[str, int] = {}
    for budget in budgets:
        if matches(build_id, budget.builds):
            for key, limit in budget.limits.items():
                limits[key] = min(limit, limits.get(key, limit))
    return tuple(limits.items())
