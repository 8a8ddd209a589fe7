"""The session benchmark's figures as a Markdown table, with a column for each length of chain."""

import dataclasses

from tests.benchmarks import tables
from tests.benchmarks.results import Results

# A chain with four bound kernels has at least four.
_LENGTHS = {"1 node": ("1", "4"), "10": ("10",), "100": ("100",), "1,000": ("1000",)}


@dataclasses.dataclass(frozen=True)
class _Row:
    measure: str
    title: str
    peer: str
    # Shows the difference from the peer, and not the ratio.
    as_excess: bool = False

    def cell(self, session: float, peer: float) -> str:
        shown = f"{session - peer:+.2f}" if self.as_excess else f"{session / peer:.3f} x"
        return f"{tables.number(session)} / {tables.number(peer)} ({shown})"


_ROWS = (
    _Row("replay_host_us", "Replay, host µs", "`cudaGraphLaunch`", as_excess=True),
    _Row("replay_host_us_vs_raw_and_event", "The same", "and `cudaEventRecord`", as_excess=True),
    _Row("replay_idle_us", "Replay, µs until idle", "Raw graph"),
    _Row("edges_idle_us", "With programmatic dependent launch", "Raw graph without it"),
    _Row("new_addresses_idle_us", "Four new addresses", "Raw graph, unpatched"),
    _Row("new_addresses_idle_us_vs_patches", "The same", "Four patches by hand"),
    _Row("new_argument_idle_us", "A new argument, µs until idle", "Record, update, launch"),
    _Row("new_argument_host_us", "The same, host µs", "The same"),
    _Row(
        "all_bound_replay_host_us",
        "A binding for each kernel, replayed, host µs",
        "`cudaGraphLaunch`",
        as_excess=True,
    ),
    _Row("all_bound_eager_host_us", "The same, run eagerly", "`cudaLaunchKernelExC`"),
    _Row("1000_cached_host_us", "One of 1,000 graphs, host µs", "A session with one"),
    _Row("1000_in_turn_host_us", "1,000 graphs in turn, host µs", "1,000 raw graphs"),
    _Row("8_threads_per_ms", "8 threads, launches a ms", "Raw graphs"),
)


def sessions(results: Results) -> str:
    rows = []
    for row in _ROWS:
        if figures := results.session.get(row.measure):
            cells = [
                next((row.cell(**figures[nodes]) for nodes in names if nodes in figures), "")
                for names in _LENGTHS.values()
            ]
            rows.append([row.title, row.peer, *cells])
    return tables.table(["Measure", "Peer", *_LENGTHS], rows)
