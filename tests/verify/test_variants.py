"""A build with variants passes only when each of them has, and the choice among them too."""

import json
import shutil

import lief
import pytest
from llvmlite import ir

from orchestrator.agreement import disagreements
from orchestrator.codegen.dispatch import entry as dispatch
from orchestrator.codegen.dispatch import x86
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.variants import combine_variants
from orchestrator.verify.verifier import verify_folder
from tests.codegen.dispatch.builds import TARGETS, WIDE
from tests.marks import slow
from tests.support import build_library, build_programs, run_orch
from tests.verify.tamper import reseal, verify

TWO = "{name: two, triple: x86_64-linux-gnu, variants: [x86_64-sse2, x86_64-avx2]}"
ILLEGAL = bytes.fromhex("0f0b")


def statuses(manifest):
    return [each.verification.status for each in manifest.variants]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    kernels = {"mm": {"m": 2, "n": 9, "k": 3}, "other": {"m": 1, "n": 4, "k": 2}}
    return build_library(tmp_path_factory.mktemp("auto"), "x86_64-auto", kernels)


@pytest.fixture
def small(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "build"), original[1]


def overwrite(folder, manifest, function, code):
    path = folder / "demo.o"
    content, parsed = bytearray(path.read_bytes()), lief.parse(path)
    start = parsed.get_section(f".text.{function}").offset
    content[start : start + len(code)] = code
    path.write_bytes(content)
    return reseal(folder, manifest)


@pytest.mark.parametrize("target", ["x86_64-auto", slow("win"), slow("mac")])
def test_every_variant_runs_in_every_format(variant_build, target, needs_cpu):
    needs_cpu("x86_64-avx512")
    judged = verify(*variant_build(target))
    assert [*statuses(judged), judged.verification.status] == ["passed"] * 4
    digests = {each.kernels[2].verification.output_digest for each in judged.variants}
    assert len(digests) == 1 and None not in digests
    assert not list(disagreements([judged]))

    weakest = judged.variants[-1]
    weakest.kernels[2] = weakest.kernels[2].model_copy(
        update={"verification": weakest.verification.model_copy(update={"output_digest": "0"})}
    )
    [message] = disagreements([judged])
    assert message.endswith(f"than on {target}:x86_64-sse2")
    whole = combine_variants(judged, judged.by_variant())
    assert whole.verification.status == whole.kernels[2].verification.status == "failed"
    assert whole.verification.reason.startswith(f"{whole.kernels[2].symbol}: is bit_exact, but")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86_64-auto", "win"])
def test_nine_arguments_survive_the_very_first_call(tmp_path, target, needs_cpu):
    needs_cpu("x86_64-avx512")
    judged = verify(*build_programs(tmp_path, target, {"wide": WIDE}, targets=TARGETS))
    assert judged.verification.status == "passed", judged.verification.reason


@pytest.mark.slow
@pytest.mark.needs("qemu-x86_64")
@pytest.mark.parametrize(
    "choice", [RunnerChoice("qemu"), RunnerChoice(command=("qemu-x86_64", "-cpu", "Haswell"))]
)
def test_a_variant_that_nothing_ran_keeps_the_build_from_passing(small, choice):
    judged = verify_folder(*small, choice)
    assert statuses(judged) == ["not_run", "passed", "passed"]
    assert {each.verification.status for each in (judged, *judged.kernels)} == {"not_run"}
    assert judged.verification.reason.startswith("x86_64-avx512: ")


@pytest.mark.needs("qemu-x86_64")
def test_one_corrupt_variant_fails_the_build(small):
    judged = verify(small[0], overwrite(*small, "demo_mm.x86_64_avx2", ILLEGAL), "qemu")
    assert statuses(judged) == ["not_run", "failed", "passed"]
    assert judged.verification.status == "failed"
    assert judged.verification.reason.startswith("x86_64-avx2, dispatch: demo_mm: ran an illegal")
    assert [each.verification.status for each in judged.kernels] == ["failed", "not_run"]


