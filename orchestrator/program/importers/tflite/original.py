"""Evaluates the original TFLite model for the verifier, independently of the importer."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from orchestrator.errors import BuildError, EvaluationError
from orchestrator.fields import Mistake
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.tflite.file import Damage, parse
from orchestrator.program.importers.tflite.network import (
    ASSIGN,
    READ,
    READ_NO_VALUES,
    Operator,
)
from orchestrator.program.importers.tflite.oracle import DEFINITIONS, quantized
from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.program.reference.evaluation import widened
from orchestrator.reference.kernels import Array


class Original:
    """Floats are computed in float64. A constant is then rounded to its own type, since a shape or
    an index may be made of it.

    A variable is a tensor that may be written again. Under its name, an input is its value before a
    call, and an output its value after it.
    """

    has_rounded_constants = False
    """The graph keeps the steps that round, so its tolerance covers them."""

    def __init__(self, file: ModelFile) -> None:
        try:
            network = parse(file.content)
        except (Damage, Mistake):
            raise BuildError("the stored TFLite model is damaged") from None
        variables = dict.fromkeys(network.variables.values())
        if not set(file.outputs) <= {*network.outputs, *variables}:
            raise BuildError("its inputs and outputs are not those of its TFLite model")
        self._network, self._outputs = network, file.outputs
        operators = list(_with_copies(network.operators, network.variables))
        assigned = {each.outputs[0] for each in operators if each.kind == ASSIGN}
        # What a call reads of a variable, the call before must have computed.
        wanted = set(file.outputs)
        while True:
            self._operators, read = _needed(operators, wanted)
            if read & assigned <= wanted:
                break
            wanted |= read & assigned
        stored = {n: each.data for n, each in network.tensors.items() if each.data is not None}
        initializers = list(_with_copies(network.initializers, network.variables))
        used = [name for name in variables if name in read]
        initial = self._run(_needed(initializers, used)[0], dict(stored), used, ())
        self._initial_state = {name: initial[name] for name in used if name in assigned}
        self._constants = stored | initial | dict(file.constants)
        self.inputs = [name for name in network.inputs if name not in file.constants]
        self.inputs += self._initial_state

    @property
    def initial_state(self) -> dict[str, Array]:
        """The values that the file gives to the inputs that are variables, in their own types."""
        return dict(self._initial_state)

    def evaluate(
        self, inputs: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array]:
        values = self._run(
            self._operators, {**self._constants, **inputs}, self._outputs, self.inputs
        )
        return {name: widened(array) for name, array in values.items()}

    def _run(
        self,
        operators: Sequence[Operator],
        values: dict[str, Array],
        wanted: Collection[str],
        inputs: Iterable[str],
    ) -> dict[str, Array]:
        last_users = {name: each for each in operators for name in (*each.inputs, *each.outputs)}
        varying = set(inputs)
        for operator in operators:
            varies = operator.kind not in READ_NO_VALUES and not varying.isdisjoint(operator.inputs)
            (varying.update if varies else varying.difference_update)(operator.outputs)
            values |= self._results(operator, values, varies)
            for name in operator.inputs:
                if last_users[name] is operator and name not in wanted:
                    values.pop(name, None)
        if missing := [name for name in wanted if name not in values]:
            raise EvaluationError(f"the model's {missing[0]!r} has no value")
        return {name: values[name] for name in wanted}

    def _results(
        self, operator: Operator, values: Mapping[str, Array], varies: bool
    ) -> dict[str, Array]:
        tensors = self._network.tensors
        results, types = {}, [tensors[name].type_name for name in operator.outputs]
        try:
            if operator.kind in (READ, ASSIGN):
                return {operator.outputs[0]: values[operator.inputs[0]]}
            args = [widened(values[name]) if name else None for name in operator.inputs]
            names = (*operator.inputs, operator.outputs[0])
            scales = [tensors[name].quantization if name else None for name in names]
            with np.errstate(all="ignore"):
                arrays = self._computed(operator, Call(args, operator.options, types, scales))
                for name, own, array in zip(operator.outputs, types, arrays, strict=True):
                    is_wide = varies and "float" in own
                    results[name] = np.asarray(array, np.float64 if is_wide else own)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            message = f"the model's {operator.title} cannot be evaluated: {error}"
            raise EvaluationError(message) from None
        return results

    def _computed(self, operator: Operator, call: Call) -> list[Array]:
        if self._network.is_quantized(operator) and operator.kind in quantized.DEFINITIONS:
            return [quantized.DEFINITIONS[operator.kind](call)]
        if self._network.is_hybrid(operator):
            call = call.with_args({1: call.dequantized(1)})
        made = DEFINITIONS[operator.kind](call)
        return made if isinstance(made, list) else [call.activated(made)]


def _with_copies(operators: Iterable[Operator], variables: Mapping[str, str]) -> Iterator[Operator]:
    """Each read and assignment becomes a copy from or to its variable, and the handles go."""
    for operator in operators:
        if operator.kind in (READ, ASSIGN):
            variable = (variables.get(operator.inputs[0], ""),)
            if operator.kind == READ:
                yield operator._replace(inputs=variable)
            else:
                yield operator._replace(inputs=operator.inputs[1:], outputs=variable)
        elif variables.keys().isdisjoint(operator.outputs):
            yield operator


def _needed(operators: Sequence[Operator], names: Iterable[str]) -> tuple[list[Operator], set[str]]:
    """The operators that these tensors depend on, and the tensors that must be there before."""
    needed, found = set(names), []
    for operator in reversed(operators):
        if not needed.isdisjoint(operator.outputs):
            needed.difference_update(operator.outputs)
            needed.update(operator.inputs)
            found.append(operator)
    return found[::-1], needed
