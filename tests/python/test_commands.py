"""`graphlease check`, `bench` and `doctor`."""

import ctypes
import math
import re
import shlex

import numpy as np
import onnx.parser
import pytest

from graphlease import _driver, _libraries
from graphlease._cli.check import error_of
from graphlease._cli.values import answers
from tests.plugin import models
from tests.python import helpers
from tests.support import provider

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1.0, -3.0], [2.0, -4.0], 0.25),
        ([0.5], [0.0], 0.5),
        ([], [], 0),
        ([NAN, INF, 1.0], [NAN, INF, 2.0], 0.5),
        ([NAN], [1.0], INF),
        ([1.0], [NAN], INF),
        ([-INF], [INF], INF),
        ([1000], [1001], INF),
        ([[1.0]], [1.0], INF),
        (["a"], ["a"], 0),
    ],
)
def test_the_measure_of_error(actual, expected, error):
    assert error_of(np.array(actual), np.array(expected)) == error
    assert error_of([np.array(actual)], [np.array(expected)]) == error


@pytest.mark.parametrize("command", ["check", "bench"])
def test_without_a_gpu_there_is_one_line(cli, command):
    path = cli.save(models.counter())
    outcome = helpers.python("-m", "graphlease", command, path, CUDA_VISIBLE_DEVICES="")
    assert (outcome.status, outcome.out) == (2, "")
    assert "no GPU to run on" in outcome.err.splitlines()[-1]
    assert "Traceback" not in outcome.err


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("command", "sign"),
    [
        ("graphlease check model.onnx --option precision=fp16", "within the tolerance of 0.01"),
        ("graphlease check model.onnx --inputs inputs.npz --option use_tf32=0", "of 0.0001"),
        ("graphlease bench model.onnx --shape input_ids=1x128", "on the GPU"),
        ("graphlease bench model.onnx --shape input_ids=1x8..256", "over 50 shapes"),
        (
            "graphlease bench model.onnx --shape batch_size=1..8,sequence_length=16..512:16 "
            "--distinct 20",
            "over 20 shapes",
        ),
        ("graphlease doctor", "graphlease is ready"),
    ],
)
def test_the_commands_of_the_docs(cli, monkeypatch, command, sign):
    monkeypatch.chdir(cli.save(helpers.bert_like()).parent)
    np.savez("inputs.npz", input_ids=[[101, 7592, 102]])
    output = cli.output(*shlex.split(command)[1:])
    assert sign in output and "Not every run replayed" not in output


@pytest.mark.gpu
def test_check_fails_beyond_the_tolerance(cli):
    outcome = cli.run("check", models.encoder(), "--option=precision=fp16", "--tolerance=1e-6")
    assert outcome.status == 1 and "DIFFERS" in outcome.out


@pytest.mark.gpu
@pytest.mark.parametrize("command", ["check", "bench"])
def test_cpu_nodes_are_mentioned_and_a_model_of_no_others_is_refused(cli, command):
    assert "The CPU runs 1 node" in cli.output(command, models.cpu_node_in_the_middle())
    b = models.Builder()
    assert "no node" in cli.error(command, b.model(models.on_cpu(b, b.input("x", [2]))))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [0, 3])
def test_empty_tensors_and_types_that_numpy_lacks(cli, rows):
    model = onnx.parser.parse_model(
        """
        <ir_version: 8, opset_import: ["" : 17]>
        grow (bfloat16[rows, 4] past, bfloat16[1, 4] new) => (bfloat16[total, 4] present) {
            present = Concat<axis = 0>(past, new)
        }
        """
    ).SerializeToString()
    output = cli.output("bench", model, "--runs=3", "--shape", f"rows={rows}")
    assert "on the GPU" in output and "on the host" in output and "Not every" not in output
    assert "within the tolerance" in cli.output("check", model, "--shape", f"rows={rows}")


