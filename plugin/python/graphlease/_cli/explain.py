"""`graphlease explain`. docs/command-line.md describes the JSON."""

import argparse
import json
from typing import Any

from graphlease._cli import explain_dot, explain_text, planning
from graphlease._cli.request import Request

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


def _explain(request: Request) -> dict[str, Any]:
    planned = planning.plan(request)
    plans = [subgraph.pop("plan") for subgraph in planned["subgraphs"]]
    return {
        "version": _VERSION,
        "model": str(request.model.path),
        "options": request.options,
        "inputs": request.describe_inputs(),
        "outputs": [output.name for output in request.model.proto.graph.output],
        "subgraphs": [
            subgraph | {"kernels": plan and plan["kernels"], "memory": plan and _memory([plan])}
            for subgraph, plan in zip(planned["subgraphs"], plans, strict=True)
        ],
        "cpu_nodes": planned["cpu_nodes"],
        "memory": _memory([plan for plan in plans if plan]),
        "notes": planned["notes"],
    }


def run(arguments: argparse.Namespace) -> int:
    explanation = _explain(Request(arguments))
    if arguments.format == "json":
        print(json.dumps(explanation, indent=1))
    else:
        writer = explain_dot if arguments.format == "dot" else explain_text
        print(*writer.lines(explanation), sep="\n")
    return 0
