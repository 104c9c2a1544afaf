"""The recipe's JSON Schema, for editors.

pydantic's own schemas describe parsed values. This one also accepts the spellings that users may
write, such as `F32`, `"8"` and `on`.
"""

import re
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from orchestrator import names
from orchestrator.dtypes import TENSOR_TYPES
from orchestrator.fields import Settings
from orchestrator.kernels.spec import OPS, Spec
from orchestrator.options import XLA_SPELLINGS, Options
from orchestrator.program import ops
from orchestrator.program.importers.formats import FORMATS
from orchestrator.program.ops.base import Op
from orchestrator.program.trial_data import SPD
from orchestrator.recipe.budgets import LIMITS, Budget
from orchestrator.recipe.kernels import SWEPT_KEYS, can_sweep
from orchestrator.recipe.model import LibraryKeys
from orchestrator.recipe.programs.inputs import InputKeys
from orchestrator.recipe.programs.section import Bindings, CallKeys
from orchestrator.recipe.programs.trial_data import SampleKeys
from orchestrator.target import catalog
from orchestrator.target.definition import Definition

Schema = dict[str, Any]

_LINKER_SIZE = r"^(\d+ ?[KkMm]([Ii][Bb])?|0[Xx][\dA-Fa-f]+)$"
_ALIASES = {dtype.value: [dtype.numpy_name, dtype.c_name] for dtype in TENSOR_TYPES}
_OPTIONS = {"$ref": "#/$defs/options"}


def recipe_schema() -> Schema:
    target = {"anyOf": [{"enum": catalog.names()}, {"type": "string"}, _target()]}
    properties: Schema = {
        "name": {"description": "The prefix of every symbol; default: the file's stem."}
        | {"type": "string", "pattern": names.IDENTIFIER_PATTERN},
        "version": {"description": "Kept as text; default: 0.0.0."}
        | {"type": ["string", "number"], "pattern": names.VERSION_PATTERN},
        **_properties(LibraryKeys),
        "targets": {"description": "Catalog names, target files or mappings."}
        | _one_or_list({"$ref": "#/$defs/target"}),
        "option_sets": {"description": "Each gives one build for each target."}
        | _named(names.FOLDER_PATTERN, _OPTIONS),
        "kernels": {"description": "Each gives the function <recipe>_<kernel>."}
        | _named(names.IDENTIFIER_PATTERN, {"anyOf": [_kernel(model) for model in OPS.values()]}),
        "programs": {"description": "Each gives the function <recipe>_<program>, and a C++ class."}
        | _named(names.IDENTIFIER_PATTERN, _program()),
        "budgets": {"description": "A build over one of these limits fails."} | _budgets(),
        "tuning": {"description": "The path of the file of plans that `orch tune` writes."}
        | {"type": "string", "minLength": 1},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "orch recipe",
        **_mapping(properties),
        "patternProperties": {"^x-": {"description": "Ignored; a home for anchors."}},
        "anyOf": [{"required": ["kernels"]}, {"required": ["programs"]}],
        "$defs": {"options": _options(), "target": target},
    }


def _options() -> Schema:
    properties = _properties(Options)
    properties |= {spelling: properties[name] for spelling, name in XLA_SPELLINGS.items()}
    return _mapping(properties) | {"type": ["object", "null"]}


def _target() -> Schema:
    properties = _properties(Definition)
    for key in ("features", "option_sets"):
        words = {"type": ["array", "string"], "items": {"type": ["string", "number"]}}
        properties[key] = {"description": properties[key]["description"], **words}
    for key, least in (("variants", 2), ("int8_variants", 1)):
        variants = {"type": "array", "items": {"$ref": "#/$defs/target"}, "minItems": least}
        properties[key] = {"description": properties[key]["description"], **variants}
    return _mapping(properties) | {
        "required": ["name"],
        "anyOf": [{"required": ["triple"]}, {"required": ["base"]}],
    }


def _budgets() -> Schema:
    properties = _properties(Budget)
    for key in LIMITS:
        properties[key]["anyOf"].append({"type": "string", "pattern": _LINKER_SIZE})
    globs = _one_or_list({"type": "string"})
    properties["builds"] = {"description": properties["builds"]["description"], **globs}
    budget = _mapping(properties) | {"anyOf": [{"required": [key]} for key in LIMITS]}
    return {"anyOf": [budget, {"type": ["array", "null"], "items": budget}]}


def _kernel(model: type[Spec]) -> Schema:
    properties = _properties(model) | {"options": _OPTIONS}
    required = ["op", *(key for key, field in model.model_fields.items() if field.is_required())]
    if not can_sweep(model):
        return _mapping(properties) | {"required": required}
    grid = _mapping({key: _one_or_list(properties[key]) for key in SWEPT_KEYS})
    sweep = {"description": "Every combination of sizes, or a list of shapes."} | _one_or_list(grid)
    return _mapping(properties | {"sweep": sweep}) | {
        "required": [key for key in required if key not in SWEPT_KEYS],
        "anyOf": [{"required": ["sweep"]}, {"required": list(SWEPT_KEYS)}],
    }


