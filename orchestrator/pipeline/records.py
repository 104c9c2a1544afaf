"""A build's manifest before anything is compiled."""

from orchestrator.dtypes import DType
from orchestrator.manifest import Manifest, Status, TargetRecord, Verification
from orchestrator.recipe.build import Build

UNVERIFIED = Verification(status=Status.NOT_RUN, reason="not verified yet; run `orch verify`")


def blank_manifest(build: Build) -> Manifest:
    target = build.target
    return Manifest(
        id=build.id,
        version=build.version,
        options=build.options.given(),
        target=TargetRecord(
            name=target.name,
            triple=target.triple,
            cpu=target.cpu,
            features=list(target.features),
            abi=target.abi,
            vector_register_bytes=target.facts.register_bytes,
            vector_register_count=target.facts.register_count
            if target.facts.names_registers
            else None,
            lanes={dtype.value: target.facts.lanes(dtype) for dtype in DType},
        ),
        code_size_bytes=0,
        constant_bytes=0,
        undefined_symbols=[],
        files={},
        kernels=[],
        recipe_builds=list(build.recipe_builds),
        verification=UNVERIFIED,
    )
