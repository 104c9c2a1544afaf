"""Compiles one build, measures its object, and writes its files."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator import manifest
from orchestrator.binary.formats import read_object
from orchestrator.bindings.cmake import cmake_package
from orchestrator.bindings.fortran import render_fortran_module
from orchestrator.bindings.header import render_cpp_header, render_header, render_metadata
from orchestrator.bindings.interface import Interface
from orchestrator.codegen.compile import Compiled
from orchestrator.errors import BuildError
from orchestrator.manifest import LookupRecord, Manifest
from orchestrator.names import Headers
from orchestrator.options import Options
from orchestrator.pipeline.compile import KernelCache, compile_build
from orchestrator.pipeline.library import write_archive, write_metadata, write_weights
from orchestrator.pipeline.metrics import function_records, interface_of
from orchestrator.pipeline.records import blank_manifest
from orchestrator.pipeline.tools import tool_versions
from orchestrator.pipeline.variants import combine_variants, variant_records
from orchestrator.planner.constraints import stack_limit
from orchestrator.program.model import Program
from orchestrator.program.profile import clock_symbol
from orchestrator.program.stored import write_reference
from orchestrator.recipe.build import Build
from orchestrator.target.helpers import abi_helpers
from orchestrator.target.variants import variant_symbol

_TILE_OPTIONS = ("gemm_tile_size", "gemv_tiling_factor", "k_tiling_factor")


def make_build(build: Build, folder: Path, cache: KernelCache | None = None) -> Manifest:
    """Fills `folder` with a build that nothing has run yet."""
    compiled, facts, pinned = compile_build(build, cache)
    interfaces = [_interface(build, each, compiled) for each in build.programs]
    variants = variant_records(build, compiled, facts, pinned.plans)
    if variants:
        kernels, programs = combine_variants(build, variants, compiled, facts)
    else:
        kernels, programs = function_records(build, build, compiled, facts, pinned.plans)
    blank = blank_manifest(build)
    folder.mkdir(parents=True, exist_ok=True)
    names = [
        *_write_texts(build, compiled, interfaces, blank, folder),
        *_write_library(build, compiled, interfaces, blank, folder),
        *(name for p in build.programs for name in write_reference(p, folder)),
    ]
    constant_bytes = facts.constant_bytes + sum(each.size for each in compiled.data.values())
    if interfaces:
        metadata = (folder / blank.metadata_file).read_bytes()
        constant_bytes += read_object(metadata, build.target.triple).constant_bytes
    made = blank.model_copy(
        update={
            "code_size_bytes": facts.code_size_bytes,
            "constant_bytes": constant_bytes,
            "undefined_symbols": [s for s in facts.undefined_symbols if s not in compiled.data],
            "files": {name: manifest.digest(folder / name) for name in sorted(names)},
            "tools": tool_versions(build.programs),
            "kernels": kernels,
            "lookups": [
                LookupRecord(symbol=each.symbol, kernels=[kernel.name for kernel in each.kernels])
                for each in build.lookups
            ],
            "programs": programs,
            "variants": variants,
            "stale_plans": pinned.stale,
        }
    )
    if broken := list(_broken_promises(build, made)):
        made = made.failed(broken[0] + (f" (and {len(broken) - 1} more)" if broken[1:] else ""))
    (folder / manifest.FILE_NAME).write_bytes(manifest.dump(made).encode())
    return made


def _interface(build: Build, program: Program, compiled: Compiled) -> Interface:
    """One header serves all variants, so a caller's buffers must suit each of them."""
    symbols = [variant_symbol(program.symbol, each.name) for each in build.target.variants]
    first, *others = (
        interface_of(program, compiled.programs[symbol]) for symbol in symbols or [program.symbol]
    )
    if any(each != first for each in others):
        raise BuildError(
            f"the variants of program {program.name} differ in their memory or counters, which "
            "is a fault in orch; list each CPU as a target of its own"
        )
    return first


def _write_texts(
    build: Build, compiled: Compiled, interfaces: list[Interface], named: Manifest, folder: Path
) -> list[str]:
    name, headers = build.recipe_name, Headers.of(build.recipe_name)
    texts = {
        headers.c: render_header(name, build.version, build.kernels, build.lookups, interfaces),
        f"{name}.ll": compiled.ir,
        **cmake_package(named),
    }
    if interfaces:
        texts[headers.cpp] = render_cpp_header(name, interfaces)
    if build.fortran_module:
        texts[headers.fortran] = render_fortran_module(build, interfaces)
    for file, text in texts.items():
        (folder / file).write_bytes(text.encode())
    return list(texts)


def _write_library(
    build: Build, compiled: Compiled, interfaces: list[Interface], named: Manifest, folder: Path
) -> list[str]:
    """Each member also stays beside the library, for those who link objects."""
    members = [named.object_file]
    (folder / named.object_file).write_bytes(compiled.object_code)
    if interfaces:
        members += [named.weights_file, named.metadata_file]
        write_weights(compiled.data, build.target, folder / named.weights_file, build.visibility)
        source = render_metadata(build.recipe_name, interfaces)
        symbols = [symbol for each in interfaces for symbol in each.metadata_symbols]
        path = folder / named.metadata_file
        write_metadata(source, symbols, build.visibility, build.target, path)
    write_archive(members, build.target, folder / named.library_file)
    return [*members, named.library_file]


def _broken_promises(build: Build, made: Manifest) -> Iterator[str]:
    for noun, records in (("kernel", made.kernels), ("program", made.programs)):
        for each in records:
            limit = stack_limit(Options.model_validate(each.options), build.target.facts)
            if each.stack_bytes > limit:
                given = [key for key in _TILE_OPTIONS if each.options.get(key)]
                yield (
                    f"{noun} {each.name} uses {each.stack_bytes} bytes of stack, the least that "
                    f"the planner reached, but max_stack_bytes is {limit}; raise it"
                    + (f", or leave out {' and '.join(given)}" if given else "")
                )
    clocks = {clock_symbol(each.symbol) for each in made.programs if each.counters is not None}
    for symbol in made.undefined_symbols:
        if symbol not in clocks and symbol not in abi_helpers(build.target):
            yield f"the object depends on {symbol}, which {build.target.name} should not need"
