"""Times several ways of doing the same work, in turns."""

import dataclasses
import gc
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

CALLS_PER_TURN = 50
# A turn starts with the GPU and its caches as its predecessor left them.
UNTIMED_CALLS_PER_TURN = 5
# A core that has slept can run at half its speed for 40 ms.
WARM_UP_NANOSECONDS = 60_000_000


@dataclasses.dataclass(frozen=True)
class Summary:
    median_us: float
    p99_us: float
    samples: int


def summarize(nanoseconds: Sequence[int]) -> Summary:
    median, p99 = np.percentile(nanoseconds, [50, 99]) / 1000
    return Summary(float(median), float(p99), len(nanoseconds))


def nanoseconds_of(run: Callable[[], object], wait: Callable[[], object] = tuple) -> int:
    """Wall clock from the call until `wait` returns."""
    start = time.perf_counter_ns()
    run()
    wait()
    return time.perf_counter_ns() - start


def turn(
    run: Callable[[], object],
    wait: Callable[[], object],
    calls: int = CALLS_PER_TURN,
    warm_up_nanoseconds: int = WARM_UP_NANOSECONDS,
) -> list[int]:
    gc.disable()
    try:
        spent = sum(nanoseconds_of(run, wait) for _ in range(UNTIMED_CALLS_PER_TURN))
        while spent < warm_up_nanoseconds:
            spent += nanoseconds_of(run, wait)
        return [nanoseconds_of(run, wait) for _ in range(calls)]
    finally:
        gc.enable()


def interleave(
    turns: Mapping[str, Callable[[], list[int] | None]], rounds: int
) -> dict[str, Summary]:
    """Turns in rotating order spread clock drift over all alike. One that gives None drops out."""
    names = list(turns)
    times: dict[str, list[int]] = {name: [] for name in names}
    for first in range(rounds):
        for offset in range(len(names)):
            name = names[(first + offset) % len(names)]
            if name not in times:
                continue
            if taken := turns[name]():
                times[name] += taken
            else:
                del times[name]
    return {name: summarize(taken) for name, taken in times.items()}
