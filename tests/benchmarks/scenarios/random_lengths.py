"""Plain runs with NumPy arrays, against the least that their lengths could cost."""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort
import torch

from tests.benchmarks import gpu, timing
from tests.benchmarks.results import figure
from tests.benchmarks.scenarios.scenario import Figures, Scenario
from tests.support import provider
from tests.zoo.model import Feed

_LENGTHS = range(8, 257)
# Each has every length once, in an order of its own.
_PASSES = 4


def _steady_nanoseconds(run: Callable[[], object], wait: Callable[[], object]) -> float:
    return statistics.median([timing.nanoseconds_of(run, wait) for _ in range(7)][2:])


def _bound_and_copies(
    session: ort.InferenceSession, stream: Any, feed: Feed
) -> tuple[float, float]:
    """The times of a run at fixed addresses, and of copying its tensors in and out."""
    name = session.get_outputs()[0].name
    host_output = {name: session.run(None, feed)[0]}
    inputs, outputs = gpu.upload(feed), gpu.upload(host_output)
    binding = gpu.bind(session, inputs, outputs)
    pairs = [(inputs[each], torch.from_numpy(feed[each])) for each in feed]
    pairs.append((torch.from_numpy(host_output[name]), outputs[name]))

    def copy() -> None:
        for target, source in pairs:
            target.copy_(source, non_blocking=True)

    return (
        _steady_nanoseconds(lambda: session.run_with_iobinding(binding), stream.synchronize),
        _steady_nanoseconds(copy, stream.synchronize),
    )


class RandomLengths(Scenario):
    def measure(self, with_peers: bool) -> Figures:
        feeds = [self.feed(1, length) for length in _LENGTHS]
        random = np.random.default_rng(0)
        session = provider.session(self.path)

        def mean_us_of_a_pass() -> float:
            runs = [functools.partial(session.run, None, feed) for feed in feeds]
            order = random.permutation(len(runs))
            return statistics.mean(timing.nanoseconds_of(runs[i]) for i in order) / 1000

        mean_us_of_a_pass()
        recording = mean_us_of_a_pass()
        plain = statistics.mean(mean_us_of_a_pass() for _ in range(_PASSES))
        for feed in feeds[:: len(feeds) // 3]:
            self.check(feed, session.run(None, feed)[0])

        stream = gpu.use_new_stream()
        fixed = provider.session(self.path, user_compute_stream=stream.cuda_stream)
        bound, copies = np.mean([_bound_and_copies(fixed, stream, f) for f in feeds], axis=0) / 1000
        return [
            figure(
                "A plain run, over a bound one plus the copies",
                float(plain / (bound + copies)),
                "x",
                f"{plain:.0f} µs against {bound:.0f} + {copies:.0f}",
                at_most=1.25,
            ),
            figure("A length's second run, which records", recording, "µs"),
        ]
