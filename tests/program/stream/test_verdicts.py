"""Right code with state, streams or run-time weights passes, on every kind of target."""

import pytest

from benchmarks import nam_writer
from tests.marks import slow
from tests.program.importers.nam.making import save
from tests.program.stream.programs import STATEFUL, STREAMS, at_run_time
from tests.support import build_programs, dense_layers
from tests.verify.tamper import verify

SOME = ("padded", "unpadded", "pools", "doubles", "lstm", "gru_reset_first", "dense", "mixed_types")
FOR_ANY_TARGET = {name: STREAMS[name] for name in SOME} | {"shift": STATEFUL["shift"]}


def doubts(folder, target, programs, **keys):
    judged = verify(*build_programs(folder, target, programs, **keys))
    found = {each.name: each.verification for each in judged.programs} | {"": judged.verification}
    return {name: each.reason for name, each in found.items() if each.status != "passed"}


@pytest.mark.parametrize("programs", [STATEFUL, slow(STREAMS)], ids=["state", "streams"])
def test_with_baked_weights(tmp_path, programs):
    assert not doubts(tmp_path, "x86_64-avx2", programs)


@pytest.mark.slow
def test_with_weights_at_run_time(tmp_path):
    programs = FOR_ANY_TARGET | {"plain": dense_layers([6] * 7, "tanh"), "knobs": STREAMS["knobs"]}
    assert not doubts(tmp_path, "x86_64-avx2", at_run_time(programs))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("x86_64-sse2", {}),
        ("x86_64-avx2", {"optimize_for_size": True}),
        ("x86_64-avx2", {"fast_math": True, "max_vectorization_width": 4, "k_tiling_factor": 3}),
        ("x86_64-avx512", {}),
        ("aarch64-neon", {}),
        ("armv7-neon", {}),
        ("cortex-m4", {}),
        ("wasm32-simd128", {}),
    ],
    ids=str,
)
def test_targets_and_options(tmp_path, needs_cpu, target, options):
    if "avx512" in target:
        needs_cpu(target)
    assert not doubts(tmp_path, target, FOR_ANY_TARGET, option_sets={"own": options})


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86_64-windows", "x86_64-macos", "aarch64-macos", "variants"])
def test_nam_files_on_other_systems(tmp_path, target):
    models = {"a1": nam_writer.a1(), "lstm": nam_writer.lstm(num_layers=2)}
    programs = {
        name: {"nam": str(save(model, tmp_path, name)), "weights": "runtime"}
        for name, model in models.items()
    }
    own = {
        "name": "variants",
        "triple": "x86_64-linux-gnu",
        "variants": ["x86_64-avx2", "x86_64-sse2"],
    }
    assert not doubts(tmp_path, target, programs, targets=[own])


@pytest.mark.slow
def test_bit_exact_gives_one_digest(tmp_path):
    programs = {name: (STREAMS | STATEFUL)[name] for name in ("padded", "lstm", "smooth")}
    digests = set()
    for target in ("x86_64-avx2", "aarch64-neon", "armv7-neon"):
        built = build_programs(tmp_path, target, programs, option_sets={"x": {"bit_exact": True}})
        digests.add(tuple(each.verification.output_digest for each in verify(*built).programs))
    assert len(digests) == 1
    assert all(digests.pop())


def test_a_profiled_stream(tmp_path):
    programs = {name: STREAMS[name] for name in ("knobs", "lstm")} | {"shift": STATEFUL["shift"]}
    profiled = {
        name: each | {"gen_hlo_profile_printer_data": True} for name, each in programs.items()
    }
    assert not doubts(tmp_path, "x86_64-avx2", at_run_time(profiled))
