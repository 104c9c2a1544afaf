"""Where orch's data is. In a checkout, the catalog and the starter recipes are at the top."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

TARGETS = _ROOT / "targets"
RECIPES = _ROOT / "recipes"
CMAKE = _PACKAGE / "cmake"
