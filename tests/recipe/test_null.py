"""Null never stands for a value. It is refused, or means what leaving the key out means."""

from typing import Annotated

import pytest
from pydantic import TypeAdapter, ValidationError

from orchestrator.fields import Settings

PROGRAM = """
programs:
  p:
    inputs: {x: {shape: [2]}}
    steps: {y: {op: reduce, fn: sum, args: [x], %s}}
    outputs: [y]
    %s
"""
SWITCHES = {
    "trans_b": "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4, trans_b: VALUE}}",
    "fast_math": "kernels: {mv: {op: gemv, m: 4, k: 4, options: {fast_math: VALUE}}}",
    "xla_cpu_optimize_for_size": PROGRAM % ("", "")
    + "option_sets: {a: {xla_cpu_optimize_for_size: VALUE}}",
    "keepdims": PROGRAM % ("keepdims: VALUE", ""),
    "gen_program_shape": PROGRAM % ("", "gen_program_shape: VALUE"),
}


def subclasses(cls):
    for each in cls.__subclasses__():
        yield each
        yield from subclasses(each)


@pytest.mark.parametrize("key", SWITCHES)
@pytest.mark.parametrize("null", ["null", "~", "NULL"])
def test_a_null_switch_is_refused(problems, key, null):
    [problem] = problems(SWITCHES[key].replace("VALUE", null))
    assert problem.key.endswith(key)
    assert problem.message == "expected true or false, got nothing"


@pytest.mark.parametrize("key", SWITCHES)
def test_a_switch_that_is_only_named_is_on(load, key):
    def meaning(value):
        return repr(load(SWITCHES[key].replace("VALUE", value)))

    assert meaning("") == meaning("true") != meaning("false")


def test_no_key_reads_null_as_a_value():
    keys = [(model, key) for model in subclasses(Settings) for key in model.model_fields]
    assert len(keys) > 50
    for model, key in keys:
        field = model.model_fields[key]
        try:
            value = TypeAdapter(Annotated[field.annotation, field]).validate_python(None)
        except ValidationError:
            continue
        assert not value and not field.default, f"{model.__name__}.{key}"
