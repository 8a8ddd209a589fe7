"""A replica's session, on a stream that it owns and leases."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Mapping
from typing import Any

import graphlease
from graphlease import _driver, _provider
from graphlease._session import Model

_NON_BLOCKING = 1


class GpuSession:
    """On the one GPU that Ray leaves visible. Make it, use it and close it on one thread."""

    def __init__(self, model: Model, options: Mapping[str, Any]) -> None:
        # Says what is wrong if there is none.
        _provider.gpu(0)
        context, self._stream = ctypes.c_void_p(), ctypes.c_void_p()
        _driver._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        _driver._call("cuCtxSetCurrent", context)
        _driver._call("cuStreamCreate", ctypes.byref(self._stream), _NON_BLOCKING)
        with contextlib.ExitStack() as ending:
            ending.callback(_driver._call, "cuStreamDestroy_v2", self._stream)
            lease = graphlease.lease(self._stream)
            ending.callback(lease.release)
            self.session = graphlease.session(model, stream=lease, **options)
            self._ending = ending.pop_all()

    def check(self) -> None:
        """Raises once the CUDA context is dead, as after a kernel's fault."""
        _driver._call("cuStreamSynchronize", self._stream)

    def stats(self) -> graphlease.Stats:
        return graphlease.stats(self.session)

    def close(self) -> None:
        """Waits for the GPU's work, and destroys the stream only then."""
        self._ending.close()
