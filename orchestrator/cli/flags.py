"""The flags that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Runner(StrEnum):
    AUTO = "auto"
    NATIVE = "native"
    QEMU = "qemu"
    EMBEDDED = "embedded"
    DOCKER = "docker"


RunnerFlag = Annotated[
    Runner, typer.Option("--runner", case_sensitive=False, help="What executes the code.")
]
Image = Annotated[
    str | None,
    typer.Option("--image", metavar="NAME", help="The image for the docker runner."),
]
RequireVerified = Annotated[
    bool, typer.Option("--require-verified", help="Fail if a build was not run.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the manifests in place of tables.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Builds at once; default: one a CPU."),
]
