"""Targets as users write them: a name, a file or a mapping, each perhaps built on a `base`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator import names, resources
from orchestrator.fields import Mistake, Settings, expected, one_of, parse_integer, suggest
from orchestrator.source.entry import Entry, read
from orchestrator.target import probe, sve
from orchestrator.target.core import CORES
from orchestrator.target.known_cpus import KNOWN_CPUS
from orchestrator.target.model import Target
from orchestrator.target.variants import MAX_VARIANTS, with_variants

MAX_BASES = 16
MAX_FEATURES = 256
MAX_CACHE_BYTES = 1 << 30
_SMALLEST_CACHE_BYTES = 1024
_CORE_KEYS = ("core", "l1_cache_bytes", "l2_cache_bytes")
_ESSENTIAL_KEYS = {"base", "triple", "variants", "int8_variants"}
_VECTOR_EXTENSIONS = ("+avx512vnni", "+dotprod", "+sve", "+v")
_EXAMPLE = "{name: pi4, base: aarch64-neon, cpu: cortex-a72}"


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip().isprintable() or not value.strip():
        raise expected("one line of text", value, "write it after the colon")
    return value.strip()


def _description(value: object) -> str:
    """Folded into one line, and without the characters that only steer its display."""
    if not isinstance(value, str | None):
        raise expected("text", value, "put it in quotes")
    return "".join(filter(str.isprintable, " ".join((value or "").split())))


def _words(value: object) -> tuple[str, ...]:
    """A list, or one text with commas or spaces between the words."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(item, str) for item in items):
        raise expected("a list of words", value, "write it like [one, other]")
    return tuple(re.findall(r"[^,\s]+", ",".join(map(str, items))))


def _features(value: object) -> tuple[str, ...]:
    words = _words(value)
    if len(words) > MAX_FEATURES:
        raise expected(f"at most {MAX_FEATURES} features", len(words), "name a cpu that has them")
    return tuple(word.lower() if word[0] in "+-" else f"+{word.lower()}" for word in words)


def _option_sets(value: object) -> tuple[str, ...]:
    if not (words := _words(value)):
        raise Mistake("expected at least one option set", "leave the key out to build them all")
    return words


def _variants(value: object) -> tuple[object, ...]:
    if not isinstance(value, list) or not 2 <= len(value) <= MAX_VARIANTS:
        mend = "write it like [x86_64-avx2, x86_64-sse2]"
        raise Mistake(f"expected a list of 2 to {MAX_VARIANTS} targets", mend)
    return tuple(value)


def _int8_variants(value: object) -> tuple[object, ...]:
    if not isinstance(value, list) or not 1 <= len(value) <= MAX_VARIANTS:
        mend = "write it like [x86_64-avx512vnni]"
        raise Mistake(f"expected a list of 1 to {MAX_VARIANTS} targets", mend)
    return tuple(value)


def _cache_size(value: object) -> int:
    if not re.fullmatch(r"-?\d+", str(value)):
        raise expected("a number of bytes", value, "write 32 KiB as 32768")
    size = parse_integer(value, 0, MAX_CACHE_BYTES)
    if 0 < size < _SMALLEST_CACHE_BYTES:
        what = f"0 for no cache, or at least {_SMALLEST_CACHE_BYTES} bytes"
        raise expected(what, size, f"{size} KiB are {size * 1024} bytes")
    return size


def _sve_bits(value: object) -> int:
    if str(value) not in map(str, sve.VECTOR_BITS):
        raise expected("128, 256 or 512", value, "code for 128 bits is right at every length")
    return int(str(value))


_CacheSize = Annotated[int | None, BeforeValidator(_cache_size)]
_Text = Annotated[str | None, BeforeValidator(_text)]
_Name = Annotated[str | None, BeforeValidator(names.folder_name)]


class Definition(Settings):
    name: _Name = Field(None, description="Names the build's folder; default: the file's stem.")
    description: Annotated[str | None, BeforeValidator(_description)] = Field(
        None, description="One line for tables."
    )
    base: _Text = Field(None, description="A target to inherit from: its name or its file.")
    triple: _Text = Field(None, description="Such as aarch64-linux-gnu.")
    cpu: _Text = Field(None, description="As clang names it; default: the baseline.")
    features: Annotated[tuple[str, ...], BeforeValidator(_features)] = Field(
        (), description="LLVM features such as +neon or -fma; they add to the base's."
    )
    abi: _Text = Field(None, description="Where the triple leaves it open.")
    sve_vector_bits: Annotated[int | None, BeforeValidator(_sve_bits)] = Field(
        None, description="128, 256 or 512: the length of SVE's vectors; default: the cpu's."
    )
    core: Annotated[Literal["out-of-order", "in-order"] | None, one_of(*CORES)] = Field(
        None, description="The kind of core that plans are made for."
    )
    l1_cache_bytes: _CacheSize = Field(
        None, description="One core's first data cache, or 0 for none."
    )
    l2_cache_bytes: _CacheSize = Field(None, description="Its second cache, or 0 for none.")
    option_sets: Annotated[tuple[str, ...] | None, BeforeValidator(_option_sets)] = Field(
        None, description="Build only these option sets; default: all."
    )
    runs_on: _Name = Field(None, description="A GitHub runner label.")
    variants: Annotated[tuple[object, ...], BeforeValidator(_variants)] = Field(
        (), description="In place of cpu: the targets whose CPUs to choose among at run time."
    )
    int8_variants: Annotated[tuple[object, ...], BeforeValidator(_int8_variants)] = Field(
        (), description="Beside variants: further ones, for a recipe that multiplies i8."
    )


