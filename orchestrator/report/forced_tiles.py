"""Warns where a recipe's tile options spill, or do not give the tile that they name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from orchestrator.manifest import KernelRecord, Manifest, TargetRecord
from orchestrator.options import MOST_REGISTERS, Options, TileShape, TileSize
from orchestrator.report.cells import Function
from orchestrator.report.console import counted, print_warning

_FEWEST_LANES = 4
"""From this size on, the N of M:K:N may have been meant as columns, so the advice says so."""


class _Finding(NamedTuple):
    setting: str
    problem: str
    example: str
    advice: str
    spills: int = 0


def warn_of_tiles(manifests: Sequence[Manifest]) -> None:
    for warning in tile_warnings(manifests):
        print_warning(warning)


def tile_warnings(manifests: Sequence[Manifest]) -> Iterator[str]:
    """One warning for each setting and problem. It names the function that spills most."""
    alike = defaultdict(list)
    for build in (part for each in manifests for part in each.by_variant()):
        for function in build.functions:
            for found in _findings(function, build):
                alike[found.setting, found.problem].append(found)
    for findings in alike.values():
        setting, problem, example, advice, _ = max(findings, key=lambda each: each.spills)
        others = f" (and {len(findings) - 1} more)" if findings[1:] else ""
        yield f"{setting} {problem}: {example}{others}.\n{advice}"


def _findings(function: Function, build: Manifest) -> Iterator[_Finding]:
    options, place = _options(function), f"{function.name} in {build.id}"
    tile = options.gemm_tile_size
    if isinstance(function, KernelRecord):
        op = function.spec["op"]
        if tile and op != "gemm":
            # A tile from the option set is no mistake if a gemm or a program there can use it.
            is_own = function.options["gemm_tile_size"] != build.options.get("gemm_tile_size")
            if is_own or not (build.programs or any(k.spec["op"] == "gemm" for k in build.kernels)):
                advice = "  A gemv takes gemv_tiling_factor, and a reduce has no tile option."
                yield _Finding(
                    f"gemm_tile_size {tile}", "has no effect", f"{place} is a {op}", advice
                )
            tile = None
        if op == "reduce":
            return
        if isinstance(tile, TileShape) and not tile.matches(function.tile):
            advice = "  A tile is cut down to the product's m, n and k, and to the limits on tiles."
            example = f"{place} has {function.tile}"
            yield _Finding(f"gemm_tile_size {tile}", "is too large", example, advice)
    factors = options.model_dump(include={"gemv_tiling_factor", "k_tiling_factor"})
    if isinstance(function, KernelRecord) and not _has_vector(function):
        del factors["gemv_tiling_factor"]
    given = {"gemm_tile_size": tile} if tile else factors
    setting = " with ".join(f"{key} {value}" for key, value in given.items() if value)
    if setting and function.spills and _is_out_of_registers(function, build.target):
        example = f"{place} has {counted(function.spills, 'spill')}"
        advice = "\n".join(f"  {line}" for line in _spill_advice(function, tile, build.target))
        yield _Finding(setting, "does not fit the registers", example, advice, function.spills)


def _options(function: Function) -> Options:
    """The defaults if the manifest has options that this orch does not know."""
    try:
        return Options.model_validate(function.options)
    except ValueError:
        return Options.model_validate({})


def _has_vector(kernel: KernelRecord) -> bool:
    return kernel.spec["op"] == "gemv" or 1 in (kernel.spec.get("m"), kernel.spec.get("n"))


def _is_out_of_registers(function: Function, target: TargetRecord) -> bool:
    """Whether the spills are the tile's fault, and not just of pointers or counters."""
    available = target.vector_register_count
    if _accumulators(function) > (available or MOST_REGISTERS):
        return True
    is_full = bool(available) and function.vector_registers_used == available
    return is_full and bool(function.inner_loop_spills)


def _accumulators(function: Function) -> int:
    """The vector registers that a GEBP kernel's sums take, or 0 for any other function."""
    if not isinstance(function, KernelRecord) or function.strategy != "gebp":
        return 0
    shape = TileShape.parse(function.tile)
    lanes = function.preferred_alignment // (8 if function.spec.get("dtype") == "f64" else 4)
    return shape.rows * ceil(shape.columns / lanes) if shape and lanes else 0


def _spill_advice(
    function: Function, tile: TileSize | TileShape | None, target: TargetRecord
) -> Iterator[str]:
    if isinstance(function, KernelRecord) and (needed := _accumulators(function)):
        available = f", of {target.vector_register_count}" if target.vector_register_count else ""
        yield f"The sums alone of its tile, {function.tile}, take {needed} registers{available}."
    if isinstance(tile, TileSize) and tile.vectors >= _FEWEST_LANES:
        instead = f"For {tile.vectors} columns, write {tile.in_columns}"
        yield f"In M:K:N, N counts whole vectors. {instead}."
    yield "Make it smaller, or leave it out: `orch explain` then lists tiles that fit."
