"""A build's record, `manifest.json`: all that later commands know about the build."""

from orchestrator.manifest.files import (
    FILE_NAME,
    changed_files,
    digest,
    dump,
    dump_builds,
    find_builds,
    read,
)
from orchestrator.manifest.schema import (
    REFERENCE_FOLDER,
    UNVERIFIED,
    CounterRecord,
    KernelRecord,
    LookupRecord,
    Manifest,
    PortRecord,
    ProgramRecord,
    Record,
    Status,
    TargetRecord,
    VariantRecord,
    Verification,
)

__all__ = [
    "FILE_NAME",
    "REFERENCE_FOLDER",
    "UNVERIFIED",
    "CounterRecord",
    "KernelRecord",
    "LookupRecord",
    "Manifest",
    "PortRecord",
    "ProgramRecord",
    "Record",
    "Status",
    "TargetRecord",
    "VariantRecord",
    "Verification",
    "changed_files",
    "digest",
    "dump",
    "dump_builds",
    "find_builds",
    "read",
]
