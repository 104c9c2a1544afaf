"""A program's `stream`: the word that stands for the length of time in its shapes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from orchestrator.fields import Mistake, expected, is_number
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program.inference import SPLIT_THE_WORK
from orchestrator.program.stream.discovery import LONG_PROBE
from orchestrator.program.stream.timing import FIX_THE_LENGTH, MAX_HISTORY
from orchestrator.source.entry import Entry
from orchestrator.source.tree import YamlNode


def parse_word(value: object) -> str:
    if not isinstance(value, str) or is_number(value) or value.lower() in ("true", "false"):
        raise expected("the name of the time dimension", value, "write it like stream: time")
    return value


def written_axes(inputs: Mapping[str, Entry], word: str) -> dict[str, int]:
    """The time axis of each input whose `shape` has the word."""
    axes = {}
    for name, entry in inputs.items():
        shape = entry.child("shape")
        found = [axis for axis, size in enumerate(shape.items()) if size.node.value == word]
        if len(found) > 1:
            shape.complain(Mistake(f"expected {word} once at most", "a tensor has one time axis"))
        if found:
            axes[name] = found[0]
    return axes


def with_length(program: Entry, word: str, length: int) -> Entry:
    """The program with this number in the place of the word, in each `shape`."""

    def substituted(node: YamlNode, is_shape: bool) -> YamlNode:
        if isinstance(node.value, dict):
            children = {key: substituted(each, key == "shape") for key, each in node.value.items()}
            return replace(node, value=children)
        if isinstance(node.value, list) and is_shape:
            return replace(node, value=[substituted(each, is_shape) for each in node.value])
        return replace(node, value=str(length)) if is_shape and node.value == word else node

    reword = partial(_with_word, word, length)
    return replace(program, node=substituted(program.node, is_shape=False), reword=reword)


def _with_word(word: str, length: int, mistake: Mistake) -> Mistake:
    """Spells the length with the word again. Only near the long probe is no other size likely."""

    def spelt(number: re.Match[str]) -> str:
        difference = int(number[0]) - length
        if abs(difference) > (MAX_HISTORY if length == LONG_PROBE else 0):
            return number[0]
        return f"{word}{difference:+}" if difference else word

    text = re.sub(r"(?<![\w.])\d{4,6}(?![\w.])", spelt, str(mistake))
    if mistake.suggestion == SPLIT_THE_WORK:
        most = MAX_OPERAND_BYTES // length
        text = re.sub(
            r"\d+ bytes, but (.*) has \d+", rf"{most} bytes in a frame, but \1 has more", text
        )
        return Mistake(text, FIX_THE_LENGTH, mistake.key)
    return Mistake(text, mistake.suggestion, mistake.key)
