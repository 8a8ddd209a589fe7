"""What a session takes of the device with many shapes cached."""

import itertools

import numpy as np

from tests.benchmarks import gpu
from tests.benchmarks.results import figure
from tests.benchmarks.scenarios.scenario import MIB, Figures, Scenario
from tests.support import provider
from tests.zoo.encoders import Encoder

_SHAPES = list(itertools.product((1, 2, 4, 8), range(32, 513, 32)))
# A feed-forward layer holds its input, its inner activation of four widths, and its output.
_LIVE_WIDTHS = 6
_ALLOWANCE_MIB = 128


class DeviceMemory(Scenario):
    def measure(self, with_peers: bool) -> Figures:
        assert isinstance(self.network, Encoder)
        width = self.network.width
        stream = gpu.use_new_stream()
        feeds = [self.feed(*shape) for shape in _SHAPES]
        inputs = [gpu.upload(feed) for feed in feeds]
        outputs = [
            gpu.upload({"last_hidden_state": np.zeros((*shape, width), np.float16)})
            for shape in _SHAPES
        ]

        def run_every_shape(times: int, use_graphs: bool) -> tuple[int, int]:
            """The device's memory in use and the graphs cached, while the session lives."""
            session = provider.session(
                self.path, user_compute_stream=stream.cuda_stream, enable_cuda_graph=int(use_graphs)
            )
            for tensors in list(zip(inputs, outputs, strict=True)) * times:
                session.run_with_iobinding(gpu.bind(session, *tensors))
            return gpu.used_bytes(), provider.report(session)["counters"]["cached_graphs"]

        # Loads the kernels. It records nothing, as the driver keeps the memory of dead graphs.
        run_every_shape(times=1, use_graphs=False)
        before = gpu.used_bytes()
        used, graphs = run_every_shape(times=4, use_graphs=True)
        self.check(feeds[-1], np.asarray(outputs[-1]["last_hidden_state"].cpu()))

        weights = sum(weight.nbytes for weight in self.peer.module.parameters()) / MIB
        live = _LIVE_WIDTHS * max(each["last_hidden_state"].nbytes for each in outputs) / MIB
        return [
            figure(
                f"With {len(_SHAPES)} shapes in {graphs} graphs",
                (used - before) / MIB,
                "MiB",
                f"{weights:.0f} MiB of weights, and {live:.0f} of live intermediates",
                at_most=weights + 1.2 * live + _ALLOWANCE_MIB,
            )
        ]
