"""`orch targets`"""


def targets() -> None:
    """List the catalog's targets and their vector facts."""
    from orchestrator.report.targets import print_catalog
    from orchestrator.target import catalog

    print_catalog([catalog.load(name) for name in catalog.names()])
