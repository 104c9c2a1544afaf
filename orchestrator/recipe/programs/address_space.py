"""Whether programs fit in the memory that a 32-bit target can address."""

from collections.abc import Iterable, Iterator

from orchestrator.fields import Mistake
from orchestrator.program.model import Program
from orchestrator.target.model import Target

MAX_32_BIT_BYTES = (1 << 31) - 1
"""Offsets are signed, and C allows no larger object. The C++ class holds all buffers in one."""


def mistakes(
    programs: Iterable[Program], targets: Iterable[Target]
) -> Iterator[tuple[str, Mistake]]:
    """Yields the name of each program that does not fit, with the mistake to report."""
    narrow = dict.fromkeys(each.name for each in targets if each.architecture.pointer_bytes == 4)
    if not narrow:
        return
    for program in programs:
        # Imported late, so that reading other recipes does not load the passes.
        from orchestrator.program.passes.pipeline import schedule_program

        ports = sum(port.tensor.bytes for port in (*program.arguments, *program.results))
        schedule = schedule_program(program)
        scratch = schedule.scratch.size + schedule.state.size + schedule.weights.size
        if ports + scratch > MAX_32_BIT_BYTES:
            message = (
                f"expected less than 2 GiB of buffers for the 32-bit {' and '.join(narrow)}, "
                f"got {ports} bytes of inputs and outputs and {scratch} of "
                + " and ".join(program.memories)
            )
            yield program.name, Mistake(message, "make the tensors smaller, or split the program")
