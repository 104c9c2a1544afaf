"""Times finished builds against each other, and their kernels against plain C."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.bench.native import Library, compile_library, link_library
from orchestrator.bench.plain import plain_functions
from orchestrator.bench.results import BuildTiming, KernelTiming, ProgramTiming
from orchestrator.bench.sizes import flops_of, run_time_size, with_fixed_size
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload, Workload
from orchestrator.errors import UsageError
from orchestrator.kernels.spec import Kernel
from orchestrator.manifest import KernelRecord, Manifest, Status
from orchestrator.program.model import Program
from orchestrator.recipe.build import Build
from orchestrator.verify.inputs.matrices import made_solvable
from orchestrator.verify.runners.native import native_variant

Made = tuple[Build, Manifest]


def check_count(builds: Sequence[Build], count: int) -> None:
    for kernel in (kernel for build in builds for kernel in build.kernels):
        for mistake in with_fixed_size(kernel.spec, count).mistakes():
            raise UsageError(f"--count {count} is too large for {kernel.symbol}: {mistake}")


def as_run_here(build: Build, manifest: Manifest) -> Made:
    """Narrows a build with variants to the variant that this CPU runs.

    That variant decides the peak and the compiler flags for plain C. Only its verdict counts, so
    variants that cannot run here do not prevent the timing. The calls still go through the
    dispatcher.
    """
    variants = build.target.variants
    if not variants or manifest.verification.status is Status.FAILED:
        return build, manifest
    chosen = native_variant(variants)
    part = manifest.by_variant()[variants.index(chosen)]
    target = replace(chosen, name=build.target.name)
    return replace(build, target=target), part.model_copy(update={"id": manifest.id})


def time_builds(
    made: Sequence[Made], root: Path, count: int, advance: Callable[[str], None]
) -> list[BuildTiming]:
    """Times builds that lie under `root` and have passed verification on this CPU. Calls `advance`
    after each timing."""
    by_folder: dict[Path, list[Made]] = defaultdict(list)
    for build, manifest in made:
        by_folder[(root / build.id).parent].append((build, manifest))
    timings = {build.id: BuildTiming(id=build.id, kernels=[], programs=[]) for build, _ in made}
    for folder, option_sets in by_folder.items():
        comparison = _OptionSetComparison(option_sets, folder, count)
        first, _ = option_sets[0]
        for kernel in first.kernels:
            for build_id, timing in comparison.time(kernel).items():
                timings[build_id].kernels.append(timing)
                advance(f"{build_id}: {kernel.name}")
        for program in first.programs:
            for build_id, whole in comparison.time_program(program).items():
                timings[build_id].programs.append(whole)
                advance(f"{build_id}: {program.name}")
    return list(timings.values())


class _OptionSetComparison:
    """Times the option sets of one recipe on one target against each other."""

    def __init__(self, option_sets: Sequence[Made], folder: Path, count: int) -> None:
        first, _ = option_sets[0]
        self._count = count
        self._option_sets = option_sets
        self._folder = folder
        self._timer = Timer(first.target, folder)
        self._plain_functions = {
            kernel.name: plain_functions(
                f"plain_{kernel.name}", with_fixed_size(kernel.spec, count)
            )
            for kernel in first.kernels
        }
        source = "".join(body for each in self._plain_functions.values() for body in each.values())
        self._plain = Library(compile_library(source, first.target, folder / "plain.so"))
        self._libraries: dict[str, Library] = {}
        self._records: dict[tuple[str, str], KernelRecord] = {}
        for build, manifest in option_sets:
            archive = folder / build.option_set / manifest.library_file
            self._libraries[build.id] = Library(link_library(archive, archive.with_suffix(".so")))
            self._records |= {(build.id, record.name): record for record in manifest.kernels}

    def time(self, kernel: Kernel) -> dict[str, KernelTiming]:
        """Returns a timing for each build id."""
        workload = Workload(kernel.spec, run_time_size(kernel.spec, self._count))
        plain = {
            symbol: self._plain.call(symbol, *workload.pointers.values())
            for symbol in self._plain_functions[kernel.name]
        }
        ours = {
            build_id: workload.kernel_call(self._timer, library, kernel.symbol)
            for build_id, library in self._libraries.items()
        }
        for name, call in (plain | ours).items():
            workload.check(self._timer, f"{name}: {kernel.name}", call)
        times, peak = self._timer.best_times_and_peak(plain | ours, kernel.spec.dtype)
        plain_time = min(times[symbol] for symbol in plain)
        return {each: self._timing(each, kernel, times[each], plain_time, peak) for each in ours}

    def time_program(self, program: Program) -> dict[str, ProgramTiming]:
        """Returns a timing for each build id."""
        workloads, calls, records = [], {}, {}
        graph, frames = program.graph, self._count if program.is_stream else None
        flat = graph.joined_weights() if graph.trained else None
        for build, manifest in self._option_sets:
            [records[build.id]] = (r for r in manifest.programs if r.name == program.name)
            workloads.append(ProgramWorkload(records[build.id], self._count, flat))
            arguments = dict(zip(graph.arguments, workloads[-1].tensors, strict=False))
            for name, array in made_solvable(graph, arguments).items():
                arguments[name][...] = array
            library, folder = self._libraries[build.id], self._folder / build.option_set
            calls[build.id] = workloads[-1].call(library, build.target, folder)
        times, peak = self._timer.best_times_and_peak(calls, program.main_type)
        flops = sum(map(graph.flops_in_one_frame, graph.live_steps())) * (frames or 1)
        return {
            build_id: ProgramTiming(
                name=program.name,
                symbol=program.symbol,
                frames=frames,
                tuned_functions=records[build_id].tuned_functions,
                ns_per_call=time,
                gflops=flops / time,
                peak_gflops=peak,
                share_of_peak=flops / time / peak,
            )
            for build_id, time in times.items()
        }

    def _timing(
        self, build_id: str, kernel: Kernel, time: float, plain: float, peak: float
    ) -> KernelTiming:
        record, spec = self._records[build_id, kernel.name], kernel.spec
        gflops = flops_of(with_fixed_size(spec, self._count)) / time
        return KernelTiming(
            name=kernel.name,
            symbol=kernel.symbol,
            spec=record.spec,
            count=run_time_size(spec, self._count) if spec.runtime_key else None,
            strategy=record.strategy,
            tile=record.tile,
            tuned=record.tuned,
            ns_per_call=time,
            gflops=gflops,
            peak_gflops=peak,
            share_of_peak=gflops / peak,
            plain_c_ns_per_call=plain,
            speedup=plain / time,
        )
