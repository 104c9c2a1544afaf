"""`orch doctor`."""


def doctor() -> None:
    """Show what can verify each target on this machine, and what to install."""
    from orchestrator.report.console import literal, stdout
    from orchestrator.report.grid import Grid, words
    from orchestrator.target import catalog
    from orchestrator.verify.choice import RunnerChoice
    from orchestrator.verify.runners.registry import candidates, obstacles

    runners = [runner.name for runner in candidates(RunnerChoice())]
    found = {name: obstacles(catalog.load(name)) for name in catalog.names()}
    rows = [
        [
            name,
            *("no" if runner in blocked else "yes" for runner in runners),
            next((runner for runner in runners if runner not in blocked), "nothing"),
        ]
        for name, blocked in found.items()
    ]
    Grid("What can verify each target here", words("target", *runners, "auto uses"), rows).print()
    for runner in runners:
        reasons = (blocked[runner] for blocked in found.values() if runner in blocked)
        for reason in dict.fromkeys(reasons):
            stdout.print(literal(f"{runner}: {reason}"))
