"""`graphlease explain`. docs/command-line.md describes the JSON."""

import argparse
import collections
import json
import sys
from collections.abc import Iterable
from typing import Any

from graphlease._cli import explain_dot, explain_text, planning
from graphlease._cli.request import Request
from graphlease._cli.text import InputError

# Fields may be added under one version, but none removed or changed.
_VERSION = 1


def _memory(plans: list[dict[str, Any]]) -> dict[str, int]:
    tensors = {name: size for plan in plans for name, size in plan["tensor_bytes"].items()}
    parts = {
        "weight_bytes": sum(plan["weight_bytes"] for plan in plans),
        # Subgraphs take turns in one arena.
        "scratch_bytes": max((plan["scratch_bytes"] for plan in plans), default=0),
        "tensor_bytes": sum(tensors.values()),
    }
    return parts | {"total_bytes": sum(parts.values())}


def _counts(nodes: Iterable[dict[str, Any]]) -> dict[str, int]:
    return dict(collections.Counter(node["op_type"] for node in nodes).most_common())


def _explain(request: Request, planned: planning.Planned) -> dict[str, Any]:
    subgraphs, cpu_nodes = planned.partition["subgraphs"], planned.partition["cpu_nodes"]
    plans = [subgraph.pop("plan") for subgraph in subgraphs]
    return {
        "version": _VERSION,
        "model": str(request.model.path),
        "options": request.options,
        "inputs": request.describe_inputs(),
        "outputs": [output.name for output in request.model.proto.graph.output],
        "operators": {
            "gpu": _counts(node for subgraph in subgraphs for node in subgraph["nodes"]),
            "cpu": _counts(cpu_nodes),
        },
        "subgraphs": [
            subgraph | {"kernels": plan and plan["kernels"], "memory": plan and _memory([plan])}
            for subgraph, plan in zip(subgraphs, plans, strict=True)
        ],
        "cpu_nodes": cpu_nodes,
        "memory": _memory([plan for plan in plans if plan]),
        "notes": planned.notes,
        "error": planned.error,
    }


def run(arguments: argparse.Namespace) -> int:
    request = Request(arguments, needs_all_shapes=False)
    planned = planning.plan(request, arguments.run_on_cpu)
    explanation = _explain(request, planned)
    if arguments.format == "json":
        print(json.dumps(explanation, indent=1))
    else:
        writer = explain_dot if arguments.format == "dot" else explain_text
        print(*writer.lines(explanation), sep="\n")
    if planned.error:
        sys.stdout.flush()
        raise InputError(planned.error)
    return 0
