"""The report as GitHub's Markdown, for a step summary."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from orchestrator.manifest import KernelRecord, Manifest, Status
from orchestrator.report import changes
from orchestrator.report.tables import figure, notes, registers
from orchestrator.report.verdicts import reasons, total

# GitHub drops a summary of more than 1 MiB. Each section has its share, so none crowds out another.
_SHORT_SECTION_BYTES = 100_000
_LONG_SECTION_BYTES = 310_000
_LONGEST_TEXT = 2000
_MARKUP = re.compile(r"[\\`*\[\]|!~#$@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def render(manifests: Sequence[Manifest], changed: Sequence[changes.Change] | None) -> str:
    """In ASCII, and so the same in any locale."""
    sections = [
        f"## orch\n\n{total(manifests).plain}\n",
        _section("Failed or not run", _reasons(manifests), _SHORT_SECTION_BYTES),
        _section(changes.NEW_MEANING, _meanings(changed or []), _SHORT_SECTION_BYTES),
        _section("Builds", _builds(manifests), _SHORT_SECTION_BYTES),
        _section("Against the baseline", _changes(changed), _LONG_SECTION_BYTES),
        _section("Kernels and programs", _functions(manifests), _LONG_SECTION_BYTES),
        _section("Notes", _notes(manifests), _SHORT_SECTION_BYTES),
    ]
    return "\n".join(filter(None, sections))


def _section(title: str, blocks: Iterable[str], room: int) -> str:
    kept = []
    for block in blocks:
        if (room := room - len(block) - len("\r\n") * (block.count("\n") + 1)) < 0:
            kept.append("\nThe rest is left out for room; `orch report --all` shows it.")
            break
        kept.append(block)
    return "\n".join([f"### {title}\n", *kept, ""]) if kept else ""


def _text(text: str) -> str:
    """Shows as itself anywhere but first on a line: never markup, HTML, a link or an emoji."""
    line = " ".join(text[:_LONGEST_TEXT].split()) + (" ..." if text[_LONGEST_TEXT:] else "")
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    escaped = html.escape(_MARKUP.sub(r"\\\g<0>", visible), quote=False)
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def _row(*cells: object) -> str:
    return f"| {' | '.join(_text(str(cell)) for cell in cells)} |"


def _head(words: Sequence[str], figures: Sequence[str]) -> str:
    return f"{_row(*words, *figures)}\n|{'---|' * len(words)}{'--:|' * len(figures)}"


def _reasons(manifests: Sequence[Manifest]) -> Iterator[str]:
    for status in (Status.FAILED, Status.NOT_RUN):
        for build in manifests:
            if build.verification.status is status:
                reason = reasons(build).replace("\n", "; ")
                yield f"- **{status}** {_text(build.id)}: {_text(reason)}"


def _builds(manifests: Sequence[Manifest]) -> Iterator[str]:
    yield _head(["build", "version", "cpu", "verdict", "runner"], ["code", "constants"])
    for build in manifests:
        sizes = (build.code_size_bytes, build.constant_bytes) if build.files else ("-", "-")
        verdict = build.verification
        cpus = ", ".join(part.target.cpu for part in build.by_variant())
        names = (build.id, build.version, cpus)
        yield _row(*names, verdict.status, verdict.runner or "-", *sizes)


def _meanings(changed: Sequence[changes.Change]) -> Iterator[str]:
    return (f"- {_text(each.statement)}" for each in changed if each.differences)


def _changes(changed: Sequence[changes.Change] | None) -> Iterator[str]:
    if changed is not None:
        yield changes.summarize(changed)
    if changed:
        yield "\n" + _head(["build", "name", "change"], changes.HEADINGS)
        # If room runs out, each build's own row is still there.
        is_long = len(changed) * 200 > _LONG_SECTION_BYTES
        for each in sorted(changed, key=lambda c: is_long and c.subject != changes.WHOLE):
            yield _row(each.build, each.subject, each.kind, *each.shifts)


def _functions(manifests: Sequence[Manifest]) -> Iterator[str]:
    for build in (part for each in manifests for part in each.by_variant()):
        if not build.functions:
            continue
        figures = ["regs", "spills", "stack", "code", *(["scratch"] if build.programs else [])]
        yield f"\n#### {_text(build.id)}\n\n" + _head(["name", "plan", "verdict"], figures)
        for each in build.functions:
            if isinstance(each, KernelRecord):
                plan, scratch = f"{each.strategy} {each.tile}", ["-"] if build.programs else []
            else:
                plan, scratch = "program", [str(each.scratch_bytes)]
            yield _row(
                *(each.name, plan, each.verification.status),
                registers(each.vector_registers_used, build.target),
                figure([each.spills]) + ("!" if each.inner_loop_spills else ""),
                *(figure([each.stack_bytes]), each.code_size_bytes, *scratch),
            )


def _notes(manifests: Sequence[Manifest]) -> Iterator[str]:
    yield "- Sizes are in bytes; regs are the vector registers used, of those available."
    for note in dict.fromkeys(note for build in manifests for note in notes(build)):
        yield f"- {_text(note)}"
