"""`release.json`, and the checksums that follow from it."""

from typing import Literal

from pydantic import Field

from orchestrator.manifest import Record, Verification

INDEX_FILE = "release.json"
CHECKSUM_FILE = "SHA256SUMS"
UNIVERSAL_TARGET = "universal-macos"
"""It stands for the target in a universal library's id, and so in its archive's name."""


class Archived(Record):
    """What the index says of every archive."""

    id: str
    version: str
    archive: str
    sha256: str
    verification: Verification

    @property
    def release(self) -> tuple[str, str]:
        """The recipe and its version, whose archives are replaced together."""
        return self.id.partition("/")[0], self.version


class IndexEntry(Archived):
    tools: dict[str, str]
    """The versions of the tools that made the build, which may differ from the packager's."""


class UniversalEntry(Archived):
    slices: list[str]
    """The ids of the builds whose libraries it holds."""


class Index(Record):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    packaged_by: str
    builds: list[IndexEntry]
    universal: list[UniversalEntry] = Field(default_factory=list)

    @property
    def archives(self) -> list[Archived]:
        return [*self.builds, *self.universal]

    def dump(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()

    def checksums(self) -> bytes:
        return "".join(f"{each.sha256}  {each.archive}\n" for each in self.archives).encode()
