"""Calls the core's C interface, include/graphlease/c_api.h."""

import ctypes
import functools
import time
from typing import Any

from graphlease import _libraries
from graphlease._stream import Stream

# By graphlease_code.
_ERRORS = {3: ValueError, 4: TimeoutError, 8: MemoryError}


class _LeaseOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("release_policy", ctypes.c_int),
        ("device", ctypes.c_int),
        ("on_drained", ctypes.c_void_p),
        ("user_data", ctypes.c_void_p),
    )


@functools.cache
def _function(name: str, result: type | None) -> Any:
    function = _libraries.core()[f"graphlease_{name}"]
    function.restype = result
    return function


def _call(name: str, *arguments: object) -> None:
    if address := _function(name, ctypes.c_void_p)(*arguments):
        status = ctypes.c_void_p(address)
        error = _ERRORS.get(_function("status_code", ctypes.c_int)(status), RuntimeError)
        message = _function("status_message", ctypes.c_char_p)(status)
        _function("status_free", None)(status)
        raise error(message.decode(errors="replace"))


def _device_of(stream: Stream) -> int:
    return -1 if stream.device is None else stream.device


def find_device(stream: Stream) -> int:
    found = ctypes.c_int()
    _call("stream_device", ctypes.c_void_p(stream.address), _device_of(stream), ctypes.byref(found))
    return found.value


def borrow(stream: Stream, name: str) -> ctypes.c_void_p:
    """A handle, to release and then to free."""
    handle = ctypes.c_void_p()
    options = _LeaseOptions(
        ctypes.sizeof(_LeaseOptions), name.encode(errors="replace"), device=find_device(stream)
    )
    address = ctypes.c_void_p(stream.address)
    _call("lease_borrow", address, ctypes.byref(options), ctypes.byref(handle))
    return handle


def release(handle: ctypes.c_void_p, seconds: float) -> None:
    """Also waits for sessions that joined an older lease on the stream."""
    deadline = time.monotonic() + seconds
    _call("lease_release", handle, ctypes.c_double(seconds))
    _call("lease_drain_stream", handle, ctypes.c_double(max(deadline - time.monotonic(), 0)))


def free(handle: ctypes.c_void_p) -> None:
    _function("lease_free", None)(handle)
