"""The entry point of verification: from a build's folder to a manifest with verdicts.

Trouble on the host (a HostError, a full disk, no memory) gives `not_run`. Any other error gives
`failed`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from orchestrator.errors import BuildError, HostError, OrchError, explain
from orchestrator.manifest import Manifest, Status, TargetRecord, Verification
from orchestrator.target import probe
from orchestrator.target.feature_tests import tested_features
from orchestrator.target.model import Target
from orchestrator.verify.cases.subjects import list_subjects
from orchestrator.verify.cases.trial import Subject
from orchestrator.verify.execution import Extension, Verdicts, linked, run_linked
from orchestrator.verify.files import read_files
from orchestrator.verify.interface import RunTimeChecks, check_headers
from orchestrator.verify.interface.classes import ClassProbes
from orchestrator.verify.lengths import run_at_other_lengths
from orchestrator.verify.runners.base import CannotRunError, Runner, UnavailableError
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.registry import candidates
from orchestrator.verify.variants import (
    VariantQuery,
    best_on,
    check_dispatch,
    combine_variants,
    emulated_cpus,
)
from orchestrator.verify.verdicts import PassedKernels, not_run


@dataclass
class _Trials:
    """Those of one build or one variant. Choosing a program's inputs is slow, and is done once."""

    files: Mapping[str, bytes]
    build: Manifest
    passed: PassedKernels

    def run_all(self, choice: RunnerChoice, extensions: Sequence[Extension]) -> Verdicts:
        """On the target's weakest CPU, and then at other vector lengths."""
        target = _resolve(self.build.target)
        if target.required_sve_bits and not any(isinstance(e, VariantQuery) for e in extensions):
            extensions = [VariantQuery(self.build.recipe_name, [target.name]), *extensions]
        with linked(self.files, self.build, target, *self._listed, extensions) as (
            driver,
            subjects,
        ):
            verdicts = run_linked(candidates(choice), driver, subjects)
            return run_at_other_lengths(self.build, choice, driver, subjects, verdicts)

    def run_on(
        self, cpu: Target, choice: RunnerChoice, extensions: Sequence[Extension]
    ) -> Verdicts:
        with linked(self.files, self.build, cpu, *self._listed, extensions) as (driver, subjects):
            return run_linked(candidates(choice), driver, subjects)

    @cached_property
    def _listed(self) -> tuple[list[str], list[Subject]]:
        pointer_bytes = _resolve(self.build.target).architecture.pointer_bytes
        return list_subjects(self.build, self.files, pointer_bytes, self.passed)


def verify_folder(
    folder: Path, manifest: Manifest, choice: RunnerChoice, passed: PassedKernels | None = None
) -> Manifest:
    """The manifest with new verdicts. Nothing is written in `folder`."""
    try:
        files, differences = read_files(folder, manifest)
    except (HostError, MemoryError) as error:
        return not_run(manifest, explain(error))
    except OrchError as error:
        return _failed_outright(manifest, error)
    if not differences:
        return _judge_with_headers(files, manifest, choice, passed or {})
    return _fail_build(_judge_code(files, manifest, choice, passed={}), differences)


def _judge_with_headers(
    files: Mapping[str, bytes], manifest: Manifest, choice: RunnerChoice, passed: PassedKernels
) -> Manifest:
    faults, checks = [], RunTimeChecks()
    try:
        checks = check_headers(files, manifest, _resolve(manifest.target))
    except (HostError, OSError, MemoryError) as error:
        return not_run(manifest, explain(error))
    except BuildError as error:
        faults.append(str(error))
    readers = [checks.metadata] if checks.metadata else []
    judged = _judge_code(files, manifest, choice, passed, readers)
    # The headers are compared with the manifest. If the code disagrees with it too, the manifest
    # may be what is wrong, so report only the code's failure.
    if judged.verification.status is Status.FAILED:
        return judged
    if checks.classes and any(each.verification.runner for each in judged.by_variant()):
        verdict = _try_classes(checks.classes, manifest, choice)
        if verdict.status is Status.FAILED:
            faults.append(verdict.explanation)
        elif verdict.status is Status.NOT_RUN and judged.verification.status is Status.PASSED:
            return not_run(manifest, verdict.explanation)
    return _fail_build(judged, faults) if faults else judged


