"""Prints a function's metrics and its annotated code."""

from collections.abc import Iterable, Sequence

from rich.text import Text

from orchestrator.binary.inspect import FunctionFacts
from orchestrator.binary.listing import Label, ListedInstruction
from orchestrator.manifest import KernelRecord, TargetRecord
from orchestrator.report.console import counted, literal, stdout


def print_function(
    symbols: Sequence[str],
    kernel: KernelRecord | None,
    steps: Sequence[str],
    target: TargetRecord,
    facts: FunctionFacts,
    entries: Iterable[ListedInstruction],
) -> None:
    """The first of `symbols` is the function's name, and the others share its code."""
    name, *aliases = symbols
    heading = []
    if aliases:
        heading.append(f"shares its code with {', '.join(aliases)}")
    if kernel:
        heading.append(f"{kernel.strategy}, tile {kernel.tile}")
    if steps:
        noun = "steps" if len(steps) > 1 else "step"
        heading.append(f"serves the {noun} {', '.join(map(repr, steps))}")
    heading += _metrics(facts, target)
    lines = [
        literal(f"{name}:", "bold"),
        *(literal(f"; {line}", "dim") for line in heading),
    ]
    for entry in entries:
        if entry.label:
            lines.append(_label(entry.label))
        lines.append(_instruction(entry))
    stdout.print(Text("\n").join(lines), end="\n\n")


def _metrics(facts: FunctionFacts, target: TargetRecord) -> list[str]:
    undecoded = f" ({facts.undecoded_bytes} undecoded)" if facts.undecoded_bytes else ""
    sizes = f"{facts.code_size_bytes} bytes of code{undecoded}, {facts.stack_bytes} of stack"
    if facts.spills is None:
        return [f"{sizes} in linear memory"]
    kind = "vector" if target.vector_register_bytes else "floating-point"
    registers = f", {facts.vector_registers_used}/{target.vector_register_count} {kind} registers"
    return [
        sizes + registers if target.vector_register_count else sizes,
        f"{counted(facts.spills, 'spill')}; "
        f"{facts.inner_loop_spills} spills and reloads in innermost loops",
    ]


def _label(label: Label) -> Text:
    text = Text.assemble((f"{label.name}:", "cyan"))
    if loop := label.loop:
        text.append(f"  ; depth {loop.depth}{', innermost' if loop.is_innermost else ''}", "dim")
    return text


def _instruction(entry: ListedInstruction) -> Text:
    code = f"{entry.mnemonic:<7} {entry.operands}".rstrip()
    text = Text.assemble((f"{entry.offset:6x}  {'| ' * entry.depth}", "dim"), literal(code))
    if entry.reference and entry.reference not in entry.operands:
        text.append(literal(f"  ; {entry.reference}", "green"))
    if entry.traffic:
        text.append(f"  ; {entry.traffic}", "yellow")
    if entry.is_undecoded:
        text.append("  ; undecoded", "red")
    return text
