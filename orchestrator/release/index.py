"""`release.json`, and the checksums that follow from it."""

from typing import Literal

from pydantic import Field

from orchestrator.manifest import Record, Verification

INDEX_FILE = "release.json"
CHECKSUM_FILE = "SHA256SUMS"


class IndexEntry(Record):
    id: str
    version: str
    archive: str
    sha256: str
    verification: Verification
    tools: dict[str, str]
    """The versions of the tools that made the build, which may differ from the packager's."""

    @property
    def release(self) -> tuple[str, str]:
        """The recipe and its version, whose archives are replaced together."""
        return self.id.partition("/")[0], self.version


class Index(Record):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    packaged_by: str
    builds: list[IndexEntry]

    def dump(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()

    def checksums(self) -> bytes:
        return "".join(f"{each.sha256}  {each.archive}\n" for each in self.builds).encode()
