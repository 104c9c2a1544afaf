"""Each operator's definition in numpy, for the oracle. None of it is shared with the compiler.

Where TFLite leaves a result open, as for an index out of range, it is what orch promises.
"""

from collections.abc import Callable

from orchestrator.program.importers.tflite.oracle import arithmetic, images, movement
from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.reference.kernels import Array

DEFINITIONS: dict[str, Callable[[Call], Array | list[Array]]] = {
    **arithmetic.DEFINITIONS,
    **images.DEFINITIONS,
    **movement.DEFINITIONS,
}
