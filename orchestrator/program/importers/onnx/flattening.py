"""Turns a model's graph, its functions and the branches of its Ifs into one list of nodes.

This is only structure: it computes nothing, and so the importer and the oracle both use it.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import onnx

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.naming import FreshNames
from orchestrator.program.importers.onnx.nodes import (
    EXPORT_AGAIN,
    STANDARD_DOMAINS,
    Node,
    free_inputs,
)

OLDEST_OPSET = 7
MAX_NODES = 50_000
MAX_NESTING = 64
_NAMES_PER_NODE = 16
"""A node with more inputs, outputs and attributes counts as several."""


@dataclass
class FlatGraph:
    """Every tensor has a name of its own. Those of the main graph keep theirs."""

    inputs: list[str]
    nodes: list[Node] = field(default_factory=list)
    """In the file's order, which may be any. The nodes of both branches of an If are here. Each of
    its outputs has an If node to itself, which reads the condition and that output of each branch.
    """
    weights: dict[str, onnx.TensorProto] = field(default_factory=dict)
    """Initializers, and the tensors of Constant nodes."""
    producers: dict[str, Node] = field(default_factory=dict)
    initializers: set[str] = field(default_factory=set)
    """The weights that are not those of Constant nodes."""

    def sources(self, names: Iterable[str], of_values: bool = False) -> set[str]:
        """These tensors and all that they come from. With `of_values`, not through a shape."""
        found, pending = set(), list(names)
        met: set[Node] = set()
        while pending:
            found.add(name := pending.pop())
            if (node := self.producers.get(name)) and node not in met:
                met.add(node)
                pending += filter(None, node.values_read if of_values else node.inputs)
        return found


@dataclass(frozen=True)
class _Scope:
    names: ChainMap[str, str]
    """From the names in this graph or function, and the graphs around it, to the flat ones."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, onnx.AttributeProto]
    """Those that the function was called with."""
    depth: int


def flatten(model: onnx.ModelProto) -> FlatGraph:
    """Raises a Mistake."""
    return _Flattener(model).flat


