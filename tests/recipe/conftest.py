import textwrap

import pytest

from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError


@pytest.fixture
def write(tmp_path):
    def write(content, name="demo.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda *arguments: load_recipes([write(*arguments)])[0]


@pytest.fixture
def problems(load):
    def problems(*arguments):
        with pytest.raises(SourceError) as caught:
            load(*arguments)
        assert caught.value.exit_status == 2
        assert all(problem.suggestion for problem in caught.value.problems)
        return caught.value.problems

    return problems
