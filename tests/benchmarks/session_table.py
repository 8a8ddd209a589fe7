"""The session benchmark's figures as a Markdown table, with a column for each length of chain."""

import dataclasses
from typing import Literal

from tests.benchmarks import tables
from tests.benchmarks.results import Results

# A chain with four bound kernels has at least four.
_LENGTHS = {"1 node": ("1", "4"), "10": ("10",), "100": ("100",), "1,000": ("1000",)}


@dataclasses.dataclass(frozen=True)
class _Row:
    measure: str
    title: str
    peer: str
    reach: float | None = None
    rule: Literal["excess", "ratio", "rate"] = "ratio"
    # The one length that the goal is set at, if it is not set at all of them.
    at: str | None = None

    def cell(self, nodes: str, session: float, peer: float) -> str:
        figure = session - peer if self.rule == "excess" else session / peer
        shown = f"{figure:+.2f}" if self.rule == "excess" else f"{figure:.3f} x"
        text = f"{tables.number(session)} / {tables.number(peer)} ({shown})"
        if self.reach is None or self.at not in (None, nodes):
            return text
        met = figure >= self.reach if self.rule == "rate" else figure <= self.reach
        return text if met else f"{text} **missed**"

    def goal(self) -> str:
        if self.reach is None:
            return ""
        form = {"excess": "≤ +{}", "ratio": "≤ {} x", "rate": "≥ {} x"}[self.rule]
        return form.format(self.reach) + (f" at {self.at}" if self.at else "")


_ROWS = (
    _Row("replay_host_us", "Replay, host µs", "`cudaGraphLaunch`", 0.5, "excess"),
    _Row("replay_host_us_vs_raw_and_event", "The same", "and `cudaEventRecord`", rule="excess"),
    _Row("replay_idle_us", "Replay, µs until idle", "Raw graph", 1.02, at="100"),
    _Row("edges_idle_us", "With programmatic edges", "Raw graph without them", 0.82, at="100"),
    _Row("new_addresses_idle_us", "Four new addresses", "Raw graph, unpatched", 1.05, at="100"),
    _Row("new_addresses_idle_us_vs_patches", "The same", "Four patches by hand"),
    _Row(
        "new_argument_idle_us",
        "A new argument, µs until idle",
        "Record, update, launch",
        1.15,
        at="100",
    ),
    _Row("new_argument_host_us", "The same, host µs", "The same", 1.15, at="100"),
    _Row(
        "all_bound_replay_host_us",
        "A binding for each kernel, replayed, host µs",
        "`cudaGraphLaunch`",
        rule="excess",
    ),
    _Row("all_bound_eager_host_us", "The same, run eagerly", "`cudaLaunchKernelExC`"),
    _Row("1000_cached_host_us", "One of 1,000 graphs, host µs", "A session with one", 1.1),
    _Row("1000_in_turn_host_us", "1,000 graphs in turn, host µs", "1,000 raw graphs"),
    _Row("8_threads_per_ms", "8 threads, launches a ms", "Raw graphs", 0.9, "rate"),
)


def sessions(results: Results) -> str:
    rows = []
    for row in _ROWS:
        if figures := results.session.get(row.measure):
            cells = [
                next((row.cell(nodes, **figures[nodes]) for nodes in names if nodes in figures), "")
                for names in _LENGTHS.values()
            ]
            rows.append([row.title, row.peer, *cells, row.goal()])
    return tables.table(["Measure", "Peer", *_LENGTHS, "Goal"], rows)
