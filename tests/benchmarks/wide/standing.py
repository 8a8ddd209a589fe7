"""How graphlease stands to the better PyTorch over the wide set."""

import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

from tests.benchmarks.results import COMPILED, GRAPH, OURS, Results

GOAL = 1.25


def speedup(cells: Mapping[str, Mapping[str, Any]]) -> float | None:
    """None unless all three have a figure, as a missing peer may have been the better one."""
    if not {OURS, GRAPH, COMPILED} <= cells.keys():
        return None
    peer = min(cells[GRAPH]["median_us"], cells[COMPILED]["median_us"])
    return float(peer / cells[OURS]["median_us"])


@dataclasses.dataclass(frozen=True)
class Standing:
    # By title, the best first.
    speedups: dict[str, float]
    unmeasured: int

    @classmethod
    def of(cls, results: Results) -> "Standing":
        found = {row["title"]: speedup(row["contenders"]) for row in results.wide.values()}
        measured = {title: ratio for title, ratio in found.items() if ratio is not None}
        ranked = sorted(measured.items(), key=lambda item: -item[1])
        return cls(dict(ranked), len(found) - len(measured))

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speedups.values())

    def __str__(self) -> str:
        if not self.speedups:
            return ""
        ranked = [f"{ratio:.2f} ({title})" for title, ratio in self.speedups.items()]
        return (
            f"Over {len(ranked)} workloads, graphlease is {self.mean:.2f} times as fast as the"
            f" better PyTorch\n(geometric mean). The best is {ranked[0]},\nand the worst"
            f" {ranked[-1]}."
        ) + (f" {self.unmeasured} more lack a figure." if self.unmeasured else "")
