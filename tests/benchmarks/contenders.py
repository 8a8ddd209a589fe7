"""The ways to run a model, with inputs and output on the device."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.benchmarks import gpu, kernel_profile, timing
from tests.benchmarks.results import NO_GRAPHS, OURS, QUEUED
from tests.benchmarks.workloads import Compilation
from tests.support import provider

_PROFILED_CALLS = 11


class Contender:
    """It runs on PyTorch's current stream."""

    # Queues one run, which writes `_output`.
    _run: Callable[[], object]
    _output: Any

    def settle(self) -> None:
        """Does the part of preparing that needs a quiet machine."""

    def turn(self, calls: int = timing.CALLS_PER_TURN) -> list[int]:
        with gpu.exclusive(), torch.inference_mode():
            return timing.turn(self._run, torch.cuda.current_stream().synchronize, calls)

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


def call_aside(forward: Callable[[], Any]) -> Any:
    """PyTorch keeps its choices among cuDNN's engines by thread, so none made here lasts."""
    with ThreadPoolExecutor(1, initializer=gpu.synchronize) as thread:
        output = thread.submit(torch.no_grad()(forward)).result()
    gpu.synchronize()
    return output


class Captured(Contender):
    def __init__(self, forward: Callable[[], Any]) -> None:
        self._forward = torch.no_grad()(forward)
        call_aside(forward)

    def settle(self) -> None:
        torch.backends.cudnn.benchmark = True
        with gpu.exclusive():
            self._run, self._output = gpu.capture(self._forward)


class Compiled(Captured):
    def __init__(self, forward: Callable[[Any], Any], inputs: Any, how: Compilation) -> None:
        from tests.benchmarks import compiling

        start = time.monotonic()
        compiled = compiling.compile_as(how, forward)
        super().__init__(lambda: compiled(inputs))
        self._details = {
            "first_call_s": time.monotonic() - start,
            "from_cache": compiling.came_from_cache(),
        }

    def details(self) -> dict[str, Any]:
        return self._details


class _Bound(Contender):
    def _bind(
        self,
        session: ort.InferenceSession,
        inputs: dict[str, Any],
        options: ort.RunOptions | None = None,
    ) -> None:
        """Every output but the first is a cache, which is updated in place."""
        first, *caches = (each.name for each in session.get_outputs())
        outputs = {name: inputs[name.replace("present", "past_key_values")] for name in caches}
        self._output = gpu.output_for(session, inputs, outputs, first)
        self._tensors = inputs, outputs | {first: self._output}
        binding = gpu.bind(session, *self._tensors)
        self._run = lambda: session.run_with_iobinding(binding, options)


def _run_options(**entries: str) -> ort.RunOptions:
    options = ort.RunOptions()
    for key, value in entries.items():
        options.add_run_config_entry(key, value)
    return options


class Plugin(_Bound):
    def __init__(
        self, path: Path, inputs: dict[str, Any], way: str = OURS, precision: str = "model"
    ) -> None:
        self._session = provider.session(
            path,
            user_compute_stream=torch.cuda.current_stream().cuda_stream,
            enable_cuda_graph=int(way != NO_GRAPHS),
            precision=precision,
        )
        # Without an id, ONNX Runtime's Python raises and catches an exception in every run.
        queueing = _run_options(disable_synchronize_execution_providers="1", gpu_graph_id="0")
        self._bind(self._session, inputs, queueing if way == QUEUED else None)

    def details(self) -> dict[str, Any]:
        report = provider.report(self._session)
        graphs = [subgraph["graph"] for subgraph in report["subgraphs"] if subgraph["graph"]]
        return {"counters": report["counters"], "graphs": graphs}


class CudaProvider(_Bound):
    """ONNX Runtime's own, with its CUDA graph unless it refuses one for the model."""

    def __init__(self, path: Path, inputs: dict[str, Any]) -> None:
        self._path, self._inputs = path, inputs
        self._has_graph = True
        try:
            self._session = self._open()
        except Fail as error:
            if "graph capture" not in str(error):
                raise
            self._has_graph = False
            self._session = self._open()

    def _open(self) -> ort.InferenceSession:
        settings = ort.SessionOptions()
        settings.log_severity_level = 4
        settings.intra_op_num_threads = 1
        options = {
            "user_compute_stream": str(torch.cuda.current_stream().cuda_stream),
            "enable_cuda_graph": str(int(self._has_graph)),
        }
        session = ort.InferenceSession(
            self._path, settings, [("CUDAExecutionProvider", options)], enable_fallback=False
        )
        if "CUDAExecutionProvider" not in session.get_providers():
            raise RuntimeError("ONNX Runtime could not load its CUDA provider")
        return session

    def settle(self) -> None:
        # Its first run times cuDNN's engines.
        with gpu.exclusive():
            self._bind(self._session, self._inputs)

    def details(self) -> dict[str, Any]:
        return {"has_graph": self._has_graph}
