"""Loads, uses and unloads the plugin, and prints what the process holds after each round."""

import ctypes
import gc
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

from tests.plugin import models
from tests.support import provider

# Large enough for cuBLASLt, whose pooled handle must go with the plugin.
_SIZE = 1024
_FEED = {"x": np.random.default_rng(0).standard_normal((_SIZE, _SIZE), np.float32)}


class _Mallinfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("a", "b", "c", "d", "mapped", "e", "f", "in_use", "g", "h")
    ]


_libc = ctypes.CDLL(None)
_libc.mallinfo2.restype = _Mallinfo


def _is_mapped(library: str = "libgraphlease_ort") -> bool:
    return library in Path("/proc/self/maps").read_text()


def _device_bytes() -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    runtime = ctypes.CDLL("libcudart.so.13")
    assert runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


def _use(model: bytes, expected: models.Array, plan_only: bool) -> None:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    devices = [device for device in ort.get_ep_devices() if device.ep_name == provider.NAME]
    settings.add_provider_for_devices(devices[:1], {"use_tf32": "0"})
    session = ort.InferenceSession(model, settings, enable_fallback=0)
    assert _is_mapped()
    for _ in range(3):
        try:
            assert np.abs(session.run(None, _FEED)[0] - expected).max() < 1e-3
        except Exception as error:
            if not plan_only or "plan-only device" not in str(error):
                raise
    assert _is_mapped("libcublasLt") != plan_only
    report = provider.report(session)
    assert report["subgraphs"][0]["plans_made"] == 1
    assert report["counters"]["replays"] == (0 if plan_only else 1)


def main(registration: str, rounds: int) -> None:
    plan_only = registration.endswith(".plan_only")
    ort.set_default_logger_severity(4)
    builder = models.Builder()
    model = builder.model(builder.linear(builder.input("x", [_SIZE, _SIZE]), _SIZE, _SIZE))
    expected = provider.cpu_session(model).run(None, _FEED)[0]
    for _ in range(rounds):
        ort.register_execution_provider_library(registration, str(provider.library_path()))
        _use(model, expected, plan_only)
        gc.collect()
        ort.unregister_execution_provider_library(registration)
        heap = _libc.mallinfo2()
        held = {
            "mapped": _is_mapped(),
            "threads": len(os.listdir("/proc/self/task")),
            "files": len(os.listdir("/proc/self/fd")),
            "host_bytes": heap.in_use + heap.mapped,
            "device_bytes": 0 if plan_only else _device_bytes(),
        }
        print(json.dumps(held), flush=True)
    # A fork handler that the plugin left behind would crash here, an exit handler after.
    child = os.fork()
    if child == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
