import pytest

from orchestrator import names
from orchestrator.fields import Mistake


@pytest.mark.parametrize(
    ("written", "parsed"),
    [("Net", "Net"), ("::Net", "Net"), ("::a::_b9::Net_2", "a::_b9::Net_2"), ("a::std", "a::std")],
)
def test_cpp_class_is_parsed(written, parsed):
    assert names.cpp_class(written) == parsed


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "the class name is empty"),
        ("::", "the class name is empty"),
        ("a::", "the class name is empty"),
        ("::::Net", "namespace 1 is empty"),
        ("a::::Net", "namespace 2 is empty"),
        ("3d::Net", "namespace 1 ('3d') starts with '3'"),
        ("a:::Net", "the class name (':Net') starts with ':'"),
        ("a:Net", "the class name ('a:Net') holds the character ':'"),
        ("a::b-c::Net", "namespace 2 ('b-c') holds the character '-'"),
        ("Né", "holds the character 'é'"),
        ("Net\n", "holds the character '\\n'"),
        ("a::class", "the class name ('class') is a C or C++ keyword"),
        ("restrict::Net", "namespace 1 ('restrict') is a C or C++ keyword"),
        ("std::Net", "is a name that C or C++ already has"),
        ("a::size_t", "is a name that C or C++ already has"),
        ("a::Run", "is kept for a member"),
        ("arg0", "is kept for a member"),
        (["a"], "expected a C++ class name, got a list"),
    ],
)
def test_a_bad_cpp_class_names_the_part_and_the_fault(written, message):
    with pytest.raises(Mistake) as raised:
        names.cpp_class(written)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("symbol", "default"),
    [
        ("demo_policy", "DemoPolicy"),
        ("demo_layer_1", "DemoLayer_1"),
        ("Demo_Net", "Demo_NetProgram"),
        ("arg_size", "ArgSizeProgram"),
    ],
)
def test_the_default_class_is_neither_the_symbol_nor_a_member(symbol, default):
    assert names.default_cpp_class(symbol) == default