def _program() -> Schema:
    def section(description: str, value: Schema) -> Schema:
        return {"description": description} | _named(names.IDENTIFIER_PATTERN, value)

    limits = {
        "type": "array",
        "items": {"type": ["string", "number"]},
        "minItems": 2,
        "maxItems": 2,
    }
    domain = {
        "description": "What verification feeds it: spd, or the least and the greatest value.",
        "anyOf": [{"enum": [SPD]}, _in_any_case(SPD), limits],
    }
    tensor = _mapping(_properties(InputKeys) | {"domain": domain})
    state = _mapping(
        tensor["properties"]
        | {"next": {"description": "Its value for the next call.", "type": "string"}}
        | {"initial": {"description": "A number or a constant.", "type": ["string", "number"]}}
    )
    constant = {"type": ["string", "number", "boolean", "array"]}
    step = {"anyOf": [_step(op) for op in ops.OPS.values()]}
    optional = {"type": ["object", "null"], "minProperties": 0}
    properties: dict[str, Schema] = {
        "inputs": {"description": "The function's first parameters, in order."}
        | {"type": "object", "minProperties": 1, "additionalProperties": tensor},
        "constants": {
            "description": "Paths of .npy files, or numbers. Beside a model, inputs that are fixed."
        }
        | {"additionalProperties": constant}
        | optional,
        "state": {"description": "Read like inputs, and kept from call to call."}
        | {"additionalProperties": state | {"required": ["next"]}}
        | optional,
        "submodel": {
            "description": "Of a NAM container, counted from 0. Default: the last.",
            "type": ["integer", "string"],
            "minimum": 0,
        },
        "steps": section("Each names its result; any order will do.", step) | optional,
        "outputs": {"description": "The results, in order."} | _one_or_list({"type": "string"}),
        **{
            key: {
                "description": f"The path of a model in {each.title}, in place of steps.",
                "type": "string",
            }
            for key, each in FORMATS.items()
        },
        "dims": {
            "description": "Values for the model's symbolic dimensions.",
            "type": ["object", "null"],
            "additionalProperties": {"type": ["integer", "string"], "minimum": 1},
        },
        "options": _OPTIONS,
    }
    own_inputs = _named(names.IDENTIFIER_PATTERN, {"required": ["shape"]})
    own_constants = {"propertyNames": {"pattern": names.IDENTIFIER_PATTERN}}
    models = [{"required": [key]} for key in FORMATS]
    sources = [
        {
            "required": ["outputs"],
            "anyOf": [{"required": ["inputs"]}, {"required": ["state"]}],
            "properties": {"inputs": own_inputs, "constants": own_constants},
            "not": {"anyOf": models},
        },
        *models,
    ]
    properties |= _properties(CallKeys) | _properties(Bindings) | _properties(SampleKeys)
    return _mapping(properties) | {"oneOf": sources}


def _step(op: type[Op]) -> Schema:
    name: Schema = {"anyOf": [{"enum": [op.name]}, _in_any_case(op.name)]}
    args: Schema = {"description": "Names or numbers."} | _one_or_list(
        {"type": ["string", "number"]}
    )
    required = [key for key, field in op.model_fields.items() if field.is_required()]
    properties = {"op": name, "args": args} | _properties(op)
    return _mapping(properties) | {"required": ["op", "args", *required]}


def _properties(model: type[Settings]) -> dict[str, Schema]:
    properties = {}
    for key, field in model.model_fields.items():
        annotation: Any = Annotated[field.annotation, field]
        adapter: TypeAdapter[object] = TypeAdapter(annotation)
        parsed = adapter.json_schema()
        # An enum class comes as a reference to the one definition.
        parsed = next(iter(parsed.get("$defs", {}).values()), parsed)
        forms = [
            form for each in parsed.get("anyOf", [parsed]) for form in _spellings(each, adapter)
        ]
        properties[key] = {"description": field.description or key, "anyOf": forms}
    return properties


def _spellings(parsed: Schema, adapter: TypeAdapter[object]) -> list[Schema]:
    """The schemas of all the ways to write a value whose parsed form has the schema `parsed`."""
    if words := parsed.get("enum") or ([parsed["const"]] if "const" in parsed else []):
        aliases = [alias for word in words for alias in _ALIASES.get(word, [])]
        return [{"enum": words}, _in_any_case(*words, *aliases)]
    match parsed.get("type"):
        case "null":
            return []
        case "boolean":
            spelled = _in_any_case("true", "false", "yes", "no", "on", "off", "1", "0")
            return [{"type": ["boolean", "null"]}, {"enum": [0, 1]}, spelled]
        case "array" if parsed["items"].get("type") == "integer":
            whole = {"type": ["integer", "string"], "pattern": r"^[-+]?[\d_]+$"}
            return [whole, {"type": "array", "items": whole}]
        case "integer" if _accepts(adapter, "-1"):
            return [{"type": ["integer", "string"], "pattern": r"^[-+]?[\d_]+$"}]
        case "integer":
            least = 0 if _accepts(adapter, "0") else 1
            return [{"type": ["integer", "string"], "minimum": least, "pattern": r"^\+?[\d_]+$"}]
        case "number":
            return [{"type": ["number", "string"], "pattern": r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"}]
    return [{key: parsed[key] for key in ("type", "pattern", "items") if key in parsed}]


def _accepts(adapter: TypeAdapter[object], text: str) -> bool:
    try:
        adapter.validate_python(text)
    except ValidationError:
        return False
    return True


def _in_any_case(*words: str) -> Schema:
    """Matches the words in any case. JSON Schema's patterns have no flag for that."""
    choices = re.sub("[a-z]", lambda c: f"[{c[0]}{c[0].upper()}]", "|".join(words))
    return {"type": "string", "pattern": f"^({choices})$"}


def _mapping(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _named(pattern: str, value: Schema) -> Schema:
    return {
        "type": "object",
        "minProperties": 1,
        "propertyNames": {"pattern": pattern},
        "additionalProperties": value,
    }


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "minItems": 1, "items": item}]}
