"""A build's record, `manifest.json`: all that later commands know about the build."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FILE_NAME = "manifest.json"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not_run"


class Verification(Record):
    status: Status
    runner: str | None = None
    reason: str | None = None


class TargetRecord(Record):
    name: str
    triple: str
    cpu: str
    features: list[str]
    abi: str | None = None
    vector_register_bytes: int
    vector_register_count: int
    lanes: dict[str, int]


class KernelRecord(Record):
    name: str
    symbol: str
    spec: dict[str, Any]
    options: dict[str, Any]
    """The option set's, with the kernel's own laid over them."""
    cache_key: str
    strategy: str
    tile: str
    code_size_bytes: int
    required_alignment: int
    preferred_alignment: int
    vector_registers_used: int
    spills: int
    inner_loop_spills: int
    stack_bytes: int
    undecoded_bytes: int
    verification: Verification


class LookupRecord(Record):
    """A sweep's function that finds a kernel by its shape."""

    symbol: str
    kernels: list[str]
    """The names of the kernels that it finds."""


class Manifest(Record):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str
    version: str
    options: dict[str, Any]
    target: TargetRecord
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: list[str]
    files: dict[str, str]
    """The SHA-256 of each file beside the manifest."""
    kernels: list[KernelRecord]
    lookups: list[LookupRecord] = []
    programs: list[dict[str, Any]] = []
    verification: Verification
