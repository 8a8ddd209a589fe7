"""Describes the deployment to Ray Serve, which does the routing, scaling and restarts."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
import ray
from ray import serve
from ray._private import ray_constants

from graphlease._session import Model
from graphlease.serve._gpu import GpuSession
from graphlease.serve._replica import Replica

# Ray replaces a replica after three failed checks in a row.
_HEALTH_CHECK_PERIOD_SECONDS = 2
_MOST_QUEUED_REQUESTS = 1024
# A model that cannot be opened will not open later.
_ATTEMPTS_TO_START = 3


class _Settings(pydantic.BaseModel):
    """Reads the strings of `serve run` too. Every other argument is the provider's."""

    model_config = pydantic.ConfigDict(extra="allow", title="graphlease.serve")

    replicas: pydantic.PositiveInt | None = None
    gpus_per_replica: Annotated[float, pydantic.Field(ge=0.001, le=1)] = 1
    max_batch_size: pydantic.PositiveInt = 1
    batch_wait_timeout_s: pydantic.NonNegativeFloat = 0.002
    max_request_bytes: pydantic.ByteSize = pydantic.ByteSize(16 * 2**20)
    allow_cpu_nodes: bool = False
    deployment: dict[str, Any] = {}


def application(model: Model, **arguments: object) -> serve.Application:
    """A Ray Serve application for `ray.serve.run`.

    Args:
        model: A path that is valid on every node, or the bytes of an ONNX model.
        arguments: Any of these, and the provider's options, such as `precision="fp16"`.
            replicas: By default, as many as the cluster's GPUs hold.
            gpus_per_replica: 1, or a fraction.
            max_batch_size: The most rows for which requests are joined along their first axis.
                Above the default of 1, you vouch that no row affects another.
            batch_wait_timeout_s: How long a request waits for others.
            max_request_bytes: The limit on a request's body, and on its tensors.
            allow_cpu_nodes: As for `graphlease.session`.
            deployment: Options of `ray.serve.deployment`, which replace the defaults.
    """
    settings = _Settings.model_validate(arguments)
    options = dict(settings.model_extra or {})
    if taken := options.keys() & {"device_id", "stream", "user_compute_stream"}:
        raise ValueError(f"leave out {min(taken)}: each replica has its own GPU and stream")
    open_session = functools.partial(
        GpuSession,
        model if isinstance(model, bytes) else os.path.abspath(model),
        options | {"allow_cpu_nodes": settings.allow_cpu_nodes},
    )
    deployment = serve.deployment(Replica).options(**_deployment_options(settings))
    return deployment.bind(
        open_session,
        settings.max_batch_size,
        settings.batch_wait_timeout_s,
        int(settings.max_request_bytes),
    )


def build(arguments: Mapping[str, Any]) -> serve.Application:
    """The same, for `serve run graphlease.serve:build model=...` and Serve's config files."""
    if "model" not in arguments:
        raise ValueError("name the ONNX file with the argument model=PATH")
    return application(**arguments)


def run(
    model: Model, *, host: str = "127.0.0.1", port: int = 8000, **arguments: object
) -> serve.handle.DeploymentHandle:
    """Deploys `application(model, **arguments)`, and returns once its replicas are ready.

    Unless ray.init() has been called, it starts a cluster of this one machine, whose own ports
    are on loopback. A Serve that is already running keeps its host and port.
    """
    if not ray.is_initialized():
        _start_local_cluster()
    deployed = application(model, **arguments)
    serve.start(http_options={"host": host, "port": port})
    return serve.run(deployed)


def _start_local_cluster() -> None:
    # Otherwise Ray listens on every interface, whatever address it is given. It read this switch
    # when it was imported, and the processes that it starts read it again.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init(address="local", include_dashboard=False)


def _deployment_options(settings: _Settings) -> dict[str, Any]:
    own = dict(settings.deployment)
    options = {
        "name": "graphlease",
        # One batch fills while another runs.
        "max_ongoing_requests": max(2 * settings.max_batch_size, 5),
        "max_queued_requests": _MOST_QUEUED_REQUESTS,
        "health_check_period_s": _HEALTH_CHECK_PERIOD_SECONDS,
        "max_constructor_retry_count": _ATTEMPTS_TO_START,
        "ray_actor_options": {"num_gpus": settings.gpus_per_replica, "num_cpus": 0}
        | own.pop("ray_actor_options", {}),
    }
    if not own.keys() & {"num_replicas", "autoscaling_config"}:
        options["num_replicas"] = settings.replicas or _replicas_that_fit(settings.gpus_per_replica)
    elif settings.replicas is not None:
        raise ValueError("give either `replicas` or the deployment's own count, not both")
    return options | own


def _replicas_that_fit(gpus_per_replica: float) -> int:
    if not ray.is_initialized():
        raise ValueError("pass `replicas`, or call ray.init() first so that GPUs can be counted")
    gpus = int(ray.cluster_resources().get("GPU", 0))
    if gpus == 0:
        raise RuntimeError("this Ray cluster has no GPU: see `graphlease doctor` on its nodes")
    # A replica never spans two GPUs.
    return gpus * int(round(1 / gpus_per_replica, 6))
