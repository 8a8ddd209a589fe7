"""Starts the cases that need a Ray cluster, each file in a network namespace of its own."""

import sys

import pytest

from tests.serve import isolation
from tests.support import minilm

pytest.importorskip("ray.serve")
pytestmark = pytest.mark.skipif(
    isolation.launcher() is None, reason="no network namespace can be made here"
)


def run_cases(name, **variables):
    command = [
        sys.executable,
        "-m",
        "pytest",
        f"tests/serve/{name}.py",
        "-vsx",
        "--tb=short",
        "--disable-warnings",
    ]
    status, output = isolation.run(command, timeout=500, **variables)
    print(output)
    assert status == 0, output[-4000:]


def test_start_routing_errors_and_drain():
    run_cases("cluster_cases")


@pytest.mark.gpu
def test_minilm_under_load_while_replicas_are_lost():
    """The cases deploy and ask through samples/serve/serve_model.py."""
    run_cases("gpu_cases", GRAPHLEASE_MINILM=str(minilm.model_path()))
