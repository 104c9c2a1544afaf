import pytest

from tests.docs.test_examples import blocks, build


@pytest.mark.slow
@pytest.mark.needs("qemu-aarch64")
def test_the_documented_tables_are_what_is_printed(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    printed = build(tmp_path, "mixer.yaml", blocks("docs/tables.md", "yaml")[0], "--all-targets")
    kernels, closing, *_ = blocks("docs/tables.md", "")
    assert f"{kernels}\n{closing}" in printed
