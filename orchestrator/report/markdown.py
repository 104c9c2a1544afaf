"""The report as GitHub's Markdown, for a step summary."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from orchestrator.manifest import KernelRecord, Manifest, Status
from orchestrator.report import changes
from orchestrator.report.cells import (
    LIBRARY_SIZES,
    largest,
    library_sizes,
    memory_cells,
    memory_names,
    registers,
    tile,
)
from orchestrator.report.forced_tiles import tile_warnings
from orchestrator.report.stale_plans import describe_stale_plan
from orchestrator.report.tables import notes
from orchestrator.report.verdicts import reasons, total

# GitHub drops a summary of more than 1 MiB. Each section has its share, so none crowds out another.
_REMARKS_BYTES = 20_000
_SHORT_SECTION_BYTES = 100_000
_LONG_SECTION_BYTES = 310_000
_ROW_BYTES = 200
"""A generous estimate for a row in the table of changes."""
_LONGEST_TEXT = 2000
_MARKUP = re.compile(r"[\\`*\[\]|!~#$@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def render(
    manifests: Sequence[Manifest],
    changed: Sequence[changes.Change] | None,
    baseline_remarks: Sequence[str] = (),
    summary: bool = False,
) -> str:
    """The result is all ASCII, and so the same in any locale."""
    sections = [
        f"## orch\n\n{total(manifests).plain}\n",
        _section("Against the baseline", _baseline(changed, baseline_remarks), _REMARKS_BYTES),
        _section(changes.NEW_MEANING, _meanings(changed or []), _SHORT_SECTION_BYTES),
        _section("Changes", _changes(changed or []), _LONG_SECTION_BYTES),
        _section("Failed or not run", _reasons(manifests), _SHORT_SECTION_BYTES),
        _section("Builds", _builds(manifests), _SHORT_SECTION_BYTES),
        _section(
            "Kernels and programs", _functions([] if summary else manifests), _LONG_SECTION_BYTES
        ),
        _section("Notes", _notes(manifests, summary), _SHORT_SECTION_BYTES),
    ]
    return "\n".join(filter(None, sections))


def _section(title: str, blocks: Iterable[str], bytes_left: int) -> str:
    kept = []
    for block in blocks:
        line_count = block.count("\n") + 1
        bytes_left -= len(block) + line_count * len("\r\n")
        if bytes_left < 0:
            kept.append("\nThe rest is left out for room; `orch report --all` shows it.")
            break
        kept.append(block)
    return "\n".join([f"### {title}\n", *kept, ""]) if kept else ""


def _escape(text: str) -> str:
    """Escapes text so that it never becomes markup, HTML, a link or an emoji.

    The result must not start a line, where more characters are special.
    """
    line = " ".join(text[:_LONGEST_TEXT].split())
    if len(text) > _LONGEST_TEXT:
        line += " ..."
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    escaped = html.escape(_MARKUP.sub(r"\\\g<0>", visible), quote=False)
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def _row(*cells: object) -> str:
    return f"| {' | '.join(_escape(str(cell)) for cell in cells)} |"


def _head(textual: Sequence[str], numeric: Sequence[str]) -> str:
    return f"{_row(*textual, *numeric)}\n|{'---|' * len(textual)}{'--:|' * len(numeric)}"


def _reasons(manifests: Sequence[Manifest]) -> Iterator[str]:
    for status in (Status.FAILED, Status.NOT_RUN):
        for build in manifests:
            if build.verification.status is status:
                reason = reasons(build).replace("\n", "; ")
                yield f"- **{status}** {_escape(build.id)}: {_escape(reason)}"


def _builds(manifests: Sequence[Manifest]) -> Iterator[str]:
    yield _head(["build", "version", "cpu", "verdict", "runner"], LIBRARY_SIZES)
    for build in manifests:
        verdict = build.verification
        cpus = ", ".join(part.target.cpu for part in build.by_variant())
        names = (build.id, build.version, cpus)
        yield _row(*names, verdict.status, verdict.runner or "-", *library_sizes(build))


def _meanings(changed: Sequence[changes.Change]) -> Iterator[str]:
    return (f"- {_escape(each.statement)}" for each in changed if each.differences)


def _baseline(changed: Sequence[changes.Change] | None, remarks: Sequence[str]) -> Iterator[str]:
    if changed is not None:
        yield from (f"- {_escape(each)}" for each in (changes.summarize(changed), *remarks))


def _changes(changed: Sequence[changes.Change]) -> Iterator[str]:
    if changed:
        yield _head(["build", "name", "change"], changes.HEADINGS)
        # If the section may be cut short, the rows of whole libraries go first.
        if len(changed) * _ROW_BYTES > _LONG_SECTION_BYTES:
            changed = sorted(changed, key=lambda each: each.subject != changes.WHOLE_LIBRARY)
        for each in changed:
            yield _row(each.build, each.subject, each.kind, *each.deltas)


def _functions(manifests: Sequence[Manifest]) -> Iterator[str]:
    for build in (part for each in manifests for part in each.by_variant()):
        if not build.functions:
            continue
        memories = memory_names(build.programs)
        numeric = ["regs", "spills", "stack", "code", *memories]
        yield f"\n#### {_escape(build.id)}\n\n" + _head(["name", "plan", "verdict"], numeric)
        for each in build.functions:
            if isinstance(each, KernelRecord):
                plan = f"{each.strategy} {tile(each)}"
                sizes: list[int | str] = ["-"] * len(memories)
            else:
                plan, sizes = "program", memory_cells(each, memories)
                if each.tuned_functions:
                    plan += f", {len(each.tuned_functions)} tuned"
            yield _row(
                *(each.name, plan, each.verification.status),
                registers(each.vector_registers_used, build.target),
                largest([each.spills]) + ("!" if each.inner_loop_spills else ""),
                *(largest([each.stack_bytes]), each.code_size_bytes, *sizes),
            )


def _notes(manifests: Sequence[Manifest], summary: bool) -> Iterator[str]:
    yield "- Sizes are in bytes; regs are the vector registers used, of those available."
    for note in (*tile_warnings(manifests), *notes(manifests, not summary)):
        yield f"- {_escape(note)}"
    for build in manifests:
        for each in build.stale_plans:
            yield f"- In the tuning file, {_escape(describe_stale_plan(build.id, each))}"