def _judge_code(
    files: Mapping[str, bytes],
    manifest: Manifest,
    choice: RunnerChoice,
    passed: PassedKernels,
    readers: Sequence[Extension] = (),
) -> Manifest:
    if manifest.variants:
        return _judge_variants(files, manifest, choice, passed, readers)
    return _judge(manifest, partial(_Trials(files, manifest, passed).run_all, choice, readers))


def _try_classes(probes: ClassProbes, manifest: Manifest, choice: RunnerChoice) -> Verification:
    """Runs the probes of the C++ classes, which form a library of their own."""
    files = {manifest.library_file: probes.library}
    self_contained = manifest.model_copy(update={"undefined_symbols": []})
    try:
        return _summary(run_library(files, self_contained, choice, probes.symbols, probes.subjects))
    except (HostError, MemoryError) as error:
        return Verification(status=Status.NOT_RUN, reason=explain(error))
    except BuildError as error:
        return Verification(status=Status.FAILED, reason=f"with the C++ header's classes, {error}")


def _fail_build(judged: Manifest, differences: Sequence[str]) -> Manifest:
    """Fails the build because its files differ from the manifest, however the code did."""
    failure = _failed_for(differences, judged.verification)
    own_verdicts = {
        each.symbol: each.verification
        for each in judged.functions
        if each.verification != judged.verification
    }
    return judged.judged(failure, own_verdicts).refuted(failure)


def is_beyond_runners(manifest: Manifest, choice: RunnerChoice) -> bool:
    """Whether the only reason for the verdict is that no runner here supports the target."""
    obstacles = []
    for runner in candidates(choice):
        try:
            runner.check(_resolve(manifest.target))
        except UnavailableError:
            return False
        except CannotRunError as error:
            obstacles.append(f"{runner.name}: {error}")
        else:
            return False
    return manifest.verification.reason == "; ".join(obstacles)


def _judge(manifest: Manifest, run: Callable[[], Verdicts]) -> Manifest:
    """Runs the trials of one build or one variant, and records the verdicts."""
    verdicts: dict[str, Verification] = {}
    try:
        verdicts = run()
        overall = _summary(verdicts).model_copy(update={"output_digest": None})
    except (HostError, OSError, MemoryError) as error:
        overall = Verification(status=Status.NOT_RUN, reason=explain(error))
    except OrchError as error:
        overall = Verification(status=Status.FAILED, reason=str(error))
    return manifest.judged(overall, verdicts)


def _judge_variants(
    files: Mapping[str, bytes],
    manifest: Manifest,
    choice: RunnerChoice,
    passed: PassedKernels,
    readers: Sequence[Extension],
) -> Manifest:
    try:
        targets = {each.name: _resolve(each) for each in manifest.variants}
    except HostError as error:
        return not_run(manifest, str(error))
    except BuildError as error:
        return _failed_outright(manifest, error)
    query, cpus = VariantQuery(manifest.recipe_name, list(targets)), list(targets.values())
    first = partial(_Trials(files, manifest, passed).run_on, cpus[-1], choice, [query, *readers])
    dispatched = check_dispatch(_judge(manifest, first), cpus[-1], query.answer, cpus)
    del first  # Free the trials, since each variant has its own.
    emulated = list(emulated_cpus(dispatched.verification.runner, choice, cpus))
    chosen = targets.get(query.answer or "")
    variants = []
    for build, (name, target) in zip(manifest.by_variant(), targets.items(), strict=False):
        trials = _Trials(files, build, passed)
        for cpu, emulator in emulated:
            if best_on(emulator.runner, cpu, cpus) is target:
                dispatched = _repeat_dispatch(dispatched, trials, cpu, emulator, cpus)
        # Only the library's own choice tells what the CPU behind a user's command has.
        if choice.command and chosen and not tested_features(target) <= tested_features(chosen):
            reason = f"the CPU behind --run-with gets {chosen.name}, and may lack this variant"
            variants.append(build.judged(Verification(status=Status.NOT_RUN, reason=reason), {}))
        else:
            forcing = [replace(query, forced=name)]
            variants.append(_judge(build, partial(trials.run_all, choice, forcing)))
    return combine_variants(dispatched, variants)


