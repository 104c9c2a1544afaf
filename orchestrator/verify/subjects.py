"""All that a build's manifest says can be called."""

import re
from collections.abc import Iterable, Mapping
from functools import partial

from orchestrator.errors import BuildError
from orchestrator.kernels.spec import Spec, load_spec
from orchestrator.manifest import KernelRecord, Manifest
from orchestrator.program.stored import load_reference
from orchestrator.verify.kernel_trials import kernel_symbols, kernel_trials
from orchestrator.verify.lookup_trials import lookup_trials
from orchestrator.verify.program_trials import program_subject
from orchestrator.verify.trial import Subject


def list_subjects(
    manifest: Manifest, files: Mapping[str, bytes], pointer_bytes: int
) -> tuple[list[str], list[Subject]]:
    """The symbols of the functions, in the order in which calls number them, and the subjects."""
    kernels = {kernel.name: (kernel, _spec(kernel)) for kernel in manifest.kernels}
    symbols = [name for k, spec in kernels.values() for name in kernel_symbols(k.symbol, spec)]
    symbols += [lookup.symbol for lookup in manifest.lookups]
    symbols += [program.symbol for program in manifest.programs]
    require_identifiers(symbols)
    functions = {symbol: index for index, symbol in enumerate(symbols)}

    subjects = [
        Subject(kernel.symbol, partial(kernel_trials, kernel, spec, functions))
        for kernel, spec in kernels.values()
    ]
    for lookup in manifest.lookups:
        if unknown := set(lookup.kernels) - kernels.keys():
            raise BuildError(f"the manifest's {lookup.symbol} finds no kernel {min(unknown)!r}")
        members = (kernels[name] for name in lookup.kernels)
        by_shape = {spec.shape_key: functions[kernel.symbol] for kernel, spec in members}
        trials = partial(lookup_trials, functions[lookup.symbol], by_shape, pointer_bytes)
        subjects.append(Subject(lookup.symbol, trials))
    for program in manifest.programs:
        graph = load_reference(program.name, files)
        subjects.append(program_subject(program, graph, functions[program.symbol]))
    return symbols, subjects


def require_identifiers(symbols: Iterable[str]) -> None:
    """They become part of the driver's source."""
    for symbol in symbols:
        if not re.fullmatch(r"[A-Za-z_]\w*", symbol, re.ASCII):
            raise BuildError(f"the manifest's symbol {symbol!r} is not a C identifier")


def _spec(kernel: KernelRecord) -> Spec:
    try:
        spec = load_spec(kernel.spec)
    except (KeyError, TypeError, ValueError):
        pass
    else:
        if not any(spec.mistakes()):
            return spec
    raise BuildError(f"the manifest's spec of {kernel.symbol} is not one that this orch knows")
