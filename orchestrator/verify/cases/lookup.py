"""The trial of a sweep's lookup function, which maps a shape to a kernel."""

from collections.abc import Iterator, Mapping, Sequence

from orchestrator.verify.cases.trial import Trial
from orchestrator.verify.driver.protocol import Case, DriverCall, Report

Shape = tuple[int, ...]
_NEAR_MISSES_OF = 64
"""At most this many of the sweep's shapes also have their neighbours looked up."""
_CALL_WORK = 2000
"""The driver's overhead for a call, in multiply-adds. It is more than the lookup takes."""


def lookup_trials(
    function: int, kernels: Mapping[Shape, int], pointer_bytes: int
) -> Iterator[Trial]:
    """`kernels` maps each shape to the index of the function that it should find."""
    known = list(kernels)
    sample = known[:: len(known) // _NEAR_MISSES_OF + 1]
    near = (miss for shape in sample for miss in _near_misses(shape, pointer_bytes))
    shapes = list(dict.fromkeys([*known, (0, 0, 0), *near]))

    def wrong_answer(report: Report, addresses: Sequence[int]) -> str | None:
        for shape, call in zip(shapes, report.calls, strict=True):
            if shape not in kernels and call.result:
                return f"found a kernel for {shape}, expected NULL"
            if shape in kernels and call.result != addresses[kernels[shape]]:
                return f"found {'the wrong' if call.result else 'no'} kernel for {shape}"
        return None

    calls = tuple(DriverCall(function, shape) for shape in shapes)
    yield Trial("its shapes and others", Case((), calls, _CALL_WORK * len(calls)), wrong_answer)


def _near_misses(shape: Shape, pointer_bytes: int) -> Iterator[Shape]:
    """Shapes that differ in one size. The large steps catch a comparison of only the low bits."""
    for axis, size in enumerate(shape):
        for step in (-1, 1, 1 << 21, 1 << 4 * pointer_bytes):
            yield (*shape[:axis], size + step, *shape[axis + 1 :])