class _Flattener:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.flat = FlatGraph([each.name for each in free_inputs(graph)])
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._size = 0
        names = [*self.flat.inputs, *(each.name for each in graph.initializer)]
        names = _distinct([*names, *_made_by(graph.node)])
        self._fresh = FreshNames([*names, *(each.name for each in graph.output)])
        own = ChainMap({name: name for name in names})
        self._add_graph(graph, _Scope(own, _opsets(model.opset_import), {}, 0))

    def _add_graph(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        if graph.sparse_initializer:
            raise Mistake("expected dense weights, got sparse ones", "export them as plain tensors")
        self._grow(len(graph.initializer) // _NAMES_PER_NODE)
        self.flat.weights |= {scope.names[each.name]: each for each in graph.initializer}
        self.flat.initializers.update(scope.names[each.name] for each in graph.initializer)
        self._add_nodes(graph.node, scope)

    def _add_nodes(self, protos: Iterable[onnx.NodeProto], scope: _Scope) -> None:
        if scope.depth > MAX_NESTING:
            message = f"expected functions and branches nested at most {MAX_NESTING} deep"
            raise Mistake(message, "a function may not call itself")
        for proto in protos:
            names = len(proto.input) + len(proto.output) + len(proto.attribute)
            self._grow(1 + names // _NAMES_PER_NODE)
            node = self._node(proto, scope)
            if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
                self._inline(function, node, scope)
            elif node.op == "If":
                self._add_branches(node, proto, scope)
            elif node.op == "Constant" and node.outputs and (tensor := _tensor_of(node)):
                self.flat.weights[node.outputs[0]] = tensor
            else:
                self._append(node)

    def _node(self, proto: onnx.NodeProto, scope: _Scope) -> Node:
        domain = "" if proto.domain in STANDARD_DOMAINS else proto.domain
        op = f"{domain}.{proto.op_type}" if domain else proto.op_type
        # Many nodes have no name.
        label = f"the node that gives {next(filter(None, proto.output), '')!r}"
        label = f"node {proto.name!r}" if proto.name else label
        given = {
            each.name: scope.attributes[each.ref_attr_name] if each.ref_attr_name else each
            for each in proto.attribute
            if not each.ref_attr_name or each.ref_attr_name in scope.attributes
        }
        inputs, outputs = (self._resolved(each, scope) for each in (proto.input, proto.output))
        opset = scope.opsets.get(domain, 1 if domain else 0)
        if not opset:
            raise Mistake(f"expected an opset for {label}, but there is none", EXPORT_AGAIN)
        node = Node(op, opset, label, inputs, outputs, given)
        if not domain:
            _check_opset(node)
        return node

    def _resolved(self, names: Iterable[str], scope: _Scope) -> tuple[str, ...]:
        """A name that nothing defines stays undefined, which matters only if it is needed."""
        flat = [scope.names[n] if n in scope.names else n and self._fresh(n) for n in names]
        while flat and not flat[-1]:
            flat.pop()
        return tuple(flat)

    def _inline(self, function: onnx.FunctionProto, call: Node, outer: _Scope) -> None:
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            message = f"expected no more inputs and outputs at {call.label} than its function has"
            raise Mistake(message, EXPORT_AGAIN)
        self._grow((len(function.input) + len(function.attribute_proto)) // _NAMES_PER_NODE)
        results = [pair for pair in zip(function.output, call.outputs, strict=False) if pair[1]]
        names = {name: call.input(position) for position, name in enumerate(function.input)}
        returned = dict(results)
        for name in _distinct([*names, *_made_by(function.node)])[len(names) :]:
            names[name] = returned.get(name) or self._fresh(name)
        defaults = {each.name: each for each in function.attribute_proto}
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = _Scope(ChainMap(names), opsets, {**defaults, **call.given}, outer.depth + 1)
        self._add_nodes(function.node, scope)
        # A function may return one of its inputs, or one tensor twice.
        for formal, actual in results:
            if (source := self._resolved([formal], scope)) != (actual,):
                self._append(identity(call, source, actual))

    def _add_branches(self, node: Node, proto: onnx.NodeProto, outer: _Scope) -> None:
        graphs = {each.name: each.g for each in proto.attribute if each.HasField("g")}
        results = []
        for key in ("then_branch", "else_branch"):
            graph = graphs.get(key)
            if not graph or len(node.inputs) != 1 or len(graph.output) < len(node.outputs):
                message = f"expected a condition, and two branches with all outputs of {node.label}"
                raise Mistake(message, EXPORT_AGAIN)
            own = _distinct([*(each.name for each in graph.initializer), *_made_by(graph.node)])
            names = outer.names.new_child({name: self._fresh(name) for name in own})
            scope = replace(outer, names=names, depth=outer.depth + 1)
            self._add_graph(graph, scope)
            results.append(self._resolved([each.name for each in graph.output], scope))
        for output, *choices in zip(node.outputs, *results, strict=False):
            inputs = (*node.inputs, *choices)
            self._append(replace(node, inputs=inputs, outputs=(output,), given={}))

    def _append(self, node: Node) -> None:
        self.flat.nodes.append(node)
        self.flat.producers |= dict.fromkeys(filter(None, node.outputs), node)

    def _grow(self, nodes: int) -> None:
        self._size += nodes
        if self._size > MAX_NODES:
            message = f"expected at most {MAX_NODES} nodes, with functions inlined, got more"
            raise Mistake(message, "split the model")


def identity(origin: Node, inputs: tuple[str, ...], output: str) -> Node:
    return Node("Identity", OLDEST_OPSET, origin.label, inputs, (output,), {})


def _tensor_of(constant: Node) -> onnx.TensorProto | None:
    """Its value, if that may be a weight."""
    if (value := constant.given.get("value")) and value.HasField("t"):
        return value.t
    if (value := constant.given.get("value_floats")) and (floats := value.floats):
        return onnx.TensorProto(
            data_type=onnx.TensorProto.FLOAT, dims=[len(floats)], float_data=floats
        )
    return None


def _made_by(protos: Iterable[onnx.NodeProto]) -> list[str]:
    return [name for proto in protos for name in proto.output if name]


def _distinct(names: list[str]) -> list[str]:
    met = set()
    for name in names:
        if name in met:
            raise Mistake(f"expected one tensor named {name!r}, got several", EXPORT_AGAIN)
        met.add(name)
    return names


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    ascending = sorted(imports, key=lambda each: each.version)
    return {"" if o.domain in STANDARD_DOMAINS else o.domain: o.version for o in ascending}


def _check_opset(node: Node) -> None:
    """An older opset will do for an op that has not changed since."""
    opset = node.opset
    oldest = replace(node, opset=OLDEST_OPSET).schema if opset < OLDEST_OPSET else None
    if oldest and oldest.since_version > opset:
        suggestion = "export it with a later one, or convert it with onnx.version_converter"
        raise expected(f"opset {OLDEST_OPSET} or later", opset, suggestion)
    if opset > (newest := onnx.defs.onnx_opset_version()):
        what = f"opset {newest} or earlier, which onnx {onnx.__version__} knows"
        raise expected(what, opset, "export it with an earlier one, or upgrade onnx")
