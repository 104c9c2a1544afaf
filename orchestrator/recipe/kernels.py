"""A recipe's `kernels`, with sweeps expanded."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from orchestrator import names
from orchestrator.fields import Mistake, closest, expected, suggest
from orchestrator.kernels.spec import OPS, Spec
from orchestrator.options import XLA_SPELLINGS, Options
from orchestrator.recipe.model import KernelGroup
from orchestrator.recipe.option_sets import read_own_options
from orchestrator.recipe.sweep import SWEPT_KEYS, Sweep
from orchestrator.source.entry import Entry

MAX_KERNELS = 10_000
MAX_BUILT_KERNELS = 250_000
_EXAMPLE = "{op: gemm, m: 4, n: 4, k: 4}"
_HINTS = {
    **dict.fromkeys([*Options.model_fields, *XLA_SPELLINGS], "put it under options:"),
    "bias": "a gemv adds a vector with addend: true",
    "addend": "a gemm adds a vector with bias: true, and the old c with beta: 1",
}


def can_sweep(model: type[Spec]) -> bool:
    return all(key in model.model_fields for key in SWEPT_KEYS)


def read_kernels(
    entry: Entry, option_sets: Mapping[str, Options], builds: int
) -> Iterator[tuple[Entry, KernelGroup]]:
    """Every entry with a valid name, even if nothing else of it is: names may collide too."""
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
    # After a mistake, the op that fits best, so that the other keys are still checked.
    model = named or OPS[_likeliest(entry, OPS)]
    others = ["options", *["sweep"] * can_sweep(model)]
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
    word = _likeliest(kernel, close) if close else str(op)
    raise expected(" or ".join(OPS), op, suggest(word, OPS))


def _likeliest(kernel: Entry, ops: Collection[str]) -> str:
    """The first op that knows the most of the kernel's keys."""
    keys = set(kernel.mapping(_EXAMPLE))
    if "sweep" in keys:
        keys.update(SWEPT_KEYS)
    return max((op for op in OPS if op in ops), key=lambda op: len(keys & {*OPS[op].model_fields}))


def _expand(
    name: str, entry: Entry, model: type[Spec], fields: Mapping[str, Entry], sweep: Sweep
) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    # One wrong key may be wrong for a thousand shapes. The first of them says it all.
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