def test_bfloat16_answers_are_read_as_numbers():
    model = onnx.parser.parse_model(
        """
        <ir_version: 8, opset_import: ["" : 17]>
        round (float[1, 2] x) => (bfloat16[1, 2] y, float[1, 2] z) {
            y = Cast<to = 16>(x)
            z = Neg(x)
        }
        """
    )
    feeds = {"x": np.array([[-1.5, 1.001]], np.float32)}
    y, z = answers(provider.cpu_session(model.SerializeToString()), feeds)
    assert y.tolist() == [[-1.5, 1.0]] and np.array_equal(z, -feeds["x"])


@pytest.mark.gpu
def test_bench_says_when_runs_did_not_replay(cli):
    output = cli.output("bench", models.counter(), "--runs=3", "--option=enable_cuda_graph=0")
    assert re.search(r"Not every run replayed. Eager runs: requested \d+", output)


class FakeDriver:
    def __init__(self, version=13000, capability=(9, 0), start_error=0, features=1):
        self._version = version
        self._attributes = {75: capability[0], 76: capability[1], 102: features, 115: features}
        self.cuInit = lambda flags: start_error

    def __getattr__(self, function):
        def call(answer, *arguments):
            if function == "cuGetErrorName":
                arguments[0]._obj.value = b"CUDA_ERROR_NO_DEVICE"
            elif function == "cuDeviceGetName":
                answer.value = b"Some GPU"
            elif function == "cuDeviceGetAttribute":
                answer._obj.value = self._attributes[arguments[0]]
            else:
                answer._obj.value = self._version if function == "cuDriverGetVersion" else 1
            return 0

        return call


@pytest.mark.parametrize(
    ("driver", "line"),
    [
        (None, r"driver +libcuda.so.1 was not found: install NVIDIA's driver"),
        (FakeDriver(version=12080), r"driver +the driver runs only CUDA 12.8: .*580"),
        (FakeDriver(start_error=100), r"GPU +cuInit gave CUDA_ERROR_NO_DEVICE: check `nvidia-smi`"),
        (FakeDriver(capability=(7, 5)), r"GPU +CUDA sees Some GPU \(compute capability 7.5\).*8.0"),
    ],
)
def test_doctor_says_what_is_wrong_with_the_driver_or_gpu(cli, monkeypatch, driver, line):
    def load(name, *arguments, real=ctypes.CDLL, **more):
        if name == "libcuda.so.1":
            return driver or real("libabsent.so")
        return real(name, *arguments, **more)

    monkeypatch.setattr(_driver.ctypes, "CDLL", load)
    outcome = cli.run("doctor")
    assert outcome.status == 1 and re.search(f"PROBLEM +{line}", outcome.out)
    assert re.search(r"ok +CUDA runtime +/.*libcudart", outcome.out)


def test_doctor_says_what_a_fractional_gpu_lacks(cli, monkeypatch):
    def load(name, *arguments, real=ctypes.CDLL):
        return real(name, *arguments) if name != "libcuda.so.1" else FakeDriver(features=0)

    monkeypatch.setattr(_driver.ctypes, "CDLL", load)
    line = r"ok +GPU +Some GPU .*no memory pools and no virtual memory management"
    assert re.search(line, cli.run("doctor").out)


def test_doctor_tells_required_libraries_from_optional_ones(cli, monkeypatch):
    def load(library):
        raise OSError(library.remedy)

    monkeypatch.setattr(_libraries, "load", load)
    outcome = cli.run("doctor")
    assert outcome.status == 1
    assert re.search(r"PROBLEM +cuBLAS +run `pip install 'nvidia-cublas", outcome.out)
    assert re.search(r"absent +cuDNN +run `pip install 'nvidia-cudnn-cu13", outcome.out)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("raise ImportError('not here')", "`pip install onnxruntime`"),
        ("__version__ = '1.9.0'", "is 1.9.0, and graphlease needs 1.28 or later"),
    ],
)
def test_a_missing_or_old_onnx_runtime_comes_with_its_remedy(cli, tmp_path, content, advice):
    (tmp_path / "onnxruntime.py").write_text(content)
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import graphlease.__main__ as m"
    for words, status in [(["doctor"], 1), (["explain", cli.save(models.counter())], 2)]:
        outcome = helpers.python("-c", f"{start}; sys.exit(m.main())", *words)
        assert outcome.status == status and advice in outcome.out + outcome.err
        assert "Traceback" not in outcome.err
