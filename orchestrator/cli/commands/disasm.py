"""`orch disasm`"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.one_build import only_build, some
from orchestrator.errors import BuildError, UsageError

if TYPE_CHECKING:
    from orchestrator.binary.inspect import Inspector
    from orchestrator.manifest import Manifest, TargetRecord


def disasm(
    root: Annotated[
        Path,
        typer.Argument(metavar="BUILD_DIR", help="A folder like build/demo/x86_64-avx2/speed."),
    ],
    kernel: Annotated[
        str | None,
        typer.Argument(metavar="KERNEL", help="A kernel, sweep, program or symbol; default: all."),
    ] = None,
) -> None:
    """Show a build's code, with loops and spills marked."""
    from orchestrator import manifest
    from orchestrator.binary.listing import annotate
    from orchestrator.report.disassembly import print_function
    from orchestrator.target.variants import variant_symbol

    folder = only_build(root)
    build = manifest.read(folder)
    inspector = _open_object(folder, build)
    symbols = [function.symbols[0] for function in inspector.file.functions]
    if kernel is not None:
        named = _sweep(kernel, build) or [_symbol(kernel, build, inspector.functions)]
        named = [symbol for symbol in named if symbol in inspector.functions]
        symbols = [
            each for symbol in named for each in (symbol, *_behind(symbol, build, inspector))
        ]
    served = {
        symbol: steps
        for each in build.by_variant()
        for program in each.programs
        for symbol, steps in program.steps_by_function.items()
    }
    records = {record.symbol: record for record in build.kernels if not build.variants}
    targets: dict[str, TargetRecord] = {}
    for variant in build.variants:
        records |= {variant_symbol(k.symbol, variant.name): k for k in variant.kernels}
        targets[variant_symbol("", variant.name)[1:]] = variant
    for symbol in symbols:
        function = inspector.functions[symbol]
        print_function(
            list(dict.fromkeys([symbol, *function.symbols])),
            records.get(symbol),
            list(dict.fromkeys(step for each in function.symbols for step in served.get(each, ()))),
            targets.get(_variant_part(symbol), build.target),
            inspector.facts(function),
            annotate(inspector.analyse(function)),
        )


def _sweep(name: str, build: "Manifest") -> list[str]:
    """The symbols of its kernels, if `name` is a sweep's."""
    from orchestrator.names import sweep_name

    symbols = {kernel.name: kernel.symbol for kernel in build.kernels}
    for lookup in build.lookups:
        sweep = sweep_name(build.recipe_name, lookup.symbol)
        if name in (sweep, f"{build.recipe_name}_{sweep}"):
            return [symbols[kernel] for kernel in lookup.kernels]
    return []


def _behind(symbol: str, build: "Manifest", inspector: "Inspector") -> Iterator[str]:
    """Each variant's code for a public function, and the functions that it calls."""
    from orchestrator.names import PACK_B_SUFFIX
    from orchestrator.target.variants import variant_symbol

    stems = {entry: each.symbol for each in build.programs for entry in each.entries}
    stems |= {each.symbol: each.symbol for each in build.kernels}
    stem = stems.get(symbol) or symbol.removesuffix(PACK_B_SUFFIX)
    bodies = [variant_symbol(stem, each.name) + symbol[len(stem) :] for each in build.variants]
    for body in filter(inspector.functions.__contains__, bodies or [symbol]):
        if body != symbol:
            yield body
        if symbol in stems:
            yield from (each.symbols[0] for each in inspector.file.reached_from(body)[1:])


def _variant_part(symbol: str) -> str:
    """Of `demo_mm.x86_64_avx2_pack_b` or `demo_net.x86_64_avx2.gemm0`."""
    from orchestrator.names import PACK_B_SUFFIX

    return symbol.partition(".")[2].partition(".")[0].removesuffix(PACK_B_SUFFIX)


def _open_object(folder: Path, build: "Manifest") -> "Inspector":
    from orchestrator.binary.inspect import Inspector
    from orchestrator.fields import Mistake
    from orchestrator.manifest import changed_files
    from orchestrator.report.console import print_warning

    if build.error and build.object_file not in build.files:
        raise BuildError(f"{build.id} has no object: {build.error}")
    path = folder / build.object_file
    try:
        inspector = Inspector(
            path.read_bytes(),
            build.target.triple,
            build.target.vector_register_bytes,
            build.variants,
        )
    except (BuildError, Mistake) as error:
        raise UsageError(f"{path}: {error}; `orch build` writes a new one") from None
    if build.object_file in changed_files(folder, build):
        print_warning(f"{path} has changed since the build; this is its code as it is now")
    return inspector


def _symbol(wanted: str, build: "Manifest", symbols: Collection[str]) -> str:
    from difflib import get_close_matches

    names = {symbol.removeprefix(f"{build.recipe_name}_"): symbol for symbol in symbols}
    if (symbol := names.get(wanted, wanted)) in symbols:
        return symbol
    spellings = {name.lower(): name for name in (*symbols, *names)}
    close = get_close_matches(wanted.lower(), spellings, n=1)
    hint = f"did you mean '{spellings[close[0]]}'?" if close else f"it has {some([*names], ', ')}"
    kind = "kernel or program" if build.programs else "kernel"
    raise UsageError(f"{build.id} has no {kind} {wanted!r}; {hint}")
