"""A function's disassembly, with what the analysis found beside each line."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.binary.flow import MachineLoop, reference_in
from orchestrator.binary.frame import Traffic
from orchestrator.binary.inspect import Analysis
from orchestrator.binary.isa.model import UNDECODED, AsmLine


class Label(NamedTuple):
    name: str
    loop: MachineLoop | None


class ListedInstruction(NamedTuple):
    offset: int
    label: Label | None
    depth: int
    """How many loops it is in."""
    mnemonic: str
    operands: str
    reference: str | None
    traffic: Traffic | None

    @property
    def is_undecoded(self) -> bool:
        return self.mnemonic == UNDECODED


def annotate(analysis: Analysis) -> Iterator[ListedInstruction]:
    labels = _labels(analysis)
    depths = {block: loop.depth for loop in analysis.loops for block in loop.blocks}
    for start, block in analysis.blocks.items():
        for line in block.lines:
            reference = reference_in(line, analysis.function.references)
            yield ListedInstruction(
                line.offset,
                labels.get(line.offset),
                depths.get(start, 0),
                line.mnemonic,
                _operands(line, reference, labels),
                reference,
                analysis.frame.traffic.get(line.offset),
            )


def _labels(analysis: Analysis) -> dict[int, Label]:
    labels = {}
    for block in analysis.blocks.values():
        branch = block.lines[-1].effect.branch
        if branch and branch.target is not None and branch.target in block.successors:
            labels[branch.target] = Label(f"at_{branch.target:x}", None)
    for number, loop in enumerate(sorted(analysis.loops, key=lambda loop: loop.header), 1):
        labels[loop.header] = Label(f"loop_{number}", loop)
    return labels


def _operands(line: AsmLine, reference: str | None, labels: dict[int, Label]) -> str:
    """The operands, with a branch's target address replaced by its symbol or label."""
    branch = line.effect.branch
    if not branch or branch.target is None:
        return line.operands
    first, comma, address = line.operands.rpartition(", ")
    if reference:
        address = reference
    elif branch.target in labels:
        address = labels[branch.target].name
    return first + comma + address
