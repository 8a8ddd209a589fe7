"""Times several ways of doing the same work, in turns."""

import dataclasses
import gc
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

CALLS_PER_TURN = 50
# A turn starts with the caches as its predecessor left them.
UNTIMED_CALLS_PER_TURN = 5


@dataclasses.dataclass(frozen=True)
class Summary:
    median_us: float
    p99_us: float
    samples: int


def summarize(nanoseconds: Sequence[int]) -> Summary:
    median, p99 = np.percentile(nanoseconds, [50, 99]) / 1000
    return Summary(float(median), float(p99), len(nanoseconds))


def _turn(run: Callable[[], object], wait: Callable[[], None]) -> list[int]:
    times = []
    for _ in range(UNTIMED_CALLS_PER_TURN + CALLS_PER_TURN):
        start = time.perf_counter_ns()
        run()
        wait()
        times.append(time.perf_counter_ns() - start)
    return times[UNTIMED_CALLS_PER_TURN:]


def interleave(
    runs: Mapping[str, Callable[[], object]], wait: Callable[[], None], rounds: int
) -> dict[str, Summary]:
    """Wall clock from each call until `wait` returns. Turns spread clock drift over all alike."""
    names = list(runs)
    times: dict[str, list[int]] = {name: [] for name in names}
    gc.disable()
    try:
        for first in range(rounds):
            for offset in range(len(names)):
                name = names[(first + offset) % len(names)]
                times[name] += _turn(runs[name], wait)
    finally:
        gc.enable()
    return {name: summarize(times[name]) for name in names}
