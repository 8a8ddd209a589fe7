"""`graphlease check`."""

import argparse
import math
from typing import Any

import numpy as np
import onnx

from graphlease._cli.model_file import stored_tensors
from graphlease._cli.request import Request
from graphlease._cli.text import counted, table
from graphlease._cli.values import answers

# A shape's first run is eager, its second is recorded, and its third is a replay.
_RUNS = 3
_FLOAT32_TOLERANCE = 1e-4
_REDUCED_PRECISION_TOLERANCE = 1e-2
# It has three bits fewer than fp16.
_BFLOAT16_TOLERANCE = 8e-2
_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def error_of(actual: Any, expected: Any) -> float:
    """The largest difference over the largest expected value. Only floats may differ at all."""
    if isinstance(expected, dict):
        keys = sorted(expected)
        if sorted(actual) != keys:
            return math.inf
        return error_of(*(np.array([each[key] for key in keys]) for each in (actual, expected)))
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return math.inf
        return max(map(error_of, actual, expected), default=0.0)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    actual, expected = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    # Against all zeros, the error is absolute.
    return float(np.abs(actual - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1))


def _default_tolerance(request: Request, options: dict[str, str]) -> float:
    graph = request.model.proto.graph
    types = {tensor.data_type for _, tensor in stored_tensors(graph)}
    types |= {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    if options["precision"] == "bf16":
        return _BFLOAT16_TOLERANCE
    is_float32 = options["precision"] == "model" and types.isdisjoint(_HALF_TYPES)
    exact = is_float32 and options["use_tf32"] == "0"
    return _FLOAT32_TOLERANCE if exact else _REDUCED_PRECISION_TOLERANCE


def run(arguments: argparse.Namespace) -> int:
    request = Request(arguments)
    session, report = request.open_on_gpu()
    with request.blaming_inputs("run the model on the CPU"):
        cpu = request.runtime.InferenceSession(
            request.model.path, providers=["CPUExecutionProvider"]
        )
    errors = []
    # New values for each run, so that a replay of old ones would show.
    for seed in range(_RUNS):
        feeds = request.feeds(seed)
        with request.blaming_inputs("run the model on the CPU"):
            expected = answers(cpu, feeds)
        with request.blaming_inputs("run the model on the GPU"):
            errors.append(list(map(error_of, answers(session, feeds), expected)))

    tolerance = arguments.tolerance
    if tolerance is None:
        tolerance = _default_tolerance(request, report["options"])
    rows = [("output", *(f"run {number + 1}" for number in range(_RUNS)), "")]
    differing = 0
    for output, *of_runs in zip(session.get_outputs(), *errors, strict=True):
        differs = max(of_runs) > tolerance
        differing += differs
        rows.append((output.name, *(f"{e:.1e}" for e in of_runs), "DIFFERS" if differs else "ok"))
    print(*request.heading(report), sep="\n")
    print("Largest difference from the CPU provider, over the output's largest value:")
    print(*table(rows), sep="\n")
    if differing:
        print(f"FAILED: {counted(differing, 'output')} beyond the tolerance of {tolerance:g}.")
        return 1
    print(f"Every output is within the tolerance of {tolerance:g}.")
    return 0
