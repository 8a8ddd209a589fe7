"""Comparing the provider with ONNX Runtime's CPU provider."""

from collections.abc import Mapping

import numpy as np
import onnxruntime as ort

from tests.plugin.models import Array
from tests.support import provider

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
