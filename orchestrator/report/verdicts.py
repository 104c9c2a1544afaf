"""The end of a report: the full reason for each `failed` and `not_run`, then the total."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from textwrap import indent

from rich.text import Text

from orchestrator.manifest import Manifest, Status
from orchestrator.report.console import counted, literal, paragraphs, stdout

_STYLES = {Status.PASSED: "green", Status.FAILED: "bold red", Status.NOT_RUN: "yellow"}


def verdict(status: Status) -> Text:
    return Text(status, _STYLES[status])


def print_reasons(manifests: Sequence[Manifest]) -> None:
    """Groups builds with the same reasons. Failures come last, nearest to the prompt."""
    for status in (Status.NOT_RUN, Status.FAILED):
        builds = defaultdict(list)
        for manifest in manifests:
            if manifest.verification.status is status:
                builds[reasons(manifest)].append(manifest.id)
        for text, ids in builds.items():
            for build_id in ids:
                stdout.print(verdict(status), literal(build_id, "bold"))
            stdout.print(paragraphs(indent(text, "  ")), end="\n\n")


def reasons(manifest: Manifest) -> str:
    """The build's reason, then any other reasons of its kernels and programs, one on each line."""
    overall = manifest.verification.reason or ""
    names_by_reason = defaultdict(list)
    for each in manifest.functions:
        if (reason := each.verification.reason) and reason not in overall:
            names_by_reason[reason].append(each.name)
    lines = [
        overall,
        *(f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()),
    ]
    return "\n".join(filter(None, lines)) or "no reason was recorded"


def total(manifests: Sequence[Manifest]) -> Text:
    counts = Counter(manifest.verification.status for manifest in manifests)
    totals = {
        "build": len(manifests),
        "kernel": sum(len(manifest.kernels) for manifest in manifests),
        "program": sum(len(manifest.programs) for manifest in manifests),
    }
    parts = [Text(f"{counts[s]} {s}", _STYLES[s]) for s in Status if counts[s]]
    heading = ", ".join(counted(n, noun) for noun, n in totals.items() if n) + ":"
    return Text.assemble((heading, "bold"), " ", Text(", ").join(parts))
