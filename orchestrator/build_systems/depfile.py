"""Tells another build system when to run orch again, in Make's syntax.

Ninja, Meson and CMake read the same syntax.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from orchestrator import resources
from orchestrator.errors import UsageError, naming
from orchestrator.pipeline.records import blank_manifest
from orchestrator.recipe.build import Build
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.request import DEFAULT_FOLDER
from orchestrator.report.console import print_warning

Rules = Mapping[Path, Sequence[Path]]
"""The files that each target is made from."""

ALWAYS = Path("orch-must-run-again")
"""No such file exists, so a target that depends on it is always out of date."""

_LAST_LINE = f"{ALWAYS}:\n"
"""It marks a depfile as orch's. A comment would not do, since Ninja reads none."""
# Make, Ninja and CMake share no escape for these. Make takes the last three for wildcards.
_UNWRITABLE = re.compile(r"""[\x00-\x1f;|\\'"&\[*?]""")


def check_replaceable(depfile: Path) -> None:
    """Someone who takes `--depfile` for a switch gives it their recipe."""
    if not depfile.exists() or not (depfile.is_dir() or depfile.stat().st_size):
        return
    if depfile.is_dir() or not depfile.read_bytes().endswith(_LAST_LINE.encode()):
        raise UsageError(
            f"--depfile {depfile} exists, and is not a depfile that orch wrote; "
            "name the file to write, as in --depfile build/demo.d"
        )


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


def declare_up_to_date(
    depfile: Path, rules: Rules, started_ns: int, awkward: re.Pattern[str] = _UNWRITABLE
) -> None:
    """Writes the depfile, and dates each target to the start of the run.

    A target whose bytes have not changed would otherwise stay older than its inputs. An input that
    was saved during the run is still newer. A file whose path has an `awkward` character is listed
    through a symbolic link.
    """
    own = list(resources.own_files())
    listed = {}
    for file in dict.fromkeys(chain(own, *rules.values())):
        if path := _watched_for(file):
            listed[file] = through_link(depfile, path) if awkward.search(path.as_posix()) else path
    if unnamed := [file for file, path in listed.items() if _UNWRITABLE.search(path.as_posix())]:
        print_warning(f"a depfile cannot name {unnamed[-1]}, so orch will run in every build")
        listed |= dict.fromkeys(unnamed, ALWAYS)
    for target in rules:
        os.utime(target, ns=(started_ns, started_ns))
    write_depfile(
        depfile,
        {t: [listed[f] for f in (*own, *files) if f in listed] for t, files in rules.items()},
    )


def write_depfile(depfile: Path, rules: Rules) -> None:
    """Every prerequisite is also the target of an empty rule, as with `cc -MP`. Without that, Make
    would stop at a file that has been deleted or renamed."""
    lines = [
        " \\\n  ".join([f"{_as_targets([target])}:", *_as_words(files)])
        for target, files in rules.items()
    ]
    if files := set(chain(*rules.values())) - {ALWAYS}:
        lines.append(f"{_as_targets(files)}:")
    depfile.parent.mkdir(parents=True, exist_ok=True)
    with naming(depfile):
        depfile.write_bytes(os.fsencode("\n\n".join([*lines, _LAST_LINE])))


def through_link(depfile: Path, file: Path) -> Path:
    """A symbolic link with a plain name, beside the depfile. Build systems take the file's time for
    the link's. On Windows, where links take a privilege, it is the file itself."""
    if os.name != "posix":
        return file
    name = hashlib.sha256(os.fsencode(file)).hexdigest()[:16]
    link = depfile.with_name(f"{depfile.name}.links") / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(file.absolute())
    return link


def _watched_for(file: Path) -> Path | None:
    """A tuning file may not exist yet. Its folder stands in for it, and changes when it appears.

    The current folder is never listed. The build writes there, and so would never be done.
    """
    path = next((each for each in (file, *file.parents) if each.exists()), file)
    if not (path.is_dir() and path.samefile(".")):
        return path
    if path != file:
        print_warning(f"orch will not run again when {file} appears; create it as an empty file")
    return None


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