_Layers = list[tuple[Entry, Definition]]
"""A target's own definition, then its base's, and so on."""


@dataclass(frozen=True)
class WrittenTarget:
    """As much of a target as could be read, so that a mistake in it hides none in the recipe."""

    name: str | None = None
    option_sets: tuple[str, ...] = ()
    option_sets_entry: Entry | None = None
    target: Target | None = None


def catalog_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(resources.TARGETS.glob("*.yaml"))}


def read_targets(listed: Sequence[Entry]) -> list[WrittenTarget]:
    """A recipe's targets. Its mappings may be each other's bases."""
    siblings = {
        name: entry for entry in listed if isinstance(name := entry.child("name").node.value, str)
    }
    return [read_target(entry, siblings) for entry in listed]


def read_target(entry: Entry, siblings: Mapping[str, Entry]) -> WrittenTarget:
    if not (layers := _layers(entry, siblings)):
        return WrittenTarget()
    own_entry, own = layers[0]
    places = {key: at for at, layer in reversed(layers) for key in layer.model_fields_set}
    dispatching = _down_to_variants(layers)
    # What a base below the variants says about its CPU does not apply to them.
    cpu_layers = dispatching or layers
    values = _inherited(layers) | {
        "name": own.name or _default_name(own_entry),
        "description": own.description,
        "features": _features_of(cpu_layers),
        "sve_vector_bits": _inherited(_down_to_cpu(cpu_layers)).get("sve_vector_bits"),
        **{key: _inherited(_down_to_known_cpu(cpu_layers)).get(key) for key in _CORE_KEYS},
    }
    if dispatching:
        values["cpu"] = None
    merged = own.model_copy(update=values)
    for entry, layer in layers:
        if layer.int8_variants and not layer.variants:
            message = "expected variants beside int8_variants"
            entry.complain(Mistake(message, "list the other CPUs there", "int8_variants"))
    target = None
    try:
        if dispatching:
            target = _resolve_variants(merged, *dispatching[-1], siblings)
        else:
            target = _resolve(merged, [])
    except probe.TargetMistakes as found:
        for mistake in found.mistakes:
            place = places.get(mistake.key or "", own_entry)
            # A value from the catalog can only be wrong for what the user has built on it.
            (own_entry if place.path.parent == resources.TARGETS else place).complain(mistake)
    option_sets_entry = places.get("option_sets", own_entry).child("option_sets")
    return WrittenTarget(merged.name, merged.option_sets or (), option_sets_entry, target)


def _inherited(layers: _Layers) -> dict[str, object]:
    """The value of each key that is written, from the nearest layer that has it."""
    bases_first = [layer for _, layer in reversed(layers)]
    return {key: getattr(layer, key) for layer in bases_first for key in layer.model_fields_set}


def _features_of(layers: _Layers) -> tuple[str, ...]:
    """In order, from the last base's. A CPU that is named above a catalog target brings its own
    vector extensions, since it may lack those of the base."""
    nearest, found = len(_down_to_cpu(layers)), []
    for depth, (entry, layer) in enumerate(layers):
        gives_way = depth >= nearest and entry.path.parent == resources.TARGETS
        found.append([f for f in layer.features if not (gives_way and f in _VECTOR_EXTENSIONS)])
    return tuple(each for features in reversed(found) for each in features)


def _down_to_cpu(layers: _Layers) -> _Layers:
    """The layers down to the nearest one that names a CPU."""
    for depth, (_, layer) in enumerate(layers):
        if layer.cpu:
            return layers[: depth + 1]
    return layers


def _down_to_known_cpu(layers: _Layers) -> _Layers:
    """What a base says about its core and caches gives way to a CPU whose own are known."""
    nearest = _down_to_cpu(layers)
    return nearest if (nearest[-1][1].cpu or "").lower() in KNOWN_CPUS else layers


def _down_to_variants(layers: _Layers) -> _Layers:
    """The layers down to the one that lists the variants; empty if the target has none. Variants
    replace a base's CPU and features, and a CPU replaces a base's variants."""
    for depth, (_, layer) in enumerate(layers):
        if layer.variants or layer.cpu:
            return layers[: depth + 1] if layer.variants else []
    return []


