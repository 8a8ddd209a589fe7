"""Arrays in pinned memory."""

import ctypes
import gc

import numpy as np
import pytest

import graphlease
from graphlease import _driver
from tests.plugin import checks, models
from tests.support import provider


@pytest.mark.gpu
def test_a_run_reads_and_writes_arrays_that_were_bound_once():
    session = provider.session(models.counter())
    x, y = (graphlease.pinned((2, models.WIDTH), np.float32) for _ in range(2))
    binding = checks.bind(session, x.ctypes.data, y.ctypes.data, 2)
    for step in range(10):
        x[:] = step
        session.run_with_iobinding(binding)
        assert (y == step + 1).all()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"), [(5, "int64"), ([2, 3], np.float16), ((), bool), (0, "f")]
)
def test_it_starts_as_zeros(shape, dtype):
    graphlease.pinned(shape, dtype)[...] = 1
    array = graphlease.pinned(shape, dtype)
    np.testing.assert_array_equal(array, np.zeros(shape, dtype), strict=True)


def test_the_memory_ends_with_the_last_view(monkeypatch):
    memory, calls = ctypes.create_string_buffer(b"\xff" * 4000), []

    def call(function, *arguments):
        calls.append(function)
        if function == "cuMemHostAlloc":
            arguments[0]._obj.value = ctypes.addressof(memory)

    monkeypatch.setattr(_driver, "_call", call)
    view = graphlease.pinned(1000, np.int32)[10:]
    gc.collect()
    assert not view.any() and "cuMemFreeHost" not in calls
    del view
    assert calls.count("cuMemFreeHost") == calls.count("cuDevicePrimaryCtxRelease_v2") == 1


@pytest.mark.gpu
def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(OSError, match="CUDA_ERROR_INVALID_DEVICE"):
        graphlease.pinned(1, np.float32, device_id=99)


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [(-1, np.float32, ValueError), (1.5, np.float32, TypeError), (1, object, TypeError)],
)
def test_what_no_tensor_can_be_is_refused(shape, dtype, error):
    with pytest.raises(error):
        graphlease.pinned(shape, dtype)
