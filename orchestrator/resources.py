"""Where orch's data is. In a checkout, the catalog and the starter recipes are at the top."""

import os
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

TARGETS = _ROOT / "targets"
RECIPES = _ROOT / "recipes"
CMAKE = _PACKAGE / "cmake"


def own_files() -> Iterator[Path]:
    """orch's modules, templates, driver and catalog, in a fixed order."""
    for root in (_PACKAGE, TARGETS):
        for folder, children, names in os.walk(root):
            children[:] = sorted(set(children) - {"__pycache__"})
            yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
