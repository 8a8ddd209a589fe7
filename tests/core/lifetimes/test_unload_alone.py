"""The plugin under real ONNX Runtime, 50 times over. It reads free device memory."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import machine

ROUNDS = 50
# Caches of Python, the loader and CUDA fill in these.
WARM_UP = 10
HOST_BYTES_PER_ROUND = 16
# ONNX Runtime's queue of telemetry and malloc's caches would both count as growth.
QUIET = {"ORT_DISABLE_TELEMETRY": "1", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


@pytest.mark.parametrize("registration", ["x.plan_only", pytest.param("x", marks=pytest.mark.gpu)])
def test_loading_using_and_unloading_leaves_the_process_level(registration):
    result = subprocess.run(
        [sys.executable, "-m", "tests.core.lifetimes.unload", registration, str(ROUNDS)],
        cwd=machine.ROOT,
        env={**os.environ, **QUIET},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    rounds = [json.loads(line) for line in result.stdout.splitlines()]
    first, last = rounds[WARM_UP - 1], rounds[-1]
    print(f"after round {WARM_UP}: {first}\nafter round {ROUNDS}: {last}")
    assert [held["mapped"] for held in rounds] == [False] * ROUNDS
    for resource in ("threads", "files", "device_bytes"):
        assert last[resource] <= first[resource], resource
    assert last["host_bytes"] - first["host_bytes"] < (ROUNDS - WARM_UP) * HOST_BYTES_PER_ROUND
