"""One recipe, built once for each target and visibility that a test asks for."""

import pytest

from tests.codegen.formats.libraries import KERNELS, TARGETS, Library, programs
from tests.support import build_programs


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    made = {}

    def build(target, visibility="default", model=1):
        key = (target, visibility, model)
        if key not in made:
            keys = {"kernels": KERNELS, "targets": TARGETS, "visibility": visibility}
            root = tmp_path_factory.mktemp("library")
            made[key] = Library(*build_programs(root, target, programs(model), **keys))
        return made[key]

    return build
