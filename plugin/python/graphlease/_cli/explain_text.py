"""An explanation for a terminal."""

import collections
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from graphlease._cli.request import input_lines
from graphlease._cli.text import counted, printable, shape_text, size_text, table

_WIDTH = 100


def result_of(kernel: dict[str, Any]) -> str:
    written = kernel["writes"][0]
    return f"{written['type']}{shape_text(written['shape'])}"


def _counts_line(counts: Mapping[str, int], heading: str = "") -> str:
    listing = ", ".join(f"{printable(kind)}:{count}" for kind, count in counts.items())
    return textwrap.fill(heading + listing, _WIDTH, initial_indent="  ", subsequent_indent="  ")


def kernel_of(step: dict[str, Any]) -> str:
    return f"{step['kernel']} (slow)" if step["slow_reason"] else str(step["kernel"])


def _slow_lines(steps: list[dict[str, Any]]) -> Iterator[str]:
    positions = collections.defaultdict(list)
    for position, step in enumerate(steps, 1):
        if step["slow_reason"]:
            positions[step["kernel"], step["slow_reason"]].append(str(position))
    if positions:
        yield ""
    for (kernel, reason), where in positions.items():
        text = f"Slow: {kernel} at {', '.join(where)}, because {reason}."
        yield textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent="    ")


def _subgraph_lines(number: int, subgraph: dict[str, Any]) -> Iterator[str]:
    kernels = subgraph["kernels"]
    outcome = "not planned" if kernels is None else counted(len(kernels), "kernel")
    yield f"GPU subgraph {number}: {counted(len(subgraph['nodes']), 'node')}, {outcome}"
    kinds = collections.Counter(node["op_type"] for node in subgraph["nodes"])
    yield _counts_line(dict(kinds.most_common()))
    if reason := subgraph["not_planned"]:
        yield printable(f"  Reason: {reason}")
    if names := subgraph["shape_inputs"]:
        yield printable(f"  Each run waits for these, which decide shapes: {', '.join(names)}")
    if kernels:
        yield ""
        yield from table(
            (f"{position:4}", kernel["name"], result_of(kernel), kernel_of(kernel), kernel["node"])
            for position, kernel in enumerate(kernels, 1)
        )
        yield from _slow_lines(kernels)


def lines(explanation: dict[str, Any]) -> Iterator[str]:
    subgraphs, cpu_nodes = explanation["subgraphs"], explanation["cpu_nodes"]
    yield printable(explanation["model"])
    yield from input_lines(explanation["inputs"])
    for number, subgraph in enumerate(subgraphs, 1):
        yield ""
        yield from _subgraph_lines(number, subgraph)
    if cpu_nodes:
        yield ""
        yield "Left to the CPU"
        yield from table((node["op_type"], node["name"], node["reason"]) for node in cpu_nodes)

    nodes = sum(len(subgraph["nodes"]) for subgraph in subgraphs)
    kernels = sum(len(subgraph["kernels"] or ()) for subgraph in subgraphs)
    memory = {name: size_text(size) for name, size in explanation["memory"].items()}
    yield ""
    yield (
        f"GPU: {counted(nodes, 'node')} as {counted(kernels, 'kernel')} in "
        f"{counted(len(subgraphs), 'subgraph')}. CPU: {counted(len(cpu_nodes), 'node')}."
    )
    for place, counts in explanation["operators"].items():
        if counts and (place == "cpu" or len(subgraphs) > 1):
            yield _counts_line(counts, f"On the {place.upper()}: ")
    yield (
        "Memory: {total_bytes} = weights {weight_bytes} + scratch {scratch_bytes} + "
        "inputs and outputs {tensor_bytes}".format(**memory)
    )
    if unplanned := sum(subgraph["kernels"] is None for subgraph in subgraphs):
        yield f"Kernels and memory leave out {counted(unplanned, 'subgraph')} with no plan."
    yield from map(printable, explanation["notes"])
