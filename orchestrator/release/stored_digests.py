"""The recipe digests of a stored build, including one made by orch 0.1.0.

That version wrote no digests into its manifests. They are computed from a `Build` that is
reconstructed from the folder, which records every key that recipes had then.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from pydantic import ValidationError

from orchestrator.errors import UsageError
from orchestrator.kernels.spec import Kernel, Lookup, load_spec
from orchestrator.manifest import FILE_NAME, Manifest, ProgramRecord
from orchestrator.names import Headers
from orchestrator.options import Options
from orchestrator.pipeline.digests import recipe_digests
from orchestrator.program.model import Program
from orchestrator.program.stored import load_reference, reference_files
from orchestrator.recipe.build import Build
from orchestrator.release.contents import StoredBuild
from orchestrator.target.model import Target


def digests_of(stored: StoredBuild) -> Mapping[str, str]:
    try:
        return stored.manifest.recipe_digests or recipe_digests(_reconstruct_build(stored))
    except ValidationError:
        path = stored.folder / FILE_NAME
        raise UsageError(f"{path} has options that are not valid; build it again") from None


def _reconstruct_build(stored: StoredBuild) -> Build:
    made, folder = stored.manifest, stored.folder
    kernels = {
        k.name: Kernel(k.name, k.symbol, load_spec(k.spec), Options.model_validate(k.options))
        for k in made.kernels
    }
    return Build(
        recipe_name=made.recipe_name,
        version=made.version,
        target=cast(Target, made.target),  # No digest depends on it.
        option_set=made.option_set,
        options=Options.model_validate(made.options),
        kernels=tuple(kernels.values()),
        lookups=tuple(
            Lookup(each.symbol, tuple(kernels[name] for name in each.kernels))
            for each in made.lookups
        ),
        programs=tuple(_reconstruct_program(each, made, folder) for each in made.programs),
    )


def _reconstruct_program(record: ProgramRecord, made: Manifest, folder: Path) -> Program:
    files = [name for name in reference_files(record.name).all if name in made.files]
    graph = load_reference(record.name, {name: (folder / name).read_bytes() for name in files})
    # The manifest does not record two of the `gen_` keys, but the C++ class shows them.
    header = (folder / Headers.of(made.recipe_name).cpp).read_text("utf-8", "replace")
    class_text = header.partition(f"\n// The program {record.name}: ")[2].partition("\n};")[0]
    return Program(
        name=record.name,
        symbol=record.symbol,
        graph=graph,
        options=Options.model_validate(record.options),
        cpp_class=record.cpp_class,
        gen_name_to_index="HasNameIndices() { return true; }" in class_text,
        gen_program_shape=f"&::{record.symbol}_program_shape;" in class_text,
        gen_hlo_profile_printer_data=record.counters is not None,
    )
