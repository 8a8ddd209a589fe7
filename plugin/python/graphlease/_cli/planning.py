"""Plans every subgraph of a model on the plan-only device, from shapes alone."""

from __future__ import annotations

import dataclasses
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from graphlease import _provider, _stats
from graphlease._cli import on_cpu
from graphlease._cli.inference import Inference, Scope, Unknown, needs_a_run
from graphlease._cli.on_cpu import Tensor
from graphlease._cli.request import Request

# The planner's names of types, by how they begin.
_TYPE_PREFIXES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}


@dataclasses.dataclass(frozen=True)
class Planned:
    # What plugin/reports/explanation.cc writes. Each subgraph also says why it is `not_planned`.
    partition: dict[str, Any]
    # On how far the plans can be trusted.
    notes: list[str]
    # Why the model would not run with these inputs.
    error: str | None


def plan(request: Request, run_on_cpu: bool) -> Planned:
    planner = _Planner(request)
    error = next(iter(request.unsettled.values()), None)
    if run_on_cpu and not error:
        error = planner.learn_from_a_run()
    reasons = [planner.plan(number) for number in range(len(planner.subgraphs))]
    partition = _stats.report(planner.session, "internal.explanation")
    for subgraph, reason in zip(partition["subgraphs"], reasons, strict=True):
        del subgraph["declared_shapes"]
        subgraph["not_planned"] = reason
    notes = [
        f"Shapes depend on the values of '{name}', which were made up. Pass --value or --inputs."
        for name in planner.inference.made_up
    ]
    if run_on_cpu and not error and request.shapes.keys() - request.given.keys():
        notes.append("The run on the CPU had made-up inputs. Pass --inputs.")
    if not error and planner.failure:
        made_up = list(planner.inference.made_up)
        error = request.blame(f"cannot plan for these inputs: {planner.failure}", made_up)
    return Planned(partition, notes, error)


class _Planner:
    def __init__(self, request: Request) -> None:
        self._request = request
        (device,) = _provider.devices(plan_only=True)
        self.session = request.open_on(device)
        partition = _stats.report(self.session, "internal.explanation")
        self.subgraphs: list[dict[str, Any]] = partition["subgraphs"]
        self._cpu_nodes = partition["cpu_nodes"]
        self.inference = Inference(request)
        self._scopes: list[Scope] = []
        for number, subgraph in enumerate(self.subgraphs):
            self._scopes.append(scope := self._scope_of(subgraph))
            scope.planners |= dict.fromkeys(subgraph["outputs"], self._planner_of(number))
        # The outputs of each subgraph that was tried, or why it has none.
        self._outcomes: dict[int, dict[str, Tensor] | Unknown] = {}
        self.failure: str | None = None

    def plan(self, number: int) -> str | None:
        """Why it has no plan, if so."""
        try:
            self._outputs(number)
        except Unknown as reason:
            return str(reason)
        return None

    def learn_from_a_run(self) -> str | None:
        """Runs the model on the CPU for what passes between its parts. Gives the error, if any."""
        names = {name for each in self.subgraphs + self._cpu_nodes for name in each["inputs"]}
        try:
            self.inference.learn(on_cpu.run_model(self._request, names))
        except on_cpu.Refused as error:
            return self._request.blame(f"cannot run the model on the CPU: {error}")
        return None

    def _planner_of(self, number: int) -> Callable[[str], Tensor]:
        def tensor_of(name: str) -> Tensor:
            if name not in (outputs := self._outputs(number)):
                raise needs_a_run("shape", name)
            return outputs[name]

        return tensor_of

    def _scope_of(self, subgraph: dict[str, Any]) -> Scope:
        """ONNX Runtime does not say which branch or body a subgraph is of, but its names do."""
        names = {node["name"] for node in subgraph["nodes"]}
        names.update(subgraph["inputs"], subgraph["outputs"])

        def likeness(scope: Scope) -> tuple[int, int, bool, int]:
            made_here = sum(name in scope.producers for name in subgraph["outputs"])
            is_free = scope.planners.keys().isdisjoint(subgraph["outputs"])
            return made_here, len(names & scope.names), is_free, -scope.depth

        return max(self.inference.scopes, key=likeness)

    def _outputs(self, number: int) -> dict[str, Tensor]:
        if number not in self._outcomes:
            # In the file it may lie behind itself, through a Shape that ONNX Runtime has folded.
            self._outcomes[number] = Unknown("its inputs depend on its outputs")
            try:
                self._outcomes[number] = self._ask_planner(number)
            except Unknown as reason:
                self._outcomes[number] = reason
        outcome = self._outcomes[number]
        if isinstance(outcome, Unknown):
            raise outcome
        return outcome

    def _ask_planner(self, number: int) -> dict[str, Tensor]:
        subgraph, scope = self.subgraphs[number], self._scopes[number]
        is_certain = scope.is_certain_to_run()
        inputs = []
        for name, declared in zip(subgraph["inputs"], subgraph["declared_shapes"], strict=True):
            value = scope.value(name).tobytes() if name in subgraph["shape_inputs"] else b""
            inputs.append({"shape": self._shape(scope, name, declared), "bytes": list(value)})
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "plan.json"
            path.write_text(json.dumps({"subgraph": number, "inputs": inputs}))
            self.session.set_ep_dynamic_options({"ep.graphlease.internal.plan": str(path)})
            answer = json.loads(path.read_bytes())
        if "stepwise" in answer:
            raise Unknown(answer["stepwise"])
        if "error" in answer:
            if is_certain:
                self.failure = self.failure or answer["error"]
            raise Unknown(answer["error"])
        # One that is sized by data has no entry.
        return {
            name: Tensor(_dtype(each["type"]), tuple(each["shape"]))
            for name, each in zip(subgraph["outputs"], answer["outputs"], strict=True)
            if each is not None
        }

    def _shape(self, scope: Scope, name: str, declared: list[int | str] | None) -> list[int]:
        try:
            return list(scope.tensor(name).shape)
        except Unknown:
            # As for a value that ONNX Runtime added, of which the file knows nothing.
            axes = [
                self._request.extents.get(a) if isinstance(a, str) else a for a in declared or ()
            ]
            if declared is None or None in axes:
                raise
            return [extent for extent in axes if extent is not None]


def _dtype(name: str) -> np.dtype[np.generic]:
    prefix = name.rstrip("0123456789")
    full_name = _TYPE_PREFIXES[prefix] + name.removeprefix(prefix)
    if full_name == "bfloat16":
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    return np.dtype(full_name)
