"""I/O binding, asynchronous runs and the caller's stream, on the GPU."""

import gc

import numpy as np
import pytest

from tests.plugin import cuda, models
from tests.plugin.checks import (
    assert_close,
    asynchronous,
    bind,
    counters,
    expected,
    on_device,
    run_options,
)
from tests.support import provider

pytestmark = pytest.mark.gpu

MODEL = models.perceptron()


@pytest.fixture
def stream():
    with cuda.stream() as handle:
        yield handle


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


def test_each_graph_id_keeps_its_own_addresses():
    session = provider.session(MODEL, use_tf32=0)
    pairs = {n: [on_device(models.rows(3, n)["x"]) for _ in "xy"] for n in (1, 2)}
    for graph_id in (1, 2) * 4:
        x, y = pairs[graph_id]
        binding = bind(session, x.data_ptr(), y.data_ptr(), 3)
        session.run_with_iobinding(binding, run_options(gpu_graph_id=graph_id))
        assert_close(y.numpy(), expected(MODEL, models.rows(3, graph_id)))
    assert counters(session, "captures", "replays", "patches") == [2, 4, 0]


def test_pinned_input_bound_once_is_read_at_every_run():
    session = provider.session(models.counter())
    y = on_device(models.rows(2)["x"])
    with cuda.pinned_floats(2, models.WIDTH) as x:
        binding = bind(session, x.ctypes.data, y.data_ptr(), 2)
        for step in range(100):
            x[:] = step
            session.run_with_iobinding(binding)
            assert (y.numpy() == step + 1).all()


def test_small_and_large_outputs_reach_their_arrays():
    """Up to 128 KiB, they go through pinned memory."""
    session = provider.session(models.counter())
    most = (128 << 10) // (4 * models.WIDTH)
    for seed, count in enumerate([1, most, most + 1, 3, 5 * most, most, 1, 1]):
        inputs = models.rows(count, seed)
        np.testing.assert_array_equal(session.run(None, inputs)[0], inputs["x"] + 1)


def test_work_in_place_happens_once_a_run_and_stays_inside_its_tensor():
    session = provider.session(models.counter(), max_cached_graphs=2, prepare_shapes="rows=3")
    want = np.zeros((10, models.WIDTH), np.float32)
    state = on_device(want)
    address = state.data_ptr() + want[0].nbytes
    for step, count in enumerate([count for count in range(1, 9) for _ in range(4)] * 2):
        options = run_options(gpu_graph_id=-1 if step % 7 == 0 else 0)
        session.run_with_iobinding(bind(session, address, address, count), options)
        want[1 : 1 + count] += 1
    assert (state.numpy() == want).all()
    assert min(counters(session, "replays", "evictions")) > 0


def test_one_sessions_asynchronous_output_may_feed_another():
    first, second = (provider.session(MODEL, use_tf32=0) for _ in range(2))
    inputs = models.rows(50_000)
    x, y, z = (on_device(inputs["x"]) for _ in range(3))
    want = expected(MODEL, {"x": expected(MODEL, inputs)})
    for _ in range(4):
        y.update_inplace(inputs["x"] * 0)
        for _ in range(20):
            first.run_with_iobinding(
                bind(first, x.data_ptr(), z.data_ptr(), 50_000), asynchronous()
            )
        first.run_with_iobinding(bind(first, x.data_ptr(), y.data_ptr(), 50_000), asynchronous())
        second.run_with_iobinding(bind(second, y.data_ptr(), z.data_ptr(), 50_000))
        assert_close(z.numpy(), want)
