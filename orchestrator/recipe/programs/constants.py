"""A program's `constants`: .npy files, or numbers written in place."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected, is_number, parse_number
from orchestrator.program.graph import Tensor
from orchestrator.program.inference import MAX_CONSTANT_BYTES, check_size
from orchestrator.program.npy import ArrayFile, convert, open_array
from orchestrator.reference.kernels import Array
from orchestrator.source.entry import Entry


def read_constants(written: Mapping[str, Entry], dtype: DType) -> dict[str, Array]:
    """Returns the valid constants.

    Only the files' headers are read until their total size is known to be within the limit.
    """
    found = {
        name: entry.parse(partial(_open_constant, entry, dtype)) for name, entry in written.items()
    }
    sources = {name: source for name, source in found.items() if source is not None}
    total = 0
    for name, source in sources.items():
        total += Tensor(dtype, source.shape).bytes
        if total > MAX_CONSTANT_BYTES:
            what = f"at most {MAX_CONSTANT_BYTES} bytes of constants in a program"
            written[name].complain(expected(what, total, "split the program"))
            return {}
    arrays = {}
    for name, source in sources.items():
        try:
            arrays[name] = _convert(source, dtype, written[name])
        except Mistake as mistake:
            written[name].complain(mistake)
    return arrays


def _open_constant(entry: Entry, dtype: DType, value: object) -> ArrayFile | Array:
    source: ArrayFile | Array
    if isinstance(value, list) or is_number(value) or _infinity(value):
        source = _inline_array(value)
    elif isinstance(value, str) and value.isprintable():
        source = open_array(entry.file(value))
    else:
        raise expected("a .npy file or numbers", value, "write it like w.npy or [[1, 2], [3, 4]]")
    check_size(Tensor(dtype, source.shape))
    return source


def _inline_array(value: object) -> Array:
    if not isinstance(value, list):
        return np.array(_infinity(value) or parse_number(value))
    rows = [_inline_array(each) for each in value]
    if len(shapes := list(dict.fromkeys(row.shape for row in rows))) > 1:
        message = f"expected rows of one shape, got {list(shapes[0])} and {list(shapes[1])}"
        raise Mistake(message, "make them equally long")
    return np.array(rows)


def _infinity(value: object) -> float | None:
    """Parses an infinity as YAML or Python spells it. A softmax's mask needs `-.inf`."""
    found = re.fullmatch(r"([-+]?)\.?inf", str(value), re.IGNORECASE)
    return float(f"{found[1]}inf") if found else None


def _convert(source: ArrayFile | Array, dtype: DType, entry: Entry) -> Array:
    array = source.read() if isinstance(source, ArrayFile) else source
    converted = convert(array, dtype)
    if isinstance(source, ArrayFile) and array.dtype.name != dtype.numpy_name:
        entry.note(f"converted {source.path.name} from {array.dtype.name} to {dtype.numpy_name}")
    return converted
