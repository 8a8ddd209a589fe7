"""Load, fork and exit, in real processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import machine

LIBRARIES = ["lib/libgraphlease.so", "lib/libgraphlease_testing.so", "lib/libgraphlease_ort.so"]
WAYS_TO_END = ["return", "exit", "return-under-a-thread", "exit-from-a-body"]
ALL_FINISHED = "20 of 20 runs finished"

ONLY_LOAD = """
import ctypes, os, sys
threads = os.listdir("/proc/self/task")
ctypes.CDLL(sys.argv[1])
assert os.listdir("/proc/self/task") == threads, "loading started a thread"
"""

HIDE_THE_GPU_AFTER_LOADING = """
import ctypes, os, sys
for path in sys.argv[1:]:
    ctypes.CDLL(path)
os.environ["CUDA_VISIBLE_DEVICES"] = ""
print(ctypes.CDLL("libcuda.so.1").cuInit(0))
"""


def run(*command, **environment):
    return subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=120
    )


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def program(request):
    return machine.built(f"bin/lifetimes_{request.param}_process")


@pytest.mark.parametrize("library", LIBRARIES)
def test_loading_opens_no_driver_and_starts_no_thread(library):
    # The loader's log shows an attempt even where there is no driver to find.
    result = run(sys.executable, "-c", ONLY_LOAD, machine.built(library), LD_DEBUG="files")
    assert result.returncode == 0, result.stderr[-2000:]
    assert "libgraphlease.so" in result.stderr
    assert "libcuda.so" not in result.stderr


@pytest.mark.gpu
def test_the_visible_devices_can_be_set_after_loading():
    no_device = "100"
    result = run(sys.executable, "-c", HIDE_THE_GPU_AFTER_LOADING, *map(machine.built, LIBRARIES))
    assert result.stdout.strip() == no_device, result.stderr


def test_first_use_without_a_gpu_says_what_to_check():
    result = run(machine.built("bin/lifetimes_gpu_process"), "return", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert result.stderr.startswith("UNAVAILABLE")
    assert "CUDA_VISIBLE_DEVICES" in result.stderr


def test_a_child_forked_before_first_use_works(program):
    result = run(program, "fork-then-use")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        f"child: OK, {ALL_FINISHED}",
        "the child's status is 0",
        f"parent: OK, {ALL_FINISHED}",
    ]


def test_a_child_forked_after_use_gets_an_error_and_exits_cleanly(program):
    result = run(program, "use-then-fork")
    assert (result.returncode, result.stderr) == (0, "")
    before, child, status, after = result.stdout.splitlines()
    assert child.startswith("child: FAILED_PRECONDITION: this process was forked")
    assert status == "the child's status is 0"
    assert before == after == f"parent: OK, {ALL_FINISHED}"


def test_every_process_drains_at_exit(program):
    # Processes that start on one GPU wait for each other, and hold up every other suite.
    default = 100 if "sim" in program.name else 8
    count = int(os.environ.get("GRAPHLEASE_PROCESSES", default))
    ways = [WAYS_TO_END[index % len(WAYS_TO_END)] for index in range(count)]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:
        for way, result in zip(ways, pool.map(lambda way: run(program, way), ways), strict=True):
            outcome = (result.returncode, result.stdout, result.stderr)
            assert outcome == (0, f"{ALL_FINISHED}\n", ""), way
