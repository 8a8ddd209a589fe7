"""The contenders for a latency model. Each lives in a worker, with a stream of its own."""

import dataclasses
import functools
from typing import Any

import torch

from tests.benchmarks import contenders, gpu, workloads
from tests.benchmarks.torch_models import TorchModel
from tests.benchmarks.workloads import Compilation, Workload
from tests.zoo import export_cache
from tests.zoo.encoders import Encoder


def _on_gpu(workload: Workload, attention: str = "sdpa") -> tuple[TorchModel, dict[str, Any]]:
    model = TorchModel(workloads.with_attention(workload.network, attention))
    gpu.use_new_stream()
    model.move_to_gpu()
    return model, model.upload(workload.feed())


class TorchEager(contenders.Contender):
    def __init__(self, workload: Workload) -> None:
        self._model, self._inputs = _on_gpu(workload)
        torch.backends.cudnn.benchmark = True
        self._run = self._forward
        self._forward()

    def _forward(self) -> None:
        self._output = self._model.forward(self._inputs)

    def work(self) -> dict[str, int]:
        return self._model.work(self._inputs)

    def peaks(self) -> dict[str, float]:
        with gpu.exclusive():
            return gpu.peaks()


class TorchGraph(contenders.Captured):
    def __init__(self, workload: Workload) -> None:
        model, inputs = _on_gpu(workload)
        super().__init__(functools.partial(model.forward, inputs))


class TorchCompiled(contenders.Compiled):
    def __init__(self, workload: Workload, compilation: Compilation) -> None:
        model, inputs = _on_gpu(workload, compilation.attention)
        super().__init__(model.forward, inputs, compilation)


class GraphLease(contenders.Plugin):
    def __init__(self, workload: Workload, way: str) -> None:
        path = export_cache.export(workloads.export_of(workload.network))
        gpu.use_new_stream()
        super().__init__(path, gpu.upload(workload.feed()), way)


class CudaProvider(contenders.CudaProvider):
    def __init__(self, workload: Workload, fused: bool) -> None:
        network = workload.network
        export = workloads.export_of(network)
        if fused and isinstance(network, Encoder):
            export = dataclasses.replace(export, optimize_as_bert=(network.heads, network.width))
        path = export_cache.export(export)
        gpu.use_new_stream()
        super().__init__(path, gpu.upload(workload.feed()))
