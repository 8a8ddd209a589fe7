"""ONNX Runtime's own options that bear on a provider."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from graphlease import _session
from tests.plugin import models
from tests.plugin.checks import assert_close, counters, expected, on_device
from tests.support import provider

X = models.rows(3)
WEIGHT = models.rows(models.WIDTH, seed=7)["x"]


def layer(weight=None):
    """Its constants are named constant_0 to constant_2."""
    b = models.Builder()
    own, bias = b.weight(models.WIDTH, models.WIDTH), b.weight(models.WIDTH)
    product = b.op(
        "MatMul", b.input("x", ["rows", models.WIDTH]), own if weight is None else weight
    )
    return b.model(b.op("Softmax", b.op("Reshape", b.op("Add", product, bias), models.ints(-1, 8))))


def open_with(settings, plan_only=False, **options):
    (device, *_) = provider.devices(plan_only)
    return _session.open_on(device, layer(), {"use_tf32": 0, **options}, False, settings)


def supplying(**values):
    settings = ort.SessionOptions()
    for name, value in values.items():
        settings.add_initializer(name, value)
    return settings


def lent(value):
    """ONNX Runtime takes only a value that does not own its memory."""
    binding = provider.session(layer()).io_binding()
    name = onnx.load_from_string(layer()).graph.output[0].name
    binding.bind_output(name, "cuda", 0, np.float32, value.shape(), value.data_ptr())
    (view,) = binding.get_outputs()
    view.owners = value, binding
    return view


def test_a_supplied_initializer_decides_the_plan():
    shape = ort.OrtValue.ortvalue_from_numpy(models.ints(-1, 32))
    session = open_with(supplying(constant_2=shape), plan_only=True, prepare_shapes="3x64")
    assert "[6,32]" in provider.report(session)["subgraphs"][0]["plan"]["text"].replace(" ", "")


def test_a_supplied_initializer_of_another_shape_is_refused_by_name():
    short = ort.OrtValue.ortvalue_from_numpy(WEIGHT[:2])
    with pytest.raises(Exception, match=r"'constant_0' is .*2, ?64.* and the model's is .*64, ?64"):
        open_with(supplying(constant_0=short), plan_only=True)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"prepare_shapes": "3x64"}])
@pytest.mark.parametrize("place", [ort.OrtValue.ortvalue_from_numpy, lambda a: lent(on_device(a))])
def test_a_supplied_initializer_replaces_the_models(place, options):
    value = place(WEIGHT)
    session = open_with(supplying(constant_0=value), **options)
    for _ in range(3):
        assert_close(session.run(None, X)[0], expected(layer(WEIGHT), X))
    assert counters(session, "replays")[0] > 0


@pytest.mark.gpu
def test_sessions_read_an_initializer_on_the_device_where_it_lies():
    value = on_device(WEIGHT)
    view = lent(value)
    sessions = [open_with(supplying(constant_0=view)) for _ in range(2)]
    for factor in range(1, 5):
        value.update_inplace(factor * WEIGHT)
        for session in sessions:
            assert_close(session.run(None, X)[0], expected(layer(factor * WEIGHT), X))


@pytest.mark.gpu
def test_an_external_initializer_is_used():
    model = onnx.load_from_string(layer())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "absent")
    model.graph.initializer[0].ClearField("raw_data")
    settings, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(WEIGHT)
    settings.add_external_initializers(["constant_0"], [value])
    device = provider.devices()[0]
    session = _session.open_on(device, model.SerializeToString(), {"use_tf32": 0}, False, settings)
    assert_close(session.run(None, X)[0], expected(layer(WEIGHT), X))


def test_compiling_a_model_is_refused_with_the_reason(tmp_path):
    settings = ort.SessionOptions()
    settings.add_provider_for_devices(provider.devices(plan_only=True), {})
    with pytest.raises(Exception, match=r"cannot write a compiled model.*prepare_shapes"):
        ort.ModelCompiler(settings, layer()).compile_to_file(str(tmp_path / "compiled.onnx"))
    assert list(tmp_path.iterdir()) == []


def test_saving_the_optimized_model_is_refused_with_the_reason(tmp_path):
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    with pytest.raises(ValueError, match="optimized_model_filepath cannot be used"):
        open_with(settings, plan_only=True)


def test_a_shrink_gives_back_the_idle_blocks_of_a_session():
    session = open_with(ort.SessionOptions(), plan_only=True)
    session.io_binding().bind_cpu_input("x", np.zeros((4096, models.WIDTH), np.float32))
    assert counters(session, "device_bytes")[0] >= 2**20
    shrink = ort.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0")
    with pytest.raises(Exception, match="plan-only"):
        session.run(None, X, shrink)
    assert counters(session, "device_bytes")[0] < 2**20
