"""One function of an object, before it is planned."""

from dataclasses import dataclass

from orchestrator.ir.frames import FrameNest, FrameRecurrence
from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.matmul import Matmul
from orchestrator.options import Options

Computation = Matmul | LoopNest | Factorization | Substitution | FrameNest | FrameRecurrence


@dataclass(frozen=True)
class Routine:
    """A recipe's kernel, or a function that a program calls. Both are planned alike."""

    symbol: str
    computation: Computation
    options: Options
