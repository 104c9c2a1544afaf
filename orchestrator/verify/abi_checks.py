"""Checks that apply to every call, whatever it computes.

A call must return, stay inside its buffers and its stack, and follow the calling convention. Each
check returns a description of the problem, or None.
"""

from orchestrator.verify.cases.operands import describe_change
from orchestrator.verify.driver.conventions import Convention
from orchestrator.verify.driver.protocol import CallReport, Case, Ending, Report

_GUARD_BYTES = 1 << 20
"""The unmapped space on either side of a buffer or the stack, as in driver/buffers.h."""

_ENDINGS = {
    Ending.ILLEGAL_INSTRUCTION: "ran an illegal instruction",
    Ending.TRAP: "ran into a trap",
    Ending.BUS_ERROR: "made a misaligned access",
    Ending.ARITHMETIC_FAULT: "raised an arithmetic fault",
    Ending.OUT_OF_TIME: "did not return in time",
    Ending.SKIPPED: "was skipped by the driver",
}


def abi_violation(case: Case, report: Report, convention: Convention) -> str | None:
    """The first fault, stray write, clobbered register or stack overrun in the report."""
    if report.ending is Ending.MEMORY_FAULT:
        return _memory_fault(case, report)
    if report.ending is not Ending.RETURNED:
        return _ENDINGS[report.ending]
    for buffer in report.buffers:
        if padding := _in_padding(case, report, buffer.stray_write):
            return describe_change(*padding, in_padding=True)
        if buffer.stray_write:
            return f"wrote {_beside_a_buffer(case, report, buffer.stray_write)}"
    for call in report.calls:
        if breach := _convention_violation(call, convention):
            return breach
    used = max(call.stack_bytes for call in report.calls[0 if case.bounds_all else -1 :])
    if case.stack_bytes is not None and used > case.stack_bytes:
        return f"used {used} bytes of stack, but the manifest says {case.stack_bytes}"
    return None


def spurious_exception(case: Case, report: Report) -> str | None:
    """A floating-point exception that the inputs cannot have caused.

    Check this after the results. Reading a poison value raises an exception too, and the wrong
    result that it leads to makes a clearer message.
    """
    if not case.is_exception_free:
        return None
    checked = [r for call, r in zip(case.calls, report.calls, strict=True) if not call.may_raise]
    for bit, name in enumerate(("invalid", "divide-by-zero")):
        if any(call.exceptions >> bit & 1 for call in checked):
            return f"raised the floating-point exception {name}, for which its data gave no cause"
    return None


def _convention_violation(call: CallReport, convention: Convention) -> str | None:
    names = convention.saved_words
    if lost := [name for bit, name in enumerate(names) if call.lost_registers >> bit & 1]:
        return f"did not preserve {', '.join(dict.fromkeys(lost))}"
    return "wrote to its caller's stack frame" if call.wrote_callers_frame else None


def _memory_fault(case: Case, report: Report) -> str:
    address = report.fault_address
    if padding := _in_padding(case, report, address):
        name, distance = padding
        return f"read or wrote the padding of {name}, {distance} elements from its start"
    if place := _beside_a_buffer(case, report, address):
        return f"read or wrote {place}"
    depth = report.stack_pointer - address
    if 0 < depth < _GUARD_BYTES + (case.stack_bytes or 0):
        return f"overflowed its stack, {depth} bytes deep"
    if address == 0:
        # x86 gives no address with a general protection fault.
        return "made a misaligned or invalid memory access"
    return f"read, wrote or jumped to {address:#x}, which is not its memory"


def _in_padding(case: Case, report: Report, address: int) -> tuple[str, int] | None:
    """If `address` is in a strided buffer, the buffer's name and the offset in elements."""
    for buffer, placed in zip(case.buffers, report.buffers, strict=True):
        if buffer.layout and 0 <= address - placed.address < buffer.extent:
            return buffer.name, (address - placed.address) // len(buffer.fill)
    return None


def _beside_a_buffer(case: Case, report: Report, address: int) -> str | None:
    """Says how far `address` is from the nearest buffer, unless none is near.

    The distance includes the whole element at `address`, so the least is 4 or 8 bytes.
    """
    places = []
    for buffer, placed in zip(case.buffers, report.buffers, strict=True):
        element, size = len(buffer.fill), buffer.extent
        offset = (address - placed.address) // element * element
        if offset < 0:
            places.append((-offset, f"before the start of {buffer.name}"))
        elif offset >= size:
            places.append((offset + element - size, f"past the end of {buffer.name}"))
    distance, side = min(places, default=(_GUARD_BYTES, ""))
    return f"{distance} bytes {side}" if distance < _GUARD_BYTES else None
