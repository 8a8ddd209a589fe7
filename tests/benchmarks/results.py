"""All that one run of the benchmark finds. Its fields are those of the JSON file."""

import dataclasses
import json
from pathlib import Path
from typing import Any

_VERSION = 1

EAGER = "PyTorch eager"
GRAPH = "PyTorch CUDA graph"
COMPILED = "PyTorch compiled + graph"
NO_GRAPHS = "graphlease, no graphs"
OURS = "graphlease"
QUEUED = "graphlease, queued"
PROVIDER = "CUDA provider"
FUSED_PROVIDER = "CUDA provider, fused file"
CONTENDERS = (EAGER, GRAPH, COMPILED, NO_GRAPHS, OURS, QUEUED)


def figure(
    measure: str,
    value: float,
    unit: str,
    beside: str = "",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> dict[str, Any]:
    """One line of a scenario. `beside` tells of its peer or bound."""
    line: dict[str, Any] = {"measure": measure, "value": value, "unit": unit, "beside": beside}
    if at_most is not None:
        line |= {"at_most": at_most, "met": bool(value <= at_most)}
    if at_least is not None:
        line |= {"at_least": at_least, "met": bool(value >= at_least)}
    return line


@dataclasses.dataclass
class Results:
    version: int = _VERSION
    gpu: str | None = None
    packages: dict[str, str] = dataclasses.field(default_factory=dict)
    peaks: dict[str, float] = dataclasses.field(default_factory=dict)
    # By workload, and then by contender.
    results: dict[str, dict[str, dict[str, Any]]] = dataclasses.field(default_factory=dict)
    workloads: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    # By workload: its "title" and its "contenders".
    wide: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    operators: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    scenarios: dict[str, list[dict[str, Any]]] = dataclasses.field(default_factory=dict)
    language: dict[str, list[dict[str, Any]]] = dataclasses.field(default_factory=dict)
    session: dict[str, Any] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        content = json.loads(path.read_text())
        if not isinstance(content, dict) or content.get("version") != _VERSION:
            raise ValueError(f"{path} is not a result of the benchmark, version {_VERSION}")
        known = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: content[name] for name in known if name in content})
