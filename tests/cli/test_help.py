import re

import pytest

from orchestrator.cli.app import app

COMMANDS = [c.callback.__name__.replace("_", "-") for c in app.registered_commands if not c.hidden]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_no_python_type(command, capsys):
    with pytest.raises(SystemExit):
        app([command, "--help"], prog_name="orch")
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: orch {command}")
    assert re.findall(r"<\S+>", text) == []
