"""Remembers what a command line selected, so that an unchanged rebuild reads no recipe.

Loading recipes, with numpy and clang's probes, would be most of such a rebuild's time.
"""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.manifest import digest
from orchestrator.pipeline.cache.keys import fingerprint, installed_packages, own_code
from orchestrator.pipeline.cache.store import Store
from orchestrator.pipeline.request import Order
from orchestrator.verify.runners.identity import cpu_identity

Inputs = dict[str, str | None]
"""The digest of each file by its path as given; None for one that cannot be read twice."""


@dataclass(frozen=True)
class Selected:
    orders: list[Order]
    notes: list[str]


def selection_key(*arguments: object) -> str:
    """The CPU decides which targets are built by default."""
    environment = (own_code(), sys.prefix, installed_packages(), cpu_identity())
    return fingerprint(arguments, Path.cwd(), environment)


def recall(store: Store, key: str) -> Selected | None:
    stored = store.read_record(key)
    if not stored or not _are_unchanged(stored["inputs"]):
        return None
    return Selected([Order(**order) for order in stored["orders"]], stored["notes"])


def remember(
    store: Store, key: str, inputs: Inputs, orders: Sequence[Order], notes: Sequence[str]
) -> None:
    if _are_unchanged(inputs):
        listed = [dataclasses.asdict(order) for order in orders]
        store.write_record(key, {"inputs": inputs, "orders": listed, "notes": notes})


@contextmanager
def watching_inputs() -> Iterator[Inputs]:
    """Notes each file just before Python opens it, whichever reader does."""
    inputs: Inputs = {}
    is_watching = True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if not is_watching or event != "open" or isinstance(arguments[0], int):
            return
        path = str(arguments[0])
        # Modules are in the key already.
        if path not in inputs and "<frozen importlib" not in sys._getframe(1).f_code.co_filename:
            inputs[path] = None  # Taking the digest opens it too.
            inputs[path] = _digest(path)

    sys.addaudithook(note)
    try:
        yield inputs
    finally:
        is_watching = False


def _are_unchanged(inputs: Inputs) -> bool:
    return all(known and known == _digest(path) for path, known in inputs.items())


def _digest(name: str) -> str | None:
    """A link that leads elsewhere may change what the file's relative paths mean."""
    path = Path(name)
    with suppress(OSError, ValueError):
        if path.is_file():
            return f"{digest(path)} {path.resolve()}"
        if not path.exists():
            return "absent"
    return None
