"""A header or metadata that is edited together with its hash does not pass."""

import re
import shutil

import pytest

from orchestrator import toolchain
from orchestrator.dtypes import TENSOR_TYPES
from orchestrator.errors import BuildError
from orchestrator.target import catalog
from orchestrator.verify.files import read_files
from orchestrator.verify.interface import check_headers
from tests.marks import slow
from tests.support import build_programs, dense_layers
from tests.verify import tamper
from tests.verify.tamper import verify

EXTRAS = ("gen_name_to_index", "gen_program_shape", "gen_hlo_profile_printer_data")
NET = dense_layers([5, 7, 3]) | dict.fromkeys(EXTRAS, True)
MIX = {
    "inputs": {"left": {"shape": [2, 3]}, "right": {"shape": [2, 3]}},
    "steps": {"rest": {"op": "sub", "args": ["left", "right"]}},
    "outputs": ["rest"],
}
KERNELS = {
    "mm": {"op": "gemm", "m": "runtime", "n": 5, "k": 4, "packed_b": True},
    "few": {"op": "gemm", "sweep": {"m": [1, 2]}, "n": 2, "k": 2},
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    return build_programs(folder, "aarch64-neon", {"net": NET, "mix": MIX}, kernels=KERNELS)


@pytest.fixture
def build(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "copy"), original[1]


def edit(build, name, pattern, replacement):
    folder, manifest = build
    text, count = re.subn(pattern, replacement, (folder / name).read_text(), count=1)
    assert count
    (folder / name).write_text(text)
    return folder, tamper.rehash(folder, manifest)


def check(folder, manifest):
    files, differences = read_files(folder, manifest)
    assert not differences
    return check_headers(files, manifest, catalog.load(manifest.target.name))


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"#include <stdint.h>", "oops", "demo.h does not compile: demo.h:"),
        (r'extern "C" \{', 'extern "C++" {', "does not leave demo_variant to the library"),
        (r'_VERSION ".*"', '_VERSION "9"', "does not define DEMO_VERSION"),
        (r"(NET_SCRATCH_BYTES) \d+", r"\1 4", "does not define DEMO_NET_SCRATCH_BYTES as"),
        (r"(NET_SCRATCH_ALIGN) \d+", r"\1 2", "does not define DEMO_NET_SCRATCH_ALIGN as"),
        (r"(PACKED_B_BYTES) \d+", r"\1 4", "does not define DEMO_MM_PACKED_B_BYTES as"),
        (r"(NUM_COUNTERS) \d+", r"\1 1", "does not define DEMO_NET_NUM_COUNTERS as 6"),
        (r"(NET_X_COUNT) \d+", r"\1 4", "does not define DEMO_NET_X_COUNT as 5"),
        (r"#define DEMO_NET_Y_COUNT.*", "", "does not define DEMO_NET_Y_COUNT as 3"),
        (r"demo_mm\(const float", "demo_mm(const double", "does not declare demo_mm("),
        (r", size_t count\)", ", int count)", "does not declare demo_mm("),
        (r"(demo_few_fn\)\()const float", r"\1const double", "does not declare demo_few_find("),
        (r", uint64_t \*counters", "", "does not declare demo_net("),
        (r"\*left, const float \*right", "*right, const float *left", "has right where demo_mix"),
        (r"#endif\n$", "#define demo_few_1x2x2 demo_few_2x2x2\n#endif\n", "declare demo_few_1x2x2"),
        (r"(void demo_mix\(.*\));", r"static inline \1 {}", "does not leave demo_mix to"),
        (r"extern const struct demo_net_shape_info.*", "", "demo_net_program_shape"),
    ],
)
def test_the_c_header(build, pattern, replacement, words):
    with pytest.raises(BuildError, match=re.escape(words)):
        check(*edit(build, "demo.h", pattern, replacement))


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        slow(r"public:", "public", "demo.hpp does not compile"),
        slow(r"(?s)class \w+ DemoMix .*\};", "", "demo.hpp has no class DemoMix"),
        (r"(arg0_size\(\) \{ return) \d+", r"\1 4", "DemoNet: has the wrong arg_size(0)"),
        slow(r"(result_rest_count\(\) \{ return) 6", r"\1 7", "has the wrong result_rest_count()"),
        slow(r"(arg_left_data\(\)\[i0 \*) 3", r"\1 2", "DemoMix: has the wrong arg_left(1, 2)"),
        slow(
            r"(demo_mix\()arg0_data\(\), arg1", r"\1arg1_data(), arg0", "has the wrong arg_data(0)"
        ),
        slow(r"(orch_args\[1\] = orch_at\()\d+", r"\g<1>8", "lays 'right' over 'left'"),
        slow(r"(orch_args\[0\] = orch_at\()\d+", r"\g<1>0", "over"),
        slow(r"orch_storage\[\d+", "orch_storage[1", "DemoNet: has no room for"),
        slow(r"(orch_storage \+) skipped \+", r"\1 4 + skipped +", "does not align the scratch"),
        slow(r'\{"x", nullptr', '{"z", nullptr', "has the wrong LookupArgIndex('x')"),
        slow(r"&::demo_net_program_shape", "nullptr", "has the wrong ProgramShape()"),
        slow(r"return true;\n", "__builtin_trap();\n", "DemoNet: ran "),
        slow(r"::demo_mix\(.*\);", "", "DemoMix: has the wrong arg_data(0)"),
    ],
)
def test_the_cpp_header(build, pattern, replacement, words):
    verdict = verify(*edit(build, "demo.hpp", pattern, replacement)).verification
    assert verdict.status == "failed"
    assert words in verdict.reason


