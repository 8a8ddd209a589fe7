"""What runs in each replica's process."""

from __future__ import annotations

import asyncio
import dataclasses
import ipaddress
import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import ray
from ray import serve
from ray.serve import metrics
from ray.serve._private import replica as serve_replica
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from graphlease._cli.text import summary_of
from graphlease.serve._gpu import GpuSession
from graphlease.serve._requests import BadRequest, Signature, Tensors, run_batch, too_large

_T = TypeVar("_T")
# The fields of graphlease.Stats that become metrics.
_COUNTERS = ("captures", "replays", "updates", "eager_runs", "patches", "evictions")
_GAUGES = ("cached_graphs", "device_bytes")


class DeadContext(RuntimeError):
    """The replica cannot serve any more. The request may be sent again."""


class Replica:
    def __init__(
        self,
        open_session: Callable[[], GpuSession],
        max_batch_size: int,
        batch_wait_timeout_s: float,
        max_request_bytes: int,
    ) -> None:
        self._max_batch_size, self._max_request_bytes = max_batch_size, max_request_bytes
        # All GPU work takes turns on it, so a check never meets a recording, and fails with a hang.
        self._thread = ThreadPoolExecutor(1, "graphlease")
        self._is_open = False
        _keep_to_loopback()
        self._gpu = self._thread.submit(open_session).result()
        self._is_open = True
        self._signature = Signature(self._gpu.session)
        if max_batch_size > 1:
            self._signature.require_batch_axis()
        self._run.set_max_batch_size(max_batch_size)
        self._run.set_batch_wait_timeout_s(batch_wait_timeout_s)
        self._counters = {name: metrics.Counter(f"graphlease_{name}") for name in _COUNTERS}
        self._gauges = {name: metrics.Gauge(f"graphlease_{name}") for name in _GAUGES}
        self._counted = dict.fromkeys(_COUNTERS, 0)

    async def infer(self, inputs: Mapping[str, object]) -> Tensors:
        """For a deployment handle: arrays in and out, by name."""
        return await self._answer(self._signature.checked(inputs, self._max_request_bytes))

    async def __call__(self, request: Request) -> Response:
        if request.method == "GET":
            described = {"inputs": self._signature.inputs, "outputs": self._signature.outputs}
            return _json(described, default=dataclasses.asdict)
        if request.method != "POST":
            return JSONResponse({"error": "use GET or POST"}, 405, {"Allow": "GET, POST"})
        try:
            body, limit = await self._read(request), self._max_request_bytes
            inputs = await asyncio.to_thread(self._signature.from_json, body, limit)
            outputs = await self._answer(inputs)
        except BadRequest as error:
            return _json({"error": str(error)}, error.status)
        except DeadContext as error:
            return _json({"error": str(error)}, 503)
        return await asyncio.to_thread(_json, {"outputs": outputs}, default=lambda a: a.tolist())

    async def check_health(self) -> None:
        await self._on_gpu_thread(self._gpu.check)
        stats = await self._on_gpu_thread(self._gpu.stats)
        for name, counter in self._counters.items():
            if (added := getattr(stats, name) - self._counted[name]) > 0:
                counter.inc(added)
                self._counted[name] += added
        for name, gauge in self._gauges.items():
            gauge.set(getattr(stats, name))

    def __del__(self) -> None:
        """Serve calls it once the replica's requests have been answered."""
        if self._is_open:
            self._is_open = False
            self._thread.submit(self._gpu.close).result()

    async def _read(self, request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_request_bytes:
                raise too_large(self._max_request_bytes)
        return bytes(body)

    async def _answer(self, inputs: Tensors) -> Tensors:
        result: Tensors | Exception = await self._run(inputs)
        if not isinstance(result, Exception):
            return result
        try:
            await self._on_gpu_thread(self._gpu.check)
        except OSError as error:
            raise DeadContext(f"this replica has lost its GPU, and is replaced: {error}") from None
        raise BadRequest(f"the model cannot run these inputs: {summary_of(result)}", 422)

    @serve.batch(max_batch_size=1)  # type: ignore[untyped-decorator]
    async def _run(self, requests: list[Tensors]) -> list[Tensors | Exception]:
        def run(inputs: Tensors) -> Tensors:
            outputs = self._gpu.session.run(None, inputs)
            return dict(zip(self._signature.outputs, outputs, strict=True))

        return await self._on_gpu_thread(lambda: run_batch(run, requests, self._max_batch_size))

    async def _on_gpu_thread(self, function: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._thread.submit(function))


def _keep_to_loopback() -> None:
    """Serve opens each replica's own port on every interface, even in a cluster on loopback."""
    node = ipaddress.ip_address(ray.util.get_node_ip_address())
    add_port = getattr(serve_replica, "add_port_to_grpc_server", None)
    if node.is_loopback and add_port is not None:
        host = f"[{node}]" if node.version == 6 else str(node)
        serve_replica.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", host)
        )


def _json(
    content: object, status: int = 200, default: Callable[..., object] | None = None
) -> Response:
    """Unlike JSONResponse, it writes NaN and Infinity, and any name that a client may send."""
    text = json.dumps(content, separators=(",", ":"), default=default)
    return Response(text, status, media_type="application/json")
