"""I/O binding, asynchronous runs and the caller's stream, on the GPU."""

import ctypes
import gc

import numpy as np
import onnxruntime as ort
import pytest

from tests.plugin import models
from tests.plugin.checks import assert_close, counters, expected, run_options
from tests.support import provider

pytestmark = pytest.mark.gpu

NVIDIA = 0x10DE
MODEL = models.perceptron()


def on_device(array):
    provider.register()
    return ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, NVIDIA)


def asynchronous():
    return run_options(disable_synchronize_execution_providers=1)


def bind(session, x_address, y_address, count):
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, (count, models.WIDTH), x_address)
    binding.bind_output("y", "cuda", 0, np.float32, (count, models.WIDTH), y_address)
    return binding


@pytest.fixture
def stream():
    provider.register()
    runtime = ctypes.CDLL("libcudart.so.13")
    handle = ctypes.c_void_p()
    assert runtime.cudaStreamCreate(ctypes.byref(handle)) == 0
    yield handle.value
    assert runtime.cudaStreamDestroy(handle) == 0


def test_new_addresses_need_no_new_recording():
    session = provider.session(MODEL, use_tf32=0)
    inputs = [models.rows(7, seed) for seed in range(10)]
    pairs = [(on_device(each["x"]), on_device(each["x"] * 0)) for each in inputs]
    for x, y in pairs:
        session.run_with_iobinding(bind(session, x.data_ptr(), y.data_ptr(), 7))
    for each, (_, y) in zip(inputs, pairs, strict=True):
        assert_close(y.numpy(), expected(MODEL, each))
    assert counters(session, "captures", "updates", "replays") == [1, 0, 8]


def test_addresses_may_lose_their_alignment():
    session = provider.session(MODEL, use_tf32=0)
    x = models.rows(8)["x"].ravel()
    source = on_device(x)
    size = 7 * models.WIDTH
    for offset in (0, 0, 0, 1, 2, 1, 0):
        target = on_device(np.zeros_like(x))
        addresses = [value.data_ptr() + 4 * offset for value in (source, target)]
        session.run_with_iobinding(bind(session, *addresses, 7))
        want = np.zeros_like(x)
        inputs = {"x": x[offset : offset + size].reshape(7, -1)}
        want[offset : offset + size] = expected(MODEL, inputs).ravel()
        assert_close(target.numpy(), want)


def test_an_input_rewritten_in_place_is_seen():
    session = provider.session(MODEL, use_tf32=0)
    x, y = on_device(models.rows(3)["x"]), on_device(models.rows(3)["x"])
    binding = bind(session, x.data_ptr(), y.data_ptr(), 3)
    for seed in range(6):
        x.update_inplace(models.rows(3, seed)["x"])
        session.run_with_iobinding(binding, asynchronous())
        assert_close(y.numpy(), expected(MODEL, models.rows(3, seed)))


@pytest.mark.parametrize("last", ["MatMul", "Transpose"])
def test_one_buffer_may_be_both_input_and_output(last):
    b = models.Builder()
    x = b.input("x", [models.WIDTH, models.WIDTH])
    operands = [b.weight(models.WIDTH, models.WIDTH)] if last == "MatMul" else []
    model = b.model(b.op(last, x, *operands, name="y"))
    session = provider.session(model, use_tf32=0)
    want = models.rows(models.WIDTH)["x"]
    state = on_device(want)
    binding = bind(session, state.data_ptr(), state.data_ptr(), models.WIDTH)
    for _ in range(5):
        session.run_with_iobinding(binding)
        want = expected(model, {"x": want})
    assert_close(state.numpy(), want)


def test_outputs_of_asynchronous_runs_outlive_their_session():
    session = provider.session(MODEL, use_tf32=0)
    outputs = []
    for seed in range(40):
        binding = session.io_binding()
        binding.bind_cpu_input("x", models.rows(512, seed)["x"])
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding, asynchronous())
        outputs += binding.get_outputs()
    del session, binding
    gc.collect()
    for seed, output in enumerate(outputs):
        assert_close(output.numpy(), expected(MODEL, models.rows(512, seed)))


def test_an_asynchronous_index_error_fails_the_next_wait_once():
    session = provider.session(models.encoder())
    inputs = models.tokens(2, 8)
    binding = session.io_binding()
    binding.bind_cpu_input("ids", inputs["ids"] + models.VOCABULARY)
    binding.bind_cpu_input("mask", inputs["mask"])
    binding.bind_output(session.get_outputs()[0].name, "cuda")
    session.run_with_iobinding(binding, asynchronous())
    with pytest.raises(Exception, match="index is out of range"):
        binding.synchronize_outputs()
    binding.synchronize_outputs()


def test_a_session_on_a_stream_survives_the_one_that_leased_it(stream):
    first = provider.session(MODEL, user_compute_stream=stream)
    second = provider.session(MODEL, user_compute_stream=hex(stream), use_tf32=0)
    first.run(None, models.rows(2))
    del first
    gc.collect()
    for seed in range(3):
        inputs = models.rows(2, seed)
        assert_close(second.run(None, inputs)[0], expected(MODEL, inputs))
    assert provider.report(second)["lease"] == "borrowed"


def test_another_sessions_lease_is_not_the_applications(stream):
    other = provider.session(MODEL, user_compute_stream=stream)
    with pytest.raises(Exception, match="the application has no lease"):
        provider.session(MODEL, user_compute_stream=stream, require_lease=1)
    assert provider.report(other)["lease"] == "borrowed"


def test_the_default_stream_replays_too():
    session = provider.session(MODEL, has_user_compute_stream=1, use_tf32=0)
    for seed in range(4):
        inputs = models.rows(2, seed)
        assert_close(session.run(None, inputs)[0], expected(MODEL, inputs))
    assert counters(session, "replays") == [2]


def test_the_per_thread_stream_is_refused():
    with pytest.raises(Exception, match="cudaStreamPerThread"):
        provider.session(MODEL, user_compute_stream=2)
