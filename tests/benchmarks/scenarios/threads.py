"""Several threads send requests of random batch and length, nearly all of a new shape."""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.benchmarks import gpu, timing
from tests.benchmarks.results import figure
from tests.benchmarks.scenarios.scenario import Figures, MemoryUse, Scenario
from tests.support import provider
from tests.zoo.model import Feed

_THREADS = 8
_REQUESTS = 4000
# The first of the same requests.
_PEER_REQUESTS = 400


def _serve(
    answer: Callable[[Feed], object], requests: Sequence[Feed], pool: ThreadPoolExecutor
) -> tuple[float, list[int]]:
    """The seconds that all take, and the nanoseconds of each."""
    start = time.perf_counter()
    times = list(pool.map(timing.nanoseconds_of, [functools.partial(answer, r) for r in requests]))
    return time.perf_counter() - start, times


class Threads(Scenario):
    def measure(self, with_peers: bool) -> Figures:
        sizes = np.random.default_rng(0).integers((1, 8), (33, 513), (_REQUESTS, 2))
        requests = [self.feed(batch, length) for batch, length in sizes]
        session = provider.session(self.path)
        answer = functools.partial(session.run, None)
        # Uploads the weights, with a shape that no request has.
        answer(self.feed(1, 4))

        half = _REQUESTS // 2
        with ThreadPoolExecutor(_THREADS) as pool:
            early_seconds, early_times = _serve(answer, requests[:half], pool)
            halfway = MemoryUse.now()
            late_seconds, late_times = _serve(answer, requests[half:], pool)
            growth = MemoryUse.now().growth_since(halfway, f"over the last {half:,} requests")
            checked = requests[:_THREADS]
            for request, (output,) in zip(checked, list(pool.map(answer, checked)), strict=True):
                self.check(request, output)

        rate = _REQUESTS / (early_seconds + late_seconds)
        p99_ms = timing.summarize(early_times + late_times).p99_us / 1000
        if not with_peers:
            return [figure("Requests", rate, "a second"), figure("p99", p99_ms, "ms"), *growth]
        # Python's lock may make one thread the faster.
        peers = {
            count: self._time_peer(requests[:_PEER_REQUESTS], count) for count in (1, _THREADS)
        }
        best = max(peers, key=peers.__getitem__)
        return [
            figure(
                "Throughput, over PyTorch eager",
                rate / peers[best][0],
                "x",
                f"{rate:,.0f} requests a second against {peers[best][0]:,.0f} (threads: {best})",
                at_least=2,
            ),
            figure("p99", p99_ms, "ms", f"{peers[_THREADS][1]:.1f} ms for PyTorch eager"),
            *growth,
        ]

    def _time_peer(self, requests: Sequence[Feed], threads: int) -> tuple[float, float]:
        """Requests a second, and the 99th percentile in milliseconds."""
        with ThreadPoolExecutor(threads, initializer=gpu.use_new_stream) as pool:
            _serve(self.peer.answer, requests[: 2 * _THREADS], pool)
            seconds, times = _serve(self.peer.answer, requests, pool)
        return len(requests) / seconds, timing.summarize(times).p99_us / 1000
