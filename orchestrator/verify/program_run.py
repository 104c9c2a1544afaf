"""`orch run`: calls a built program on the user's data, with the verifier's driver and runners."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from orchestrator.errors import BuildError, OrchError
from orchestrator.manifest import Manifest, ProgramRecord, Status
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program_calls import Caller, load_graph
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Report
from orchestrator.verify.files import read_files
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verifier import run_library


def run_program(
    folder: Path,
    manifest: Manifest,
    program: ProgramRecord,
    inputs: Mapping[str, Array],
    choice: RunnerChoice,
) -> tuple[dict[str, Array], str | None]:
    """Returns the outputs and the name of the runner that computed them.

    Inputs and outputs have a leading axis with one entry for each sample.
    """
    files, differences = read_files(folder, manifest)
    if differences:
        raise BuildError(f"{folder}: {'; '.join(differences)}; build it again")
    caller = Caller(program, load_graph(program, files), function=0)
    count = len(next(iter(inputs.values())))
    outputs = {
        port.name: np.empty((count, *port.shape), port.dtype.numpy_name) for port in program.results
    }

    def keep(number: int, report: Report, _: Sequence[int]) -> None:
        for name, array in caller.outputs(report).items():
            outputs[name][number] = array

    def trials() -> Iterator[Trial]:
        for number in range(count):
            sample = {name: array[number, ...] for name, array in inputs.items()}
            yield Trial(
                f"sample {number}", caller.case(sample, Placement.END), partial(keep, number)
            )

    subject = Subject(program.symbol, trials)
    verdict = run_library(files, manifest, choice, [program.symbol], [subject])[program.symbol]
    if verdict.status is not Status.PASSED:
        raise OrchError(f"{program.symbol}: {verdict.reason}")
    return outputs, verdict.runner
