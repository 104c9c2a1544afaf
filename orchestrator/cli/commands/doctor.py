"""`orch doctor`"""

import textwrap
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import partial


def doctor() -> None:
    """Show what can verify each target on this machine, and what to install."""
    from orchestrator.report.console import literal, stdout
    from orchestrator.report.grid import Grid, text_columns
    from orchestrator.target import catalog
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
    wrap = partial(
        textwrap.fill, width=stdout.width, subsequent_indent="    ", break_on_hyphens=False
    )
    for runner in runners:
        names_by_reason = defaultdict(list)
        for name, reasons in found.items():
            if runner in reasons:
                names_by_reason[reasons[runner]].append(name)
        for reason, names in names_by_reason.items():
            stdout.print(literal(wrap(f"{runner}: {reason}")))
            stdout.print(literal(wrap(f"  for {', '.join(names)}"), "dim"))


def _auto_choice(runners: Sequence[str], blocked: Sequence[Container[str]]) -> str:
    """The runners that `auto` picks for a target, given those that cannot run each variant."""
    chosen = []
    for unable in blocked:
        able = [runner for runner in runners if runner not in unable]
        if not able:
            return "nothing"
        chosen.append(able[0])
    return ", ".join(dict.fromkeys(chosen))
