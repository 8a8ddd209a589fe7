"""Calls the functions of plugin/python/lease_interface.cc."""

import ctypes
import functools

from graphlease import _libraries
from graphlease._stream import Stream

_MESSAGE_BYTES = 4096
# By absl::StatusCode.
_ERRORS = {3: ValueError, 4: TimeoutError, 8: MemoryError}


@functools.cache
def _plugin() -> ctypes.CDLL:
    _libraries.load(_libraries.RUNTIME)
    return ctypes.CDLL(str(_libraries.plugin_path()))


def _call(function: str, *arguments: object) -> None:
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    if code := getattr(_plugin(), function)(*arguments, message, ctypes.c_size_t(len(message))):
        raise _ERRORS.get(code, RuntimeError)(message.value.decode(errors="replace"))


def _arguments(stream: Stream) -> tuple[ctypes.c_void_p, int]:
    return ctypes.c_void_p(stream.address), -1 if stream.device is None else stream.device


def find_device(stream: Stream) -> int:
    found = ctypes.c_int()
    _call("GraphLeaseFindDevice", *_arguments(stream), ctypes.byref(found))
    return found.value


def borrow(stream: Stream, name: str) -> ctypes.c_void_p:
    """A handle, to release and then to free."""
    handle = ctypes.c_void_p()
    encoded = name.encode(errors="replace")
    _call("GraphLeaseBorrow", *_arguments(stream), encoded, ctypes.byref(handle))
    return handle


def release(handle: ctypes.c_void_p, seconds: float) -> None:
    _call("GraphLeaseRelease", handle, ctypes.c_double(seconds))


def free(handle: ctypes.c_void_p) -> None:
    _plugin().GraphLeaseFree(handle)
