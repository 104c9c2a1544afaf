"""Reads an untrusted .nam file: JSON with an architecture, its config, and one list of weights."""

import io
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from orchestrator.fields import Mistake, abridged, expected
from orchestrator.program.importers.nam.config import AGAIN, LARGEST_FLOAT, Lstm, WaveNet
from orchestrator.program.importers.nam.layout import layout
from orchestrator.program.importers.reading import read_bytes
from orchestrator.program.npy import refuse_other_formats
from orchestrator.reference.kernels import Array

_MAX_BYTES = 1 << 27
"""Parsed JSON takes many times the memory of its text."""
_VERSIONS = re.compile(r"0\.[5-7]\.[0-9]+")
_ARCHITECTURES: dict[str, type[WaveNet | Lstm]] = {"WaveNet": WaveNet, "LSTM": Lstm}
_CONTAINER = "SlimmableContainer"
_UNKNOWN_RATE = -1
_OTHER_FORMATS = {
    b"PK": "a zip archive, such as a PyTorch checkpoint",
    b"RIFF": "a WAV file",
    b"\x1f\x8b": "compressed with gzip",
}
_WANTED = {
    "bool_type": "true or false",
    "list_type": "a list",
    "model_type": "a mapping",
    "string_type": "a name",
    "too_short": "at least one entry",
}
"""By the type of pydantic's error."""


class Network(NamedTuple):
    """A model that is no container."""

    config: WaveNet | Lstm
    weights: Array
    """Flat, finite, in float32, and as many as the config takes."""
    content: bytes
    """A file of this model alone, which neither metadata nor formatting changes."""


class Entry(NamedTuple):
    """A model's JSON: that of a whole file, or of a submodel."""

    keys: Mapping[str, Any]
    place: str = ""
    """For messages: what goes before the name of a key."""

    def submodels(self) -> list["Entry"]:
        """Empty if it is no container."""
        if self.keys.get("architecture") != _CONTAINER:
            return []
        self._check_version()
        config = self.keys.get("config")
        if not isinstance(config, dict):
            raise self._wrong("config", "a mapping", config)
        if unknown := config.keys() - {"submodels"}:
            raise _at(f"{self.place}config", _unknown_key(min(unknown)))
        if not isinstance(listed := config.get("submodels"), list) or not listed:
            raise self._wrong("config.submodels", "a list of models", listed)
        entries = []
        for index, each in enumerate(listed):
            key = f"config.submodels[{index}].model"
            if not isinstance(model := each.get("model") if isinstance(each, dict) else None, dict):
                raise self._wrong(key, "a model", model)
            entries.append(Entry(model, f"{self.place}{key}."))
        return entries

    def sample_rate(self) -> float | None:
        rate = self.keys.get("sample_rate")
        if rate is None or rate == _UNKNOWN_RATE:
            return None
        if type(rate) not in (int, float) or not 0 < rate <= LARGEST_FLOAT:
            raise self._wrong("sample_rate", "a number above 0", rate)
        return float(rate)

    def network(self) -> Network:
        self._check_version()
        config = self._config()
        weights = self._weights(sum(math.prod(shape) for _, shape in layout(config)))
        kept = {key: self.keys[key] for key in ("version", "architecture", "config")}
        kept["weights"] = weights.tolist()
        try:
            text = json.dumps(kept, sort_keys=True, separators=(",", ":"))
        except RecursionError:
            raise Mistake("expected a config that is nested less deeply", AGAIN) from None
        return Network(config, weights, text.encode())

    def _check_version(self) -> None:
        version = self.keys.get("version")
        if not isinstance(version, str) or not _VERSIONS.fullmatch(version):
            hint = "export it with a trainer that writes such a version"
            raise self._wrong("version", "0.5.x to 0.7.x", version, hint)

    def _config(self) -> WaveNet | Lstm:
        name = self.keys.get("architecture")
        if not isinstance(name, str) or name not in _ARCHITECTURES:
            hint = f"orch builds only those, alone or in one {_CONTAINER}"
            raise self._wrong("architecture", " or ".join(_ARCHITECTURES), name, hint)
        try:
            return _ARCHITECTURES[name].model_validate(self.keys.get("config"))
        except ValidationError as failure:
            raise _explained(failure.errors()[0], f"{self.place}config") from None

    def _weights(self, count: int) -> Array:
        listed = self.keys.get("weights")
        if not isinstance(listed, list):
            raise self._wrong("weights", "a list of numbers", listed)
        if len(listed) != count:
            raise self._wrong("weights", f"{count} numbers for this config", len(listed))
        for index, each in enumerate(listed):
            if type(each) not in (int, float):
                raise self._wrong(f"weights[{index}]", "a number", each)
            if not abs(each) <= LARGEST_FLOAT:
                what = "a finite number that float32 can hold"
                hint = "export it from a training run that did not diverge"
                raise self._wrong(f"weights[{index}]", what, each, hint)
        return np.array(listed, np.float64).astype(np.float32)

    def _wrong(self, key: str, what: str, value: object, suggestion: str = AGAIN) -> Mistake:
        return _at(f"{self.place}{key}", expected(what, value, suggestion))


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise expected(f"a NAM model of at most {_MAX_BYTES} bytes", size, "check the path")


def read_file(path: Path) -> Entry:
    """Raises a Mistake."""
    wanted = f"a NAM model, but {path}"
    content = read_bytes(path, "a NAM model", "name the .nam file itself", _check_size)
    refuse_other_formats(io.BytesIO(content), wanted, _OTHER_FORMATS, AGAIN)
    return parse(content, wanted)


def parse(content: bytes, wanted: str = "a NAM model, but the file") -> Entry:
    """Raises a Mistake, whose message starts with "expected `wanted`"."""
    try:
        keys = json.loads(content)
    except RecursionError:
        raise Mistake(f"expected {wanted} is nested too deeply", AGAIN) from None
    except ValueError as error:
        # After a semicolon comes Python's advice to programmers.
        cause = str(error).partition(";")[0]
        hint = "if it was cut short, download or export it again"
        raise Mistake(f"expected {wanted} is not JSON: {cause}", hint) from None
    if not isinstance(keys, dict) or "architecture" not in keys:
        raise Mistake(f"expected {wanted} names no architecture", AGAIN)
    return Entry(keys)


def _explained(error: Mapping[str, Any], place: str) -> Mistake:
    path, kind, context = list(error["loc"]), error["type"], error.get("ctx", {})
    if kind == "value_error":
        mistake = context["error"]
    elif kind == "extra_forbidden":
        mistake = _unknown_key(path.pop())
    elif kind == "missing":
        mistake = Mistake(f"expected the key {path.pop()!r}", AGAIN)
    elif kind == "too_long":
        what = f"at most {context['max_length']} entries"
        mistake = expected(what, len(error["input"]), AGAIN)
    else:
        what = context.get("expected") or _WANTED.get(kind, "something else")
        mistake = expected(what, error["input"], AGAIN)
    steps = (f"[{each}]" if isinstance(each, int) else f".{each}" for each in path)
    return _at(place + "".join(steps), mistake)


def _unknown_key(key: str) -> Mistake:
    hint = "it may change the sound, so it cannot be ignored"
    return expected("only keys that orch knows", key, hint)


def _at(place: str, mistake: Mistake) -> Mistake:
    return Mistake(f"in the model's {abridged(place)}, {mistake}", mistake.suggestion)
