import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.request import Selection
from orchestrator.recipe.selection import select


@pytest.fixture
def ids(load):
    recipe = load("""
        targets: [x86_64-avx2, {name: pi4, base: aarch64-neon, option_sets: [size]}]
        option_sets: {speed: {}, size: {}}
        kernels: {mm: {op: gemm, m: 1, n: 1, k: 1}}
    """)

    def ids(host="x86_64", **flags):
        builds = select([recipe], Selection(**flags), lambda target: target.architecture == host)
        return [build.id.removeprefix("demo/") for build in builds]

    return ids


AVX2 = ["x86_64-avx2/speed", "x86_64-avx2/size"]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ({}, AVX2),
        ({"all_targets": True}, [*AVX2, "pi4/size"]),
        ({"targets": ("x86*", "*avx2")}, AVX2),
        ({"targets": ("armv7*",)}, ["armv7-neon/speed", "armv7-neon/size"]),
        ({"all_targets": True, "option_sets": ("sp*",)}, ["x86_64-avx2/speed"]),
        ({"only": ("demo/pi4/size",)}, ["pi4/size"]),
        ({"only": ("demo/x86_64-sse2/size",)}, ["x86_64-sse2/size"]),
        ({"all_targets": True, "skip": ("*/size",)}, ["x86_64-avx2/speed"]),
        ({"skip": ("*/pi4/*",)}, AVX2),
        ({"targets": ("armv7*",), "skip": ("*/armv7*/size",)}, ["armv7-neon/speed"]),
    ],
)
def test_selection(ids, flags, wanted):
    assert ids(**flags) == wanted


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"host": "arm"}, "none of x86_64-avx2, pi4 natively"),
        ({"targets": ("x86*", "pi5")}, "did you mean 'pi4'"),
        ({"targets": ("pi4",), "option_sets": ("speed",)}, "matches no option set"),
        ({"only": ("demo/pi4/speed",)}, "did you mean 'demo/pi4/size'"),
        ({"only": ("demo",)}, "matches no build"),
        ({"all_targets": True, "targets": ("pi4",)}, "not both"),
    ],
)
def test_selecting_nothing_is_a_usage_error(ids, flags, words):
    with pytest.raises(UsageError, match=words):
        ids(**flags)


def test_skip_must_match_a_build_and_leave_one(ids):
    with pytest.raises(
        UsageError, match=r"--skip 'pi4' matches no build; did you mean '\*/pi4/\*'"
    ):
        ids(skip=("pi4",))
    with pytest.raises(UsageError, match="--skip leaves out every build"):
        ids(skip=("demo/*",))
