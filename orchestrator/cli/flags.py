"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand


class Command(TyperCommand):
    """A command whose help leaves out each argument's Python type, such as `<list[Path]>`."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for each in parameters:
            if isinstance(each, TyperArgument):
                each.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
        return parameters


def one_of(choices: type[StrEnum]) -> dict[str, Any]:
    """The keywords for a `typer.Option` that takes one of `choices`.

    Typer's own message for a wrong choice would start with pydantic's "Value error,".
    """

    def parse(word: str) -> StrEnum:
        try:
            return choices(word.lower())
        except ValueError:
            raise typer.BadParameter(f"{word!r} is not one of {', '.join(choices)}") from None

    return {"parser": parse, "metavar": f"[{'|'.join(choices)}]"}


class RunnerName(StrEnum):
    AUTO = "auto"
    NATIVE = "native"
    QEMU = "qemu"
    EMBEDDED = "embedded"
    BOCHS = "bochs"
    DOCKER = "docker"


Recipes = Annotated[
    list[Path] | None,
    typer.Argument(metavar="RECIPE", help="Default: recipes/*.yaml and *.yml."),
]
AllTargets = Annotated[
    bool, typer.Option("--all-targets", help="Every target that a recipe lists.")
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target", metavar="GLOB", help="The recipe's targets that match, else the catalog's."
    ),
]
OptionSets = Annotated[
    list[str] | None,
    typer.Option("--option-set", metavar="GLOB", help="Only the option sets that match."),
]
Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="BUILD_ID", help="Only this recipe/target/option set."),
]
Skip = Annotated[
    list[str] | None,
    typer.Option("--skip", metavar="GLOB", help="Leave out the builds whose ids match."),
]
Tag = Annotated[
    str | None,
    typer.Option("--tag", metavar="TAG", help="Fail unless every recipe has this tag's version."),
]
RunnerFlag = Annotated[
    RunnerName, typer.Option("--runner", help="What executes the code.", **one_of(RunnerName))
]
Image = Annotated[
    str | None,
    typer.Option("--image", metavar="NAME", help="The image for the docker runner."),
]
RunWith = Annotated[
    str | None,
    typer.Option(
        "--run-with",
        metavar="COMMAND",
        help="Run the test driver through this, such as 'sde64 --'.",
    ),
]
RequireVerified = Annotated[
    bool, typer.Option("--require-verified", help="Fail if a build was not run.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the manifests in place of tables.")]
Summary = Annotated[bool, typer.Option("--summary", help="Print only the closing tables.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Builds at once; default: one a CPU."),
]
