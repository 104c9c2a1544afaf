"""A program's `samples` and `sample_tolerance`, and its inputs' `domain`."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from orchestrator.fields import Mistake, Settings, closest, expected, parse_number
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.npz import Archive
from orchestrator.program.stream.timing import Timeline
from orchestrator.program.trial_data import (
    DEFAULT_TOLERANCE,
    MAX_SAMPLE_FRAMES,
    MAX_SAMPLES,
    SPD,
    Domain,
    Samples,
    TrialData,
    check_domain,
    in_a_call,
)
from orchestrator.source.entry import Entry


def _parse_path(value: object) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise expected("the path of an .npz file", value, "write it like samples: samples.npz")
    return value


def _parse_tolerance(value: object) -> float:
    if (number := parse_number(value)) < 0:
        raise expected("a number that is not negative", number, "the default is 1e-4")
    return number


class SampleKeys(Settings):
    samples: Annotated[str | None, BeforeValidator(_parse_path)] = Field(
        None, description="An .npz file of inputs to verify with, and perhaps of their outputs."
    )
    sample_tolerance: Annotated[float, BeforeValidator(_parse_tolerance)] = Field(
        DEFAULT_TOLERANCE, description="Absolute and relative, for the outputs among the samples."
    )


def read_trial_data(entry: Entry, keys: Mapping[str, Entry], graph: Graph | None) -> TrialData:
    """Reads from the program `entry`. Without a graph, only the keys' syntax is checked."""
    given = {key: keys[key] for key in SampleKeys.model_fields if key in keys}
    settings = entry.validate(SampleKeys, given)
    if given.keys() == {"sample_tolerance"}:
        message = "expected sample_tolerance only beside samples"
        entry.complain(Mistake(message, "add samples: samples.npz", "sample_tolerance"))
    if graph is None:
        return TrialData()
    domains = {}
    for name, tensor in graph.inputs.items():
        for written in (entry.child(section).child(name) for section in ("inputs", "state")):
            if written.is_mapping and "domain" in written.mapping(""):
                parse = partial(_parse_domain, tensor, graph.time_axes.get(name))
                domains[name] = written.child("domain").parse(parse)
    for name, (_, initial, _) in graph.state.items():
        is_filled = not isinstance(initial, str) and initial != 0
        if domains.get(name) == SPD and is_filled and graph.inputs[name].shape[-1] > 1:
            message = f"expected a positive definite matrix, but every element would be {initial:g}"
            hint = "name a constant that has that number on its diagonal"
            entry.child("state").child(name).complain(Mistake(message, hint, "initial"))
    samples = None
    if settings and settings.samples:
        read = partial(_read_samples, given["samples"], graph, settings.sample_tolerance)
        samples = given["samples"].parse(read)
    return TrialData({name: each for name, each in domains.items() if each}, samples)


def _parse_domain(tensor: Tensor, time_axis: int | None, value: object) -> Domain:
    if isinstance(value, str) and value.lower() == SPD:
        if time_axis is not None and time_axis >= len(tensor.shape) - 2:
            raise Mistake("expected matrices after the time axis for spd", "give a range")
        return check_domain(SPD, tensor)
    if not isinstance(value, list) or len(value) != 2 or any(isinstance(v, list) for v in value):
        hint = "write it like domain: [0, 4095]; where elements differ in range, give samples"
        raise expected("spd, or the least and the greatest value", value, hint)
    low, high = map(parse_number, value)
    return check_domain((low, high), tensor)


def _read_samples(entry: Entry, graph: Graph, tolerance: float, written: object) -> Samples:
    if not graph.arguments:
        raise Mistake("expected samples only for a program with inputs", "remove them")
    archive = Archive(entry.file(str(written)))
    outputs = [name for name in graph.results if name in archive.names]
    frames = 1
    if signal := next(iter(graph.signals), None):
        frames = archive.frames(signal, graph.inputs[signal], graph.time_axes[signal])
        _check_output_frames(archive, graph, outputs, frames)
    tensors = {name: in_a_call(graph, name, frames) for name in (*graph.arguments, *outputs)}
    arrays = archive.read_samples(tensors, MAX_SAMPLES)
    if signal and (total := frames * len(arrays[signal])) > MAX_SAMPLE_FRAMES:
        raise expected(f"at most {MAX_SAMPLE_FRAMES} frames in all", total, "use a shorter signal")
    absent = {n: in_a_call(graph, n, frames) for n in graph.results if n not in outputs}
    if others := [name for name in archive.names if name not in arrays]:
        for name in others:
            _refuse_misnamed(name, archive.header(name).shape[1:], absent)
        unused = ", ".join(map(repr, others))
        entry.note(f"{written} also has {unused}; only inputs and outputs are read")
    return Samples(
        {name: arrays[name] for name in graph.arguments},
        {name: arrays[name] for name in outputs if name not in graph.arguments},
        tolerance,
    )


def _check_output_frames(archive: Archive, graph: Graph, outputs: list[str], frames: int) -> None:
    """A framework gives fewer frames than it gets, if its convolutions are not padded."""
    lead = Timeline(graph).lead
    for name in outputs:
        if (
            lead
            and (own := archive.frames(name, graph.tensors[name], graph.time_axes[name])) < frames
        ):
            message = f"expected {frames} frames of {name!r}, as the inputs have, got {own}"
            raise Mistake(message, f"give your framework {lead} frames of silence first")


def _refuse_misnamed(name: str, shape: tuple[int, ...], absent: Mapping[str, Tensor]) -> None:
    """Rejects an extra array that has an absent output's shape, or nearly its name.

    Otherwise the user would believe that the output is compared with it, when it is not.
    """
    alike = [*closest(name, absent), *(n for n, tensor in absent.items() if tensor.shape == shape)]
    if alike:
        message = f"expected arrays that are named like inputs or outputs, got {name!r}"
        raise Mistake(message, f"name it {alike[0]!r} if it is that output, or leave it out")
