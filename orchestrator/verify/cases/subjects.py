"""Lists everything in a build's manifest that can be called, with its trials."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from orchestrator.errors import BuildError
from orchestrator.kernels.spec import load_spec
from orchestrator.manifest import Manifest, ProgramRecord
from orchestrator.program.stored import load_trial_data
from orchestrator.verify.cases.kernel import kernel_symbols, kernel_trials, spot_check
from orchestrator.verify.cases.lookup import lookup_trials
from orchestrator.verify.cases.program import ProgramTrials
from orchestrator.verify.cases.program_calls import load_graph
from orchestrator.verify.cases.state import StateTrials
from orchestrator.verify.cases.stream import StreamTrials
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.verdicts import PassedKernels


def list_subjects(
    manifest: Manifest, files: Mapping[str, bytes], pointer_bytes: int, passed: PassedKernels
) -> tuple[list[str], list[Subject]]:
    """Returns the functions' symbols and the subjects. Calls refer to a symbol by its index."""
    kernels = {kernel.name: (kernel, load_spec(kernel.spec)) for kernel in manifest.kernels}
    symbols = [name for k, spec in kernels.values() for name in kernel_symbols(k.symbol, spec)]
    symbols += [lookup.symbol for lookup in manifest.lookups]
    symbols += [symbol for program in manifest.programs for symbol in program.entries]
    functions = {symbol: index for index, symbol in enumerate(symbols)}

    subjects = []
    for kernel, spec in kernels.values():
        if kernel.symbol in passed:
            trials = partial(spot_check, kernel, spec, functions)
        else:
            trials = partial(kernel_trials, kernel, spec, functions, manifest.contract)
        entries, digest = kernel_symbols(kernel.symbol, spec), passed.get(kernel.symbol)
        subjects.append(Subject(kernel.symbol, trials, entries=entries, output_digest=digest))
    for lookup in manifest.lookups:
        members = (kernels[name] for name in lookup.kernels)
        by_shape = {spec.shape_key: functions[kernel.symbol] for kernel, spec in members}
        trials = partial(lookup_trials, functions[lookup.symbol], by_shape, pointer_bytes)
        subjects.append(Subject(lookup.symbol, trials))
    for program in manifest.programs:
        subject = _program_subject(program, files, functions[program.symbol])
        subjects.append(replace(subject, entries=program.entries))
    if manifest.contract < 1:
        subjects = [replace(s, trials=partial(_allowing_exceptions, s.trials)) for s in subjects]
    return symbols, subjects


def _program_subject(program: ProgramRecord, files: Mapping[str, bytes], function: int) -> Subject:
    """If the program's stored reference is damaged, only this subject fails."""
    try:
        graph = load_graph(program, files)
        kind = StreamTrials if graph.time_axes else StateTrials if graph.state else ProgramTrials
        trials = kind(program, function, graph, load_trial_data(program.name, graph, files))
    except BuildError as error:
        return Subject(program.symbol, lambda: iter(()), fault=str(error))
    return Subject(program.symbol, trials.all, trials.gap)


def _allowing_exceptions(trials: Callable[[], Iterator[Trial]]) -> Iterator[Trial]:
    """Turns off the check of floating-point flags, which contract 0 did not promise."""

    def allowing(trial: Trial) -> Trial:
        return replace(trial, case=replace(trial.case, is_exception_free=False))

    # A loop variable would keep one trial's memory alive while the next is made; `map` does not.
    return map(allowing, trials())


def require_identifiers(symbols: Iterable[str]) -> None:
    """Rejects symbols that are not C identifiers, since they go into the driver's source."""
    for symbol in symbols:
        if not re.fullmatch(r"[A-Za-z_]\w*", symbol, re.ASCII):
            raise BuildError(f"the manifest's symbol {symbol!r} is not a C identifier")
