"""An explanation for Graphviz: a box for each kernel and CPU node, and arrows for tensors."""

from collections.abc import Iterator
from typing import Any

from graphlease._cli.explain_text import result_of
from graphlease._cli.text import counted, printable, shape_text

# Graphviz fails on a string of more than 16 KB, and on a node that wide.
_LONGEST_LINE = 200


def _label(*texts: str) -> str:
    """Names are only ever inside such a string, and boxes have numbers for ids."""
    cut = [text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "..." for text in texts]
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return 'label="' + "\\n".join(printable(text).translate(escapes) for text in cut if text) + '"'


class _Drawing:
    def __init__(self) -> None:
        self._boxes = 0
        # By the name of a value of the model.
        self._writers: dict[str, list[int]] = {}
        self._reads: list[tuple[str, int]] = []
        self._arrows: set[tuple[int, int]] = set()

    def box(self, attributes: str, reads: list[str], writes: list[str]) -> str:
        self._boxes += 1
        self._reads += [(name, self._boxes) for name in reads]
        for name in writes:
            self._writers.setdefault(name, []).append(self._boxes)
        return f"  n{self._boxes} [{attributes}];"

    def kernels(self, kernels: list[dict[str, Any]]) -> Iterator[str]:
        # Several kernels may each write a part of one tensor.
        writers: dict[tuple[str, str], list[int]] = {}
        for kernel in kernels:
            reads = [view["name"] for view in kernel["reads"] if view["kind"] == "input"]
            writes = [view["name"] for view in kernel["writes"] if view["kind"] == "output"]
            yield self.box(_label(kernel["name"], result_of(kernel), kernel["node"]), reads, writes)
            for view in kernel["reads"]:
                earlier = writers.get((view["kind"], view["name"]), [])
                self._arrows.update((writer, self._boxes) for writer in earlier)
            for view in kernel["writes"]:
                writers.setdefault((view["kind"], view["name"]), []).append(self._boxes)

    def arrows(self) -> Iterator[str]:
        across = {(w, reader) for name, reader in self._reads for w in self._writers.get(name, [])}
        return (f"  n{writer} -> n{reader};" for writer, reader in sorted(self._arrows | across))


def lines(explanation: dict[str, Any]) -> Iterator[str]:
    drawing = _Drawing()
    yield "digraph model {"
    yield f"  {_label(explanation['model'], *explanation['notes'])};"
    yield "  node [shape=box, style=filled, fillcolor=white];"
    for each in explanation["inputs"]:
        label = _label(each["name"], each["type"] + shape_text(each["shape"]))
        yield drawing.box(f"{label}, shape=ellipse", [], [each["name"]])
    for number, subgraph in enumerate(explanation["subgraphs"], 1):
        title = f"GPU subgraph {number}: {counted(len(subgraph['nodes']), 'node')}"
        yield f"  subgraph cluster_{number} {{"
        yield f"    {_label(title)}; style=filled; fillcolor=honeydew;"
        if subgraph["kernels"]:
            yield from ("  " + line for line in drawing.kernels(subgraph["kernels"]))
        else:
            label = _label(subgraph["not_planned"] or "no kernel")
            yield "  " + drawing.box(label, subgraph["inputs"], subgraph["outputs"])
        yield "  }"
    for node in explanation["cpu_nodes"]:
        label = _label(f"CPU: {node['op_type']}", node["name"], node["reason"])
        yield drawing.box(f"{label}, fillcolor=mistyrose", node["inputs"], node["outputs"])
    for name in explanation["outputs"]:
        yield drawing.box(f"{_label(name)}, shape=ellipse", [name], [])
    yield from drawing.arrows()
    yield "}"
