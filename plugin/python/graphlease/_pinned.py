"""NumPy arrays in pinned memory, which a run reads and writes with no copy."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphlease import _driver

if TYPE_CHECKING:
    import numpy.typing as npt

_PORTABLE_AND_MAPPED = 3
_RELAXED_CAPTURE = 2


def pinned(
    shape: int | Sequence[int], dtype: npt.DTypeLike, device_id: int = 0
) -> npt.NDArray[Any]:
    """An array of zeros in pinned memory. Its `ctypes.data` can be bound as "cuda".

    The memory is freed with the last view of the array, so keep one while it is bound.

    Args:
        shape: As for `numpy.zeros`.
        dtype: A type of numbers or bools.
        device_id: The GPU whose CUDA context owns the memory. Every GPU can use it.
    """
    import numpy as np

    if np.dtype(dtype).hasobject:
        raise TypeError(f"a pinned array cannot hold Python objects, as {np.dtype(dtype)} does")
    # Checks the shape as NumPy would, and takes no memory.
    like = np.broadcast_to(np.zeros((), dtype), shape)
    size = max(like.nbytes, 1)
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    _driver._call("cuInit", 0)
    device = _driver._ask("cuDeviceGet", device_id)
    with contextlib.ExitStack() as undo:
        _driver._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        undo.callback(_driver._call, "cuDevicePrimaryCtxRelease_v2", device)
        with _inside(context):
            _driver._call(
                "cuMemHostAlloc", ctypes.byref(address), ctypes.c_size_t(size), _PORTABLE_AND_MAPPED
            )
        undo.callback(_free, context, address)
        buffer = (ctypes.c_byte * size).from_address(address.value or 0)
        # Another exit handler may still use the array.
        weakref.finalize(buffer, undo.pop_all().close).atexit = False
    ctypes.memset(buffer, 0, size)
    return np.ndarray(like.shape, like.dtype, memoryview(buffer))


@contextlib.contextmanager
def _inside(context: ctypes.c_void_p) -> Iterator[None]:
    """In any other mode, allocating or freeing would break the application's captures."""
    mode = ctypes.c_int(_RELAXED_CAPTURE)
    with contextlib.ExitStack() as undo:
        _driver._call("cuCtxPushCurrent_v2", context)
        undo.callback(_driver._call, "cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        _driver._call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        undo.callback(_driver._call, "cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        yield


def _free(context: ctypes.c_void_p, address: ctypes.c_void_p) -> None:
    # It fails only in a context that has died.
    with contextlib.suppress(OSError), _inside(context):
        _driver._call("cuMemFreeHost", address)
