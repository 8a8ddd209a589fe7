"""The few calls of the CUDA runtime that an application makes around a session."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import numpy.typing as npt

from graphlease import _libraries
from tests.support import provider

_GLOBAL_CAPTURE = 0


@functools.cache
def _runtime() -> ctypes.CDLL:
    # Loads the runtime, wherever it is.
    provider.register()
    return ctypes.CDLL(_libraries.RUNTIME.file)


def try_call(name: str, *arguments: object) -> int:
    words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    return int(getattr(_runtime(), name)(*words))


def call(name: str, *arguments: object) -> None:
    if error := try_call(name, *arguments):
        raise RuntimeError(f"{name} failed with error {error}")


def _made(name: str, *arguments: object) -> int:
    handle = ctypes.c_uint64()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value


@contextlib.contextmanager
def stream(blocking: bool = True) -> Iterator[int]:
    handle = _made("cudaStreamCreateWithFlags", int(not blocking))
    yield handle
    call("cudaStreamDestroy", handle)


def delay(on: int, seconds: float) -> None:
    """Holds up the later work of a stream."""
    call("cudaLaunchHostFunc", on, ctypes.CDLL(None).usleep, int(seconds * 1e6))


def free_bytes() -> int:
    return _made("cudaMemGetInfo", ctypes.byref(ctypes.c_uint64()))


@contextlib.contextmanager
def only_free(count: int) -> Iterator[None]:
    """Takes all of the GPU's memory but that many bytes."""
    ballast = _made("cudaMalloc", free_bytes() - count)
    try:
        yield
    finally:
        call("cudaFree", ballast)


@contextlib.contextmanager
def pinned_floats(*shape: int) -> Iterator[npt.NDArray[np.float32]]:
    address = _made("cudaMallocHost", 4 * math.prod(shape))
    yield np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
    call("cudaFreeHost", address)


@contextlib.contextmanager
def graph_of(on: int, work: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """Captures `work`, and gives a function that launches the graph and waits."""
    graph = ctypes.c_uint64()
    call("cudaStreamBeginCapture", on, _GLOBAL_CAPTURE)
    try:
        work()
    finally:
        call("cudaStreamEndCapture", on, ctypes.byref(graph))
    executable = _made("cudaGraphInstantiate", graph, 0)

    def run() -> None:
        call("cudaGraphLaunch", executable, on)
        call("cudaStreamSynchronize", on)

    yield run
    call("cudaGraphExecDestroy", executable)
    call("cudaGraphDestroy", graph)
