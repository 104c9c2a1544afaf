import re

import pytest

from orchestrator.cli.app import app


@pytest.mark.parametrize("command", [each.callback.__name__ for each in app.registered_commands])
def test_help_shows_no_python_type(command, capsys):
    with pytest.raises(SystemExit):
        app([command, "--help"], prog_name="orch")
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: orch {command}")
    assert re.findall(r"<\S+>", text) == []
