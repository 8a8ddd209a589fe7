"""The ways to run a workload, all on one stream, with inputs and output on the device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tests.benchmarks.workloads import Forward, Workload
from tests.support import provider

_WARM_UP_CALLS = 5


@dataclasses.dataclass(frozen=True)
class Contender:
    # Queues one run, and returns the tensor that it writes.
    run: Callable[[], torch.Tensor]
    # What it can tell of how it ran.
    details: Callable[[], dict[str, Any]] = dict


class Track:
    """What the contenders of one workload share. Its stream must be PyTorch's current one."""

    def __init__(self, workload: Workload, stream: torch.cuda.Stream) -> None:
        self.workload = workload
        self.stream = stream
        self.inputs = {
            name: torch.from_numpy(values).to(stream.device)
            for name, values in workload.inputs.items()
        }
        self.forward: Forward = workload.torch_model(str(stream.device))
        self.expected = self.forward(self.inputs)


def _torch_eager(track: Track) -> Contender:
    return Contender(lambda: track.forward(track.inputs))


def _torch_graph(track: Track) -> Contender:
    for _ in range(_WARM_UP_CALLS):
        track.forward(track.inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=track.stream):
        output = track.forward(track.inputs)

    def run() -> torch.Tensor:
        graph.replay()
        return output

    return Contender(run)


def _bound(tensor: torch.Tensor) -> tuple[str, int, np.dtype[Any], list[int], int]:
    element_type = np.dtype(str(tensor.dtype).removeprefix("torch."))
    return "cuda", tensor.device.index, element_type, list(tensor.shape), tensor.data_ptr()


def _graphlease(track: Track, use_graphs: bool) -> Contender:
    session = provider.session(
        track.workload.onnx_model,
        user_compute_stream=track.stream.cuda_stream,
        enable_cuda_graph=int(use_graphs),
    )
    output = track.expected.new_zeros(track.expected.shape)
    binding = session.io_binding()
    for name, tensor in track.inputs.items():
        binding.bind_input(name, *_bound(tensor))
    binding.bind_output(session.get_outputs()[0].name, *_bound(output))

    def run() -> torch.Tensor:
        session.run_with_iobinding(binding)
        return output

    def details() -> dict[str, Any]:
        report = provider.report(session)
        graphs = [subgraph["graph"] for subgraph in report["subgraphs"] if subgraph["graph"]]
        return {"counters": report["counters"], "graphs": graphs}

    return Contender(run, details)


PEERS: dict[str, Callable[[Track], Contender]] = {
    "PyTorch eager": _torch_eager,
    "PyTorch CUDA graph": _torch_graph,
}
OURS: dict[str, Callable[[Track], Contender]] = {
    "graphlease, no graphs": functools.partial(_graphlease, use_graphs=False),
    "graphlease": functools.partial(_graphlease, use_graphs=True),
}
