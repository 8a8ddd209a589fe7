"""Carries tensors in and out of ONNX Runtime, whose `run` refuses types such as bfloat16."""

from __future__ import annotations

import ctypes
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx

from graphlease import _provider
from graphlease._cli.made_up import Array

if TYPE_CHECKING:
    import onnxruntime as ort

Call: TypeAlias = Callable[["ort.RunOptions | None"], Any]


def is_numpy_type(onnx_type: str) -> bool:
    """Of a type such as "tensor(float)"."""
    return re.search(r"bfloat16|float[48]|int[24]\b", onnx_type) is None


def as_feed(array: Array) -> object:
    if array.dtype.isbuiltin == 1:
        return array
    onnx_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return _provider.onnxruntime().OrtValue.ortvalue_from_numpy_with_onnx_type(array, onnx_type)


def as_values(feeds: Mapping[str, object]) -> dict[str, ort.OrtValue]:
    wrap = _provider.onnxruntime().OrtValue.ortvalue_from_numpy
    return {name: wrap(x) if isinstance(x, np.ndarray) else x for name, x in feeds.items()}


def call_on_host(session: ort.InferenceSession, feeds: Mapping[str, object]) -> Call:
    if all(is_numpy_type(output.type) for output in session.get_outputs()):
        return functools.partial(session.run, None, feeds)
    return functools.partial(session.run_with_ort_values, None, as_values(feeds))


def answers(session: ort.InferenceSession, feeds: Mapping[str, object]) -> list[Any]:
    """Floats of a type that NumPy lacks come as float32, and packed types as their bytes."""
    value_type = _provider.onnxruntime().OrtValue
    outputs = call_on_host(session, feeds)(None)
    return [_as_array(each) if isinstance(each, value_type) else each for each in outputs]


def _as_array(value: ort.OrtValue) -> Array:
    if is_numpy_type(value.data_type()):
        return np.array(value.numpy())
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    if len(content) != dtype.itemsize * math.prod(value.shape()):
        return np.frombuffer(content, np.uint8)
    return np.frombuffer(content, dtype).astype(np.float32).reshape(value.shape())
