"""Reads arrays from untrusted .npy files. Nothing is ever unpickled."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.reference.kernels import Array

_SAVE = "write one array of numbers with numpy.save"
_OTHER_FORMATS = {b"PK": "a zip archive, such as .npz and PyTorch's files"}
_NEVER_READ = {
    b"\x80": "a pickle, which orch never loads",
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_column_major: bool
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class ArrayFile:
    """A .npy file with a valid header, and with as much data as the header says."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_column_major: bool
    offset: int

    def read(self) -> Array:
        flat = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.offset)
        return flat.reshape(self.shape, order="F" if self.is_column_major else "C")


def open_array(path: Path) -> ArrayFile:
    """Reads only the header. Raises a Mistake."""
    try:
        if path.exists() and not path.is_file():
            raise Mistake(f"expected a .npy file, but {path} is no file", _SAVE)
        with path.open("rb") as file:
            found = _open(path, file)
        present = path.stat().st_size - found.offset
    except OSError as error:
        message = f"expected a readable file at {path}: {error.strerror}"
        raise Mistake(message, "a path is relative to the recipe") from None
    if found.dtype.kind not in "fiub":
        what = "pickled objects, which orch never loads" if found.dtype.hasobject else found.dtype
        raise Mistake(f"expected real numbers in {path}, got {what}", _SAVE)
    if present != (needed := math.prod(found.shape) * found.dtype.itemsize):
        fault = "is truncated" if present < needed else "holds more than one array"
        raise Mistake(
            f"expected {needed} bytes for {found.dtype.name}{list(found.shape)}, "
            f"but {path} has {present}: it {fault}",
            "save or copy it again",
        )
    return found


def _open(path: Path, file: BinaryIO) -> ArrayFile:
    refuse_other_formats(file, f"a .npy file, but {path}", _OTHER_FORMATS, _SAVE)
    try:
        shape, is_column_major, dtype = read_header(file)
    except ValueError:
        message = f"expected a .npy file, but {path} is truncated, damaged or something else"
        raise Mistake(message, _SAVE) from None
    return ArrayFile(path, shape, dtype, is_column_major, file.tell())


def refuse_other_formats(
    file: IO[bytes], wanted: str, formats: Mapping[bytes, str], suggestion: str
) -> None:
    """Raises a Mistake if the file starts with the signature of another format.

    `formats` maps signatures to descriptions. `wanted` is the start of the message, such as "a .npy
    file, but PATH".
    """
    start = file.read(64)
    file.seek(0)
    for signature, what in {**formats, **_NEVER_READ}.items():
        if start.startswith(signature):
            raise Mistake(f"expected {wanted} is {what}", suggestion)


def read_header(file: IO[bytes]) -> NpyHeader:
    """Raises a ValueError if the header is damaged."""
    try:
        # numpy warns about files from Python 2, but reads them correctly.
        with warnings.catch_warnings(action="ignore"):
            if npy_format.read_magic(file) == (1, 0):
                return NpyHeader(*npy_format.read_array_header_1_0(file))
            return NpyHeader(*npy_format.read_array_header_2_0(file))
    except (TypeError, SyntaxError, TokenError) as error:
        raise ValueError(error) from None


def convert(array: Array, dtype: DType) -> Array:
    """Converts to `dtype`, row-major and in native byte order. Raises a Mistake on overflow, and
    if an integer type would lose anything."""
    if not dtype.is_float:
        with np.errstate(invalid="ignore"):
            converted = array.astype(dtype.numpy_name, order="C", copy=False)
        if (lost := converted != array).any():
            message = f"expected whole numbers that {dtype} can hold, got {array[lost][0]}"
            raise Mistake(message, "check the values, or their type")
        return converted
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(dtype.numpy_name, order="C", copy=False)
    except FloatingPointError:
        largest = np.abs(array[np.isfinite(array)]).max()
        message = f"expected numbers that {dtype} can hold, got one of size {largest}"
        raise Mistake(message, "scale them, or make the inputs f64") from None
