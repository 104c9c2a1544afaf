"""A value in a user's file, with its place there.

A mistake is recorded, not raised, so that one run can report all of a file's mistakes.
"""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ValidationError

from orchestrator.fields import Mistake, Settings, closest, expected, suggest
from orchestrator.source import tree
from orchestrator.source.problems import Problem, Problems

MAX_FILE_BYTES = 1 << 20

T = TypeVar("T")
S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Entry:
    path: Path
    keys: tree.Keys
    node: tree.YamlNode
    problems: Problems
    reword: Callable[[Mistake], Mistake] | None = None
    """For a value that has been changed before it is read: it undoes that in each mistake."""
    named_files: list[Path] = field(default_factory=list, compare=False)
    """The files that the top file names, directly or not. All entries below it share the list."""

    @property
    def line(self) -> int:
        return self.node.line

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def is_empty(self) -> bool:
        return self.node.value is None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.value, dict)

    def child(self, key: str) -> Self:
        """The value under `key`. If the key is absent, it is an empty entry on this entry's
        line."""
        children = self.node.value if isinstance(self.node.value, dict) else {}
        node = children.get(key) or tree.YamlNode(None, self.line, 0)
        return replace(self, keys=(*self.keys, key), node=node)

    def mapping(self, example: str) -> dict[str, Self]:
        """The children by key. Any other value is a mistake, whose hint shows `example`."""
        if isinstance(self.node.value, dict):
            return {key: self.child(key) for key in self.node.value}
        if not self.is_empty:
            self.complain(expected("a mapping", self.node.value, f"write it like {example}"))
        return {}

    def items(self) -> list[Self]:
        """The items of a list. A single value counts as a list of one."""
        if not isinstance(self.node.value, list):
            return [] if self.is_empty else [self]
        return [
            replace(self, keys=(*self.keys, index), node=node)
            for index, node in enumerate(self.node.value)
        ]

    def complain(self, mistake: Mistake) -> None:
        """Records a mistake at this entry or, if the mistake names a key, at that child."""
        mistake = self.reword(mistake) if self.reword else mistake
        entry = self.child(mistake.key) if mistake.key else self
        key = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in entry.keys)[1:]
        self.problems.add(Problem(self.path, entry.line, key, str(mistake), mistake.suggestion))

    def note(self, text: str) -> None:
        self.problems.add_note(self.path, f"{self.place}: {text}")

    def is_within(self, count: int, limit: int, things: str) -> bool:
        """Whether `count` is at most `limit`. If not, a mistake is recorded."""
        if count > limit:
            self.complain(expected(f"at most {limit} {things}", count, "split the recipe"))
        return count <= limit

    def parse(self, rule: Callable[[object], T]) -> T | None:
        """Applies `rule` to the value. If it raises a Mistake, records that and returns None."""
        return self.check(rule, self.node.plain())

    def check(self, rule: Callable[[object], T], value: object) -> T | None:
        """Like `parse`, but for another value whose mistakes belong here, such as the entry's
        key."""
        try:
            return rule(value)
        except Mistake as mistake:
            self.complain(mistake)
            return None

    def file(self, written: str) -> Path:
        """Resolves a path relative to this entry's file, and records it for `--depfile`.

        It may have Windows's backslashes.
        """
        # File names are UTF-8 on disk, whatever the locale says.
        path = self.path.parent / os.fsdecode(written.replace("\\", "/").encode())
        self.named_files.append(path)
        return path

    def known(
        self, keys: Collection[str], example: str, hints: Mapping[str, str] | None = None
    ) -> dict[str, Self]:
        """Returns the children with these keys, and records a mistake for each other key.

        Top-level keys that start with `x-` are allowed, as a place for anchors. `hints` has the
        suggestions for wrong keys that are not misspellings.
        """
        children = self.mapping(example)
        for key, child in children.items():
            if key not in keys and (self.keys or not key.startswith("x-")):
                hint = (hints or {}).get(key) or _hint_for_key(key, keys)
                child.complain(expected("a known key", key, hint))
        return {key: child for key, child in children.items() if key in keys}

    def validate(
        self, model: type[S], fields: Mapping[str, Self], is_guess: bool = False
    ) -> S | None:
        """Builds `model` from `fields`, or records the mistakes and returns None.

        With `is_guess`, the model may be the wrong one, so no key is reported as missing.
        """
        values = {key: field.node.plain() for key, field in fields.items()}
        # As in XLA's options, a switch that is written with no value is on.
        switches = [key for key, field in model.model_fields.items() if field.annotation is bool]
        values |= {key: True for key in switches if key in fields and fields[key].node.is_blank}
        try:
            return model.model_validate(values)
        except ValidationError as failure:
            errors = failure.errors()
        for error in errors:
            key = str(error["loc"][0]) if error["loc"] else None
            cause = error.get("ctx", {}).get("error")
            if key and error["type"] == "missing":
                if is_guess or self._has_misspelt(key, model.model_fields):
                    continue
                meaning = model.model_fields[key].description
                cause = Mistake("expected this key, but it is missing", f"add {key}. {meaning}")
            elif not isinstance(cause, Mistake):
                cause = Mistake(error["msg"], "`orch schema` describes every key")
            if key:
                fields.get(key, self.child(key)).complain(cause)
            else:
                self.complain(cause)
        return None

    def _has_misspelt(self, key: str, keys: Collection[str]) -> bool:
        """Whether an unknown key looks like `key`. It already has a mistake of its own."""
        written = self.node.value if isinstance(self.node.value, dict) else {}
        others = (each.partition(":")[0] for each in written if each not in keys)
        return any(closest(other, keys) == [key] for other in others)


def _hint_for_key(key: str, keys: Collection[str]) -> str:
    if key.startswith(("+", "-")):
        return 'inside { }, a comma ends the value; quote the list, like "+avx2,+fma"'
    # In `{m:4}`, YAML sees one key and no value.
    return "put a space after the colon" if ":" in key else suggest(key, keys)


def read(
    path: Path,
    problems: Problems,
    named_by: Entry | None = None,
    parse: Callable[[bytes, tree.Complain], tree.YamlNode] = tree.parse,
) -> Entry | None:
    """The file's top-level value, or None if the file cannot be read or parsed.

    `named_by` is the entry that refers to this file. A missing file is reported there.
    """

    def complain(line: int, keys: tree.Keys, mistake: Mistake) -> None:
        Entry(path, keys, tree.YamlNode(None, line, 0), problems).complain(mistake)

    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            limit = f"expected a file of at most {MAX_FILE_BYTES >> 20} MiB"
            raise tree.UnreadableError(1, limit, "list many shapes as a sweep, or split the file")
        named_files = named_by.named_files if named_by else []
        return Entry(path, (), parse(content, complain), problems, named_files=named_files)
    except OSError as error:
        message = f"expected a readable file at {path}: {error.strerror}"
        if named_by:
            named_by.complain(Mistake(message, "a path is relative to the file that holds it"))
        else:
            complain(1, (), Mistake(message, "check the path and its permissions"))
    except tree.UnreadableError as error:
        complain(error.line, (), error.mistake)
    return None