@pytest.mark.needs("qemu-x86_64")
@pytest.mark.parametrize("runner", ["native", slow("qemu"), slow("bochs")])
def test_a_cpu_detection_that_always_falls_back_fails(small, use_runner, runner):
    use_runner(runner, "x86_64-avx2")
    zeros = bytes.fromhex("0f57c0 410f1100 c3")  # xorps xmm0, xmm0; movups [r8], xmm0; ret
    judged = verify(small[0], overwrite(*small, "demo_variant.cpuid", zeros), runner)
    assert judged.verification.status == "failed"
    assert judged.verification.reason.startswith("dispatch: it chose x86_64-sse2 on a CPU that")


@pytest.mark.slow
@pytest.mark.needs("qemu-x86_64")
@pytest.mark.parametrize("runner", ["auto", "embedded"])
def test_a_cpu_detection_that_asks_too_little_fails(tmp_path, monkeypatch, runner):
    monkeypatch.setattr(x86._Cpu, "runs", lambda *_: ir.IntType(1)(1))
    two = {"name": "two", "base": "x86_64-sse2"}
    two["variants"] = ["x86_64-sse2", {"name": "new", "base": "x86_64-sse2", "cpu": "nehalem"}]
    built = build_programs(tmp_path, "two", {"wide": WIDE}, targets=[two])
    verdict = verify(*built, runner).verification
    assert verdict.status == "failed"
    assert verdict.reason == "dispatch: it chose new on a CPU that calls for x86_64-sse2"


def test_entries_that_ignore_the_choice_fail(tmp_path, monkeypatch, needs_cpu):
    needs_cpu("x86_64-avx2")
    pick = dispatch._pick

    def never_the_last(builder, chosen, addresses):
        is_code = addresses[0].name.startswith("demo_mm")
        return pick(builder, chosen, [*addresses[:-1], addresses[-2]] if is_code else addresses)

    monkeypatch.setattr(dispatch, "_pick", never_the_last)
    built = build_library(tmp_path, "x86_64-auto", {"mm": {"m": 1, "n": 4, "k": 2}})
    judged = verify(*built, "native")
    assert statuses(judged)[1:] == ["passed", "failed"]
    assert "demo_mm: ran other code than that of x86_64-sse2" in judged.verification.reason


@pytest.mark.slow
def test_a_changed_file_leaves_no_variant_passed(small):
    (small[0] / "demo.h").write_text("")
    judged = verify(*small)
    assert set(statuses(judged)) == {"failed"}
    assert "passed" not in judged.model_dump_json()


@pytest.mark.slow
def test_the_commands_cope(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    recipe = tmp_path / "demo.yaml"
    recipe.write_text(f"targets: [{TWO}]\nkernels: {{mm: {{op: gemm, m: 2, n: 8, k: 2}}}}")

    def orch(*arguments, status=0):
        done = run_orch(*arguments, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    first = orch("build", recipe, "--require-verified", "--json")
    assert orch("build", recipe, "--require-verified", "--json") == first
    [build] = json.loads(first)["builds"]
    variants, [kernel] = build["variants"], build["kernels"]
    assert [(each["name"], each["vector_register_bytes"]) for each in variants] == [
        ("x86_64-avx2", 32),
        ("x86_64-sse2", 16),
    ]
    sizes = sum(each["code_size_bytes"] for each in variants)
    assert kernel["code_size_bytes"] == sizes < build["code_size_bytes"]
    for form in ("table", "markdown"):
        assert "sse2/default" in orch("report", "--format", form)
    [timed] = json.loads(orch("bench", recipe, "--json"))["builds"]
    assert timed["kernels"][0]["tile"] == variants[0]["kernels"][0]["tile"]
    orch("package", "--recipe", recipe)
    recipe.write_text(recipe.read_text().replace("avx2", "avx512"))
    assert "in its target" in orch("package", "--recipe", recipe, status=1)
