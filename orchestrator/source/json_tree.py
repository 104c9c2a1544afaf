"""Parses JSON into the same tree as YAML, so that its mistakes have their lines too."""

import json
import re

from orchestrator.source import tree

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)


def parse(content: bytes, complain: tree.Complain) -> tree.YamlNode:
    """A string may hold line breaks, so that lines can be pasted between quotes."""
    try:
        text = content.decode(json.detect_encoding(content))
        if text.strip():
            json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        message = f"expected valid JSON: {error.msg} (column {error.colno})"
        hint = "look for a missing or a last comma, a comment, or the marks of a merge conflict"
        raise tree.UnreadableError(error.lineno, message, hint) from None
    except ValueError as error:
        raise tree.UnreadableError(1, f"expected JSON: {error}", "save the file as UTF-8") from None
    except RecursionError:
        message = f"expected at most {tree.MAX_DEPTH} levels of nesting"
        raise tree.UnreadableError(1, message, "look for unclosed brackets") from None
    return tree.parse(_STRING.sub(_as_yaml, text).encode(), complain)


def _as_yaml(string: re.Match[str]) -> str:
    """JSON is also YAML but for its strings, whose escapes and line breaks YAML reads otherwise."""
    value = json.loads(string[0], strict=False).replace("\r\n", "\n")
    escaped = value.encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"' + "\n" * string[0].count("\n")
