"""Cache keys: hashes of Python values, and of orch's own files.

A value's fields are found by reflection, so a new field cannot be left out of a key by mistake.
"""

import dataclasses
import functools
import hashlib
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from orchestrator import resources


def fingerprint(*values: object) -> str:
    digest = hashlib.sha256()
    for part in _parts(values):
        digest.update(part)
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[bytes | memoryview]:
    """Serialises a value with its type and an end mark, so that unequal values hash differently."""
    yield f"{type(value).__qualname__}(".encode()
    if value is None or isinstance(value, str | int | float | Enum | Path):
        yield ascii(value).encode()
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _parts(each)
    elif isinstance(value, Mapping):
        yield from _parts(list(value.items()))
    elif isinstance(value, set | frozenset):
        yield "".join(sorted(map(fingerprint, value))).encode()
    elif isinstance(value, BaseModel):
        fields = [getattr(value, name) for name in type(value).model_fields]
        yield from _parts((fields, value.model_fields_set))
    elif dataclasses.is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    else:
        # Bytes or an array. Any other type raises a TypeError, so nothing goes unhashed.
        view = memoryview(value)
        yield f"{view.format}{view.shape}".encode()
        yield view if view.c_contiguous else view.tobytes()
    yield b")"


@functools.cache
def orch_fingerprint() -> str:
    """Hashes orch's modules, templates, driver and catalog, and the version of Python."""
    contents = [
        (file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in resources.own_files()
    ]
    return fingerprint(contents, sys.version_info[:2])


@functools.cache
def installed_packages() -> list[str]:
    """Names such as `numpy-2.1.0.dist-info`. Asking importlib for each version is far slower."""
    return sorted(info.name for folder in sys.path for info in Path(folder).glob("*.dist-info"))
