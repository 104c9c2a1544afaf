"""Which of a program's steps each of its internal functions serves."""

from collections import defaultdict
from pathlib import Path

from orchestrator.manifest import Manifest, ProgramRecord, changed_files
from orchestrator.options import Options
from orchestrator.program.model import Program
from orchestrator.program.schedule import schedule
from orchestrator.program.stored import load_reference, reference_files
from orchestrator.target.variants import variant_symbol


def steps_served(folder: Path, build: Manifest) -> dict[str, list[str]]:
    """By symbol. Nothing is said of a program whose stored graph is not the one that was built."""
    changed, served = set(changed_files(folder, build)), dict[str, list[str]]()
    for program in build.programs:
        files = [name for name in reference_files(program.name) if name in build.files]
        if not files or changed.intersection(files):
            continue
        by_ending = _by_ending(program, {name: (folder / name).read_bytes() for name in files})
        stems = [variant_symbol(program.symbol, each.name) for each in build.variants]
        for stem in stems or [program.symbol]:
            served |= {stem + ending: steps for ending, steps in by_ending.items()}
    return served


def _by_ending(record: ProgramRecord, contents: dict[str, bytes]) -> dict[str, list[str]]:
    """A schedule depends on the graph alone, and its counters tell which steps run as one."""
    graph, options = load_reference(record.name, contents), Options.model_validate({})
    planned = schedule(Program(record.name, "", graph, options, gen_hlo_profile_printer_data=True))
    endings = defaultdict(set)
    for call in planned.calls:
        endings[call.step].add(planned.symbols[call.work])
    served = defaultdict(list)
    for index, counter in enumerate(planned.counters or ()):
        if counter.counted_in is not None:
            for ending in endings[index] | endings[counter.counted_in]:
                served[ending].append(counter.name)
    return served
