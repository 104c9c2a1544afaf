"""Checks that the tag of a release names the version that is being released."""

import re
from collections.abc import Iterable, Iterator

from orchestrator.recipe.model import DEFAULT_VERSION

# What stands before the number in v1.2.0, release-1.2.0 and kernels/v1.2.0.
_PREFIX = re.compile(r"^(.*?[-/])??[vV]?(?=\d)")


def tag_disagreements(tag: str, versions: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yields a message for each recipe, given by name and version, that the tag does not fit."""
    if not tag.strip():
        yield "the tag is empty; perhaps a variable is not set"
        return
    for name, version in dict.fromkeys(versions):
        unnamed = tag.removeprefix(f"{name}-")
        tagged = _PREFIX.sub("", unnamed)
        if version in (tag, unnamed) or tagged == re.sub(r"^[vV](?=\d)", "", version):
            continue
        if version == DEFAULT_VERSION:
            has, mend = f"has no version, which means {version}", "add"
        else:
            has, mend = f"has version {version}", "change the tag, or write"
        yield f"the tag is {tag}, but the recipe {name} {has}; {mend} `version: {tagged}`"
