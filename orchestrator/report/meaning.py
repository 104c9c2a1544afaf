"""How a build's callers would find it changed: its signatures, and what its functions compute."""

from collections.abc import Mapping

from orchestrator.kernels.spec import load_spec
from orchestrator.manifest import KernelRecord, Manifest, PortRecord, ProgramRecord
from orchestrator.program.stored import reference_files

_Function = KernelRecord | ProgramRecord
# The other options change a result's last bits at most, and promise nothing about them.
_PROMISING_OPTIONS = ("fast_math", "bit_exact")


def library_differences(old: Manifest, new: Manifest) -> list[str]:
    """Under the same name, a target may now need another CPU."""

    def facts(build: Manifest) -> dict[str, object]:
        target = build.target.model_dump(include={"triple", "cpu", "abi"})
        target["features"] = ",".join(build.target.features) or None
        return target | {"variants": ",".join(each.name for each in build.variants) or None}

    return _differences(facts(old), facts(new))


def function_differences(
    old: _Function, new: _Function, old_build: Manifest, new_build: Manifest
) -> list[str]:
    """Each like `layout: col -> row`."""
    before, after = _facts(old), _facts(new)
    if before["op"] != after["op"]:
        return [f"op: {before['op']} -> {after['op']}"]
    differences = _differences(before, after)
    if isinstance(new, ProgramRecord) and not _has_same_graph(new.name, old_build, new_build):
        was, now = _sources(old.name, old_build), _sources(new.name, new_build)
        differences += [f"other {part}" for part in now if was.get(part) != now[part]]
    return differences


def _facts(function: _Function) -> dict[str, object]:
    options = {key: bool(function.options.get(key)) for key in _PROMISING_OPTIONS}
    if isinstance(function, KernelRecord):
        return load_spec(function.spec).model_dump(mode="json") | options
    return {
        "op": "program",
        "arguments": _signature(function.arguments),
        "results": _signature(function.results),
        "counters": function.counters is not None,
        "cpp_class": function.cpp_class,
        **options,
    }


def _signature(ports: list[PortRecord]) -> str:
    return f"({', '.join(f'{port.name} {port.dtype}{port.shape}' for port in ports)})"


def _has_same_graph(program_name: str, old: Manifest, new: Manifest) -> bool:
    """The graph's file also tells how it is verified, which is no part of its meaning."""
    was, now = (build.recipe_digests.get(f"programs.{program_name}.graph") for build in (old, new))
    return was is not None and was == now


def _sources(program_name: str, build: Manifest) -> dict[str, str | None]:
    """Their digests. Another orch may import the same model as other steps and weights."""
    steps, weights, model, *_ = map(build.files.get, reference_files(program_name))
    return {"model": model} if model else {"steps": steps, "weights": weights}


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [
        f"{key}: {_shown(old[key])} -> {_shown(new[key])}" for key in new if old[key] != new[key]
    ]


def _shown(value: object) -> str:
    """As a recipe would have it."""
    if value is None:
        return "unset"
    return str(value).lower() if isinstance(value, bool) else str(value)
