"""What the runners must know of an architecture's CPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.target.model import Target

QUERY_SYMBOL = "__orch_ask_cpu"


class Query(NamedTuple):
    """Questions that a program puts to the CPU which runs it."""

    source: str
    """C for the architecture's oldest CPU, which defines `QUERY_SYMBOL`."""
    questions: Sequence[tuple[int, ...]]
    """The arguments of each call."""
    lacking: Callable[[Sequence[int | None]], frozenset[str]]
    """The needed features that the answers rule out. A call that faulted has None."""


class OtherCpu(NamedTuple):
    """An emulated CPU other than a target's weakest."""

    description: str
    target: Target
    """One whose weakest CPU it is, which is how a runner learns of it. No code is made for it."""


@dataclass(frozen=True)
class Family:
    needed: Callable[[Target], frozenset[str]]
    qemu_cpu: Callable[[Target], str]
    beyond_qemu: Callable[[Target], frozenset[str]] = lambda target: frozenset()
    """The needed features that QEMU 7.2 lacks."""
    qemu_features: Callable[[Target], frozenset[str]] = lambda target: frozenset()
    """Of the features that variants test for, all that the model from `qemu_cpu` has."""
    more_host_features: Callable[[], frozenset[str]] = frozenset
    """On a host of this family, those that LLVM does not report."""
    query: Callable[[Target], Query | None] = lambda target: None
    longer_vectors: Callable[[Target], Sequence[OtherCpu]] = lambda target: ()
    """CPUs with longer vectors, on which the code must be right too. The longest comes last."""
    wrong_vectors: Callable[[Target], Sequence[OtherCpu]] = lambda target: ()
    """CPUs with the code's instructions but another vector length, which it must refuse."""
    unlisted_vectors: Callable[[Sequence[Target]], Sequence[OtherCpu]] = lambda variants: ()
    """CPUs with a vector length for which none of the variants is made."""