def _repeat_dispatch(
    dispatched: Manifest,
    trials: _Trials,
    cpu: Target,
    emulator: RunnerChoice,
    variants: Sequence[Target],
) -> Manifest:
    """Lets the library pick a variant on one more CPU. `trials` are those of the right variant."""
    if dispatched.verification.status is Status.FAILED:
        return dispatched
    query = VariantQuery(dispatched.recipe_name, [each.name for each in variants])
    run = _judge(trials.build, partial(trials.run_on, cpu, emulator, [query]))
    run = check_dispatch(run, cpu, query.answer, variants)
    # Without a runner the host had trouble, and this CPU has not been tried.
    if run.verification.status is Status.FAILED or not run.verification.runner:
        by_symbol = {each.symbol: each.verification for each in run.functions}
        return dispatched.judged(run.verification, by_symbol)
    return dispatched


def _resolve(record: TargetRecord) -> Target:
    resolve = partial(
        probe.resolve, record.name, record.triple, record.cpu, record.features, record.abi
    )
    try:
        target = resolve(record.sve_vector_bits)
        # Before orch recorded a length, its code used only 128 bits, whatever the CPU.
        return resolve(128) if target.sve_vector_bits and not record.sve_vector_bits else target
    except probe.TargetMistakes as error:
        raise BuildError(f"this orch does not know the manifest's target: {error}") from None


def run_library(
    files: Mapping[str, bytes],
    manifest: Manifest,
    choice: RunnerChoice,
    symbols: Sequence[str],
    subjects: Sequence[Subject],
    extensions: Sequence[Extension] = (),
) -> dict[str, Verification]:
    """`run_on_first`, with the runners that the user's flags allow."""
    return run_on_first(candidates(choice), files, manifest, symbols, subjects, extensions)


def run_on_first(
    runners: Sequence[Runner],
    files: Mapping[str, bytes],
    manifest: Manifest,
    symbols: Sequence[str],
    subjects: Sequence[Subject],
    extensions: Sequence[Extension] = (),
) -> dict[str, Verification]:
    """Links the driver and runs the subjects on the first runner that can.

    Returns verdicts by symbol. A call refers to its function by the index in `symbols`.
    """
    target = _resolve(manifest.target)
    with linked(files, manifest, target, symbols, subjects, extensions) as (driver, extended):
        return run_linked(runners, driver, extended)


def _summary(verdicts: Mapping[str, Verification]) -> Verification:
    """One verdict for all: the first failure, else the first `not_run`, else a pass."""
    failed = [symbol for symbol, verdict in verdicts.items() if verdict.status is Status.FAILED]
    if not failed:
        for symbol, verdict in verdicts.items():
            if verdict.status is Status.NOT_RUN:
                return verdict.model_copy(update={"reason": f"{symbol}: {verdict.reason}"})
        nothing = Verification(status=Status.NOT_RUN, reason="the manifest lists no kernels")
        return next(iter(verdicts.values()), nothing)
    first = verdicts[failed[0]]
    others = f"; {len(failed) - 1} more failed" if len(failed) > 1 else ""
    return first.model_copy(update={"reason": f"{failed[0]}: {first.reason}{others}"})


def _failed_outright(manifest: Manifest, error: OrchError) -> Manifest:
    failure = Verification(status=Status.FAILED, reason=str(error))
    return manifest.judged(failure, {}).refuted(failure)


def _failed_for(differences: Sequence[str], run: Verification) -> Verification:
    """A failure that lists the run's own reason, if it failed, and then `differences`."""
    found = [run.reason] if run.status is Status.FAILED and run.reason else []
    return Verification(
        status=Status.FAILED, runner=run.runner, reason="; ".join([*found, *differences])
    )