def _resolve_variants(
    merged: Definition, entry: Entry, definition: Definition, siblings: Mapping[str, Entry]
) -> Target | None:
    """`definition` is the one that lists them. Returns None if it has reported a mistake."""
    if definition.cpu:
        entry.complain(Mistake("expected cpu or variants, got both", "remove one", "cpu"))
        return None
    variants = _read_variants(entry.child("variants"), siblings)
    further = _read_variants(entry.child("int8_variants"), siblings)
    if len(variants + further) != len(definition.variants + definition.int8_variants):
        return None
    target = _resolve(merged, variants)
    # Without the feature that sets it apart, such a variant would only repeat another.
    turned_off = {f"+{each[1:]}" for each in merged.features if each.startswith("-")}
    further = [each for each in further if turned_off.isdisjoint(each.features)]
    return replace(target, for_int8=_resolve(merged, variants + further)) if further else target


def _read_variants(listed: Entry, siblings: Mapping[str, Entry]) -> list[Target]:
    """Without those in which it has reported a mistake."""
    found = []
    for item in listed.items():
        if _down_to_variants(_layers(item, siblings)):
            message = "expected a variant with one CPU, but it has variants itself"
            item.complain(Mistake(message, "list those here in its place"))
        elif target := read_target(item, siblings).target:
            found.append(target)
    return found


def _resolve(merged: Definition, variants: Sequence[Target]) -> Target:
    if merged.triple is None:
        base = merged.name if merged.name in catalog_files() else "aarch64-neon"
        mistake = Mistake("expected a triple or a base", f"add one, such as base: {base}")
        raise probe.TargetMistakes([mistake])
    target = probe.resolve(
        merged.name or "",
        merged.triple,
        merged.cpu,
        merged.features,
        merged.abi,
        merged.sve_vector_bits,
    )
    if variants:
        target = with_variants(target, [_with_core_keys(each, merged) for each in variants])
    return replace(
        _with_core_keys(target, merged),
        description=merged.description or "",
        runs_on=merged.runs_on,
        option_sets=merged.option_sets,
    )


def _with_core_keys(target: Target, written: Definition) -> Target:
    facts, caches = target.facts, target.facts.caches
    if written.l1_cache_bytes is not None:
        caches = replace(caches, l1_bytes=written.l1_cache_bytes)
    if written.l2_cache_bytes is not None:
        caches = replace(caches, l2_bytes=written.l2_cache_bytes)
    if not caches.l1_bytes:
        caches = replace(caches, l2_bytes=0)
    if 0 < caches.l2_bytes < caches.l1_bytes:
        message = f"expected 0, or no less than l1_cache_bytes ({caches.l1_bytes})"
        mend = "write both sizes, in bytes and not in KiB"
        mistake = Mistake(f"{message}, but it is {caches.l2_bytes}", mend, "l2_cache_bytes")
        raise probe.TargetMistakes([mistake])
    core = CORES[written.core] if written.core else facts.core
    return replace(target, facts=replace(facts, core=core, caches=caches))


def _default_name(entry: Entry) -> str | None:
    if "name" in entry.mapping(_EXAMPLE):
        return None
    if not entry.keys:
        return entry.child("name").check(names.folder_name, entry.path.stem)
    entry.complain(Mistake("expected this key, but it is missing", "name the target", "name"))
    return None


def _layers(entry: Entry, siblings: Mapping[str, Entry]) -> _Layers:
    """Returns none if it has reported a mistake."""
    layers: _Layers = []
    seen: list[object] = []
    while mapping := _follow(entry, siblings):
        identity = (os.path.realpath(mapping.path), mapping.keys)
        if identity in seen or len(seen) > MAX_BASES:
            chain = " -> ".join(str(layer.base) for _, layer in layers)
            found = "a cycle" if identity in seen else f"more than {MAX_BASES}"
            message = f"expected bases that end in a triple, found {found}: {chain}"
            entry.complain(Mistake(message, "give one of them a triple in place of its base"))
            break
        seen.append(identity)
        fields = mapping.known(Definition.model_fields, _EXAMPLE)
        valid = {key: at for key, at in fields.items() if mapping.validate(Definition, {key: at})}
        definition = mapping.validate(Definition, valid)
        # Other faulty keys are left out, but without these there is no target to go on with.
        if not definition or (fields.keys() - valid) & _ESSENTIAL_KEYS:
            break
        layers.append((mapping, definition))
        if definition.base is None:
            return layers
        entry = mapping.child("base")
    return []


def _follow(entry: Entry, siblings: Mapping[str, Entry]) -> Entry | None:
    """The entry itself if it is a mapping, or else the mapping of the target that it names."""
    if entry.is_mapping:
        return entry
    if (word := entry.parse(_text)) is None:
        return None
    catalog = catalog_files()
    if word in catalog:
        return read(catalog[word], entry.problems)
    if word in siblings:
        return siblings[word]
    if "/" in word or word.lower().endswith((".yaml", ".yml")):
        return read(entry.file(word), entry.problems, named_by=entry)
    what = "a target from the catalog, a .yaml file or a mapping"
    entry.complain(expected(what, word, suggest(word, [*catalog, *siblings])))
    return None
