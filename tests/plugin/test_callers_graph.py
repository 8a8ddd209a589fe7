"""Runs that the application captures into a graph of its own, on the GPU."""

import gc

import numpy as np
import pytest

from tests.plugin import cuda, models, process
from tests.plugin.checks import assert_close, asynchronous, bind, bind_all, expected, on_device
from tests.support import provider

pytestmark = pytest.mark.gpu

MODEL = models.perceptron()


@pytest.fixture
def stream():
    with cuda.stream() as handle:
        yield handle


def test_a_run_may_be_part_of_the_callers_own_graph(stream):
    session = provider.session(MODEL, user_compute_stream=stream, use_tf32=0)
    x, y = (on_device(models.rows(3)["x"]) for _ in "xy")
    binding = bind(session, x.data_ptr(), y.data_ptr(), 3)
    session.run_with_iobinding(binding)
    with cuda.graph_of(stream, lambda: session.run_with_iobinding(binding, asynchronous())) as run:
        for seed in range(1, 4):
            x.update_inplace(models.rows(3, seed)["x"])
            run()
            assert_close(y.numpy(), expected(MODEL, models.rows(3, seed)))


@pytest.mark.parametrize("warm_runs", [0, 3])
def test_the_graph_outlives_the_sessions_that_it_captured(stream, warm_runs):
    cases = [
        (models.encoder(), lambda seed: models.tokens(4, 300, seed)),
        (models.convolutions(), models.images),
    ]
    tensors = [
        ({name: on_device(x) for name, x in feed(0).items()}, on_device(expected(model, feed(0))))
        for model, feed in cases
    ]
    sessions = [provider.session(each, user_compute_stream=stream, use_tf32=0) for each, _ in cases]
    runs = [(each, bind_all(each, *pair)) for each, pair in zip(sessions, tensors, strict=True)]

    def run_both():
        for session, binding in runs:
            session.run_with_iobinding(binding, asynchronous())

    for _ in range(warm_runs):
        run_both()
    with cuda.graph_of(stream, run_both) as run:
        runs.clear()
        sessions.clear()
        gc.collect()
        # These would get the memory and the index flags of the ended sessions.
        litter = [on_device(np.full(2**size, np.nan, np.float32)) for size in range(6, 20)]
        others = [provider.session(models.encoder()) for _ in cases]
        for seed in range(1, 4):
            for (_, feed), (inputs, _) in zip(cases, tensors, strict=True):
                for name, x in feed(seed).items():
                    inputs[name].update_inplace(x)
            run()
            for (model, feed), (_, output) in zip(cases, tensors, strict=True):
                assert_close(output.numpy(), expected(model, feed(seed)))
        for other in others:
            other.run(None, models.tokens(1, 4))
        tensors[0][0]["ids"].update_inplace(models.tokens(4, 300)["ids"] + models.VOCABULARY)
        run()
        for other in others:
            other.run(None, models.tokens(1, 4))
        assert all(np.isnan(each.numpy()).all() for each in litter)


def test_the_graph_outlives_its_plan_and_the_tensors_between_its_runs(stream):
    session = provider.session(MODEL, user_compute_stream=stream, use_tf32=0, max_cached_graphs=1)
    inputs = models.rows(3)
    x, z = (on_device(inputs["x"]) for _ in "xz")

    def run_twice():
        y = on_device(inputs["x"])
        for source, target in ((x, y), (y, z)):
            binding = bind(session, source.data_ptr(), target.data_ptr(), 3)
            session.run_with_iobinding(binding, asynchronous())

    with cuda.graph_of(stream, run_twice) as run:
        for count in range(4, 200):
            session.run(None, models.rows(count))
        later = [on_device(inputs["x"]) for _ in range(8)]
        run()
        assert_close(z.numpy(), expected(MODEL, {"x": expected(MODEL, inputs)}))
        assert all((each.numpy() == inputs["x"]).all() for each in later)


def test_a_run_that_needs_the_host_is_refused_and_leaves_the_capture_whole(stream):
    session = provider.session(MODEL, user_compute_stream=stream)
    reshaping = provider.session(models.reshaped_by_input(), user_compute_stream=stream)
    x, y = (on_device(models.rows(2)["x"]) for _ in "xy")
    binding = bind_all(reshaping, {"x": x, "shape": on_device(models.ints(2, -1))}, y)

    def record():
        with pytest.raises(Exception, match="is capturing the stream"):
            session.run(None, models.rows(2))
        with pytest.raises(Exception, match="is capturing the stream"):
            reshaping.run_with_iobinding(binding, asynchronous())
        cuda.call("cudaMemsetAsync", y.data_ptr(), 0, 4 * 2 * models.WIDTH, stream)

    with cuda.graph_of(stream, record) as run:
        run()
    assert not y.numpy().any()
    reshaping.run_with_iobinding(binding)
    assert np.allclose(y.numpy().sum(axis=-1), 1)


def test_the_graph_keeps_an_unregistered_plugin_loaded_until_it_ends():
    process.run("""
        from tests.plugin import cuda
        from tests.plugin.checks import assert_close, asynchronous, expected
        model, inputs = models.convolutions(), models.images()
        want = expected(model, inputs)
        with (
            cuda.stream() as stream,
            cuda.pinned_floats(*inputs["x"].shape) as x,
            cuda.pinned_floats(*want.shape) as y,
        ):
            session = provider.session(model, user_compute_stream=stream, use_tf32=0)
            binding = session.io_binding()
            binding.bind_input("x", "cuda", 0, x.dtype, x.shape, x.ctypes.data)
            binding.bind_output("y", "cuda", 0, y.dtype, y.shape, y.ctypes.data)
            work = lambda: session.run_with_iobinding(binding, asynchronous())
            with cuda.graph_of(stream, work) as run:
                del binding, session
                gc.collect()
                ort.unregister_execution_provider_library("graphlease")
                x[:] = inputs["x"]
                run()
                assert_close(y, want)
        # CUDA lets go of the graph on a thread of its own, and the next session notices.
        while is_mapped("libgraphlease_ort"):
            ort.register_execution_provider_library("x", str(provider.library_path()))
            open_session()
            ort.unregister_execution_provider_library("x")
    """)


def test_ending_a_session_breaks_nobodys_capture(stream):
    sessions = [provider.session(MODEL)]
    for _ in range(3):
        sessions[0].run(None, models.rows(3))
    x = on_device(models.rows(1)["x"])

    def record():
        cuda.call("cudaMemsetAsync", x.data_ptr(), 0, 4 * models.WIDTH, stream)
        sessions.clear()
        gc.collect()

    with cuda.graph_of(stream, record) as run:
        run()
    assert not x.numpy().any()
