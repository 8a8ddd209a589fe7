"""One program on ONNX Runtime's CUDA provider and on graphlease. Only the opening differs."""

import argparse
import ctypes
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

NVIDIA = 0x10DE
Options = dict[str, str]
Floats = npt.NDArray[np.float32]


def open_on_cuda(model: Path, options: Options) -> ort.InferenceSession:
    providers = [("CUDAExecutionProvider", options)]
    return ort.InferenceSession(model, providers=providers)


def open_on_graphlease(model: Path, options: Options) -> ort.InferenceSession:
    providers = [("GraphLeaseExecutionProvider", options)]
    return ort.InferenceSession(model, providers=providers, enable_fallback=0)


def cuda_options(stream: int) -> Options:
    return {
        "device_id": "0",
        "user_compute_stream": str(stream),
        "enable_cuda_graph": "1",
        "cudnn_conv_algo_search": "HEURISTIC",
    }


def serve_by_the_rules(session: ort.InferenceSession, requests: list[Floats]) -> list[Floats]:
    """For a model from `x` to a `y` of the same shape. It runs on either provider."""
    slots: dict[tuple[int, ...], tuple[ort.OrtValue, ort.OrtValue, ort.IOBinding, ort.RunOptions]]
    slots = {}
    answers = []
    for request in requests:
        if request.shape not in slots:
            x = ort.OrtValue.ortvalue_from_numpy(request, "gpu", 0, NVIDIA)
            y = ort.OrtValue.ortvalue_from_numpy(request, "gpu", 0, NVIDIA)
            binding = session.io_binding()
            binding.bind_ortvalue_input("x", x)
            binding.bind_ortvalue_output("y", y)
            options = ort.RunOptions()
            options.add_run_config_entry("gpu_graph_id", str(len(slots) + 1))
            slots[request.shape] = x, y, binding, options
        x, y, binding, options = slots[request.shape]
        x.update_inplace(request)
        session.run_with_iobinding(binding, options)
        answers.append(y.numpy())
    return answers


def serve_plainly(session: ort.InferenceSession, requests: list[Floats]) -> list[Floats]:
    """The same answers, and on graphlease the same graphs."""
    return [session.run(None, {"x": request})[0] for request in requests]


def main(model: Path, plugin: Path | None) -> None:
    if plugin is not None:
        ort.register_execution_provider_library("graphlease", str(plugin.absolute()))
    runtime = ctypes.CDLL("libcudart.so.13")
    stream = ctypes.c_uint64()
    if error := runtime.cudaStreamCreate(ctypes.byref(stream)):
        raise SystemExit(f"cannot make a stream: CUDA error {error}")
    open_session = open_on_cuda if plugin is None else open_on_graphlease
    session = open_session(model, cuda_options(stream.value))
    width = session.get_inputs()[0].shape[1]
    requests = [np.full((1 + n % 2, width), n / 8, np.float32) for n in range(8)]
    for serve in [serve_by_the_rules] + ([] if plugin is None else [serve_plainly]):
        print(serve.__name__, *(f"{answer.sum():.3f}" for answer in serve(session, requests)))
    del session
    runtime.cudaStreamDestroy(stream)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="maps x [rows, width] to y of the same shape")
    parser.add_argument("--plugin", type=Path, help="libgraphlease_ort.so; else the CUDA provider")
    arguments = parser.parse_args()
    main(arguments.model, arguments.plugin)
