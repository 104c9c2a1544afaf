"""Counts the instructions of builds that this machine can only emulate."""

import math
from contextlib import suppress
from pathlib import Path

from orchestrator.bench.results import BuildCount, KernelCount, ProgramCount
from orchestrator.bench.sizes import multiply_adds, run_time_size, with_fixed_size
from orchestrator.dtypes import DType
from orchestrator.errors import BuildError
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.manifest import Manifest, Status
from orchestrator.recipe.build import Build
from orchestrator.target.model import CpuFacts, Target
from orchestrator.verify.cases.program_calls import work_of as work_of_program
from orchestrator.verify.counting.calls import count_calls
from orchestrator.verify.counting.counters import CountingRunner, counter_for
from orchestrator.verify.inputs.counts import work_of as work_of_kernel
from orchestrator.verify.runners.base import CannotRunError

MOST_OPERATIONS = 2_000_000_000
"""The limit for one call. The emulator must also verify the code, which takes several calls."""
MOST_SOFT_FLOAT_OPERATIONS = 20_000_000


class Counting:
    """How one build is counted. It is set up before the build, to spare one that cannot be."""

    def __init__(self, build: Build, count: int) -> None:
        """Raises a CannotRunError that says why, if the build cannot be counted here."""
        self.build, self._count = build, count
        self._target, self._counter = _best_emulated(build.target)
        for kernel in build.kernels:
            work = work_of_kernel(with_fixed_size(kernel.spec, count))
            self._check_limit(kernel.name, kernel.spec.dtype, work)
        for program in build.programs:
            work = work_of_program(program.graph) * (count if program.is_stream else 1)
            self._check_limit(program.name, program.main_type, work)

    def run(self, folder: Path, manifest: Manifest) -> BuildCount:
        """Counts the build in `folder`. Raises a BuildError if it has failed or is wrong, and a
        HostError if this machine could not verify or count it."""
        variant = self._target.name if self.build.target.variants else None
        self._require_pass(manifest)
        specs = {kernel.name: kernel.spec for kernel in self.build.kernels}
        sizes = {name: run_time_size(s, self._count) for name, s in specs.items() if s.runtime_key}
        sizes |= {each.name: self._count for each in self.build.programs if each.is_stream}
        counts = count_calls(folder, manifest, self._counter, sizes, variant)
        counted, kernels = self._counted_part(manifest), []
        for record in counted.kernels:
            count, needed = counts[record.name], self._vector_multiply_adds(specs[record.name])
            kernels.append(
                KernelCount(
                    name=record.name,
                    symbol=record.symbol,
                    spec=record.spec,
                    count=sizes.get(record.name),
                    strategy=record.strategy,
                    tile=record.tile,
                    tuned=record.tuned,
                    instructions=count.instructions,
                    helper_instructions=count.helper_instructions,
                    vector_multiply_adds=needed,
                    instructions_per_multiply_add=count.instructions / needed if needed else None,
                )
            )
        programs = [
            ProgramCount(
                name=each.name,
                symbol=each.symbol,
                frames=sizes.get(each.name),
                tuned_functions=each.tuned_functions,
                **counts[each.name]._asdict(),
            )
            for each in counted.programs
        ]
        return BuildCount(
            id=manifest.id,
            variant=variant,
            emulator=self._counter.name,
            unit=self._counter.unit,
            kernels=kernels,
            programs=programs,
        )

    def _check_limit(self, name: str, dtype: DType, operations: int) -> None:
        is_soft = dtype in self._target.facts.emulated_types
        limit = MOST_SOFT_FLOAT_OPERATIONS if is_soft else MOST_OPERATIONS
        if operations > limit:
            raise CannotRunError(
                f"{name} takes {operations:,} operations, and the limit for a count is {limit:,}"
                f"{' in soft float' if is_soft else ''}; see --only and --count"
            )

    def _require_pass(self, manifest: Manifest) -> None:
        if manifest.error or manifest.verification.status is Status.FAILED:
            raise BuildError(manifest.verification.explanation)
        verdict = self._counted_part(manifest).verification
        if verdict.status is not Status.PASSED:
            raise CannotRunError(f"it is not verified: {verdict.explanation}")

    def _counted_part(self, manifest: Manifest) -> Manifest:
        variants = self.build.target.variants
        return manifest.by_variant()[variants.index(self._target)] if variants else manifest

    def _vector_multiply_adds(self, spec: Spec) -> int | None:
        if isinstance(spec, Reduce):
            return None
        scalars = multiply_adds(with_fixed_size(spec, self._count))
        return math.ceil(scalars / _products_at_once(spec, self._target.facts))


def _products_at_once(spec: Spec, facts: CpuFacts) -> int:
    """The most that one instruction adds."""
    # RVV code uses registers in groups, but the measure is the hardware's single register.
    lanes = max(1, facts.lanes(spec.accumulator) // facts.register_group)
    dots = [d for d in facts.dot_products if spec.dtype is DType.I8 and not d.needs_narrow_b]
    return max([lanes, *(min(max(d.lanes), lanes) * d.terms // d.instructions for d in dots)])


def _best_emulated(target: Target) -> tuple[Target, CountingRunner]:
    """The target, or its best variant that can be counted here, and the runner that counts it."""
    *better, weakest = target.variants or [target]
    for variant in better:
        with suppress(CannotRunError):
            return variant, counter_for(variant)
    try:
        return weakest, counter_for(weakest)
    except CannotRunError as error:
        raise CannotRunError(f"this machine cannot run it natively; {error}") from error
