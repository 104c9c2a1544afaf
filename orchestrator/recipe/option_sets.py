"""A recipe's `option_sets` and `options`, under orch's names or XLA's."""

from collections.abc import Mapping

from orchestrator import names
from orchestrator.fields import Mistake
from orchestrator.options import MOST_REGISTERS, XLA_SPELLINGS, Options, TileSize
from orchestrator.recipe.collisions import Namespace
from orchestrator.source.entry import Entry

MAX_OPTION_SETS = 256
_NO_OPTIONS = Options.model_validate({})
_SPELLINGS = {name: name for name in Options.model_fields} | XLA_SPELLINGS


def read_option_sets(entry: Entry | None) -> dict[str, Options]:
    if entry is None:
        return {"default": _NO_OPTIONS}
    written = entry.mapping("{speed: {}, size: {optimize_for_size: true}}")
    if not entry.node.value:
        entry.complain(Mistake("expected at least one option set", "leave the key out for one"))
    if not entry.is_within(len(written), MAX_OPTION_SETS, "option sets"):
        return {}
    folders = Namespace()
    for name, child in written.items():
        if child.check(names.folder_name, name):
            folders.claim(name, f"option set {name}", child)
    return {name: read_options(child) for name, child in written.items()}


def read_options(entry: Entry) -> Options:
    """Returns the valid options even if others are wrong, so that contradictions are still
    found."""
    options = _NO_OPTIONS
    spelled: dict[str, Entry] = {}
    for spelling, field in entry.known(_SPELLINGS, "{optimize_for_size: true}").items():
        name = _SPELLINGS[spelling]
        if (option := entry.validate(Options, {name: field})) is None:
            continue
        if name in spelled and getattr(option, name) != getattr(options, name):
            other = f"{spelled[name].keys[-1]} on line {spelled[name].line}"
            message = f"expected the same value as {other}, which is the same option"
            field.complain(Mistake(message, "keep one of the two spellings"))
        else:
            spelled[name] = field
            options = options.overridden_by(option)
    tile = options.gemm_tile_size
    if isinstance(tile, TileSize) and tile.rows * tile.vectors > MOST_REGISTERS:
        spelled["gemm_tile_size"].note(
            f"N counts whole vectors, so {tile} needs {tile.rows * tile.vectors} registers, more "
            f"than any target has; for {tile.vectors} columns, write {tile.in_columns}"
        )
    for mistake in options.mistakes():
        spelled.get(mistake.key or "", entry).complain(Mistake(str(mistake), mistake.suggestion))
    return options


def read_own_options(entry: Entry, option_sets: Mapping[str, Options]) -> Options:
    """Reads a kernel's or a program's options, and checks them against each option set."""
    own = read_options(entry)
    if not own.model_fields_set:
        return own
    for name, shared in option_sets.items():
        for mistake in shared.overridden_by(own).mistakes():
            if str(mistake) not in map(str, [*own.mistakes(), *shared.mistakes()]):
                message = f"with option set {name}, {mistake}"
                entry.complain(Mistake(message, f"{mistake.suggestion}, here or in the set"))
    return own
