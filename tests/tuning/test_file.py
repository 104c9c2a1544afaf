"""Saving a tuning file."""

from orchestrator.recipe.tuning import TuningEntry
from orchestrator.tuning import file


def test_a_saved_file_keeps_its_permissions(tmp_path):
    path, entry = tmp_path / "demo.tuning.json", TuningEntry(function="mm", plan=("first",))
    file.save(path, [])
    path.chmod(0o640)
    file.save(path, [entry])
    assert path.stat().st_mode & 0o777 == 0o640
    assert [each.entry for each in file.load(path).entries] == [entry]