def test_a_wrong_header_fails_the_build_even_where_nothing_can_run(build):
    result = verify(*edit(build, "demo.h", r"(NET_X_COUNT) \d+", r"\1 4"), "docker")
    assert {each.verification.status for each in [result, *result.functions]} == {"failed"}
    assert result.verification.reason == "demo.h does not define DEMO_NET_X_COUNT as 5"


def test_a_header_cannot_be_left_out_of_the_manifest(build):
    folder, manifest = build
    (folder / "demo.hpp").unlink()
    files = {name: digest for name, digest in manifest.files.items() if name != "demo.hpp"}
    verdict = verify(folder, manifest.model_copy(update={"files": files}), "docker").verification
    assert (verdict.status, "cannot read demo.hpp" in verdict.reason) == ("failed", True)


@pytest.mark.slow
def test_the_headers_structs_must_fit_the_metadata(build):
    verdict = verify(*edit(build, "demo.h", "int32_t num_args", "int64_t num_args")).verification
    assert verdict.status == "failed"
    assert verdict.reason.startswith("demo_net_program_shape: num_args is not 1")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"f32\0", b"f64\0", "demo_net_program_shape: args[0].dtype is not 'f32'"),
        slow(b"p1\0\0", b"q1\0\0", "demo_net_profile_printer_data: counters[3].name is not 'p1'"),
    ],
)
def test_the_metadata_in_the_library(build, old, new, words):
    folder, manifest = build
    path = folder / manifest.metadata_file
    path.write_bytes(path.read_bytes().replace(old, new))
    toolchain.run("ar", "rcsD", manifest.library_file, path.name, folder=folder)
    verdict = verify(folder, tamper.rehash(folder, manifest)).verification
    assert verdict.status == "failed"
    assert verdict.reason.startswith(words)


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", ["x86_64-auto", "x86_64-windows", "aarch64-macos", "cortex-m4", "wasm32-simd128"]
)
def test_every_format_has_its_headers_and_metadata_checked(tmp_path, target):
    build = build_programs(tmp_path, target, {"mix": MIX | dict.fromkeys(EXTRAS, True)})
    verdict = verify(*build).verification
    assert verdict.status == "passed"
    cramped = edit(build, "demo.hpp", r"(orch_args\[1\] = orch_at\()\d+", r"\g<1>8")
    assert "lays 'right' over 'left'" in verify(*cramped).verification.reason
    shifted = edit(build, "demo.h", r"dtype\[4\]", "dtype[12]")
    assert "demo_mix_program_shape: args[0]." in verify(*shifted).verification.reason


@pytest.mark.slow
def test_each_class_is_held_to_its_own_members(tmp_path):
    """`arg_x_size` is a tensor's accessor in one class, and a size in the other."""

    def summing(*names):
        inputs = {name: {"shape": [4]} for name in names}
        step = {"op": "add", "args": [names[0], names[-1]]}
        return {"inputs": inputs, "steps": {"y": step}, "outputs": ["y"]}

    programs = {"a": summing("x_size"), "b": summing("x", "x_size")}
    assert verify(*build_programs(tmp_path, "x86_64-sse2", programs)).verification.reason is None


def test_tensors_of_every_type_have_right_headers_classes_and_metadata(tmp_path):
    inputs = {f"in_{dtype}": {"dtype": dtype, "shape": [3]} for dtype in TENSOR_TYPES}
    steps = {
        f"out_{dtype}": {"op": "cast", "args": ["in_u8"], "dtype": dtype} for dtype in TENSOR_TYPES
    }
    mixed = {"inputs": inputs, "steps": steps, "outputs": list(steps), "gen_program_shape": True}
    folder, manifest = build_programs(tmp_path, "x86_64-sse2", {"mixed": mixed})
    assert verify(folder, manifest).verification.reason is None
    assert (
        "const int64_t *in_i64, const bool *in_bool, float *out_f32"
        in (folder / "demo.h").read_text()
    )
