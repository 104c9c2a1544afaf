"""`orch doctor`."""


def doctor() -> None:
    """Show what can verify each target on this machine, and what to install."""
    from orchestrator.report.console import literal, stdout
    from orchestrator.report.grid import Grid, words
    from orchestrator.target import catalog
    from orchestrator.verify.choice import RunnerChoice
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
    for runner in runners:
        reasons = (each[runner] for each in found.values() if runner in each)
        for reason in dict.fromkeys(reasons):
            stdout.print(literal(f"{runner}: {reason}"))
