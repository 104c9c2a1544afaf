"""Compiles one build, measures its object, and writes its files."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator import manifest, toolchain
from orchestrator.binary.inspect import FunctionFacts, ObjectFacts, inspect_object
from orchestrator.bindings.header import render_header
from orchestrator.codegen.compile import Compiled, compile_plans
from orchestrator.kernels.plan import Plan
from orchestrator.kernels.spec import Kernel, dump_spec
from orchestrator.manifest import KernelRecord, LookupRecord, Manifest
from orchestrator.pipeline.fitting import plan_all, refit
from orchestrator.pipeline.records import UNVERIFIED, blank_manifest
from orchestrator.recipe.build import Build

# ARM's run-time ABI names these; LLVM calls them only where the CPU lacks the instruction.
_SOFT_FLOAT_HELPER = re.compile(r"__aeabi_[df](add|r?sub|mul|div|cmp[a-z]+)")


def make_build(build: Build, folder: Path) -> Manifest:
    """Fills `folder` with a build that nothing has run yet."""
    plans = plan_all(build.kernels, build.target)
    compiled, facts = _compile(build, plans)
    if better := refit(build.kernels, plans, facts, build.target):
        compiled, facts = _compile(build, plans | better)
    blank = blank_manifest(build)
    names = _write_files(build, compiled, blank, folder)
    made = blank.model_copy(
        update={
            "code_size_bytes": facts.code_size_bytes,
            "constant_bytes": facts.constant_bytes,
            "undefined_symbols": list(facts.undefined_symbols),
            "files": {name: manifest.digest(folder / name) for name in sorted(names)},
            "kernels": [
                _record(kernel, compiled.plans[kernel.symbol], facts.functions[kernel.symbol])
                for kernel in build.kernels
            ],
            "lookups": [
                LookupRecord(symbol=each.symbol, kernels=[kernel.name for kernel in each.kernels])
                for each in build.lookups
            ],
        }
    )
    if broken := list(_broken_promises(build, facts)):
        made = made.failed(broken[0] + (f" (and {len(broken) - 1} more)" if broken[1:] else ""))
    (folder / manifest.FILE_NAME).write_bytes(manifest.dump(made).encode())
    return made


def _compile(build: Build, plans: dict[str, Plan]) -> tuple[Compiled, ObjectFacts]:
    compiled = compile_plans(plans, build.lookups, build.target)
    return compiled, inspect_object(compiled.object_code, build.target.architecture)


def _write_files(build: Build, compiled: Compiled, named: Manifest, folder: Path) -> list[str]:
    header = render_header(build.recipe_name, build.version, build.kernels, build.lookups)
    contents = {
        named.object_file: compiled.object_code,
        f"{build.recipe_name}.h": header.encode(),
        f"{build.recipe_name}.ll": compiled.ir.encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    # D leaves out times and owners. The format would otherwise follow the host.
    toolchain.run(
        "ar", "--format=gnu", "rcsD", named.library_file, named.object_file, folder=folder
    )
    return [*contents, named.library_file]


def _record(kernel: Kernel, plan: Plan, facts: FunctionFacts) -> KernelRecord:
    return KernelRecord(
        name=kernel.name,
        symbol=kernel.symbol,
        spec=dump_spec(kernel.spec),
        options=kernel.options.given(),
        cache_key=plan.cache_key,
        strategy=plan.strategy,
        tile=plan.tile,
        code_size_bytes=facts.code_size_bytes,
        required_alignment=kernel.spec.dtype.size,
        preferred_alignment=plan.preferred_alignment,
        vector_registers_used=facts.vector_registers_used,
        spills=facts.spills,
        inner_loop_spills=facts.inner_loop_spills,
        stack_bytes=facts.stack_bytes,
        undecoded_bytes=facts.undecoded_bytes,
        verification=UNVERIFIED,
    )


def _broken_promises(build: Build, facts: ObjectFacts) -> Iterator[str]:
    for kernel in build.kernels:
        used, limit = facts.functions[kernel.symbol].stack_bytes, kernel.options.max_stack_bytes
        if limit is None:
            limit = build.target.facts.default_stack_bytes
        if used > limit:
            yield (
                f"kernel {kernel.name} uses {used} bytes of stack, but max_stack_bytes is {limit}; "
                "raise it, or choose a smaller tile"
            )
    for symbol in facts.undefined_symbols:
        if not _SOFT_FLOAT_HELPER.fullmatch(symbol):
            yield f"the object depends on {symbol}, which {build.target.name} should not need"
