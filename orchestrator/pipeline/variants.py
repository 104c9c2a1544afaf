"""The records of a build with variants: each variant's own, and the worst of them."""

from collections.abc import Container, Sequence
from typing import Any, TypeVar

from orchestrator.binary.inspect import ObjectFacts
from orchestrator.codegen.compile import Compiled
from orchestrator.codegen.dispatch.entry import first_call_symbol
from orchestrator.manifest import UNVERIFIED, KernelRecord, ProgramRecord, VariantRecord
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.pipeline.metrics import Functions, function_records
from orchestrator.pipeline.records import target_record
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target
from orchestrator.target.variants import variant_symbol

_Record = TypeVar("_Record", KernelRecord, ProgramRecord)

_SUMS = ("code_size_bytes", "undecoded_bytes")
_MAXIMA = (
    *("vector_registers_used", "spills", "inner_loop_spills", "stack_bytes"),
    *("preferred_alignment", "passes", "tuned"),
)


def variant_records(
    build: Build, compiled: Compiled, facts: ObjectFacts, tuned: Container[str]
) -> list[VariantRecord]:
    return [_variant_record(build, each, compiled, facts, tuned) for each in build.target.variants]


def combine_variants(
    build: Build, variants: Sequence[VariantRecord], compiled: Compiled, facts: ObjectFacts
) -> Functions:
    kernels = [_combined(same) for same in zip(*(v.kernels for v in variants), strict=True)]
    programs = []
    for program, *same in zip(build.programs, *(v.programs for v in variants), strict=True):
        each = (compiled.programs[variant_symbol(program.symbol, v.name)] for v in variants)
        weights = {symbol: size for one in each for symbol, size in one.data_sizes.items()}
        # A first call leads to the CPU detection and to every variant.
        firsts = list(map(first_call_symbol, same[0].entries))
        entry_bytes = sum(facts.functions[each].code_size_bytes for each in same[0].entries)
        literal_bytes = facts.file.constant_bytes_of(facts.file.reached_from(*firsts))
        kept = {
            "code_size_bytes": entry_bytes + facts.with_callees(*firsts).code_size_bytes,
            "constant_bytes": literal_bytes + sum(weights.values()),
            "tuned_functions": sorted({name for one in same for name in one.tuned_functions}),
        }
        programs.append(_combined(same, **kept))
    return Functions(kernels, programs)


def stack_with_first_call(public_symbol: str, variant_bytes: int, facts: ObjectFacts) -> int:
    """CPU detection needs some stack, and gives it back before the variant's code starts."""
    return max(variant_bytes, facts.functions[first_call_symbol(public_symbol)].stack_bytes)


def _variant_record(
    build: Build, variant: Target, compiled: Compiled, facts: ObjectFacts, tuned: Container[str]
) -> VariantRecord:
    own = build.for_variant(variant)
    kernels, programs = function_records(build, own, compiled, facts, tuned)
    symbols = [each.symbol + end for each in own.programs for end in each.entry_suffixes]
    symbols += [kernel.symbol + end for kernel in own.kernels for end in ("", PACK_B_SUFFIX)]
    code = {f for s in symbols if s in facts.functions for f in facts.file.reached_from(s)}
    return VariantRecord(
        **dict(target_record(variant)),
        code_size_bytes=sum(facts.functions[each.symbols[0]].code_size_bytes for each in code),
        kernels=[_with_first_call(each, facts) for each in kernels],
        programs=[_with_first_call(each, facts) for each in programs],
        verification=UNVERIFIED,
    )


def _with_first_call(record: _Record, facts: ObjectFacts) -> _Record:
    stack_bytes = stack_with_first_call(record.symbol, record.stack_bytes, facts)
    return record.model_copy(update={"stack_bytes": stack_bytes})


def _combined(records: Sequence[_Record], **known: Any) -> _Record:
    """Sizes add up, and of other metrics the largest holds. The plan is the best variant's."""
    best = records[0]
    metrics = {
        key: combine(getattr(each, key) for each in records)
        for keys, combine in ((_SUMS, sum), (_MAXIMA, max))
        for key in keys
        if hasattr(best, key)
    }
    return best.model_copy(update=metrics | known)
