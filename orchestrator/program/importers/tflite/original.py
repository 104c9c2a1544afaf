"""Evaluates the original TFLite model for the verifier, independently of the importer."""

from collections.abc import Mapping

import numpy as np

from orchestrator.errors import BuildError, EvaluationError
from orchestrator.fields import Mistake
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.tflite.file import Damage, parse
from orchestrator.program.importers.tflite.network import READ_NO_VALUES, Operator
from orchestrator.program.importers.tflite.oracle import DEFINITIONS
from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.program.reference.evaluation import widened
from orchestrator.reference.kernels import Array


class Original:
    """Floats are computed in float64. A constant is then rounded to its own type, since a shape or
    an index may be made of it."""

    has_rounded_constants = False
    """The graph keeps the steps that round, so its tolerance covers them."""

    def __init__(self, file: ModelFile) -> None:
        try:
            network = parse(file.content)
        except (Damage, Mistake):
            raise BuildError("the stored TFLite model is damaged") from None
        if not set(file.outputs) <= set(network.outputs):
            raise BuildError("its inputs and outputs are not those of its TFLite model")
        self._tensors, self._outputs = network.tensors, file.outputs
        self._operators = network.operators_for(file.outputs)
        self._last_users = {name: each.position for each in self._operators for name in each.inputs}
        stored = {n: each.data for n, each in network.tensors.items() if each.data is not None}
        self._constants = stored | dict(file.constants)
        self.inputs = [name for name in network.inputs if name not in file.constants]
        self._varying = set(self.inputs)
        for each in self._operators:
            if each.kind not in READ_NO_VALUES and not self._varying.isdisjoint(each.inputs):
                self._varying.update(each.outputs)

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array]:
        values = {**self._constants, **inputs}
        for operator in self._operators:
            values |= self._results(operator, values)
            for name in operator.inputs:
                if self._last_users[name] == operator.position and name not in self._outputs:
                    values.pop(name, None)
        return {name: widened(values[name]) for name in self._outputs}

    def _results(self, operator: Operator, values: Mapping[str, Array]) -> dict[str, Array]:
        results, types = {}, [self._tensors[name].type_name for name in operator.outputs]
        try:
            args = [widened(values[name]) if name else None for name in operator.inputs]
            call = Call(args, operator.options, types)
            with np.errstate(all="ignore"):
                made = DEFINITIONS[operator.kind](call)
                arrays = made if isinstance(made, list) else [call.activated(made)]
                for name, own, array in zip(operator.outputs, types, arrays, strict=True):
                    is_wide = name in self._varying and "float" in own
                    results[name] = np.asarray(array, np.float64 if is_wide else own)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            message = f"the model's {operator.title} cannot be evaluated: {error}"
            raise EvaluationError(message) from None
        return results
