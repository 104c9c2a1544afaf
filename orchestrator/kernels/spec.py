"""The kinds of kernel, and a named one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.reduce import Reduce
from orchestrator.options import Options

Spec = Gemm | Gemv | Reduce
OPS: dict[str, type[Spec]] = {"gemm": Gemm, "gemv": Gemv, "reduce": Reduce}


@dataclass(frozen=True)
class Kernel:
    name: str
    symbol: str
    spec: Spec
    options: Options


@dataclass(frozen=True)
class Lookup:
    """A sweep's function from (m, n, k) to one of its kernels."""

    symbol: str
    kernels: tuple[Kernel, ...]

    @property
    def function_type(self) -> str:
        """The name of the type of what it returns."""
        return f"{self.symbol.removesuffix('_find')}_fn"


def dump_spec(spec: Spec) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_none=True)


def load_spec(stored: Mapping[str, Any]) -> Spec:
    return OPS[stored["op"]].model_validate(stored)
