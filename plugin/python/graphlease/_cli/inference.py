"""Works out, on demand, the shapes that pass between a model's parts, without running it.

Only the arithmetic that shapes come from is ever computed: integers, and a few floats.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Mapping

import numpy as np
import onnx

from graphlease._cli import on_cpu
from graphlease._cli.made_up import Array
from graphlease._cli.on_cpu import Tensor
from graphlease._cli.request import Request

# A shape, pads or scales.
_MOST_PARAMETERS = 64
# A batch of masks.
_MOST_INTEGERS = 2**22
# Each node on the way to a value takes a few Python frames.
_FRAMES_PER_NODE = 8


class Unknown(Exception):
    """Its text says why a subgraph cannot be planned."""


def needs_a_run(what: str, name: str) -> Unknown:
    return Unknown(f"only a run can tell the {what} of '{name}'; pass --run-on-cpu")


def _is_arithmetic(tensor: Tensor) -> bool:
    most = _MOST_INTEGERS if tensor.dtype.kind in "biu" else _MOST_PARAMETERS
    return math.prod(tensor.shape) <= most


class Inference:
    def __init__(self, request: Request) -> None:
        self.request = request
        # The main graph's first.
        self.scopes: list[Scope] = []
        # The inputs whose made-up values were used, in order.
        self.made_up: dict[str, None] = {}
        Scope(self, request.model.proto.graph)
        nodes = sum(len(scope.graph.node) for scope in self.scopes)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + _FRAMES_PER_NODE * nodes))

    def learn(self, values: Mapping[str, Array]) -> None:
        """Takes values of the main graph from a run."""
        for name, value in values.items():
            self.scopes[0].remember(name, value)


class Scope:
    """The values of one graph: the main one, a branch, or the first iteration of a body."""

    def __init__(
        self,
        inference: Inference,
        graph: onnx.GraphProto,
        owner: tuple[Scope, onnx.NodeProto, str] | None = None,
    ) -> None:
        inference.scopes.append(self)
        self._inference, self._request = inference, inference.request
        self.graph = graph
        # The scope around it, and the node and attribute that hold it.
        self._owner = owner
        self.depth: int = owner[0].depth + 1 if owner else 0
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.names = {
            name for node in graph.node for name in (node.name, *node.input, *node.output)
        }
        # Each gives an output of a GPU subgraph.
        self.planners: dict[str, Callable[[str], Tensor]] = {}
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._inputs = [each.name for each in graph.input if each.name not in self._stored]
        self._bodies = {
            (name, attribute.name): body
            for node in graph.node
            for attribute in node.attribute
            if attribute.HasField("g")
            for body in [Scope(inference, attribute.g, (self, node, attribute.name))]
            for name in node.output
        }
        self._tensors: dict[str, Tensor | Unknown] = {}
        self._values: dict[str, Array | Unknown] = {}

    def remember(self, name: str, value: Array) -> None:
        self._tensors[name] = Tensor(value.dtype, value.shape)
        self._values[name] = value

    def is_certain_to_run(self) -> bool:
        """Raises Unknown for a branch that is not taken."""
        if self._owner is None:
            return True
        outer, node, attribute = self._owner
        is_certain = outer.is_certain_to_run()
        if node.op_type != "If":
            return False
        branches = outer._possible_branches(node)
        if attribute not in branches:
            raise Unknown("not reached with these inputs")
        return is_certain and len(branches) == 1

    def tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            try:
                self._tensors[name] = self._find_tensor(name)
            except Unknown as reason:
                self._tensors[name] = reason
        found = self._tensors[name]
        if isinstance(found, Unknown):
            raise found
        return found

    def value(self, name: str) -> Array:
        if name not in self._values:
            try:
                self._values[name] = self._find_value(name)
            except Unknown as reason:
                self._values[name] = reason
        found = self._values[name]
        if isinstance(found, Unknown):
            raise found
        return found

    def _find_tensor(self, name: str) -> Tensor:
        if name in self.planners:
            try:
                return self.planners[name](name)
            except Unknown:
                # What lies behind a subgraph without a plan may still have one.
                with contextlib.suppress(KeyError, Unknown):
                    return self._output_of(self.producers[name], name)
                raise
        if name in self._stored:
            stored = self._stored[name]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(stored.data_type)
            return Tensor(np.dtype(dtype), tuple(stored.dims))
        if name in self.producers:
            return self._output_of(self.producers[name], name)
        if self._owner is not None:
            if name in self._inputs:
                return self._body_input(self._inputs.index(name), *self._owner[:2])
            return self._owner[0].tensor(name)
        if name in self._request.shapes:
            return Tensor(self._request.model.inputs[name].dtype, self._request.shapes[name])
        raise Unknown(self._request.unsettled.get(name, f"the shape of '{name}' is not known"))

    def _find_value(self, name: str) -> Array:
        is_own = name in self._stored or name in self.producers or name in self._inputs
        if self._owner is not None and not is_own:
            return self._owner[0].value(name)
        node = self.producers.get(name)
        if node is not None and node.op_type in ("Shape", "Size"):
            return _measure(node, self.tensor(node.input[0]).shape)
        if not _is_arithmetic(self.tensor(name)):
            raise needs_a_run("values", name)
        if node is not None:
            return self._compute(node, name)
        if name in self._stored:
            folder = str(self._request.model.path.parent)
            return onnx.numpy_helper.to_array(self._stored[name], folder)
        if self._owner is not None:
            return self._body_value(self._inputs.index(name), *self._owner[:2])
        if name not in self._request.given:
            self._inference.made_up[name] = None
        return self._request.array(name)

    def _output_of(self, node: onnx.NodeProto, name: str) -> Tensor:
        if any(attribute.HasField("g") for attribute in node.attribute):
            return self._control_flow_output(node, name)
        inputs = {each: self.tensor(each) for each in node.input if each}
        model = self._request.model
        if (found := on_cpu.infer(model, node, inputs, {}).get(name)) is not None:
            return found
        parameters = {}
        for each, tensor in inputs.items():
            if len(tensor.shape) <= 1 and math.prod(tensor.shape) <= _MOST_PARAMETERS:
                with contextlib.suppress(Unknown):
                    parameters[each] = self.value(each)
        if parameters and (found := on_cpu.infer(model, node, inputs, parameters).get(name)):
            return found
        if parameters.keys() != inputs.keys():
            raise needs_a_run("shape", name)
        # An operator with no rule for its shapes, in the arithmetic of a shape.
        value = self._values[name] = self._compute(node, name)
        return Tensor(value.dtype, value.shape)

    def _compute(self, node: onnx.NodeProto, name: str) -> Array:
        if node.op_type == "If" and len(branches := self._possible_branches(node)) == 1:
            body = self._bodies[name, branches[0]]
            return body.value(body.graph.output[list(node.output).index(name)].name)
        if any(attribute.HasField("g") for attribute in node.attribute):
            raise needs_a_run("values", name)
        inputs = {each: self.value(each) for each in node.input if each}
        try:
            return on_cpu.compute(self._request.model, node, inputs, name)
        except on_cpu.Refused:
            raise needs_a_run("values", name) from None

    def _possible_branches(self, node: onnx.NodeProto) -> list[str]:
        try:
            return ["then_branch" if self.value(node.input[0]).any() else "else_branch"]
        except Unknown:
            return ["then_branch", "else_branch"]

    def _control_flow_output(self, node: onnx.NodeProto, name: str) -> Tensor:
        position = list(node.output).index(name)
        possible: set[Tensor] = set()
        if node.op_type == "If":
            for branch in self._possible_branches(node):
                body = self._bodies[name, branch]
                possible.add(body.tensor(body.graph.output[position].name))
        elif node.op_type == "Loop" and position < len(node.input) - 2:
            # A carried value that keeps its shape through one iteration.
            body = self._bodies[name, "body"]
            possible.add(self.tensor(node.input[position + 2]))
            possible.add(body.tensor(body.graph.output[position + 1].name))
        if len(possible) != 1:
            raise needs_a_run("shape", name)
        return possible.pop()

    def _body_input(self, position: int, outer: Scope, node: onnx.NodeProto) -> Tensor:
        if node.op_type == "Loop" and position < 2:
            # The iteration's number and the condition are scalars, or vectors of one.
            rank = len(self.graph.input[position].type.tensor_type.shape.dim)
            return Tensor(np.dtype(bool if position else np.int64), (1,) * rank)
        if node.op_type == "Loop":
            return outer.tensor(node.input[position])
        if node.op_type != "Scan" or len(node.input) != len(self._inputs):
            raise Unknown(f"the shape of '{self._inputs[position]}' is not known")
        attributes = {each.name: each for each in node.attribute}
        whole = outer.tensor(node.input[position])
        scanned = position - len(node.input) + attributes["num_scan_inputs"].i
        if scanned < 0:
            return whole
        shape = list(whole.shape)
        axes = attributes["scan_input_axes"].ints if "scan_input_axes" in attributes else None
        del shape[axes[scanned] if axes else 0]
        return Tensor(whole.dtype, tuple(shape))

    def _body_value(self, position: int, outer: Scope, node: onnx.NodeProto) -> Array:
        tensor = self.tensor(self._inputs[position])
        if node.op_type == "Loop" and position < 2:
            return np.full(tensor.shape, position, tensor.dtype)
        if outer.tensor(node.input[position]) != tensor:
            raise Unknown(f"shapes depend on '{self._inputs[position]}', which each step changes")
        return outer.value(node.input[position])


def _measure(node: onnx.NodeProto, shape: tuple[int, ...]) -> Array:
    if node.op_type == "Size":
        return np.array(math.prod(shape), np.int64)
    limits = {attribute.name: attribute.i for attribute in node.attribute}
    return np.array(shape[limits.get("start") : limits.get("end")], np.int64)
