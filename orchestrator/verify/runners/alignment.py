"""Says for which targets a runner must catch unaligned accesses."""

from orchestrator.target.model import Target


def must_fault_if_unaligned(target: Target) -> bool:
    """Whether an unaligned access stops the real chip, so that a runner without that fault may
    not take the target. On a larger CPU, the operating system would complete the access."""
    return target.facts.needs_aligned_access and target.is_microcontroller
