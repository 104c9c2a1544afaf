"""Parsers for the values in recipes and target files, and hints for wrong ones.

YAML scalars arrive as text, and the key that holds one decides how it is parsed.
"""

import difflib
import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

_MOST_CHOICES = 200
"""Comparing each wrong name with thousands of right ones would take minutes."""
_LONGEST_VALUE = 400


class Settings(BaseModel):
    """The base of every model that validates a mapping in a user's file."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Mistake(ValueError):
    """What is wrong with a user's value, and a suggestion for fixing it.

    A check that involves several keys sets `key` to the one at which to report it.
    """

    def __init__(self, message: str, suggestion: str, key: str | None = None) -> None:
        super().__init__(message)
        self.suggestion = suggestion
        self.key = key


def expected(what: str, value: object, suggestion: str) -> Mistake:
    """A Mistake that reads "expected `what`, got `value`"."""
    kinds: dict[type, str] = {type(None): "nothing", list: "a list", dict: "a mapping"}
    found = kinds.get(type(value)) or abridged(repr(value))
    if isinstance(value, list) and not value:
        found = "an empty list"
    return Mistake(f"expected {what}, got {found}", suggestion)


def abridged(text: str) -> str:
    """A value or a name from a file, short enough to show."""
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[: _LONGEST_VALUE // 2]} ... {text[-_LONGEST_VALUE // 2 :]}"


def closest(word: str, choices: Iterable[str], count: int = 1) -> list[str]:
    """The likeliest corrections of `word`, best first.

    Anagrams come first, then similar words, then names that contain it, as `x86_64-avx2` does
    `avx2`.
    """
    word, names = word.lower(), list(choices)
    swapped = [name for name in names if len(name) == len(word) and sorted(name) == sorted(word)]
    similar = difflib.get_close_matches(word, names, n=count)
    longer = [name for name in names if word in name.split("-")]
    return list(dict.fromkeys([*swapped, *similar, *longer]))[:count]


def suggest(word: str, choices: Iterable[str]) -> str:
    names = list(islice(choices, _MOST_CHOICES + 1))
    if not 0 < len(names) <= _MOST_CHOICES:
        return "check its spelling"
    close = closest(word, names)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def parse_integer(value: object, least: int, most: int) -> int:
    what = f"a whole number from {least} to {most}"
    try:
        number = int(str(value))
    except ValueError:
        raise expected(what, value, "write it in digits, such as 8") from None
    if not least <= number <= most:
        raise expected(what, number, f"the nearest allowed is {min(max(number, least), most)}")
    return number


def integer(least: int, most: int) -> BeforeValidator:
    return BeforeValidator(lambda value: parse_integer(value, least, most))


def one_of(*names: str, aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    spellings = {name: name for name in names} | dict(aliases or {})

    def parse(value: object) -> str:
        if value is None or str(value).lower() not in spellings:
            raise expected(" or ".join(names), value, suggest(str(value), names))
        return spellings[str(value).lower()]

    return BeforeValidator(parse)


def listed(value: object) -> object:
    """Wraps a single value in a list."""
    return value if value is None or isinstance(value, list | tuple | dict) else [value]


def is_number(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True


def parse_number(value: object) -> float:
    number = float(str(value)) if is_number(value) else math.nan
    if not math.isfinite(number):
        raise expected("a finite number", value, "write it like 2, -0.5 or 1e-5")
    return number


def _parse_switch(value: object) -> bool:
    if str(value).lower() in ("true", "yes", "on", "1"):
        return True
    if str(value).lower() in ("false", "no", "off", "0"):
        return False
    raise expected("true or false", value, "write one of them, or leave the key out")


Number = Annotated[float, BeforeValidator(parse_number)]
Switch = Annotated[bool, BeforeValidator(_parse_switch)]
"""On or off, and never null. In a file, `Entry.validate` reads a key with no value as on."""
