import os
import re
import subprocess
import sys

import numpy as np
import pytest

from samples.embeddings import embeddings
from tests.support import machine, minilm, provider
from tests.tools import demo

QUICKSTARTS = ["bin/quickstart", "bin/quickstart_static_runtime"]
# What each must print.
SESSION_SAMPLES = {
    "buckets": r"64 batch sizes right: 3 graphs, 58 replays.*size 65 .* fits none",
    "decode": r"8 different texts, all right: 6 replays of 1 launch each",
    "engine": r"10 steps right: 8 replays",
    "pipeline": r"12 batches right: 1 graph, 11 replays",
    "validation": r"1 instead of 2.*stale.*parameter 1 of kernel 'Store.*As an argument: 2",
}


def run_without_gpu(command, stdin=""):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        command, input=stdin, env=environment, cwd=machine.ROOT, capture_output=True, text=True
    )


def embeddings_command():
    return embeddings.command(machine.build_dir(), minilm.directory())


@pytest.mark.gpu
@pytest.mark.parametrize("program", QUICKSTARTS)
def test_quickstart_replays_right_results(program):
    output = machine.run_on_gpu([machine.built(program)])
    assert "5 right results: 1 eager, 1 recorded, 3 replayed" in output


@pytest.mark.gpu
@pytest.mark.parametrize("sample", SESSION_SAMPLES)
def test_session_sample_checks_itself_and_replays(sample):
    output = machine.run_on_gpu([machine.built(f"bin/{sample}")])
    assert re.search(SESSION_SAMPLES[sample], output, re.DOTALL)


@pytest.mark.parametrize("program", [*QUICKSTARTS, *(f"bin/{name}" for name in SESSION_SAMPLES)])
def test_sample_fails_plainly_without_a_gpu(program):
    result = run_without_gpu([machine.built(program)])
    assert result.returncode == 1
    assert "CUDA" in result.stderr


def test_the_quickstarts_differ_in_their_cuda_runtime():
    # Only a copy of the runtime names the driver's library.
    holds_runtime = [b"libcuda.so" in machine.built(name).read_bytes() for name in QUICKSTARTS]
    assert holds_runtime == [False, True]


@pytest.mark.gpu
def test_embeddings_prints_the_similarities_that_the_cpu_gives():
    tokens = embeddings.token_lines(minilm.directory(), demo.SENTENCES)
    output = machine.run_on_gpu(embeddings_command(), tokens)

    printed = [row.split() for row in re.findall(r"^ *\d+ \|(.*)$", output, re.MULTILINE)]
    cpu = minilm.embed(provider.cpu_session(minilm.model_path()), minilm.tokenize(demo.SENTENCES))
    np.testing.assert_allclose(np.array(printed, float), cpu @ cpu.T, atol=0.002)
    assert "destroyed the stream: 0 violations" in output


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("", "no token ids"),
        ("101 cat 102\n", "not a line of token ids: '101 cat 102'"),
        ("101 102\n\n", "not a line of token ids: ''"),
        ("101 102\n", "CUDA"),
    ],
)
def test_embeddings_says_what_is_wrong(tokens, message):
    result = run_without_gpu(embeddings_command(), tokens)
    assert result.returncode == 1
    assert message in result.stderr


def test_embeddings_finds_the_plugin_by_a_relative_path():
    program, runtime, plugin, model = embeddings_command()
    relative = os.path.relpath(plugin, machine.ROOT)
    result = run_without_gpu([program, runtime, relative, model], "101 102\n")
    # It fails only later, when it makes its stream.
    assert "CUDA" in result.stderr and "Failed to load" not in result.stderr


def test_demo_without_a_gpu_shows_the_plan_and_a_caught_teardown():
    result = run_without_gpu([sys.executable, "-m", "tests.tools.demo"])
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("There is no GPU here")
    plan, teardown = result.stdout.split("SIMULATED")
    assert re.search(r"\d+ ONNX nodes became \d+ steps", plan)
    assert "encoder" in teardown
    assert re.search(r"[0-4] of 5 runs have finished. The program destroys", teardown)
    assert "5 of 5 runs have finished, and 1 violation" in teardown
    assert "FAILED_PRECONDITION" in teardown
