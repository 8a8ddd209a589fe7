"""What the cases on a Ray cluster share."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray

from tests.serve import isolation

_T = TypeVar("_T")
URL = "http://127.0.0.1:8000/"
_METRICS_PORT = 8090
_LISTENING = "0A"


def start(gpus: int) -> None:
    if not isolation.is_isolated():
        raise RuntimeError("Ray is started only through tests/serve/isolation.py")
    ray.init(
        address="local",
        num_cpus=1,
        num_gpus=gpus,
        object_store_memory=2**27,
        include_dashboard=False,
        _metrics_export_port=_METRICS_PORT,
        _system_config={"metrics_report_interval_ms": 1000},
    )


def send(body: object, method: str = "POST") -> tuple[int, Any]:
    """The status, and the JSON or else the text that came with it."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(URL, data, method=method), None, 60
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(content) if is_json else content.decode()


def metric(name: str) -> list[float]:
    """Its value in each replica that has reported it."""
    # Ray made it for this cluster, in the home folder that isolation.py gave it.
    token = (Path.home() / ".ray/auth_token").read_text().strip()
    request = urllib.request.Request(
        f"http://127.0.0.1:{_METRICS_PORT}/metrics", headers={"Authorization": f"Bearer {token}"}
    )
    with urllib.request.urlopen(request, timeout=60) as page:
        lines = page.read().decode().splitlines()
    return [float(line.rpartition(" ")[2]) for line in lines if line.startswith(name + "{")]


def listening_addresses() -> set[str]:
    """Of every TCP socket in this namespace, as /proc writes them."""
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [
        row.split() for each in tables if each.exists() for row in each.read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == _LISTENING}


def eventually(condition: Callable[[], _T], seconds: float = 120) -> _T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.1)
    return result
