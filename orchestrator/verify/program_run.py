"""`orch run`: calls a built program on the user's data, with the verifier's driver and runners."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from orchestrator.errors import BuildError, OrchError
from orchestrator.manifest import Manifest, ProgramRecord, Status
from orchestrator.program.trial_data import Samples
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program_calls import Calls, load_graph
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
    graph, samples = load_graph(program, files), Samples(inputs, {}).calls()
    results: dict[int, list[dict[str, Array]]] = {}

    def keep(first: int, calls: Calls, report: Report, _: Sequence[int]) -> None:
        results[first] = calls.results(report)

    def trials() -> Iterator[Trial]:
        # With state, the samples are successive calls after one reset.
        size = 1 if program.state is None else len(samples)
        for first in range(0, len(samples), size):
            calls = Calls(program, graph, 0, samples[first : first + size], Placement.END)
            description = f"sample {first}" if size == 1 else "the samples"
            yield Trial(description, calls.case, partial(keep, first, calls))

    subject = Subject(program.symbol, trials)
    verdict = run_library(files, manifest, choice, program.entries, [subject])[program.symbol]
    if verdict.status is not Status.PASSED:
        raise OrchError(f"{program.symbol}: {verdict.reason}")
    in_order = [each for first in sorted(results) for each in results[first]]
    outputs = {p.name: np.stack([each[p.name] for each in in_order]) for p in program.results}
    return outputs, verdict.runner
