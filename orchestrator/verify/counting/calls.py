"""Calls each kernel and program of a verified build once, and counts what the call executes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.errors import BuildError
from orchestrator.kernels.spec import load_spec
from orchestrator.manifest import KernelRecord, Manifest, ProgramRecord, Status
from orchestrator.verify.cases.kernel import kernel_symbols, typical_trial
from orchestrator.verify.cases.program_calls import load_graph, typical_call
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.counting.counters import CountingRunner
from orchestrator.verify.counting.tally import CallCount
from orchestrator.verify.driver.protocol import DriverBuffer, Report
from orchestrator.verify.files import read_files
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.variants import VariantQuery
from orchestrator.verify.verifier import run_on_first

_PAGE_BYTES, _ALIGNMENT = 4096, 64


def count_calls(
    folder: Path,
    manifest: Manifest,
    counter: CountingRunner,
    sizes: Mapping[str, int],
    variant: str | None = None,
) -> dict[str, CallCount]:
    """The count for each kernel and program, by name.

    `sizes` has the run-time size of each kernel that takes one, and each stream's frames. A build
    with variants needs the name of the one to count. Raises a BuildError if the code has not passed
    or is wrong now, and a HostError if this machine cannot finish the count.
    """
    files, differences = read_files(folder, manifest)
    if differences:
        raise BuildError("; ".join(differences))
    build, extensions = manifest, []
    if variant:
        names = [each.name for each in manifest.variants]
        build = manifest.by_variant()[names.index(variant)]
        extensions.append(VariantQuery(manifest.recipe_name, names, forced=variant))
    if build.verification.status is not Status.PASSED:
        raise BuildError(f"it has not passed verification: {build.verification.explanation}")

    counts: dict[str, CallCount] = {}

    def trials(name: str, make: Callable[[], Trial]) -> Iterator[Trial]:
        trial = make()

        def judge_and_keep(report: Report, addresses: Sequence[int]) -> str | None:
            counts[name] = counter.take(addresses[trial.case.calls[-1].function])
            return trial.wrong_answer(report, addresses)

        case = replace(trial.case, buffers=tuple(map(_off_the_guard_page, trial.case.buffers)))
        # With variants, a function's first call also looks up its code, so the second counts.
        for _ in range(2 if variant else 1):
            yield Trial(trial.description, case, judge_and_keep)

    entries = {k.name: kernel_symbols(k.symbol, load_spec(k.spec)) for k in build.kernels}
    entries |= {program.name: program.entries for program in build.programs}
    symbols = [symbol for each in entries.values() for symbol in each]
    functions = {symbol: index for index, symbol in enumerate(symbols)}
    subjects = []
    for each in build.functions:
        if isinstance(each, KernelRecord):
            make = partial(typical_trial, each, functions, sizes.get(each.name))
        else:
            make = partial(
                _program_trial, each, files, functions[each.symbol], sizes.get(each.name, 1)
            )
        own_trials = partial(trials, each.name, make)
        subjects.append(Subject(each.symbol, own_trials, entries=entries[each.name]))

    verdicts = run_on_first([counter], files, build, symbols, subjects, extensions)
    for symbol, verdict in verdicts.items():
        if verdict.status is not Status.PASSED:
            error = BuildError if verdict.status is Status.FAILED else CannotRunError
            raise error(f"{symbol}: {verdict.reason}")
    return counts


def _program_trial(
    program: ProgramRecord, files: Mapping[str, bytes], function: int, frames: int
) -> Trial:
    """A call on seeded inputs. Its results are not judged, since the build has been verified."""
    case = typical_call(program, load_graph(program, files), function, frames).case
    return Trial("random values", case, lambda *_: None)


def _off_the_guard_page(buffer: DriverBuffer) -> DriverBuffer:
    """Moves a buffer that would end at a guard page, where QEMU's fault (see driver/qemu_fma.h)
    would interrupt the call."""
    ends_near_guard = -buffer.extent % _PAGE_BYTES < _ALIGNMENT
    return replace(buffer, offset=_ALIGNMENT if ends_near_guard else 0)
