"""Times the kernels of finished builds against each other and against plain C."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.bench.native import Library, compile_library, link_library
from orchestrator.bench.plain import plain_functions
from orchestrator.bench.results import BuildTiming, KernelTiming
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import Workload
from orchestrator.errors import UsageError
from orchestrator.kernels.lowering import lower
from orchestrator.kernels.spec import Kernel, Spec
from orchestrator.manifest import KernelRecord, Manifest
from orchestrator.recipe.build import Build

Made = tuple[Build, Manifest]


def check_count(builds: Sequence[Build], count: int) -> None:
    for kernel in (kernel for build in builds for kernel in build.kernels):
        for mistake in _fixed(kernel.spec, count).mistakes():
            raise UsageError(f"--count {count} is too large for {kernel.symbol}: {mistake}")


def time_builds(
    made: Sequence[Made], root: Path, count: int, advance: Callable[[str], None]
) -> list[BuildTiming]:
    """The builds lie under `root` and have passed natively. `advance` hears of each kernel."""
    rivals: dict[Path, list[Made]] = defaultdict(list)
    for build, manifest in made:
        rivals[(root / build.id).parent].append((build, manifest))
    timings: dict[str, list[KernelTiming]] = {build.id: [] for build, _ in made}
    for folder, option_sets in rivals.items():
        contest = _Contest(option_sets, folder, count)
        for kernel in option_sets[0][0].kernels:
            for build_id, timing in contest.time(kernel).items():
                timings[build_id].append(timing)
                advance(f"{build_id}: {kernel.name}")
    return [BuildTiming(id=build_id, kernels=kernels) for build_id, kernels in timings.items()]


def _count(spec: Spec, wanted: int) -> int:
    return min(wanted, spec.max_count or wanted)


def _fixed(spec: Spec, wanted: int) -> Spec:
    return spec.with_count(_count(spec, wanted))


class _Contest:
    """The option sets of one recipe on one target."""

    def __init__(self, option_sets: Sequence[Made], folder: Path, count: int) -> None:
        first, _ = option_sets[0]
        self._count = count
        self._timer = Timer(first.target, folder)
        self._plain_functions = {
            kernel.name: plain_functions(f"plain_{kernel.name}", _fixed(kernel.spec, count))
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
        """By build id."""
        workload = Workload(kernel.spec, _count(kernel.spec, self._count))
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
        times, peak = self._timer.race_with_peak(plain | ours, kernel.spec.dtype)
        plain_time = min(times[symbol] for symbol in plain)
        return {each: self._timing(each, kernel, times[each], plain_time, peak) for each in ours}

    def _timing(
        self, build_id: str, kernel: Kernel, time: float, plain: float, peak: float
    ) -> KernelTiming:
        record, spec = self._records[build_id, kernel.name], kernel.spec
        product = lower(_fixed(spec, self._count))
        gflops = 2 * product.m * product.n * product.k * product.batch / time
        return KernelTiming(
            name=kernel.name,
            symbol=kernel.symbol,
            spec=record.spec,
            count=_count(spec, self._count) if spec.runtime_key else None,
            strategy=record.strategy,
            tile=record.tile,
            ns_per_call=time,
            gflops=gflops,
            peak_gflops=peak,
            share_of_peak=gflops / peak,
            plain_c_ns_per_call=plain,
            speedup=plain / time,
        )
