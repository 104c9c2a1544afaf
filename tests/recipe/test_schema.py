import pytest
import yaml
from jsonschema import Draft202012Validator

from orchestrator import resources
from orchestrator.recipe.schema import recipe_schema

VALIDATOR = Draft202012Validator(recipe_schema())
KERNELS = "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}\n"


def test_it_is_a_schema_that_accepts_the_shipped_recipes():
    Draft202012Validator.check_schema(VALIDATOR.schema)
    paths = list(resources.RECIPES.glob("*.yaml"))
    assert paths
    for path in paths:
        VALIDATOR.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "text",
    [
        "kernels: {a: {op: gemm, dtype: F64, m: '4', n: runtime, k: 4, alpha: 1e-5, trans_a: }}",
        "kernels: {a: {op: gemm, dtype: float32, stride_a: 0, k: 1, sweep: {m: 1, n: [2]}}}",
        "kernels: {a: {op: gemv, m: 1, k: 1, options: {xla_llvm_dot_tiling_factor: 4}}}",
        KERNELS + "option_sets: {a: {gemm_tile_size: 11x8 k8}, b: {gemm_tile_size: 4x24}}",
        KERNELS + "budgets: [{flash_bytes: 64K}, {ram_bytes: 8192}]",
        KERNELS + "version: 1.10\noption_sets: {a: , b: {fast_math: 'on'}}",
        KERNELS + "targets: {name: a, triple: arm-linux-gnueabihf, features: '+neon,+vfp4'}",
    ],
)
def test_it_accepts_what_orch_accepts(load, text):
    load(text)
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "name: demo",
        "kernels: {a: {op: gemm, m: 0, n: 1, k: 1}}",
        "kernels: {a: {op: gemm, m: four, n: 1, k: 1}}",
        "kernels: {a: {op: gemm, m: 1, n: 1}}",
        "kernels: {a: {op: gemm, dtype: f16, m: 1, n: 1, k: 1}}",
        "kernels: {a-b: {op: gemm, m: 1, n: 1, k: 1}}",
        KERNELS + "tragets: []",
        KERNELS + "targets: [{name: a}]",
        KERNELS + "option_sets: {a: {gemm_tile_size: big}}",
        KERNELS + "option_sets: {a: {fastmath: true}}",
    ],
)
def test_it_refuses_what_orch_refuses(problems, text):
    assert problems(text)
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
