"""Leases on streams that Python objects own."""

import contextvars
import math
import os
import sys
import threading
import time
import weakref
from typing import Self

from graphlease import _native, _stream
from graphlease._stream import Stream, StreamLike

# Python sees Ctrl-C only between waits. Each is twice as long as the one before, so that one
# of them outlasts the queue of a session that keeps taking work.
_FIRST_WAIT_SECONDS = 0.05
# As in the library's own exit handler.
_ABANDONED_WAIT_SECONDS = 10.0

# The leases whose `with` blocks the running code is in, the innermost last.
_entered: contextvars.ContextVar[tuple["Lease", ...]] = contextvars.ContextVar("leases", default=())
# Keeps their streams alive.
_never_drained: list["_Hold"] = []


class _Hold:
    """The state of a lease, which outlives a Lease that is dropped."""

    def __init__(self, stream: Stream, name: str) -> None:
        self._handle = _native.borrow(stream, name)
        self._lock = threading.Lock()
        # None once released.
        self.stream: Stream | None = stream

    def release(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        wait = _FIRST_WAIT_SECONDS
        while True:
            left = max(deadline - time.monotonic(), 0)
            try:
                return self._try_release(min(wait, left))
            except TimeoutError:
                if wait >= left:
                    raise
            wait *= 2

    def abandon(self) -> None:
        try:
            self.release(_ABANDONED_WAIT_SECONDS)
        except TimeoutError:
            _never_drained.append(self)
        except RuntimeError:
            # There is no one to tell, and nothing is running.
            pass

    def _try_release(self, seconds: float) -> None:
        if not self._lock.acquire(timeout=seconds):
            raise TimeoutError("another thread is still releasing the lease")
        try:
            if self.stream is not None:
                _native.release(self._handle, seconds)
                self._end()
        except RuntimeError:
            # The context is dead, or this is a forked child.
            self._end()
            raise
        finally:
            self._lock.release()

    def _end(self) -> None:
        stream, self.stream = self.stream, None
        _native.free(self._handle)
        # Only now may its object end.
        del stream


class Lease:
    """What `lease()` returns. It may be passed wherever a stream is taken. Thread-safe."""

    def __init__(self, stream: StreamLike) -> None:
        self._name = f"taken at {_callers_place()}"
        self._hold = _Hold(resolve(stream), self._name)
        # At exit too, before Python ends the stream's object.
        weakref.finalize(self, self._hold.abandon)

    def release(self, timeout: float | None = None) -> None:
        """Waits for every session on the stream, closes this lease's, and lets go of the stream.

        After `timeout` seconds it raises TimeoutError. The lease then takes no more work and
        still holds the stream: release it again. Releasing a released lease does nothing.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"the timeout is {timeout}, and must be zero or more seconds")
        self._hold.release(math.inf if timeout is None else timeout)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._live_stream().address

    def __enter__(self) -> Self:
        self._live_stream()
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(tuple(each for each in _entered.get() if each is not self))
        self.release()

    def __repr__(self) -> str:
        stream = self._hold.stream
        state = "released" if stream is None else f"on stream {stream.address:#x}"
        return f"<graphlease.Lease {self._name}, {state}>"

    def _live_stream(self) -> Stream:
        if (stream := self._hold.stream) is None:
            raise ValueError(f"the lease {self._name} was released: take a new one")
        return stream


def lease(stream: StreamLike) -> Lease:
    """Keeps `stream` alive until the `with` block ends, and then waits for its sessions.

    `stream` is an object with `__cuda_stream__`, as PyTorch and CuPy have, or an address; 0 is
    the default stream. In the block, `session()` opens sessions on it.
    """
    return Lease(stream)


def resolve(stream: object) -> Stream:
    """A lease stands for its stream."""
    return stream._live_stream() if isinstance(stream, Lease) else _stream.resolve(stream)


def innermost() -> Lease | None:
    entered = _entered.get()
    return entered[-1] if entered else None


def _callers_place() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals is globals():
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
