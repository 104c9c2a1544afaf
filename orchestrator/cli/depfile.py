"""Tells another build system when to run orch again, in Make's syntax.

Ninja, Meson and CMake read the same syntax.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import orchestrator
from orchestrator.errors import naming
from orchestrator.pipeline.records import blank_manifest
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import DEFAULT_FOLDER
from orchestrator.report.console import print_warning

Rules = Mapping[Path, Sequence[Path]]
"""The files that each target is made from."""

ALWAYS = Path("orch-must-run-again")
"""No such file exists, so a target that depends on it is always out of date."""

_ORCH_VERSION = Path(orchestrator.__file__)
"""It stands for orch's own files, so that an upgrade runs orch again."""
# Make and Ninja share no escape for these.
_UNWRITABLE = re.compile(r"[\x00-\x1f;|\\]")


def library_rules(
    named: Sequence[Path] | None, recipes: Sequence[Recipe], builds: Sequence[Build], out: Path
) -> Rules:
    """`named` is from the command line. A folder of recipes is listed, since it may gain one."""
    folders = [path for path in named or [DEFAULT_FOLDER] if path.is_dir()]
    files = {recipe.name: [*recipe.files, *folders] for recipe in recipes}
    return {
        out / each.id / blank_manifest(each).library_file: files[each.recipe_name]
        for each in builds
    }


def declare_up_to_date(depfile: Path, rules: Rules, started_ns: int) -> None:
    """Writes the depfile, and dates each target to the start of the run.

    A target whose bytes have not changed would otherwise stay older than its inputs. An input that
    was saved during the run is still newer.
    """
    listed = {file: _as_prerequisite(file) for files in rules.values() for file in files}
    for target in rules:
        os.utime(target, ns=(started_ns, started_ns))
    own = _as_prerequisite(_ORCH_VERSION)
    write_depfile(depfile, {t: [own, *(listed[f] for f in files)] for t, files in rules.items()})


def write_depfile(depfile: Path, rules: Rules) -> None:
    """Every prerequisite is also the target of an empty rule, as with `cc -MP`. Without that, Make
    would stop at a file that has been deleted or renamed."""
    lines = [
        " \\\n  ".join([f"{_as_targets([target])}:", *_as_words(files)])
        for target, files in rules.items()
    ]
    lines.append(f"{_as_targets(file for files in rules.values() for file in files)}:")
    depfile.parent.mkdir(parents=True, exist_ok=True)
    with naming(depfile):
        depfile.write_bytes(os.fsencode("\n\n".join(lines) + "\n"))


def nearest_existing(file: Path) -> Path:
    """A tuning file may not exist yet. Its folder stands in for it, and changes when it appears."""
    return next((each for each in (file, *file.parents) if each.exists()), file)


def _as_prerequisite(file: Path) -> Path:
    path = nearest_existing(file)
    if _UNWRITABLE.search(path.as_posix()):
        print_warning(f"a depfile cannot name {path}, so orch will run in every build")
        return ALWAYS
    return path


def _as_targets(paths: Iterable[Path]) -> str:
    """A bare % would make a pattern rule. A bare = would make an assignment, and has no escape, but
    a function may return it."""
    return " ".join(_as_words(paths)).replace("%", r"\%").replace("=", "$(if ,,=)")


def _as_words(paths: Iterable[Path]) -> list[str]:
    """Names such as `epoch=3.onnx` come last. In first place, Make would read an assignment."""
    texts = sorted({path.as_posix() for path in paths}, key=lambda text: ("=" in text, text))
    # The colon of a Windows drive stays as it is.
    escaped = (re.sub(r"[ #]|(?<!^[A-Z]):|:(?!/)", r"\\\g<0>", text) for text in texts)
    return [text.replace("$", "$$") for text in escaped]
