"""Reading a tuning file. Its plans are only text here."""

import json

import pytest

from orchestrator.recipe.load import load_recipes
from orchestrator.recipe.schema import recipe_schema
from orchestrator.recipe.stray_entries import stray_entries, unlisted_targets
from orchestrator.recipe.tuning import format_tuning
from orchestrator.source.problems import SourceError

RECIPE = """
    tuning: t.json
    targets: [x86_64-auto, {name: old, base: x86_64-sse2, option_sets: [a]}]
    option_sets: {a: , b: }
    kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}
    programs:
      net: {inputs: {x: {shape: [2, 2]}}, steps: {y: {op: matmul, args: [x, x]}}, outputs: [y]}
"""
ENTRY = {"function": "mm", "plan": ["first 1", "  second"]}


def text_of(*entries, indent=2):
    return json.dumps({"format": 1, "plans": entries}, indent=indent)


@pytest.fixture
def tuned(write, load):
    def tuned(content):
        write(content if isinstance(content, bytes) else content.encode(), "t.json")
        return load(RECIPE)

    return tuned


def plans(recipe, target, option_set):
    pins = recipe.pins(recipe.targets[target], option_set)
    return {pin.cpu.removeprefix("x86_64-"): pin.plan for pin in pins}


@pytest.mark.parametrize(
    "content",
    [
        text_of(ENTRY).replace("\n", "\r\n").encode("utf-8-sig"),
        text_of(ENTRY).encode("utf-16"),
        text_of(ENTRY, indent="\t"),
        json.dumps({"format": 1, "plans": [ENTRY]}, separators=(",", ":")),
        text_of(ENTRY | {"plan": "first  1 second", "target": None}),
        text_of(ENTRY | {"plan": ["  1,507 cycles (+0.6%): first 1", "\tsecond "]}),
        text_of(ENTRY | {"plan": ["plan", "first 1", "second", "estimated cost: 5 cycles", "x"]}),
        '{"format": 1, "plans": [{"function": "mm", "plan": "first 1\n    second\n"}]}',
    ],
)
def test_it_is_read_however_it_was_saved_or_pasted(tuned, content):
    assert plans(tuned(content), 1, "a") == {"old": "first1second"}


def test_a_missing_or_empty_file_has_no_entries(load, tuned):
    assert not load(RECIPE).tuning.exists
    assert tuned("\n").tuning.entries == ()
    assert "tuning" in recipe_schema()["properties"]


def test_the_narrowest_entry_wins(tuned):
    scopes = {
        "all": {},
        "set": {"option_set": "b"},
        "variant": {"target": "x86_64-avx2"},
        "one": {"target": "x86_64-auto:x86_64-sse2", "option_set": "a"},
    }
    recipe = tuned(text_of(*(ENTRY | {"plan": name} | each for name, each in scopes.items())))
    assert plans(recipe, 0, "a") == {"avx512": "all", "avx2": "variant", "sse2": "one"}
    assert plans(recipe, 0, "b") == {"avx512": "set", "avx2": "variant", "sse2": "set"}
    assert list(stray_entries(recipe)) == []


def test_an_entry_by_hand_wins_over_the_tuners_and_an_edit_makes_one(tuned):
    own = ENTRY | {"target": "old", "option_set": "a"}
    checksum = tuned(text_of(own)).tuning.entries[0].entry.checksum
    own["measured"] = {"cpu": "any", "default_ns": 2, "tuned_ns": 1.5, "checksum": checksum}
    by_hand = ENTRY | {"plan": "mine"}
    assert plans(tuned(text_of(own, by_hand)), 1, "a") == {"old": "mine"}
    for change, is_by_hand in (({}, False), ({"plan": "x"}, True), ({"target": None}, True)):
        assert tuned(text_of(own | change)).tuning.entries[0].entry.is_by_hand is is_by_hand


