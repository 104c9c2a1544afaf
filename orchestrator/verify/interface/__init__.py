"""Holds the shipped headers and metadata to the manifest, by which the trials call the code.

Nothing here uses the templates that wrote them: a compiler reads the headers as a user's would.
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
    """What a compiler alone cannot tell."""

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
