"""Checks the shipped headers and metadata against the manifest.

The trials call the code as the manifest describes it, but users go by the headers, so the two must
agree. A compiler reads the headers as a user's would; the templates that wrote them are not used.

Start at `check_headers`. declarations.py checks the C header at compile time. metadata.py and
classes.py prepare checks that have to run. headers.py calls the compiler for all three.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from orchestrator.errors import naming
from orchestrator.manifest import Manifest
from orchestrator.target.model import Target
from orchestrator.verify.interface.classes import ClassProbes
from orchestrator.verify.interface.declarations import check_declarations
from orchestrator.verify.interface.headers import Headers
from orchestrator.verify.interface.metadata import MetadataReader


class RunTimeChecks(NamedTuple):
    """The checks that need to run on the target."""

    metadata: MetadataReader | None = None
    classes: ClassProbes | None = None


def check_headers(files: Mapping[str, bytes], manifest: Manifest, target: Target) -> RunTimeChecks:
    """Raises a BuildError if the compiler finds a header wrong."""
    with TemporaryDirectory(prefix="orch-headers-") as name, naming(Path(name)):
        headers = Headers.unpack(files, manifest, target, Path(name))
        check_declarations(headers)
        if not manifest.programs:
            return RunTimeChecks()
        return RunTimeChecks(MetadataReader.of(headers), ClassProbes.of(headers))
