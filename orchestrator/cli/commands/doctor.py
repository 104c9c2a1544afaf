"""`orch doctor`."""

import textwrap
from collections import defaultdict
from functools import partial


def doctor() -> None:
    """Show what can verify each target on this machine, and what to install."""
    from orchestrator.report.console import literal, stdout
    from orchestrator.report.grid import Grid, words
    from orchestrator.target import catalog
    from orchestrator.verify.runners.choice import RunnerChoice
    from orchestrator.verify.runners.registry import candidates, obstacles

    runners = [runner.name for runner in candidates(RunnerChoice())]
    targets = list(map(catalog.load, catalog.names()))
    found = {cpu.name: obstacles(cpu) for each in targets for cpu in each.variants or [each]}
    rows = []
    for target in targets:
        blocked = [found[cpu.name] for cpu in target.variants or [target]]
        able = ["no" if any(runner in each for each in blocked) else "yes" for runner in runners]
        used = [next((r for r in runners if r not in each), None) for each in blocked]
        auto = ", ".join(dict.fromkeys(filter(None, used))) if all(used) else "nothing"
        rows.append([target.name, *able, auto])
    Grid("What can verify each target here", words("target", *runners, "auto uses"), rows).print()
    wrap = partial(
        textwrap.fill, width=stdout.width, subsequent_indent="    ", break_on_hyphens=False
    )
    for runner in runners:
        sharing = defaultdict(list)
        for name, reasons in found.items():
            if runner in reasons:
                sharing[reasons[runner]].append(name)
        for reason, names in sharing.items():
            stdout.print(literal(wrap(f"{runner}: {reason}")))
            stdout.print(literal(wrap(f"  for {', '.join(names)}"), "dim"))
