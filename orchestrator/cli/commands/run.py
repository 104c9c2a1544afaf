"""`orch run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import flags
from orchestrator.cli.one_build import only_build
from orchestrator.errors import BuildError, UsageError

if TYPE_CHECKING:
    from orchestrator.manifest import Manifest, ProgramRecord
    from orchestrator.reference.kernels import Array

_MAX_SAMPLES = 1_000_000


def run(
    root: Annotated[
        Path,
        typer.Argument(metavar="BUILD_DIR", help="A folder like build/demo/x86_64-avx2/speed."),
    ],
    name: Annotated[str, typer.Argument(metavar="PROGRAM", help="Its name in the recipe.")],
    data: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT.npz", help="An array for each input, whose first axis counts samples."
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="OUTPUT.npz", help="Gets an array for each output, laid out alike."),
    ],
    runner: flags.RunnerFlag = flags.RunnerName.AUTO,
    image: flags.Image = None,
    run_with: flags.RunWith = None,
) -> None:
    """Put your own data through a built program, on any target."""
    from orchestrator import manifest
    from orchestrator.program.npz import write_archive
    from orchestrator.report.console import counted, print_note
    from orchestrator.verify.program_run import run_program
    from orchestrator.verify.runners.choice import choose_runner

    folder = only_build(root)
    build = manifest.read(folder)
    program = _find_program(build, name)
    choice = choose_runner(runner.value, image, run_with)
    inputs = _read_inputs(data, program)
    _check_out(out, data)
    outputs, used = run_program(folder, build, program, inputs, choice)
    write_archive(out, outputs)
    samples = counted(len(next(iter(inputs.values()))), "sample")
    print_note(f"wrote {out}: {samples} through {program.symbol} of {build.id}, runner {used}")


def _find_program(build: "Manifest", name: str) -> "ProgramRecord":
    from orchestrator.fields import suggest

    if build.error and not build.files:
        raise BuildError(f"{build.id} has no library: {build.error}")
    for program in build.programs:
        if name in (program.name, program.symbol):
            return program
    names = [program.name for program in build.programs]
    hint = suggest(name, names) if names else "it has only kernels, which `orch run` does not take"
    raise UsageError(f"{build.id} has no program {name!r}; {hint}")


def _read_inputs(path: Path, program: "ProgramRecord") -> dict[str, "Array"]:
    from orchestrator.fields import Mistake
    from orchestrator.program.graph import Tensor
    from orchestrator.program.npz import MAX_BYTES, Archive

    if not program.arguments:
        raise UsageError(f"{program.name} has no inputs, and so nothing to run samples through")
    tensors = {port.name: Tensor(port.dtype, tuple(port.shape)) for port in program.arguments}
    axes = {port.name: port.time_axis for port in program.arguments if port.time_axis is not None}
    try:
        archive = Archive(path)
        frames = next((archive.frames(name, tensors[name], axes[name]) for name in axes), 1)
        tensors |= {name: tensors[name].resized(axis, frames) for name, axis in axes.items()}
        result_bytes = frames * sum(port.size_bytes for port in program.results)
        return archive.read_samples(tensors, min(_MAX_SAMPLES, max(MAX_BYTES // result_bytes, 1)))
    except Mistake as mistake:
        raise UsageError(f"{mistake}\n    hint: {mistake.suggestion}") from None


def _check_out(out: Path, data: Path) -> None:
    """Checks the output's path before the run, which may take long."""
    if (out.exists() and not out.is_file()) or not out.parent.is_dir():
        raise UsageError(f"--out {out} is not a file in a folder that exists")
    if out.exists() and out.samefile(data):
        raise UsageError(f"--out {out} is the input, which would be lost; name another file")
