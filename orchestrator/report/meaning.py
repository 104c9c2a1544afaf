"""Finds the changes that a build's callers would notice: in signatures, or in what is computed."""

from collections.abc import Mapping

from orchestrator.kernels.spec import load_spec
from orchestrator.manifest import KernelRecord, Manifest, PortRecord, ProgramRecord
from orchestrator.program.stored import reference_files

_Function = KernelRecord | ProgramRecord
# These options change what is promised about results. The others affect only rounding.
_SEMANTIC_OPTIONS = ("fast_math", "bit_exact")


def library_differences(old: Manifest, new: Manifest) -> list[str]:
    """Changes to the target, which may need another CPU although its name is the same."""

    # A key that an earlier orch did not record is no change.
    keys = {"triple", "cpu", "abi", "sve_vector_bits"} & old.target.model_fields_set

    def facts(build: Manifest) -> dict[str, object]:
        target = build.target.model_dump(include=keys)
        target["features"] = ",".join(build.target.features) or None
        return target | {"variants": ",".join(each.name for each in build.variants) or None}

    return _differences(facts(old), facts(new))


def function_differences(
    old: _Function, new: _Function, old_build: Manifest, new_build: Manifest
) -> list[str]:
    """Describes each change to a kernel or program, as in `layout: col -> row`."""
    before, after = _facts(old), _facts(new)
    if before["op"] != after["op"]:
        return [f"op: {before['op']} -> {after['op']}"]
    differences = _differences(before, after)
    if (
        isinstance(old, ProgramRecord)
        and isinstance(new, ProgramRecord)
        and records_sources(old_build)
    ):
        changed = _changed_sources(old, new, old_build, new_build)
        differences += (f"other {part}" for part in changed)
    return differences


def records_sources(build: Manifest) -> bool:
    """Whether it has hashes of its steps, weights and models. A build from an archive has none."""
    return bool(build.files)


def _facts(function: _Function) -> dict[str, object]:
    options = {key: bool(function.options.get(key)) for key in _SEMANTIC_OPTIONS}
    if isinstance(function, KernelRecord):
        return load_spec(function.spec).model_dump(mode="json") | options
    return {
        "op": "program",
        "arguments": _signature(function.arguments),
        "results": _signature(function.results),
        "state": function.state is not None,
        "weights": "baked" if function.weights is None else "runtime",
        "counters": function.counters is not None,
        "cpp_class": function.cpp_class,
        **options,
    }


def _signature(ports: list[PortRecord]) -> str:
    return f"({', '.join(f'{port.name} {port.written_type}' for port in ports)})"


def _changed_sources(
    before: ProgramRecord, program: ProgramRecord, old: Manifest, new: Manifest
) -> list[str]:
    """Recipe digests decide whether anything has changed, since the stored graph files also hold
    settings for verification, which do not change what is computed."""
    digests = {build.recipe_digests.get(f"programs.{program.name}.graph") for build in (old, new)}
    if len(digests) == 1 and None not in digests:
        return []
    was, now = _sources(program.name, old), _sources(program.name, new)
    changed = [part for part in now if was.get(part) != now[part]]
    ports = {_signature([*each.arguments, *each.results]) for each in (before, program)}
    # With the same model and the same ports, only the inputs that the recipe fixes are left.
    return changed or (["constants"] if None not in digests and len(ports) == 1 else [])


def _sources(program_name: str, build: Manifest) -> dict[str, str | None]:
    """The hashes of what defines a program: its model, or else its steps and weights.

    For a model, the steps are ignored, since another version of orch may import it differently.
    """
    files = reference_files(program_name)
    steps, weights = build.files.get(files.graph), build.files.get(files.weights)
    model = next(filter(None, map(build.files.get, files.models.values())), None)
    return {"model": model} if model else {"steps": steps, "weights": weights}


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [
        f"{key}: {_shown(old[key])} -> {_shown(new[key])}" for key in new if old[key] != new[key]
    ]


def _shown(value: object) -> str:
    """Spells a value as a recipe would."""
    if value is None:
        return "unset"
    return str(value).lower() if isinstance(value, bool) else str(value)
