"""Hashes of the parts of a recipe that shape a build. `orch package` finds stale builds by them.

Unlike cache keys, they are stored in manifests, so they must be the same on every host and in later
versions of orch. Fields are found by reflection. A field at its default value is left out, so that
adding a key to recipes does not make stored builds stale. The names of fields and of the ops'
classes are hashed too, so renaming one changes a stored format.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from orchestrator import names
from orchestrator.program.graph import Graph
from orchestrator.program.model import Program
from orchestrator.recipe.build import Build, Pin

TUNING = "tuning"
"""The one part that differs between the targets of an option set."""

# The target is compared with the manifest's own record of it. The next two change no file.
_NOT_DIGESTED = ("target", "recipe_builds", "budget", TUNING)


def recipe_digests(build: Build) -> dict[str, str]:
    """A hash for each part of the recipe, such as `kernels` or `programs.net.cpp_class`."""
    parts = {key: value for key, value in _fields(build).items() if key not in _NOT_DIGESTED}
    parts["programs"] = [program.name for program in build.programs]
    for program in build.programs:
        for key, value in _as_written(program).items():
            parts[f"programs.{program.name}.{key}"] = value
    return {key: _digest(value) for key, value in parts.items()} | tuning_digests(build.tuning)


def tuning_digests(pins: Sequence[Pin]) -> dict[str, str]:
    return {TUNING: _digest(pins)} if pins else {}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()


def _as_written(program: Program) -> dict[str, Any]:
    """The program's fields, without what orch derives: tensor shapes and, for a model, its
    imported graph. Another version of orch may import the same model as different steps."""
    graph = _fields(dataclasses.replace(program.graph, tensors={}, model=None))
    if model := program.graph.model:
        graph |= _without_derived_names(program.graph)
        graph |= {"constants": model.constants, "steps": (), f"{model.format}_model": model.content}
    cpp_class = program.cpp_class or names.default_cpp_class(program.symbol)
    fields = _fields(dataclasses.replace(program, cpp_class=cpp_class))
    return fields | {"graph": dict(sorted(graph.items()))}


def _without_derived_names(graph: Graph) -> dict[str, Any]:
    """A model's stream and state, as far as the recipe gives them."""
    parts: dict[str, Any] = {}
    if graph.time_axes:
        parts["time_axes"] = [graph.time_axes.get(name) for name in graph.inputs]
    if graph.state:
        results = [(each.next, each.is_result) for each in graph.state.values()]
        parts["state"] = [results, graph.initial_state()]
    return parts


def _fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass or a pydantic model that differ from their defaults."""
    if isinstance(value, BaseModel):
        defaults = {
            name: field.get_default(call_default_factory=True)
            for name, field in type(value).model_fields.items()
            if not field.is_required()
        }
        fields = dict(value)
    else:
        declared = dataclasses.fields(value)
        defaults = {f.name: f.default for f in declared if f.default is not dataclasses.MISSING}
        defaults |= {f.name: f.default_factory() for f in declared if callable(f.default_factory)}
        fields = {f.name: getattr(value, f.name) for f in declared}
    return {
        name: fields[name]
        for name in sorted(fields)
        if name not in defaults or _plain(fields[name]) != _plain(defaults[name])
    }


def _plain(value: Any) -> object:
    """Converts a value to JSON types. An unknown type raises a TypeError."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | memoryview):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.name, value.shape, _plain(value.ravel().data)]
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return _plain(list(value.items()))
    if isinstance(value, BaseModel):
        # Most ops have no fields, and differ only in their class.
        return [type(value).__name__, _plain(_fields(value))]
    return _plain(_fields(value))
