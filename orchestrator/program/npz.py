"""Reads and writes .npz files with samples of a program's tensors. The files are untrusted."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from numpy.lib import format as npy_format

from orchestrator.fields import Mistake, closest, expected
from orchestrator.program.graph import Tensor
from orchestrator.program.npy import NpyHeader, convert, read_header, refuse_other_formats
from orchestrator.reference.kernels import Array

MAX_BYTES = 1 << 30

_SAVE = "write it with numpy.savez, with one array of numbers for each input"
_OTHER_FORMATS = {b"\x93NUMPY": "a .npy file, whose one array has no name"}


class Archive:
    """An .npz file. Each array's header is checked before its data is read, and every problem is
    raised as a Mistake."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._as_mistakes():
            if path.exists() and not path.is_file():
                raise Mistake(f"expected an .npz file, but {path} is no file", _SAVE)
            with path.open("rb") as file:
                refuse_other_formats(file, f"an .npz file, but {path}", _OTHER_FORMATS, _SAVE)
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if name.endswith(".npy")]
        self.names = [member.removesuffix(".npy") for member in members]

    def header(self, name: str) -> NpyHeader:
        with self._member(name) as file:
            return read_header(file)

    def frames(self, name: str, tensor: Tensor, time_axis: int) -> int:
        """The frames in each sample of a stream's tensor. A missing array is left to be named when
        it is read."""
        if name not in self.names:
            return 1
        shape = self.header(name).shape
        if len(shape) != 1 + len(tensor.shape) or not shape[1 + time_axis]:
            sizes = ("frames" if axis == time_axis else n for axis, n in enumerate(tensor.shape))
            wanted = ", ".join(map(str, ["calls", *sizes]))
            message = (
                f"expected the shape [{wanted}] for {name!r} in {self._path}, got {list(shape)}"
            )
            raise Mistake(message, f"to play a whole signal in one call, save {name}[None]")
        return shape[1 + time_axis]

    def read_samples(self, tensors: Mapping[str, Tensor], most: int) -> dict[str, Array]:
        """Reads one array for each tensor. Its first axis counts the samples, and all arrays have
        the same number, from 1 to `most`."""
        counts = {name: self._count(name, tensor) for name, tensor in tensors.items()}
        (first, count), *others = counts.items()
        for name, other in others:
            if other != count:
                message = f"expected as many samples in each array of {self._path}"
                found = f"{first!r} has {count} and {name!r} has {other}"
                raise Mistake(f"{message}, but {found}", "the first axis counts the samples")
        if not 1 <= count <= most:
            raise expected(f"1 to {most} samples in {self._path}", count, "the first axis has them")
        if (size := count * sum(tensor.bytes for tensor in tensors.values())) > MAX_BYTES:
            raise expected(f"at most {MAX_BYTES} bytes in {self._path}", size, "use fewer samples")
        return {name: self._read(name, tensor) for name, tensor in tensors.items()}

    def _count(self, name: str, tensor: Tensor) -> int:
        if name not in self.names:
            close = closest(name, self.names)
            has = f"it has {', '.join(map(repr, self.names))}" if self.names else "it has no arrays"
            suggestion = f"is it the one named {close[0]!r}?" if close else _SAVE
            raise Mistake(
                f"expected an array named {name!r} in {self._path}, but {has}", suggestion
            )
        shape, _, dtype = self.header(name)
        if dtype.kind not in "fiub":
            what = "pickled objects, which orch never loads" if dtype.hasobject else dtype
            hint = "give a label as the index of its class" if dtype.kind in "SU" else _SAVE
            raise Mistake(f"expected real numbers for {name!r} in {self._path}, got {what}", hint)
        if not shape or shape[1:] != tensor.shape:
            wanted = ", ".join(map(str, ["samples", *tensor.shape]))
            suggestion = "the first axis counts the samples, and the others are the tensor's own"
            if shape and math.prod(shape) % tensor.count == 0:
                suggestion += f": reshape({', '.join(map(str, [-1, *tensor.shape]))}) may do"
            message = f"expected the shape [{wanted}] for {name!r} in {self._path}"
            raise Mistake(f"{message}, got {list(shape)}", suggestion)
        return shape[0]

    def _read(self, name: str, tensor: Tensor) -> Array:
        with self._member(name) as file:
            array = npy_format.read_array(file, allow_pickle=False)
        try:
            return convert(array, tensor.dtype)
        except Mistake as mistake:
            raise Mistake(f"for {name!r} in {self._path}, {mistake}", mistake.suggestion) from None

    @contextmanager
    def _member(self, name: str) -> Iterator[IO[bytes]]:
        with (
            self._as_mistakes(),
            zipfile.ZipFile(self._path) as zip_,
            zip_.open(f"{name}.npy") as file,
        ):
            yield file

    @contextmanager
    def _as_mistakes(self) -> Iterator[None]:
        try:
            yield
        except Mistake:
            raise
        except OSError as error:
            message = f"expected a readable file at {self._path}: {error.strerror}"
            raise Mistake(
                message, f"check the path, which is {self._path.absolute()} in full"
            ) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
            found = f"{self._path} is truncated, damaged or something else"
            raise Mistake(f"expected an .npz file, but {found}", _SAVE) from None


def write_archive(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes the file atomically. It does not use numpy.savez, which refuses an array named
    `file`."""
    with TemporaryDirectory(prefix=".orch-", dir=path.resolve().parent) as folder:
        with zipfile.ZipFile(Path(folder, "npz"), "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy_format.write_array(file, array)
        Path(folder, "npz").replace(path.resolve())
