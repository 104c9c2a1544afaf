"""A function's basic blocks, and the loops among them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from orchestrator.binary.isa.model import DATA, AsmLine, Transfer


class BasicBlock(NamedTuple):
    lines: Sequence[AsmLine]
    successors: list[int]


Blocks = Mapping[int, BasicBlock]
"""The blocks by their offsets, in ascending order."""


class MachineLoop(NamedTuple):
    header: int
    blocks: frozenset[int]
    depth: int
    """1 for a loop that is in no other."""
    is_innermost: bool


def reference_in(line: AsmLine, references: Mapping[int, str]) -> str | None:
    places = range(line.offset, line.offset + line.size)
    return next((references[place] for place in places if place in references), None)


def find_blocks(lines: Sequence[AsmLine], references: Mapping[int, str]) -> Blocks:
    positions = {line.offset: position for position, line in enumerate(lines)}
    targets, starts = {}, {0, len(lines)}
    for position, line in enumerate(lines):
        if branch := line.effect.branch:
            starts.add(position + 1)
            is_local = branch.target in positions and not reference_in(line, references)
            if branch.transfer is Transfer.JUMP and branch.target is not None and is_local:
                targets[line.offset] = branch.target
                starts.add(positions[branch.target])

    blocks = {}
    for start, end in pairwise(sorted(starts)):
        last = lines[end - 1]
        successors = [targets[last.offset]] if last.offset in targets else []
        if end < len(lines) and _falls_through(last):
            successors.append(lines[end].offset)
        blocks[lines[start].offset] = BasicBlock(lines[start:end], successors)
    _follow_jump_tables(blocks)
    return blocks


def _falls_through(line: AsmLine) -> bool:
    if branch := line.effect.branch:
        return branch.is_conditional or branch.transfer is Transfer.CALL
    return line.mnemonic != DATA


def _follow_jump_tables(blocks: Blocks) -> None:
    """A jump through a register may lead to any block that nothing else leads to."""
    reached = {0}.union(*(block.successors for block in blocks.values()))
    orphans = [offset for offset in blocks if offset not in reached]
    for block in blocks.values():
        branch = block.lines[-1].effect.branch
        if branch and branch.transfer is Transfer.JUMP and branch.target is None:
            block.successors.extend(orphans)


def find_loops(blocks: Blocks) -> list[MachineLoop]:
    """Finds the cycles of the control flow graph, each outer loop before the loops in it. A
    backward jump that closes no cycle is not a loop."""
    predecessors: dict[int, list[int]] = {offset: [] for offset in blocks}
    for offset, block in blocks.items():
        for successor in block.successors:
            predecessors[successor].append(offset)

    def within(region: frozenset[int], depth: int) -> Iterator[MachineLoop]:
        for cycle in _cycles(region, blocks, predecessors):
            entries = [b for b in cycle if b == 0 or not cycle.issuperset(predecessors[b])]
            header = min(entries or cycle)
            inner = list(within(cycle - {header}, depth + 1))
            yield MachineLoop(header, cycle, depth, is_innermost=not inner)
            yield from inner

    return list(within(frozenset(blocks), 1))


def _cycles(
    region: frozenset[int], blocks: Blocks, predecessors: Mapping[int, list[int]]
) -> list[frozenset[int]]:
    """The strongly connected components that contain a cycle, by Kosaraju's algorithm."""
    finished, unseen = [], set(region)
    stack = [(offset, False) for offset in region]
    while stack:
        offset, is_finished = stack.pop()
        if is_finished:
            finished.append(offset)
        elif offset in unseen:
            unseen.remove(offset)
            stack += [(offset, True), *((after, False) for after in blocks[offset].successors)]

    cycles, unseen = [], set(region)
    for root in reversed(finished):
        if root in unseen:
            unseen.remove(root)
            component = [root]
            for offset in component:
                found = unseen.intersection(predecessors[offset])
                unseen -= found
                component += found
            if len(component) > 1 or root in blocks[root].successors:
                cycles.append(frozenset(component))
    return sorted(cycles, key=min)
