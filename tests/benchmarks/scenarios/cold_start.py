"""The first result of a process, and the first of each new length."""

import functools
import statistics
import time

import numpy as np

from tests.benchmarks import timing
from tests.benchmarks.results import figure
from tests.benchmarks.scenarios.scenario import Figures, Scenario
from tests.support import provider

_FIRST_LENGTH = 128
_NEW_LENGTHS = 32


class ColdStart(Scenario):
    def measure(self, with_peers: bool) -> Figures:
        first = self.feed(1, _FIRST_LENGTH)
        start = time.perf_counter()
        session = provider.session(self.path)
        opened = time.perf_counter() - start
        (answer,) = session.run(None, first)
        answered = time.perf_counter() - start

        others = [length for length in range(8, 513) if length != _FIRST_LENGTH]
        lengths = np.random.default_rng(0).choice(others, _NEW_LENGTHS, replace=False)
        feeds = [self.feed(1, length) for length in lengths]
        times = [timing.nanoseconds_of(functools.partial(session.run, None, f)) for f in feeds]
        self.check(first, answer)
        self.check(feeds[-1], session.run(None, feeds[-1])[0])

        new_length = f"First run of {_NEW_LENGTHS} new lengths"
        return [
            figure(
                "From making the session to its first result",
                answered,
                "s",
                f"{opened:.2f} s of it in making the session",
                at_most=2,
            ),
            figure(f"{new_length}, median", statistics.median(times) / 1e6, "ms", at_most=10),
            figure(f"{new_length}, slowest", max(times) / 1e6, "ms", at_most=10),
        ]
