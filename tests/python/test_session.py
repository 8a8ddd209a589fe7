"""`graphlease.session` and `graphlease.stats`."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import graphlease
from graphlease import _provider
from tests.plugin import models
from tests.plugin.checks import REDUCED_PRECISION_ERROR, assert_close, expected, run_options
from tests.python.helpers import python
from tests.support import machine, provider


@pytest.fixture
def any_device(monkeypatch):
    """Without a GPU, the plan-only device opens sessions in its place."""
    if machine.gpu_name() is None:
        monkeypatch.setattr(_provider, "gpu", lambda _: provider.devices(plan_only=True)[0])


def test_without_a_gpu_there_is_an_error_and_no_cpu_session(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(models.counter())
    code = f"import graphlease; graphlease.session({str(path)!r}, allow_cpu_nodes=True)"
    outcome = python("-c", code, CUDA_VISIBLE_DEVICES="")
    assert "RuntimeError: there is no GPU to run on" in outcome.err
    assert "libcuda.so.1 was not found" in outcome.err or "CUDA_VISIBLE_DEVICES" in outcome.err


@pytest.mark.usefixtures("any_device")
class TestOpening:
    def test_it_is_an_ordinary_session_with_the_options_given(self, tmp_path):
        (path := tmp_path / "mö del.onnx").write_bytes(models.perceptron())
        for model in (path, str(path), path.read_bytes()):
            session = graphlease.session(model, precision="fp16", use_tf32=False, validate=None)
            assert type(session) is ort.InferenceSession
            assert session.get_providers()[0] == graphlease.get_ep_name()
            options = provider.report(session)["options"]
            assert (options["precision"], options["use_tf32"]) == ("fp16", "0")

    def test_a_bad_option_is_an_error_and_no_cpu_session(self):
        with pytest.raises(Exception, match="presicion"):
            graphlease.session(models.counter(), allow_cpu_nodes=True, presicion="fp16")
        with pytest.raises(ValueError, match="device_id"):
            graphlease.session(models.counter(), device_id="cuda")

    def test_a_cpu_node_is_named_unless_it_is_allowed(self):
        model = models.cpu_node_in_the_middle()
        with pytest.raises(RuntimeError, match=r"Binarizer node 'middle': \w.*\n.*allow_cpu_nodes"):
            graphlease.session(model)
        session = graphlease.session(model, allow_cpu_nodes=True)
        assert len(provider.report(session)["subgraphs"]) == 2

    def test_a_model_that_needs_its_session_options_gets_the_same_advice(self, tmp_path):
        proto = onnx.load_from_string(models.cpu_node_in_the_middle())
        onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True)
        settings = ort.SessionOptions()
        key = "session.model_external_initializers_file_folder_path"
        settings.add_session_config_entry(key, str(tmp_path))
        with pytest.raises(RuntimeError, match=r"1 Binarizer node.*\nPass allow_cpu_nodes"):
            graphlease.session((tmp_path / "m.onnx").read_bytes(), settings)

    def test_a_model_wholly_on_the_cpu_gets_a_warning(self):
        b = models.Builder()
        with pytest.warns(RuntimeWarning, match="no node"):
            graphlease.session(b.model(models.on_cpu(b, b.input("x", [2]))), allow_cpu_nodes=True)

    def test_session_options_serve_again_only_for_the_same_purpose(self):
        settings = ort.SessionOptions()
        settings.logid = "mine"
        for model in (models.counter(), models.perceptron()):
            session = graphlease.session(model, settings, precision="fp16")
            assert session.get_session_options().logid == "mine"
            assert provider.report(session)["options"]["precision"] == "fp16"
        with pytest.raises(ValueError, match="make new ones"):
            graphlease.session(models.counter(), settings)

    def test_a_stream_is_given_once(self):
        with pytest.raises(TypeError, match="not both"):
            graphlease.session(models.counter(), stream=0, user_compute_stream="0")

    def test_a_new_session_has_counted_nothing(self):
        stats = graphlease.stats(graphlease.session(models.counter()))
        assert (stats.captures, stats.replays, stats.eager_runs) == (0, 0, 0)
        assert set(stats.eager_reasons.values()) == {0}


def test_a_cpu_session_has_no_stats():
    with pytest.raises(ValueError, match="not on graphlease"):
        graphlease.stats(provider.cpu_session(models.counter()))


@pytest.mark.gpu
def test_runs_are_counted_and_eager_ones_have_reasons():
    model = models.perceptron()
    session = graphlease.session(model)
    for seed in range(5):
        inputs = models.rows(3, seed)
        assert_close(session.run(None, inputs)[0], expected(model, inputs), REDUCED_PRECISION_ERROR)
    for _ in range(2):
        session.run(None, models.rows(3), run_options(gpu_graph_id=-1))
    stats = graphlease.stats(session)
    assert (stats.captures, stats.replays, stats.eager_runs) == (1, 3, 3)
    reasons = {reason: count for reason, count in stats.eager_reasons.items() if count}
    assert reasons == {"warming_up": 1, "requested": 2}


@pytest.mark.gpu
def test_a_failed_run_does_not_move_the_session_to_the_cpu():
    session = graphlease.session(models.encoder())
    inputs = models.tokens(1, 4)
    with pytest.raises(Exception, match="index is out of range"):
        session.run(None, inputs | {"ids": np.full((1, 4), models.VOCABULARY)})
    assert session.get_providers()[0] == graphlease.get_ep_name()


@pytest.mark.gpu
def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match="no device 99"):
        graphlease.session(models.counter(), device_id=99)
