"""A program's `constants`: .npy files, or numbers written in place."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.fields import Mistake, expected, is_number, parse_number
from orchestrator.program.graph import Step, Tensor
from orchestrator.program.inference import MAX_CONSTANT_BYTES, check_size
from orchestrator.program.npy import ArrayFile, convert, open_array
from orchestrator.reference.kernels import Array
from orchestrator.source.entry import Entry


class TypedConstants:
    """A constant takes the type that the first step to use it needs, as a number does."""

    def __init__(
        self, written: Mapping[str, Entry], default: DType, tensors: dict[str, Tensor]
    ) -> None:
        """Each is added to `tensors` once it has its type."""
        self._written, self.default, self._tensors = written, default, tensors
        self._sources = _open_all(written, default)
        self._untyped = set(self._sources)
        self._arrays: dict[str, Array] = {}

    def settle(self, step: Step) -> None:
        """Gives types to the step's constants, if its other args have theirs."""
        if not all(name in self._tensors or name in self._untyped for name in step.names):
            return
        known = [self._tensors[a].dtype if a in self._tensors else None for a in step.args]
        if step.op.keeps_integers and (first := str(step.args[0])) in self._untyped:
            known[0] = _integer_type(self._sources[first])
        try:
            dtypes = step.op.arg_types(known, self.default)
        except Mistake:  # Checking the step will report it.
            dtypes = [self.default] * len(known)
        for arg, dtype in zip(step.args, dtypes, strict=True):
            if arg in self._untyped:
                self._convert(str(arg), dtype)

    def settle_as(self, name: str, dtype: DType) -> None:
        """For a constant that is a state's initial value, unless a step has given it a type."""
        if name in self._untyped:
            self._convert(name, dtype)

    def finish(self) -> dict[str, Array]:
        """The valid ones, in the order in which they are written."""
        for name in [each for each in self._sources if each in self._untyped]:
            self._convert(name, self.default)
        return {name: self._arrays[name] for name in self._sources if name in self._arrays}

    def _convert(self, name: str, dtype: DType) -> None:
        self._untyped.remove(name)
        source, entry = self._sources[name], self._written[name]
        try:
            check_size(Tensor(dtype, source.shape))
            self._arrays[name] = convert(_read(source), dtype)
        except Mistake as mistake:
            entry.complain(mistake)
            return
        self._tensors[name] = Tensor(dtype, source.shape)
        if isinstance(source, ArrayFile) and source.dtype.name != dtype.numpy_name:
            entry.note(
                f"converted {source.path.name} from {source.dtype.name} to {dtype.numpy_name}"
            )


def _integer_type(source: ArrayFile | Array) -> DType | None:
    """None for floats. An integer type that tensors cannot have becomes i64."""
    if source.dtype.kind not in "iub":
        return None
    return BY_NUMPY_NAME.get(source.dtype.name, DType.I64)


def read_constants(written: Mapping[str, Entry]) -> dict[str, Array]:
    """The valid ones, in the types that they come in."""
    return {name: _read(source) for name, source in _open_all(written, DType.F32).items()}


def _open_all(written: Mapping[str, Entry], dtype: DType) -> dict[str, ArrayFile | Array]:
    """Only the files' headers are read, and none is kept unless all fit the limit as `dtype`."""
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
    return sources


def _open_constant(entry: Entry, dtype: DType, value: object) -> ArrayFile | Array:
    source: ArrayFile | Array
    if isinstance(value, list) or is_number(value) or _infinity(value) or _is_truth(value):
        source = _inline_array(value)
    elif isinstance(value, str) and value.isprintable():
        source = open_array(entry.file(value))
    else:
        raise expected("a .npy file or numbers", value, "write it like w.npy or [[1, 2], [3, 4]]")
    check_size(Tensor(dtype, source.shape))
    return source


def _inline_array(value: object) -> Array:
    if not isinstance(value, list):
        if _is_truth(value):
            return np.array(str(value).lower() == "true")
        # As a float, an i64 might lose its last digits. Only a float has -0.
        if re.fullmatch(r"0|[-+]?[1-9]\d{0,18}", str(value)) and abs(int(str(value))) < 1 << 63:
            return np.array(int(str(value)))
        return np.array(_infinity(value) or parse_number(value))
    rows = [_inline_array(each) for each in value]
    if len(shapes := list(dict.fromkeys(row.shape for row in rows))) > 1:
        message = f"expected rows of one shape, got {list(shapes[0])} and {list(shapes[1])}"
        raise Mistake(message, "make them equally long")
    return np.array(rows)


def _is_truth(value: object) -> bool:
    return str(value).lower() in ("true", "false")


def _infinity(value: object) -> float | None:
    """Parses an infinity as YAML or Python spells it. A softmax's mask needs `-.inf`."""
    found = re.fullmatch(r"([-+]?)\.?inf", str(value), re.IGNORECASE)
    return float(f"{found[1]}inf") if found else None


def _read(source: ArrayFile | Array) -> Array:
    return source.read() if isinstance(source, ArrayFile) else source
