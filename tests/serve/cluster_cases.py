"""Two replicas on a real Ray cluster, with the CPU in the GPU's place. They run in this order."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import pytest
import ray

from graphlease import serve
from graphlease.serve import _application
from tests.serve import cluster, stand_in
from tests.serve.cluster import eventually, send

TABLE = np.array([0.5, 1.5, 2.5, 3.5], np.float32)
MODEL = onnx.parser.parse_model(
    """<ir_version: 10, opset_import: ["": 21]>
    look_up (int64[batch, length] ids) => (float[batch, length] found)
      <float[4] table = {0.5, 1.5, 2.5, 3.5}> { found = Gather(table, ids) }"""
).SerializeToString()
LIMIT = 4096
LOOPBACK = {"0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("replicas")


@pytest.fixture(scope="module", autouse=True)
def handle(folder: Path) -> Iterator[Any]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(stand_in.FOLDER_VARIABLE, str(folder))
        patch.setattr(_application, "GpuSession", stand_in.CpuSession)
        cluster.start(gpus=1)
        yield serve.run(
            MODEL,
            gpus_per_replica=0.5,
            max_batch_size=4,
            batch_wait_timeout_s=0.2,
            max_request_bytes="4KiB",
            precision="fp16",
        )
    ray.shutdown()


def ask(ids: object) -> tuple[int, Any]:
    return send({"inputs": {"ids": ids}})


def answer_to(ids: Any) -> tuple[int, Any]:
    return 200, {"outputs": {"found": TABLE[np.array(ids)].tolist()}}


def replicas(folder: Path, event: str) -> list[int]:
    return [pid for pid, each in stand_in.events(folder) if each.startswith(event)]


def test_each_fraction_of_a_gpu_gets_a_replica_with_the_providers_options(folder: Path) -> None:
    assert len(set(replicas(folder, "open fp16"))) == 2
    status, description = send(None, "GET")
    assert status == 200
    assert description["inputs"] == {"ids": {"type": "int64", "shape": ["batch", "length"]}}


def test_everything_listens_on_loopback_alone() -> None:
    assert set() < cluster.listening_addresses() <= LOOPBACK


def test_requests_are_spread_and_joined_and_a_bad_one_fails_alone(folder: Path) -> None:
    requests = [[[99 if n % 8 == 3 else n % 4, n // 4 % 4]] for n in range(32)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, requests))
    for ids, (status, content) in zip(requests, answers, strict=True):
        if ids[0][0] == 99:
            assert status == 422 and "idx=99" in content["error"]
        else:
            assert (status, content) == answer_to(ids)
    assert len(set(replicas(folder, "run"))) == 2
    rows = {int(event.split()[1]) for _, event in stand_in.events(folder) if "run" in event}
    assert 1 < max(rows) <= 4


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "not valid JSON"),
        ({"inputs": {"ids": [1]}}, 400, "has shape ['batch', 'length'], not [1]"),
        (b" " * (LIMIT + 1), 413, f"limit of {LIMIT} bytes"),
        ({"inputs": {"ids": [[0] * (LIMIT // 8 + 1)]}}, 413, f"limit of {LIMIT} bytes"),
    ],
    ids=["syntax", "shape", "body", "tensors"],
)
def test_a_refusal_says_why(body: object, status: int, message: str) -> None:
    found, content = send(body)
    assert found == status and message in content["error"]


def test_a_handle_takes_and_gives_arrays(handle: Any) -> None:
    ids = np.array([[3, 0, 1]])
    assert np.array_equal(handle.infer.remote({"ids": ids}).result()["found"], TABLE[ids])
    with pytest.raises(serve.BadRequest, match="'ids' is missing"):
        handle.infer.remote({}).result()


def test_counters_become_metrics() -> None:
    eventually(lambda: cluster.metric("ray_graphlease_device_bytes") == [4096, 4096])
    eventually(lambda: sum(cluster.metric("ray_graphlease_replays_total")) > 8)


def test_a_replica_with_a_dead_context_is_replaced(folder: Path) -> None:
    first, _ = replicas(folder, "open")
    (folder / f"dead-{first}").touch()

    def is_replaced() -> bool:
        found = ask([[1]])
        assert found == answer_to([[1]]) or found[0] >= 500
        return len(set(replicas(folder, "run"))) == 3

    eventually(is_replaced)
    assert replicas(folder, "close") == [first] and not os.path.exists(f"/proc/{first}/fd/0")


def test_shutting_down_waits_for_requests_and_then_closes_each_session(folder: Path) -> None:
    (folder / "hold").touch()
    runs = len(replicas(folder, "run"))
    with ThreadPoolExecutor(2) as pool:
        pending = pool.submit(ask, [[2]])
        busy = eventually(lambda: replicas(folder, "run")[runs:])[0]
        deleted = pool.submit(ray.serve.delete, "default")
        # The idle replica's end shows that the shutdown has begun.
        eventually(lambda: len(replicas(folder, "close")) == 2)
        assert busy not in replicas(folder, "close")
        (folder / "hold").unlink()
        assert pending.result() == answer_to([[2]])
        deleted.result()
    assert replicas(folder, "close")[-1] == busy