def test_it_is_written_in_one_order_with_all_that_was_read(tuned):
    entries = [ENTRY | {"target": "old", "note": "für Zen"}, ENTRY | {"function": "gone"}, ENTRY]
    one, other = (
        format_tuning(entry for _, entry in tuned(text_of(*each)).tuning.entries)
        for each in (entries, entries[::-1])
    )
    assert one == other
    assert json.loads(one)["plans"] == [entries[1], entries[2], entries[0]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"function": "mmm"}, "no kernel 'mmm'; did you mean 'mm'?"),
        ({"function": "net"}, "such as net.gemm0"),
        ({"function": "nett.gemm0"}, "no program 'nett'"),
        ({"target": "olde"}, "no target 'olde'; did you mean 'old'?"),
        ({"target": "x86_64-auto:avx2"}, "no target 'x86_64-auto:avx2'"),
        ({"option_set": "c"}, "no option set 'c'"),
        ({"target": "old", "option_set": "b"}, "old is not built with the option set b"),
    ],
)
def test_an_entry_for_nothing_is_named_and_reaches_no_build(tuned, change, reason):
    recipe = tuned(text_of(ENTRY | change))
    (stray,) = stray_entries(recipe)
    assert reason in stray.reason
    assert stray.placed.line == 4
    assert plans(recipe, 0, "a") == plans(recipe, 1, "a") == {}


def test_a_catalog_target_that_is_not_listed_is_named(tuned):
    assert unlisted_targets(tuned(text_of(ENTRY | {"target": "cortex-m4"}))) == ["cortex-m4"]


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ('{"format": 1,\n"plans": [\n<<<<<<< HEAD\n]}', 3, "expected valid JSON"),
        ('{"format": 1, # mine\n"plans": []}', 1, "expected valid JSON"),
        (b'{"format": "\xff"}', 1, "UTF-8"),
        ("[" * 100_000, 1, "nesting"),
        (" " * (2 << 20), 1, "at most 1 MiB"),
        ('{"name": "a package"}', 1, "no key 'format'"),
        ('{\n"format": 2, "other": 1}', 2, "format: expected format 1, got '2'"),
        (text_of("mm"), 4, "plans[0]: expected an entry"),
        (text_of({"function": "mm"}), 4, "plans[0].plan: expected this key"),
        (text_of(ENTRY | {"plan": []}), 6, "expected the lines of a plan"),
        (text_of(ENTRY | {"plan": [["a"]]}), 6, "expected text"),
        (text_of(ENTRY | {"targt": "old"}), 10, "did you mean 'target'?"),
        (text_of(ENTRY | {"measured": {"cpu": "a"}}), 10, "measured.default_ns"),
        (text_of(ENTRY, ENTRY), 11, "line 4 has another"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_mistake_has_its_place(tuned, content, line, words):
    with pytest.raises(SourceError) as caught:
        tuned(content)
    assert f"t.json:{line}: " in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize("value", ["", "[a]", "."])
def test_the_key_must_name_a_file(problems, value):
    (problem,) = problems(RECIPE.replace("t.json", value))
    assert (problem.key, problem.line) == ("tuning", 1)


def test_two_recipes_cannot_share_a_file(write):
    with pytest.raises(SourceError, match="a file of its own"):
        load_recipes([write(RECIPE, "one.yaml"), write(RECIPE, "two.yaml")])


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_any_text_survives_being_read_and_written(tuned, ensure_ascii):
    note = '\U0001f600 \x7f \x85 \u2028 "a\\b" /\n\tend '
    content = {"format": 1, "plans": [ENTRY | {"note": note}]}
    ((_, entry),) = tuned(json.dumps(content, ensure_ascii=ensure_ascii)).tuning.entries
    assert entry.note == note
    assert tuned(format_tuning([entry])).tuning.entries[0].entry == entry


def test_pasted_lines_keep_their_breaks_and_the_lines_after_them_their_numbers(tuned):
    pasted = '{"function": "mm", "plan": "first 1\r\n  second"}'
    other = '{"function": "net.gemm0", "plan": "third"}'
    first, second = tuned(f'{{"format": 1, "plans": [{pasted},\n{other}]}}').tuning.entries
    assert (first.entry.plan, second.line) == (("first 1\n  second",), 3)
