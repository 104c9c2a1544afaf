"""Where the catalog and the starter recipes are: in the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

TARGETS = _ROOT / "targets"
RECIPES = _ROOT / "recipes"
