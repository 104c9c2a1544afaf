"""The GitHub workflows that `orch init --github` writes into a project."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.release.origin import Origin

FOLDER = Path(".github/workflows")
PLACEHOLDER = Origin("OWNER/orch", f"{'0' * 40} # TODO: put in orch's repository and a commit")

_TEMPLATES = Path(__file__).with_name("templates")


def workflow_files(origin: Origin) -> dict[str, bytes]:
    """The content of each workflow, by its name."""
    return {
        path.name: path.read_text("utf-8")
        .replace("<repository>", origin.repository)
        .replace("<ref>", origin.ref)
        .encode()
        for path in sorted(_TEMPLATES.glob("*.yml"))
    }


def layout_warnings(project: Path, model: Path | None) -> Iterator[str]:
    """What would keep the workflows from running on GitHub, although the project builds here."""
    here = project.resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    if top != here:
        yield (
            f"GitHub reads workflows only in {top / FOLDER}; move them there, and give each "
            f"the input `recipes: {here.relative_to(top).as_posix()}/recipes`"
        )
    if model and not model.resolve().is_relative_to(top):
        yield f"GitHub will not have {model}: move it into {top}, and mend the recipe's path"
