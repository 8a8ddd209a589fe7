"""Plans every subgraph of a model on the plan-only device."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from graphlease import _provider, _stats
from graphlease._cli.made_up import Array
from graphlease._cli.request import Request
from graphlease._cli.text import summary_of
from graphlease._cli.values import call_on_host, is_numpy_type

if TYPE_CHECKING:
    import onnxruntime as ort


def plan(request: Request) -> dict[str, Any]:
    """What plugin/reports/explanation.cc writes, and `notes` on how far it can be trusted."""
    (device,) = _provider.devices(plan_only=True)
    session = request.open_on(device)
    partition = _explanation(session)
    deciding_shapes = [
        name
        for subgraph in partition["subgraphs"]
        for name in subgraph["shape_inputs"]
        if name in request.model.inputs
    ]
    feeds = request.feeds()
    notes = [
        f"Shapes depend on the values of '{name}', which were made up. Pass --value or --inputs."
        for name in dict.fromkeys(deciding_shapes)
        if name not in request.given
    ]
    with request.blaming_inputs("plan for these inputs", deciding_shapes):
        if partition["cpu_nodes"] and partition["subgraphs"]:
            notes += _run_dry(request, session, partition["subgraphs"], feeds)
        elif partition["subgraphs"]:
            try:
                session.run(None, feeds)
            except Exception as error:
                if "plan-only device" not in str(error):
                    raise
    return _explanation(session) | {"notes": notes}


def _explanation(session: ort.InferenceSession) -> dict[str, Any]:
    return _stats.report(session, "internal.explanation")


def _run_dry(
    request: Request,
    session: ort.InferenceSession,
    subgraphs: list[dict[str, Any]],
    feeds: dict[str, object],
) -> list[str]:
    """Lets each subgraph give the CPU's answers, as later shapes may depend on them."""
    wanted = {name for subgraph in subgraphs for name in subgraph["outputs"]}
    values = _values_on_cpu(request, wanted, feeds)
    with tempfile.TemporaryDirectory() as folder:
        for number, subgraph in enumerate(subgraphs):
            for position, name in enumerate(subgraph["outputs"]):
                if name in values:
                    values[name].tofile(Path(folder) / f"{number}.{position}")
        session.set_ep_dynamic_options({"ep.graphlease.internal.dry_run": folder})
        try:
            call_on_host(session, feeds)(None)
        except Exception as error:
            if wanted <= values.keys():
                raise
            return [f"Planning stopped early, with zeros for some values: {summary_of(error)}"]
    if wanted <= values.keys():
        return []
    return ["Zeros stood in for some values, such as those made inside control flow."]


def _values_on_cpu(
    request: Request, wanted: set[str], feeds: dict[str, object]
) -> dict[str, Array]:
    """Those that are values of the file's main graph. None, if the CPU lacks a kernel."""
    proto = onnx.ModelProto()
    proto.CopyFrom(request.model.proto)
    names = sorted(wanted & {name for node in proto.graph.node for name in node.output})
    declared = {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in declared)
    settings = request.runtime.SessionOptions()
    settings.add_session_config_entry(
        "session.model_external_initializers_file_folder_path",
        str(request.model.path.absolute().parent),
    )
    try:
        session = request.runtime.InferenceSession(
            proto.SerializeToString(), settings, providers=["CPUExecutionProvider"]
        )
    except Exception:
        return {}
    unreadable = {each.name for each in session.get_outputs() if not is_numpy_type(each.type)}
    names = [name for name in names if name not in unreadable]
    if not names:
        return {}
    return dict(zip(names, map(np.asarray, session.run(names, feeds)), strict=True))
