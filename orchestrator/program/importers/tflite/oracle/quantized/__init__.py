"""What TFLite Micro's reference kernels compute from quantised tensors, in 64-bit integers.

An operator that is not here only moves or picks bytes, so its plain definition holds.
"""

from collections.abc import Callable

from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.program.importers.tflite.oracle.quantized import elementwise, sums
from orchestrator.reference.kernels import Array

DEFINITIONS: dict[str, Callable[[Call], Array]] = {**elementwise.DEFINITIONS, **sums.DEFINITIONS}
