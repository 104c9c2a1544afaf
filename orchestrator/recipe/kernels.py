"""A recipe's `kernels`, with sweeps expanded."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from orchestrator import names
from orchestrator.fields import Mistake, closest, expected, suggest
from orchestrator.kernels.spec import OPS, Spec
from orchestrator.options import XLA_SPELLINGS, Options
from orchestrator.recipe.model import KernelGroup
from orchestrator.recipe.option_sets import read_own_options
from orchestrator.source.entry import Entry

MAX_KERNELS = 10_000
MAX_BUILT_KERNELS = 250_000
_EXAMPLE = "{op: gemm, m: 4, n: 4, k: 4}"
SWEPT_KEYS = ("m", "n", "k")
_SWEEP_EXAMPLE = "{m: [4, 8], n: [9, 10]} or [{m: 4, n: 16}, {m: 5, n: 25}]"
_HINTS = {
    **dict.fromkeys([*Options.model_fields, *XLA_SPELLINGS], "put it under options:"),
    "bias": "a gemv adds a vector with addend: true",
    "addend": "a gemm adds a vector with bias: true, and the old c with beta: 1",
}


class Sweep:
    """A sweep's shapes: every combination of some sizes, or a list of shapes.

    Each item of a list is read as a small grid of its own, so both forms are handled alike.
    """

    def __init__(self, entry: Entry, kernel: Entry) -> None:
        if not entry.items():
            entry.complain(
                Mistake("expected at least one shape", f"write it like {_SWEEP_EXAMPLE}")
            )
        self._grids = [(item, grid) for item in entry.items() if (grid := _grid(item, kernel))]

    @property
    def count(self) -> int:
        return sum(math.prod(map(len, grid.values())) for _, grid in self._grids)

    def shapes(self) -> Iterator[tuple[Entry, dict[str, Entry]]]:
        """Yields each shape, with the mapping that it comes from."""
        for item, grid in self._grids:
            for sizes in itertools.product(*grid.values()):
                yield item, dict(zip(grid, sizes, strict=True))


def _grid(item: Entry, kernel: Entry) -> dict[str, list[Entry]]:
    if not item.is_mapping or not item.node.value:
        item.complain(
            expected("sizes for m, n or k", item.node.value, f"write it like {_SWEEP_EXAMPLE}")
        )
        return {}
    grid = {}
    for key, sizes in item.known(SWEPT_KEYS, _SWEEP_EXAMPLE).items():
        grid[key] = sizes.items()
        if not grid[key]:
            sizes.complain(Mistake("expected at least one size", f"write it like {key}: [4, 8]"))
        if not kernel.child(key).is_empty:
            message = f"expected {key} in the sweep or beside it, but it is in both"
            kernel.complain(Mistake(message, f"remove one; the other is on line {sizes.line}", key))
    return grid


def can_sweep(model: type[Spec]) -> bool:
    return all(key in model.model_fields for key in SWEPT_KEYS)


def read_kernels(
    entry: Entry, option_sets: Mapping[str, Options], builds: int
) -> Iterator[tuple[Entry, KernelGroup]]:
    """Yields each kernel or sweep that has a valid name.

    One with other mistakes is yielded too, so that its name is still checked for collisions.
    """
    written = entry.mapping(f"mm: {_EXAMPLE}")
    sweeps = {
        name: Sweep(child.child("sweep"), child)
        for name, child in written.items()
        if child.is_mapping and "sweep" in child.mapping(_EXAMPLE)
    }
    count = len(written) + sum(sweep.count - 1 for sweep in sweeps.values())
    if not (
        entry.is_within(count, MAX_KERNELS, "kernels after sweeps")
        and entry.is_within(count * builds, MAX_BUILT_KERNELS, "kernels x targets x option sets")
    ):
        return
    for name, child in written.items():
        specs = _read_specs(name, child, sweeps.get(name))
        options = read_own_options(child.child("options"), option_sets)
        if child.check(names.identifier, name):
            yield child, KernelGroup(name, specs, options, is_sweep=name in sweeps)


def _read_specs(name: str, entry: Entry, sweep: Sweep | None) -> dict[str, Spec]:
    if not entry.is_mapping:
        entry.complain(expected("a mapping", entry.node.value, f"write it like {_EXAMPLE}"))
        return {}
    named = entry.child("op").parse(partial(_parse_op, entry))
    # If the op is wrong, guess it, so that the other keys are still checked.
    model = named or OPS[_likeliest_op(entry, OPS)]
    others = ["options", "sweep"] if can_sweep(model) else ["options"]
    known = entry.known([*model.model_fields, *others], _EXAMPLE, _HINTS)
    fields = {key: field for key, field in known.items() if key not in ("op", *others)}
    if not named:
        entry.validate(model, fields, is_guess=True)
        return {}
    if sweep and can_sweep(model):
        return _expand(name, entry, model, fields, sweep)
    if (spec := entry.validate(model, fields)) is None:
        return {}
    for mistake in spec.mistakes():
        entry.complain(mistake)
    return {name: spec}


def _parse_op(kernel: Entry, op: object) -> type[Spec]:
    if isinstance(op, str) and op.lower() in OPS:
        return OPS[op.lower()]
    close = closest(str(op), OPS, count=len(OPS))
    word = _likeliest_op(kernel, close) if close else str(op)
    raise expected(" or ".join(OPS), op, suggest(word, OPS))


def _likeliest_op(kernel: Entry, ops: Collection[str]) -> str:
    """The op that has the most of the kernel's keys. Of equals, the first in OPS wins."""
    keys = set(kernel.mapping(_EXAMPLE))
    if "sweep" in keys:
        keys.update(SWEPT_KEYS)
    return max((op for op in OPS if op in ops), key=lambda op: len(keys & {*OPS[op].model_fields}))


def _expand(
    name: str, entry: Entry, model: type[Spec], fields: Mapping[str, Entry], sweep: Sweep
) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    # A key may be wrong for a thousand shapes, so only its first mistake is reported.
    first_mistakes: dict[str | None, Mistake] = {}
    for item, shape in sweep.shapes():
        given = {**fields, **shape}
        if (spec := item.validate(model, given)) is None:
            continue
        if spec.runtime_key in SWEPT_KEYS:
            message = "expected a number: a sweep's kernels are named and found by their shape"
            given[spec.runtime_key].complain(Mistake(message, "give this kernel its own entry"))
            continue
        size = "x".join(map(str, spec.shape_key))
        if f"{name}_{size}" in specs:
            message = f"expected each shape once, found {size} again"
            first_mistakes.setdefault("sweep", Mistake(message, "remove the repeat", "sweep"))
        specs[f"{name}_{size}"] = spec
        for mistake in spec.mistakes():
            placed = Mistake(f"for {size}, {mistake}", mistake.suggestion, mistake.key)
            first_mistakes.setdefault(mistake.key, placed)
    for mistake in first_mistakes.values():
        entry.complain(mistake)
    return specs
