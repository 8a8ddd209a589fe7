"""Comparing the provider with ONNX Runtime's CPU provider."""

from collections.abc import Mapping

import numpy as np
import onnxruntime as ort

from tests.plugin.models import WIDTH, Array
from tests.support import provider

NVIDIA = 0x10DE

# Bounds on the norm of the difference over the norm of the expected result.
FP32_ERROR = 1e-4
REDUCED_PRECISION_ERROR = 1e-2


def assert_close(actual: Array, expected: Array, bound: float = FP32_ERROR) -> None:
    assert actual.shape == expected.shape
    difference = actual.astype(np.float64) - expected.astype(np.float64)
    assert np.linalg.norm(difference) <= bound * np.linalg.norm(expected.astype(np.float64))


def expected(model: bytes, inputs: Mapping[str, Array]) -> Array:
    result: Array = provider.cpu_session(model).run(None, inputs)[0]
    return result


def counters(session: ort.InferenceSession, *names: str) -> list[int]:
    found = provider.report(session)["counters"]
    assert found["fallbacks"] == 0, found["last_fallback_reason"]
    return [found[name] for name in names]


def run_options(**entries: object) -> ort.RunOptions:
    options = ort.RunOptions()
    for key, value in entries.items():
        options.add_run_config_entry(key, str(value))
    return options


def asynchronous() -> ort.RunOptions:
    return run_options(disable_synchronize_execution_providers=1)


def on_device(array: Array) -> ort.OrtValue:
    provider.register()
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, NVIDIA)


def bind(session: ort.InferenceSession, x_address: int, y_address: int, rows: int) -> ort.IOBinding:
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, (rows, WIDTH), x_address)
    binding.bind_output("y", "cuda", 0, np.float32, (rows, WIDTH), y_address)
    return binding


def bind_all(
    session: ort.InferenceSession, inputs: Mapping[str, ort.OrtValue], *outputs: ort.OrtValue
) -> ort.IOBinding:
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for declared, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(declared.name, value)
    return binding
