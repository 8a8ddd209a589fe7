"""Exports and compiles the wide set side by side, and then times one workload at a time."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from tests.benchmarks import workers
from tests.benchmarks.results import Results
from tests.benchmarks.schedule import Settings, failure_recorder
from tests.benchmarks.wide.workloads import Workload
from tests.benchmarks.workers import Worker, say
from tests.support import machine

# What a workload's contenders hold on the GPU, on average.
_BYTES_PER_WORKLOAD = 5 << 30


@dataclasses.dataclass(frozen=True)
class WideSchedule:
    workloads: Mapping[str, Workload]
    settings: Settings
    exporter: str = "tests.benchmarks.wide.building:write"
    contest: str = "tests.benchmarks.wide.contest:Contest"

    def run(self, results: Results, on_change: Callable[[], None]) -> None:
        cores = len(os.sched_getaffinity(0))
        at_once = max(1, min(2 * cores, machine.gpu_memory_bytes() // _BYTES_PER_WORKLOAD))
        names = list(self.workloads)
        with tempfile.TemporaryDirectory() as folder:
            for first in range(0, len(names), at_once):
                self._run_group(names[first : first + at_once], Path(folder), results, on_change)

    def _run_group(
        self, names: list[str], folder: Path, results: Results, on_change: Callable[[], None]
    ) -> None:
        settings, on_failure = self.settings, failure_recorder(results, on_change)
        exports = dict.fromkeys(self.workloads[name].export for name in names)
        exporters = [
            Worker(f"exporting {export}", on_failure, self.exporter, export, folder)
            for export in exports
            if not (folder / str(export)).exists()
        ]
        contests = [
            Worker(name, on_failure, self.contest, self.workloads[name], settings.with_peers)
            for name in names
        ]
        try:
            say(f"preparing {len(names)} workloads; compiling takes minutes unless cached")
            workers.await_all(exporters + contests, settings.prepare_timeout_seconds)
            workers.close_all(exporters)
            workers.call_all(contests, "open", folder, settings.with_provider)
            for contest in contests:
                say(f"timing {contest.label}")
                cells, failures = contest.call("run", settings.rounds) or ({}, {})
                title = self.workloads[contest.label].title
                results.wide[contest.label] = {"title": title, "contenders": cells}
                for contender, reason in failures.items():
                    on_failure(f"{contest.label}: {contender}", reason)
                on_change()
            # Last, because a profiler slows its process for good.
            if settings.with_profile:
                for name, profiles in zip(
                    names, workers.call_all(contests, "profile"), strict=True
                ):
                    for contender, cell in results.wide[name]["contenders"].items():
                        cell["profile"] = (profiles or {}).get(contender, [])
                on_change()
        finally:
            workers.close_all(exporters + contests)
