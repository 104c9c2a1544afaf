"""The targets that ship with orch: one file each in `targets/`."""

import functools

from orchestrator.errors import UsageError
from orchestrator.fields import suggest
from orchestrator.source.entry import read
from orchestrator.source.problems import Problems
from orchestrator.target.definition import catalog_files, read_target
from orchestrator.target.model import Target


def names() -> list[str]:
    return list(catalog_files())


@functools.cache
def load(name: str) -> Target:
    files = catalog_files()
    if name not in files:
        raise UsageError(f"the catalog has no target {name!r}; {suggest(name, files)}")
    problems = Problems()
    entry = read(files[name], problems)
    target = read_target(entry, {}).target if entry else None
    problems.raise_if_any()
    assert target
    return target
