"""Checks and times the contenders of one workload."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from tests.benchmarks import agreement, timing
from tests.benchmarks.results import (
    COMPILED,
    EAGER,
    FUSED_PROVIDER,
    GRAPH,
    NO_GRAPHS,
    OURS,
    PROVIDER,
    QUEUED,
)
from tests.benchmarks.workers import Worker
from tests.benchmarks.workloads import Workload
from tests.zoo.encoders import Encoder

Cells = dict[str, dict[str, Any]]


class Race:
    def __init__(
        self,
        name: str,
        workload: Workload,
        with_peers: bool,
        on_failure: Callable[[str, str], None],
        entrants: str = "tests.benchmarks.entrants",
        with_provider: bool = False,
    ) -> None:
        """Starts a worker for each contender, and for each way to compile."""
        self._workload = workload
        self._with_peers = with_peers
        self.workers: dict[str, Worker] = {}

        def enter(contender: str, kind: str, *arguments: object) -> None:
            self.workers[contender] = Worker(
                f"{name}: {contender}", on_failure, f"{entrants}:{kind}", workload, *arguments
            )

        # It gives the expected output, and so is needed without peers too.
        enter(EAGER, "TorchEager")
        if with_peers:
            enter(GRAPH, "TorchGraph")
            for compilation in workload.compilations:
                enter(f"{COMPILED} ({compilation})", "TorchCompiled", compilation)
        if with_provider:
            enter(PROVIDER, "CudaProvider", False)
            if isinstance(workload.network, Encoder):
                enter(FUSED_PROVIDER, "CudaProvider", True)
        for contender in (NO_GRAPHS, OURS, QUEUED):
            enter(contender, "GraphLease", contender)

    def run(self, rounds: int) -> Cells:
        """The figures of those that finish with the right output."""
        expected = self.workers[EAGER].call("answer")
        if expected is None:
            return {}
        for worker in self.workers.values():
            worker.call("settle")
        turns = {
            contender: functools.partial(worker.call, "turn")
            for contender, worker in self.workers.items()
            if self._with_peers or contender != EAGER
        }
        cells = {}
        for contender, summary in timing.interleave(turns, rounds).items():
            worker = self.workers[contender]
            answer, details = worker.call("answer"), worker.call("details")
            if not worker.alive:
                continue
            try:
                cosine = agreement.checked_cosine(answer, expected)
                cells[contender] = {**dataclasses.asdict(summary), "cosine": cosine, **details}
            except ValueError as error:
                worker.fail(str(error))
        return self._keep_best_compilation(cells)

    def _keep_best_compilation(self, cells: Cells) -> Cells:
        tried = {
            str(compilation): cells.pop(contender)
            for compilation in self._workload.compilations
            if (contender := f"{COMPILED} ({compilation})") in cells
        }
        if tried:
            best = min(tried, key=lambda way: tried[way]["median_us"])
            cells[COMPILED] = {**tried[best], "compilation": best, "compilations": tried}
        return cells

    def verdict(self, cells: Cells, peaks: dict[str, float]) -> dict[str, Any]:
        """How graphlease stands to its goal and to the card's limits."""
        verdict: dict[str, Any] = {"title": self._workload.title, "goal": self._workload.goal}
        ours = {name: cells[name]["median_us"] for name in (OURS, QUEUED) if name in cells}
        if ours and COMPILED in cells:
            fastest = min(ours, key=ours.__getitem__)
            speedup = cells[COMPILED]["median_us"] / ours[fastest]
            verdict |= {"speedup": speedup, "of": fastest, "met": speedup >= self._workload.goal}
        if peaks and (work := self.workers[EAGER].call("work")):
            floors = {
                "bandwidth": work["bytes"] / peaks["bytes_per_second"] * 1e6,
                "arithmetic": work["flops"] / peaks["flops_per_second"] * 1e6,
            }
            limit = max(floors, key=floors.__getitem__)
            verdict |= {**work, "floor_us": floors[limit], "limited_by": limit}
        return verdict

    def to_profile(self, cells: Cells) -> list[tuple[Worker, dict[str, Any]]]:
        """The workers of graphlease and of its strongest peer, each with its cell."""
        pairs = [(self.workers[OURS], cells[OURS])] if OURS in cells else []
        if peer := cells.get(COMPILED):
            pairs.append((self.workers[f"{COMPILED} ({peer['compilation']})"], peer))
        return pairs
