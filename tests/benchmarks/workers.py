"""Objects that each live in a process of their own.

They are made side by side, one can neither break nor slow another's CUDA context, and a crash or a
hang loses only its own figures.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import pkgutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import Any

_CONTEXT = multiprocessing.get_context("forkserver")
_CALL_TIMEOUT_SECONDS = 120.0
_START = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - _START:5.0f} s] {text}", file=sys.stderr, flush=True)


def preload(modules: Sequence[str]) -> None:
    """Imports these once for all workers. None may start CUDA, which does not survive a fork."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # Workers are killed, and it is the tracker's job to clean up after them.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    _CONTEXT.set_forkserver_preload(list(modules))


def _serve(connection: Connection, factory: str, arguments: Sequence[Any]) -> None:
    # Whatever it starts, such as a compiler, can then be ended with it.
    os.setsid()
    try:
        target = pkgutil.resolve_name(factory)(*arguments)
        connection.send((None, None))
        while True:
            method, arguments = connection.recv()
            connection.send((None, getattr(target, method)(*arguments)))
    except Exception as error:
        if not isinstance(error, EOFError):
            traceback.print_exc()
        with contextlib.suppress(OSError):
            connection.send((traceback.format_exception_only(error)[0].strip(), None))


class Worker:
    """After its first failure it is closed, and its calls give None."""

    def __init__(
        self, label: str, on_failure: Callable[[str, str], None], factory: str, *arguments: Any
    ) -> None:
        """Starts on `factory`, as in "package.module:Class". Wait for it with `await_all`."""
        self.label = label
        self._on_failure = on_failure
        self.connection, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(theirs, factory, arguments))
        self._process.start()
        theirs.close()

    @property
    def alive(self) -> bool:
        return not self.connection.closed

    def send(self, method: str, *arguments: Any) -> None:
        # A death shows in `receive`.
        with contextlib.suppress(OSError):
            self.connection.send((method, arguments))

    def receive(self, timeout: float = _CALL_TIMEOUT_SECONDS) -> Any:
        if not self.alive:
            return None
        try:
            answered = self.connection.poll(timeout)
            failure, result = self.connection.recv() if answered else ("ran out of time", None)
        except (EOFError, OSError):
            self._process.join(timeout=1)
            failure, result = f"its process ended with status {self._process.exitcode}", None
        if failure is not None:
            self.fail(failure)
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def fail(self, reason: str) -> None:
        self.close()
        self._on_failure(self.label, reason)

    def kill(self) -> None:
        if self.alive and self._process.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self.connection.close()

    def close(self) -> None:
        self.kill()
        self._process.join()


def await_all(workers: Iterable[Worker], timeout: float) -> None:
    """Waits until each has made its object. Those that take longer fail."""
    waiting = {worker.connection: worker for worker in workers}
    deadline = time.monotonic() + timeout
    while waiting:
        left = max(0, deadline - time.monotonic())
        ready = multiprocessing.connection.wait(list(waiting), left)
        for connection in [each for each in waiting if each in ready or not ready]:
            worker = waiting.pop(connection)
            worker.receive(timeout=0)
            if worker.alive:
                say(f"ready: {worker.label} ({len(waiting)} to go)")


def call_all(workers: Sequence[Worker], method: str, *arguments: Any) -> list[Any]:
    """Calls them side by side."""
    for worker in workers:
        worker.send(method, *arguments)
    return [worker.receive() for worker in workers]


def close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.close()
