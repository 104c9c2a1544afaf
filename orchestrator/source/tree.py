"""Parses YAML into a tree of strings with line numbers.

It uses only PyYAML's event parser, so `010`, `1.10` and `no` stay as they were written.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import yaml

from orchestrator.fields import Mistake, suggest

MAX_DEPTH = 32
MAX_EXPANDED_SIZE = 4 << 20
_VALUE_OVERHEAD = 16
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True, slots=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    line: int
    """For a value in a mapping, this is the line of its key."""
    size: int
    """Roughly the bytes that it would take with every alias written out."""
    depth: int = 0
    is_blank: bool = False
    """True if nothing at all was written. It is False for an explicit `null` or `~`."""

    def plain(self) -> object:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


class UnreadableError(Exception):
    """A mistake after which the rest of the file cannot be parsed."""

    def __init__(self, line: int, message: str, suggestion: str) -> None:
        super().__init__(message)
        self.line = line
        self.mistake = Mistake(message, suggestion)


Keys = tuple[str | int, ...]
Complain = Callable[[int, Keys, Mistake], None]


def parse(content: bytes, complain: Complain) -> YamlNode:
    try:
        return _Composer(content, complain).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and met its own limit.
            _check_limits(line, depth=MAX_DEPTH + 1)
        start = error.context_mark
        context = f" {error.context} from line {start.line + 1}" if start else ""
        raise UnreadableError(
            line,
            f"expected valid YAML: {error.problem}{context}",
            "indent with spaces, not tabs; close each bracket; put a space after each key's colon; "
            "quote text that starts with * or holds ': '; "
            "in pasted text, remove ``` lines and retype no-break spaces",
        ) from None
    except yaml.reader.ReaderError as error:
        raise UnreadableError(
            content.count(b"\n", 0, error.position) + 1,
            f"expected text in UTF-8, or in UTF-16 with a byte-order mark: {error.reason}",
            "save the file as UTF-8",
        ) from None


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


class _Composer:
    def __init__(self, content: bytes, complain: Complain) -> None:
        self._events = yaml.parse(content, yaml.CBaseLoader)
        self._complain = complain
        self._anchors: dict[str, YamlNode] = {}

    def document(self) -> YamlNode:
        nodes = (self._node(e, ()) for e in self._events if isinstance(e, yaml.NodeEvent))
        first = next(nodes, YamlNode(None, 1, 0))
        for other in nodes:
            if other.value is not None:
                raise UnreadableError(
                    other.line, "expected one document, found a second", "give each its own file"
                )
        return first

    def _node(self, event: yaml.NodeEvent, keys: Keys) -> YamlNode:
        _check_limits(_line(event), depth=len(keys))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if isinstance(event, yaml.ScalarEvent):
            text = None if event.implicit[0] and event.value in _NULLS else event.value
            size, is_blank = _VALUE_OVERHEAD + len(event.value), text is None and not event.value
            node = YamlNode(text, _line(event), size, is_blank=is_blank)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._list(_line(event), keys)
        else:
            node = self._mapping(_line(event), keys)
        _check_limits(node.line, node.depth, node.size)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: yaml.AliasEvent) -> YamlNode:
        name = str(event.anchor)
        if name not in self._anchors:
            raise UnreadableError(
                _line(event),
                f"expected an anchor &{name} that ends before the alias *{name}",
                suggest(name, self._anchors) if self._anchors else "quote text that starts with *",
            )
        return self._anchors[name]

    def _list(self, line: int, keys: Keys) -> YamlNode:
        items: list[YamlNode] = []
        size = _VALUE_OVERHEAD
        while isinstance(event := next(self._events), yaml.NodeEvent):
            items.append(self._node(event, (*keys, len(items))))
            size += items[-1].size
            _check_limits(items[-1].line, size=size)
        return YamlNode(items, line, size, 1 + max((item.depth for item in items), default=0))

    def _mapping(self, line: int, keys: Keys) -> YamlNode:
        own: dict[str, YamlNode] = {}
        size, depth = _VALUE_OVERHEAD, 0
        while isinstance(event := next(self._events), yaml.NodeEvent):
            key = self._key(event, keys)
            value = cast(yaml.NodeEvent, next(self._events))
            node = replace(self._node(value, (*keys, key)), line=_line(event))
            size, depth = size + len(key) + node.size, max(depth, node.depth)
            _check_limits(node.line, size=size)
            if key in own:
                message = f"expected this key once, found it on lines {own[key].line} and "
                hint = "write <<: [*one, *other]" if key == "<<" else "remove or rename one"
                self._complain(node.line, (*keys, key), Mistake(f"{message}{node.line}", hint))
            own.setdefault(key, node)
        merged = self._merged(own.pop("<<"), keys) if "<<" in own else {}
        return YamlNode(merged | own, line, size, depth + 1)

    def _key(self, event: yaml.NodeEvent, keys: Keys) -> str:
        node = self._node(event, (*keys, "?"))
        key = event.value if isinstance(event, yaml.ScalarEvent) else node.value
        if not isinstance(key, str):
            raise UnreadableError(
                _line(event), "expected a word as a key", "look for a bracket too many"
            )
        if isinstance(event, yaml.ScalarEvent) and not event.style and key[:1].isspace():
            raise UnreadableError(
                _line(event),
                f"expected plain spaces, got a no-break or wide space, U+{ord(key[0]):04X}",
                "retype the indentation; copying from a web page brings such spaces",
            )
        return key

    def _merged(self, sources: YamlNode, keys: Keys) -> dict[str, YamlNode]:
        """The keys that `<<` merges in. Of several mappings, the first that has a key wins."""
        merged: dict[str, YamlNode] = {}
        for source in sources.value if isinstance(sources.value, list) else [sources]:
            if isinstance(source.value, dict):
                for key, node in source.value.items():
                    merged.setdefault(key, node)
            else:
                mistake = Mistake("expected a mapping to merge", "write <<: *anchor")
                self._complain(sources.line, (*keys, "<<"), mistake)
        return merged


def _check_limits(line: int, depth: int = 0, size: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise UnreadableError(
            line, f"expected at most {MAX_DEPTH} levels of nesting", "look for unclosed brackets"
        )
    if size > MAX_EXPANDED_SIZE:
        raise UnreadableError(
            line,
            f"expected at most {MAX_EXPANDED_SIZE >> 20} MiB with all aliases expanded",
            "use fewer aliases of aliases",
        )
