"""`orch doctor`"""

import fnmatch
import textwrap
from collections import defaultdict
from collections.abc import Collection, Container, Sequence


def doctor() -> None:
    """Show what can verify each target on this machine, and what to install."""
    from orchestrator.report.grid import Grid, text_columns
    from orchestrator.target import catalog
    from orchestrator.verify.runners.base import NotInstalledError, UnavailableError
    from orchestrator.verify.runners.choice import RunnerChoice
    from orchestrator.verify.runners.registry import candidates, obstacles

    runners = [runner.name for runner in candidates(RunnerChoice())]
    targets = list(map(catalog.load, catalog.names()))
    # For each target or variant, the runners that cannot run it, each with its reason.
    found = {cpu.name: obstacles(cpu) for each in targets for cpu in each.variants or [each]}
    rows = []
    for target in targets:
        blocked = [found[cpu.name] for cpu in target.variants or [target]]
        can_run = ["no" if any(runner in each for each in blocked) else "yes" for runner in runners]
        rows.append([target.name, *can_run, _auto_choice(runners, blocked)])
    columns = text_columns("target", *runners, "auto uses")
    Grid("What can verify each target here", columns, rows).print()
    limits: dict[str, list[str]] = defaultdict(list)
    wants: dict[str, list[str]] = defaultdict(list)
    for runner in runners:
        for name, errors in found.items():
            if error := errors.get(runner):
                has_remedy = isinstance(error, NotInstalledError | UnavailableError)
                (wants if has_remedy else limits)[f"{runner}: {error}"].append(name)
    for title, section in (("What a runner cannot do here", limits), ("What to install", wants)):
        _print_section(title, [f"{why} ({_abridged(n, found)})" for why, n in section.items()])


def _print_section(title: str, lines: Sequence[str]) -> None:
    from orchestrator.report.console import literal, stdout

    if lines:
        stdout.print(literal(title, "bold"))
        for line in lines:
            text = textwrap.fill(
                line, stdout.width, subsequent_indent="    ", break_on_hyphens=False
            )
            stdout.print(literal(text))
        stdout.print()


def _abridged(names: Sequence[str], every: Collection[str]) -> str:
    """Lists these targets, or all the others if that is shorter. A whole family is one glob."""

    def listed(chosen: Sequence[str]) -> str:
        words = []
        for name in chosen:
            glob = f"{name.partition('-')[0]}-*"
            family = set(fnmatch.filter(every, glob))
            words.append(glob if len(family) > 1 and family <= set(chosen) else name)
        return ", ".join(dict.fromkeys(words))

    others = [name for name in every if name not in names]
    return min(listed(names), f"all but {listed(others)}" if others else "all", key=len)


def _auto_choice(runners: Sequence[str], blocked: Sequence[Container[str]]) -> str:
    """The runners that `auto` picks for a target, given those that cannot run each variant."""
    chosen = []
    for unable in blocked:
        able = [runner for runner in runners if runner not in unable]
        if not able:
            return "nothing"
        chosen.append(able[0])
    return ", ".join(dict.fromkeys(chosen))
