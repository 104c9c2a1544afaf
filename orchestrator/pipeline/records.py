"""A build's manifest before anything is compiled."""

from orchestrator.bindings.counts import count_macros
from orchestrator.dtypes import KERNEL_TYPES, DType
from orchestrator.manifest import CONTRACT, UNVERIFIED, Manifest, TargetRecord
from orchestrator.pipeline.digests import recipe_digests
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target


def target_record(target: Target) -> TargetRecord:
    facts = target.best_facts
    group = facts.register_group
    has_no_float_unit = not facts.register_bytes and DType.F32 in facts.emulated_types
    registers = 0 if has_no_float_unit else facts.register_count * group
    return TargetRecord(
        name=target.name,
        triple=target.triple,
        cpu=target.cpu,
        features=list(target.features),
        abi=target.abi,
        sve_vector_bits=target.sve_vector_bits,
        vector_register_bytes=target.vector_register_bytes,
        vector_register_count=registers if facts.names_registers else None,
        lanes={dtype.value: facts.lanes(dtype) // group for dtype in KERNEL_TYPES},
        core=facts.core.name,
        l1_cache_bytes=facts.caches.l1_bytes,
        l2_cache_bytes=facts.caches.l2_bytes,
    )


def blank_manifest(build: Build) -> Manifest:
    return Manifest(
        contract=CONTRACT,
        id=build.id,
        version=build.version,
        options=build.options.given(),
        target=target_record(build.target),
        code_size_bytes=0,
        constant_bytes=0,
        undefined_symbols=[],
        files={},
        kernels=[],
        count_macros=count_macros(build.kernels, build.programs),
        recipe_builds=list(build.recipe_builds),
        recipe_digests=recipe_digests(build),
        verification=UNVERIFIED,
    )
