"""Prepares workloads and scenarios side by side, and then measures them one at a time."""

import dataclasses
import os
from collections.abc import Callable, Mapping

from tests.benchmarks import workers
from tests.benchmarks.measurement import Race
from tests.benchmarks.results import EAGER, Results
from tests.benchmarks.workers import Worker, say
from tests.benchmarks.workloads import Network, Workload
from tests.support import machine

# A workload's contenders take about 5 GB on the host and on the GPU, so small machines take turns.
_CORES_PER_WORKLOAD = 3
_SLOW_IMPORTS = (
    "torch",
    "torch._dynamo",
    "torch.onnx",
    "torchvision",
    "transformers.models.bert.modeling_bert",
    "transformers.models.llama.modeling_llama",
)


@dataclasses.dataclass(frozen=True)
class Settings:
    with_peers: bool = True
    # ONNX Runtime's CUDA provider, as one more peer.
    with_provider: bool = False
    with_profile: bool = False
    rounds: int = 20
    prepare_timeout_seconds: float = 1800


def prepare_for_workers() -> None:
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(machine.cache_dir() / "inductor"))
    say("importing PyTorch")
    workers.preload(_SLOW_IMPORTS)


def failure_recorder(results: Results, on_change: Callable[[], None]) -> Callable[[str, str], None]:
    def on_failure(label: str, reason: str) -> None:
        say(f"FAILED: {label}: {reason}")
        results.failures[label] = reason
        on_change()

    return on_failure


@dataclasses.dataclass(frozen=True)
class Schedule:
    workloads: Mapping[str, Workload]
    # Each one's class, and the network that it is given.
    scenarios: Mapping[str, tuple[str, Network]]
    settings: Settings

    def run(self, results: Results, on_change: Callable[[], None]) -> None:
        settings, on_failure = self.settings, failure_recorder(results, on_change)
        at_once = max(1, len(os.sched_getaffinity(0)) // _CORES_PER_WORKLOAD)
        names = list(self.workloads)
        groups = [names[i : i + at_once] for i in range(0, len(names), at_once)] or [[]]
        for group in groups:
            started: list[Worker] = []
            try:
                races = {}
                for name in group:
                    races[name] = Race(
                        name,
                        self.workloads[name],
                        settings.with_peers,
                        on_failure,
                        with_provider=settings.with_provider,
                    )
                    started += races[name].workers.values()
                scenarios = []
                for name in self.scenarios if group is groups[-1] else ():
                    scenarios.append(Worker(name, on_failure, *self.scenarios[name]))
                    started.append(scenarios[-1])
                say(f"preparing {len(started)} processes; compiling takes minutes unless cached")
                workers.await_all(started, settings.prepare_timeout_seconds)
                self._time(races, results, on_change)
                self._measure(scenarios, results, on_change)
                # Last, because a profiler slows its process for good.
                if settings.with_profile:
                    self._profile(races, results)
                    on_change()
            finally:
                workers.close_all(started)

    def _time(
        self, races: Mapping[str, Race], results: Results, on_change: Callable[[], None]
    ) -> None:
        for name, race in races.items():
            say(f"timing {name}")
            results.results[name] = race.run(self.settings.rounds)
            results.peaks = results.peaks or race.workers[EAGER].call("peaks") or {}
            results.workloads[name] = race.verdict(results.results[name], results.peaks)
            on_change()

    def _measure(
        self, scenarios: list[Worker], results: Results, on_change: Callable[[], None]
    ) -> None:
        for scenario in scenarios:
            say(f"measuring {scenario.label}")
            if figures := scenario.call("run", self.settings.with_peers):
                results.scenarios[scenario.label] = figures
                on_change()

    def _profile(self, races: Mapping[str, Race], results: Results) -> None:
        say("profiling")
        pairs = [pair for name in races for pair in races[name].to_profile(results.results[name])]
        profiles = workers.call_all([worker for worker, _ in pairs], "profile")
        for (_, cell), profile in zip(pairs, profiles, strict=True):
            cell["profile"] = profile or []
