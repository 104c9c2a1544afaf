"""Which functions of the selected builds are tuned here, and why the others are not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from orchestrator.bench.sizes import run_time_size
from orchestrator.errors import UsageError
from orchestrator.fields import suggest
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Routine
from orchestrator.pipeline.compile import routines_of
from orchestrator.planner import plan_routine
from orchestrator.planner.constraints import stack_limit
from orchestrator.planner.plan import MatmulPlan
from orchestrator.program.buffers import Weights
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import Call
from orchestrator.recipe.build import Build
from orchestrator.recipe.tuning import TuningEntry, TuningFile
from orchestrator.reference.kernels import Array
from orchestrator.target.model import Target
from orchestrator.verify.runners.native import native_variant, runs_natively


@dataclass(frozen=True)
class Job:
    """One product, for one CPU and one option set."""

    recipe_name: str
    target: Target
    """Never one with variants."""
    option_set: str
    function: str
    routine: Routine
    count: int | None
    """The run-time size to time, if it takes one."""
    most_stack_bytes: int
    entry: TuningEntry | None
    """What the file has for it so far."""
    constants: Mapping[str, Array] = field(default_factory=dict, compare=False)
    """For a program's integer product, the bytes of those parameters that are constants."""

    @property
    def build_id(self) -> str:
        return f"{self.recipe_name}/{self.target.name}/{self.option_set}"

    @property
    def key(self) -> tuple[str, str, str]:
        """That of the entry which the tuner writes for it."""
        return self.target.name, self.option_set, self.function

    @property
    def matmul(self) -> Matmul:
        assert isinstance(self.routine.computation, Matmul)
        return self.routine.computation

    @property
    def is_pinned_by_hand(self) -> bool:
        return self.entry is not None and self.entry.is_by_hand


@dataclass
class JobList:
    jobs: list[Job] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    """Sentences that name what is not tuned, and say why."""


def list_jobs(
    builds: Sequence[Build], files: Mapping[str, TuningFile], globs: Sequence[str], count: int
) -> JobList:
    """`files` has each recipe's, by its name. With `globs`, only the matching functions count."""
    if not any(runs_natively(build.target) for build in builds):
        names = ", ".join(dict.fromkeys(build.target.name for build in builds))
        raise UsageError(
            f"nothing to tune: this machine cannot run {names} natively; name another target "
            "with --target (`orch doctor` shows which run here)"
        )
    jobs: dict[tuple[str, str], Job] = {}
    foreign, unchosen = [], {}
    for build in builds:
        target = build.target
        if not runs_natively(target):
            foreign.append(target.name)
            continue
        own = build.for_variant(native_variant(target.variants)) if target.variants else build
        for other in target.variants:
            reason = f"this CPU runs {own.target.name}"
            unchosen[other.name] = f"{target.name}:{other.name} is not tuned: {reason}"
        entries = files[build.recipe_name].entries_for(target, own.target, build.option_set)
        for job in _jobs_of(own, entries, count):
            # A variant and the target of its name share their entries.
            earlier = jobs.get((job.build_id, job.function))
            if earlier is None or earlier.is_pinned_by_hand:
                jobs[job.build_id, job.function] = job
    tuned_targets = {job.target.name for job in jobs.values()}
    listed = JobList()
    if foreign:
        names = ", ".join(dict.fromkeys(foreign))
        listed.left_alone.append(f"not tuned, since this machine cannot run them natively: {names}")
    listed.left_alone += [line for name, line in unchosen.items() if name not in tuned_targets]
    for job in _matching(list(jobs.values()), globs):
        if not job.routine.options.optimize_for_size:
            listed.jobs.append(job)
        elif (line := _for_size_line(job, builds)) not in listed.left_alone:
            listed.left_alone.append(line)
    return listed


def _jobs_of(build: Build, entries: Mapping[str, TuningEntry], count: int) -> Iterator[Job]:
    """Only dense products have plans to choose from, and one without terms has none."""
    specs = {kernel.name: kernel.spec for kernel in build.kernels}
    schedules = [schedule_program(each) for each in build.programs]
    calls = {each.symbols[call.computation]: call for each in schedules for call in each.calls()}
    for name, routine in routines_of(build, schedules).items():
        matmul = routine.computation
        if not isinstance(matmul, Matmul) or not matmul.k:
            continue
        if not isinstance(plan_routine(routine, build.target.facts), MatmulPlan):
            continue
        limit = stack_limit(routine.options, build.target.facts)
        yield Job(
            recipe_name=build.recipe_name,
            target=build.target,
            option_set=build.option_set,
            function=name,
            routine=routine,
            count=run_time_size(specs[name], count) if matmul.takes_count else None,
            most_stack_bytes=min(limit, dict(build.budget).get("stack_bytes", limit)),
            entry=entries.get(name),
            constants=_integer_constants(matmul, calls.get(routine.symbol)),
        )


def _integer_constants(matmul: Matmul, call: Call | None) -> dict[str, Array]:
    """With random multipliers and shifts, all results would be alike, or not even defined."""
    if call is None or matmul.accumulator.is_float:
        return {}
    return {
        name: np.frombuffer(buffer.content(), np.uint8, offset=offset)
        for name, (buffer, offset, _) in zip(matmul.parameters, call.arguments, strict=True)
        if isinstance(buffer, Weights)
    }


def _matching(jobs: Sequence[Job], globs: Sequence[str]) -> list[Job]:
    def matches(job: Job, glob: str) -> bool:
        """A program's name stands for all of its products."""
        return fnmatchcase(job.function, glob) or fnmatchcase(job.function, f"{glob}.*")

    for glob in globs:
        if not any(matches(job, glob) for job in jobs):
            hint = suggest(glob, dict.fromkeys(job.function for job in jobs))
            raise UsageError(f"--function {glob!r} matches no matrix product; {hint}")
    return [job for job in jobs if not globs or any(matches(job, glob) for glob in globs)]


def _for_size_line(job: Job, builds: Sequence[Build]) -> str:
    is_whole_set = any(
        build.options.optimize_for_size
        for build in builds
        if (build.recipe_name, build.option_set) == (job.recipe_name, job.option_set)
    )
    subject = job.build_id if is_whole_set else f"{job.function} in {job.build_id}"
    return f"{subject} is not tuned where optimize_for_size asks for the smallest code"
