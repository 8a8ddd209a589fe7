"""Runs ONNX's own node tests, and tells where each ran and whether it was right."""

import ctypes
import dataclasses
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from tests.support import provider

_BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
# Eager, recorded and replayed.
_ROUNDS = 3
# No right answer passes these: one expects NumPy's random draws, and the other its rounding errors
# where the result is zero. test_speech_operators.py covers both kinds.
_UNANSWERABLE = ("test_bernoulli", "test_dft_inverse")


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    inputs: dict[str, Any]
    expected: list[Any]
    rtol: float
    atol: float


@dataclasses.dataclass(frozen=True)
class Verdict:
    name: str
    passes_on_cpu: bool
    # Whether no node was left to the CPU provider.
    whole: bool
    # Empty if all went well, or if the provider is not to blame.
    fault: str


def _unpacked(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def collect() -> list[Case]:
    # Importing it computes every case, which the workers need not do.
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases()
    return [
        Case(
            test.name,
            test.model.SerializeToString(),
            {info.name: _unpacked(x) for info, x in zip(test.model.graph.input, xs, strict=False)},
            [_unpacked(y) for y in ys],
            test.rtol,
            test.atol,
        )
        for test in found
        if test.model is not None and not test.name.startswith(_UNANSWERABLE)
        for xs, ys in test.data_sets or []
    ]


def _has_bfloat16(values: list[Any]) -> bool:
    return any(isinstance(x, np.ndarray) and x.dtype == _BFLOAT16 for x in values)


def _run(session: ort.InferenceSession, case: Case) -> list[Any]:
    if not _has_bfloat16([*case.inputs.values(), *case.expected]):
        return list(session.run(None, case.inputs))
    # ONNX Runtime converts no bfloat16 from or to NumPy.
    arrays = {name: np.array(x, order="C") for name, x in case.inputs.items()}
    feeds = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            x, onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        )
        for name, x in arrays.items()
    }
    return [
        np.frombuffer(
            ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes()),
            onnx.helper.tensor_dtype_to_np_dtype(y.element_type()),
        ).reshape(y.shape())
        for y in session.run_with_ort_values(None, feeds)
    ]


def compare(actual: Any, expected: Any, case: Case) -> None:
    """As ONNX's own runner does."""
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            compare(one, other, case)
    elif expected is None or expected.dtype.kind in "biuOU":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        # ONNX's runner allows bfloat16 two steps.
        rtol = max(case.rtol, 2**-6) if expected.dtype == _BFLOAT16 else case.rtol
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def _misses_on_cpu(case: Case) -> list[Any] | None:
    """None if the CPU provider passes. Else its results, or an empty list if it has none."""
    results = []
    try:
        results = _run(provider.cpu_session(case.model), case)
        compare(results, case.expected, case)
    except Exception:
        return results
    return None


def _exercise(session: ort.InferenceSession, case: Case, cpu_results: list[Any] | None) -> None:
    for _ in range(_ROUNDS):
        results = _run(session, case)
        try:
            compare(results, case.expected, case)
        except AssertionError:
            if not cpu_results:
                raise
            # Where ONNX Runtime departs from ONNX, its replacement may go with it.
            compare(results, cpu_results, case)


def judge(case: Case, plan_only: bool) -> Verdict:
    cpu_results = _misses_on_cpu(case)
    passes_on_cpu = cpu_results is None
    whole, fault = False, ""
    try:
        try:
            session = provider.session(case.model, plan_only=plan_only, use_tf32=0)
            whole = bool(provider.report(session)["subgraphs"])
        except Exception:
            session = provider.session(
                case.model, plan_only=plan_only, allow_cpu_nodes=True, use_tf32=0
            )
        _exercise(session, case, cpu_results)
    except Exception as error:
        if (whole or passes_on_cpu) and "plan-only device" not in str(error):
            fault = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return Verdict(case.name, passes_on_cpu, whole, fault)
