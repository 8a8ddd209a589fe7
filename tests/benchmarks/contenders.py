"""The ways to run a workload, with inputs and output on the device. Each lives in a worker."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from numpy.typing import NDArray

from tests.benchmarks import gpu, kernel_profile, timing, workloads
from tests.benchmarks.results import NO_GRAPHS, QUEUED
from tests.benchmarks.torch_models import TorchModel
from tests.benchmarks.workloads import Compilation, Workload
from tests.support import provider
from tests.zoo import export_cache

_PROFILED_CALLS = 11


class Contender:
    # Queues one run, which writes `_output`.
    _run: Callable[[], object]
    _output: Any

    def __init__(self) -> None:
        self._stream = gpu.use_new_stream()

    def settle(self) -> None:
        """Does the part of preparing that needs a quiet machine."""

    def turn(self) -> list[int]:
        with gpu.exclusive(), torch.inference_mode():
            return timing.turn(self._run, self._stream.synchronize)

    def answer(self) -> NDArray[Any]:
        with torch.inference_mode():
            # So that a run that writes nothing cannot pass.
            self._output.zero_()
            self._run()
            return np.asarray(self._output.cpu())

    def details(self) -> dict[str, Any]:
        """What it can tell of how it ran."""
        return {}

    def profile(self) -> list[dict[str, Any]]:
        return kernel_profile.summarize(gpu.kernels(self._run, _PROFILED_CALLS), _PROFILED_CALLS)


class _TorchContender(Contender):
    def __init__(self, workload: Workload, attention: str = "sdpa") -> None:
        self._model = TorchModel(workloads.with_attention(workload.network, attention))
        super().__init__()
        self._model.move_to_gpu()
        self._inputs = self._model.upload(workload.feed())


class TorchEager(_TorchContender):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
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


class _CapturedContender(_TorchContender):
    def _call_first(self, forward: Callable[[Any], Any]) -> None:
        """PyTorch keeps its choices among cuDNN's engines by thread, so none made here lasts."""
        self._forward = torch.no_grad()(lambda: forward(self._inputs))
        with ThreadPoolExecutor(1, initializer=gpu.synchronize) as thread:
            thread.submit(self._forward).result()
        gpu.synchronize()

    def settle(self) -> None:
        torch.backends.cudnn.benchmark = True
        with gpu.exclusive():
            self._run, self._output = gpu.capture(self._forward, self._stream)


class TorchGraph(_CapturedContender):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._call_first(self._model.forward)


class TorchCompiled(_CapturedContender):
    def __init__(self, workload: Workload, compilation: Compilation) -> None:
        from tests.benchmarks import compiling

        super().__init__(workload, compilation.attention)
        start = time.monotonic()
        self._call_first(compiling.compile_as(compilation, self._model.forward))
        self._details = {
            "first_call_s": time.monotonic() - start,
            "from_cache": compiling.came_from_cache(),
        }

    def details(self) -> dict[str, Any]:
        return self._details


def _queueing_options() -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    # Without an id, ONNX Runtime's Python raises and catches an exception in every run.
    options.add_run_config_entry("gpu_graph_id", "0")
    return options


class GraphLease(Contender):
    def __init__(self, workload: Workload, way: str) -> None:
        path = export_cache.export(workloads.export_of(workload.network))
        super().__init__()
        self._session = session = provider.session(
            path,
            user_compute_stream=self._stream.cuda_stream,
            enable_cuda_graph=int(way != NO_GRAPHS),
        )
        feed = workload.feed()
        first, *caches = (each.name for each in session.get_outputs())
        self._inputs = gpu.upload(feed)
        outputs = gpu.upload({first: session.run([first], feed)[0]})
        self._output = outputs[first]
        for name in caches:
            outputs[name] = self._inputs[name.replace("present", "past_key_values")]
        binding = gpu.bind(session, self._inputs, outputs)
        options = _queueing_options() if way == QUEUED else None
        self._run = lambda: session.run_with_iobinding(binding, options)

    def details(self) -> dict[str, Any]:
        report = provider.report(self._session)
        graphs = [subgraph["graph"] for subgraph in report["subgraphs"] if subgraph["graph"]]
        return {"counters": report["counters"], "graphs": graphs}
