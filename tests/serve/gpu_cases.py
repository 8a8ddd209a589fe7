"""Two replicas serve MiniLM under load, while one is killed and one loses its context."""

import collections
import ctypes
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import ray

from samples.serve import serve_model
from tests.serve import cluster
from tests.serve.cluster import eventually
from tests.support import minilm, provider

MODEL_VARIABLE = "GRAPHLEASE_MINILM"
CLIENTS = 12
FAULTING_KERNEL = b""".version 7.0
.target sm_80
.address_size 64
.visible .entry fault() { trap; }"""


def replicas() -> dict[int, str]:
    """The running ones' actor names, by process id."""
    details = ray.serve.context._get_global_client().get_serve_details()
    found = details["applications"]["default"]["deployments"]["graphlease"]["replicas"]
    running = [each for each in found if each["state"] == "RUNNING"]
    return {each["pid"]: each["actor_name"] for each in running}


def kill_the_context(_: object) -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuModuleLoadData(ctypes.byref(module), FAULTING_KERNEL) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"fault") == 0
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0


def test_no_request_gets_a_wrong_answer() -> None:
    model = Path(os.environ[MODEL_VARIABLE])
    random = np.random.default_rng(0)
    cpu = provider.cpu_session(model)
    cases = []
    for number in range(48):
        ids = random.integers(1000, 20000, (1 + number % 2, 8 * (1 + number % 3)))
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        cases.append((inputs, minilm.embed(cpu, inputs)))
    cluster.start(gpus=1)
    handle = serve_model.deploy(str(model))
    assert serve_model.ask_over_http().shape == serve_model.ask_the_handle(handle).shape

    statuses: collections.Counter[int] = collections.Counter()
    stop = threading.Event()

    def client(first: int) -> None:
        for number in range(first, 10**9, CLIENTS + 1):
            inputs, expected = cases[number % len(cases)]
            body = {name: array.tolist() for name, array in inputs.items()}
            is_bad = number % 50 == 7
            if is_bad:
                body["input_ids"][0][0] = 10**6
            status, content = cluster.send({"inputs": body})
            statuses[status] += 1
            # Only a replica's end may fail a good request.
            assert status >= 500 or status == (422 if is_bad else 200), content
            if status == 200:
                found = minilm.pool(np.array(content["outputs"]["last_hidden_state"]), inputs)
                assert (found * expected).sum(axis=1).min() > 0.9995
            if stop.is_set():
                return

    def serve_more() -> None:
        goal = statuses[200] + 300
        eventually(lambda: statuses[200] > goal or any(each.done() for each in clients))

    def is_replaced(pid: int) -> bool:
        now = replicas()
        return len(now) == 2 and pid not in now

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, first) for first in range(CLIENTS)]
        try:
            serve_more()
            assert statuses.keys() == {200, 422}
            (killed, _), (poisoned, actor) = replicas().items()
            os.kill(killed, signal.SIGKILL)
            eventually(lambda: is_replaced(killed))
            print("after a kill:", dict(statuses), flush=True)
            ray.get(ray.get_actor(actor, "serve").__ray_call__.remote(kill_the_context))
            eventually(lambda: is_replaced(poisoned))
            print("after a fault:", dict(statuses), flush=True)
            failures = statuses.total() - statuses[200] - statuses[422]
            serve_more()
            assert statuses.total() - statuses[200] - statuses[422] == failures
        finally:
            stop.set()
            for each in clients:
                each.result()
    print("in all:", dict(statuses), flush=True)
    eventually(lambda: sum(cluster.metric("ray_graphlease_replays_total")) > 0)
    ray.serve.shutdown()
    ray.shutdown()
