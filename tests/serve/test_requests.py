"""Checking and joining requests, and the deployment's options. No cluster is started."""

import importlib
import json
import sys
import types

import numpy as np
import onnx.parser
import pytest

from tests.plugin import models
from tests.support import provider

ray = pytest.importorskip("ray")
serve = pytest.importorskip("graphlease.serve")
_requests = importlib.import_module("graphlease.serve._requests")
_application = importlib.import_module("graphlease.serve._application")


def session_of(text):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + text)
    return provider.cpu_session(model.SerializeToString())


SIGNATURE = _requests.Signature(
    session_of("(uint8[n, 2] a, float16[n] b) => (uint8[n, 2] y) { y = Identity(a) }")
)
GOOD = {"a": [[1, 2]], "b": [0.1]}


def test_inputs_take_their_declared_types():
    tensors = SIGNATURE.from_json(b'{"inputs": {"a": [[255.0, true]], "b": [NaN]}}', 4)
    assert tensors["a"].dtype == np.uint8 and tensors["a"].tolist() == [[255, 1]]
    assert tensors["b"].dtype == np.float16 and np.isnan(tensors["b"]).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100000, "not valid JSON"),
        ([], 'must be {"inputs"'),
        (GOOD, 'must be {"inputs"'),
        ({"inputs": [1]}, "by name: a, b"),
        ({"inputs": {"a": [[1, 2]]}}, "'b' is missing"),
        ({"inputs": GOOD | {"c": 1}}, "no input 'c'; it has a, b"),
        *(
            ({"inputs": GOOD | {"a": a}}, "must be numbers")
            for a in ([[1, 2], [3]], [["1", "2"]], [[None, 1]], {"x": 1}, [[10**30, 1]])
        ),
        *(({"inputs": GOOD | {"a": [[a, 1]]}}, "cannot hold") for a in (256, -1, 0.5)),
        ({"inputs": GOOD | {"b": [1e6]}}, "float16, which cannot hold"),
        ({"inputs": GOOD | {"a": [[1, 2, 3]]}}, "has shape ['n', 2], not [1, 3]"),
        ({"inputs": GOOD | {"b": [0] * 50}}, "limit of 100 bytes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_says_why(body, message):
    with pytest.raises(serve.BadRequest) as refusal:
        SIGNATURE.from_json(body if isinstance(body, bytes) else json.dumps(body).encode(), 100)
    assert message in str(refusal.value)


def test_only_requests_of_one_shape_are_joined_and_up_to_the_most_rows():
    shapes = [(1, 2), (2, 3), (2, 2), (9, 2), (0, 2), (2, 2), (1, 3)]
    random = np.random.default_rng(0)
    requests = [{"x": random.standard_normal(shape)} for shape in shapes]
    runs = []

    def run(inputs):
        runs.append(inputs["x"].shape)
        return {"y": inputs["x"].sum(axis=1)}

    results = _requests.run_batch(run, requests, most_rows=4)
    assert sorted(runs) == [(0, 2), (2, 2), (3, 2), (3, 3), (9, 2)]
    for request, result in zip(requests, results, strict=True):
        assert np.array_equal(result["y"], request["x"].sum(axis=1))


def test_requests_run_alone_if_an_output_has_other_rows():
    requests = [{"x": np.full((1, 3), number)} for number in range(2)]
    results = _requests.run_batch(lambda inputs: {"y": inputs["x"].ravel()}, requests, 4)
    assert [result["y"].tolist() for result in results] == [[0] * 3, [1] * 3]


@pytest.mark.parametrize(
    "text",
    [
        "(float[2] x) => (float[2] y) { y = Neg(x) }",
        "(float[n] x, float s) => (float[n] y) { y = Add(x, s) }",
        "(float[n] x) => (float[1] y) { y = ReduceSum(x) }",
    ],
)
def test_batching_needs_a_free_first_axis(text):
    with pytest.raises(ValueError, match="leave max_batch_size at 1"):
        _requests.Signature(session_of(text)).require_batch_axis()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicas": 0}, "greater than 0"),
        ({"replicas": 1, "gpus_per_replica": 2}, "less than or equal to 1"),
        ({"replicas": 1, "max_request_bytes": "much"}, "max_request_bytes"),
        ({"replicas": 1, "device_id": 1}, "its own GPU"),
        ({"replicas": 1, "deployment": {"num_replicas": 2}}, "not both"),
        ({}, "pass `replicas`"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(arguments, message):
    with pytest.raises(ValueError, match=message):
        serve.application(b"", **arguments)


def test_the_builder_takes_the_strings_of_a_command_line():
    command = "serve run graphlease.serve:build model=/models/model.onnx replicas=8 precision=fp16"
    built = serve.build(dict(word.split("=") for word in command.split()[3:]))._bound_deployment
    assert built.num_replicas == 8 and built.ray_actor_options["num_gpus"] == 1
    options = {"precision": "fp16", "allow_cpu_nodes": False}
    assert built.init_args[0].args == ("/models/model.onnx", options)


def test_a_cluster_that_run_starts_takes_the_loopback_address(monkeypatch):
    services = importlib.import_module("ray._private.services")
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "a routed one")
    monkeypatch.setattr(_application.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    addresses = []
    monkeypatch.setattr(ray, "init", lambda **_: addresses.append(ray.util.get_node_ip_address()))
    _application._start_local_cluster()
    assert addresses in (["127.0.0.1"], ["::1"])


@pytest.mark.gpu
def test_the_model_for_triton_answers_each_request(tmp_path, monkeypatch):
    """Against a stand-in for the module that Triton gives its Python models."""
    triton = types.SimpleNamespace(
        Tensor=lambda name, array: types.SimpleNamespace(name=lambda: name, as_numpy=lambda: array),
        InferenceResponse=lambda tensors=None, error=None: tensors or error,
        TritonError=str,
    )
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", triton)
    (tmp_path / "1").mkdir()
    (tmp_path / "1/model.onnx").write_bytes(models.counter())
    model = importlib.import_module("samples.serve.triton_model").TritonPythonModel()
    model.initialize(
        {"model_repository": str(tmp_path), "model_version": "1", "model_instance_device_id": "0"}
    )
    x = models.rows(2)["x"]
    requests = [
        types.SimpleNamespace(inputs=lambda each=each: [triton.Tensor("x", each)])
        for each in (x[:, :3], x)
    ]
    error, (y,) = model.execute(requests)
    assert "invalid dimensions" in error and np.array_equal(y.as_numpy(), x + 1)
