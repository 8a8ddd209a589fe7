"""Runs and sessions on several threads at once, on the GPU."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import onnxruntime as ort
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

THREADS = 8
ENCODER = models.encoder()
PERCEPTRON = models.perceptron()


def in_threads(work):
    start = threading.Barrier(THREADS)

    def started(thread):
        start.wait()
        work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(started, range(THREADS)))


def check_answers_and_errors(session, rounds):
    cases = [models.tokens(2, 4 + thread % 3, thread) for thread in range(THREADS)]
    wanted = [expected(ENCODER, inputs) for inputs in cases]
    quiet = run_options(gpu_graph_id=0)
    quiet.log_severity_level = 4

    def work(thread):
        bad = {**cases[thread], "ids": cases[thread]["ids"] + models.VOCABULARY}
        for step in range(rounds):
            assert_close(session.run(None, cases[thread])[0], wanted[thread])
            if thread < 2 and step % 4 == 0:
                with pytest.raises(Exception, match="out of range"):
                    session.run(None, bad, quiet)

    in_threads(work)


@contextlib.contextmanager
def meanwhile(step):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(1) as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        repeated.result()


def test_runs_spread_over_a_bounded_pool_that_shares_the_weights():
    alone, session = (provider.session(ENCODER, use_tf32=0) for _ in range(2))
    for length in (4, 5, 6):
        alone.run(None, models.tokens(2, length))
    check_answers_and_errors(session, 1000)
    assert 1 < counters(session, "streams")[0] <= 4
    one, many = (provider.report(each)["subgraphs"][0] for each in (alone, session))
    assert (many["weight_bytes"], many["plans_made"]) == (one["weight_bytes"], 3)


def test_the_pool_can_be_one_stream():
    session = provider.session(ENCODER, use_tf32=0, use_ep_level_unified_stream=1)
    check_answers_and_errors(session, 100)
    assert counters(session, "streams") == [1]


def test_threads_share_the_callers_stream_with_the_callers_own_copies():
    x = on_device(models.rows(1)["x"])
    host = models.rows(1)["x"]
    with cuda.stream() as stream:
        session = provider.session(ENCODER, use_tf32=0, user_compute_stream=stream)

        def copy():
            cuda.call("cudaMemcpy", host.ctypes.data, x.data_ptr(), host.nbytes, 4)
            cuda.call("cudaStreamSynchronize", stream)

        with meanwhile(copy):
            check_answers_and_errors(session, 100)
        assert counters(session, "streams", "captures") == [1, 3]


def test_parallel_execution_mode_keeps_errors_with_their_runs():
    settings = ort.SessionOptions()
    settings.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    settings.add_provider_for_devices(provider.devices()[:1], {"use_tf32": "0"})
    check_answers_and_errors(ort.InferenceSession(ENCODER, settings, enable_fallback=0), 50)


def test_a_run_without_a_graph_takes_none_from_other_threads():
    session = provider.session(PERCEPTRON, use_ep_level_unified_stream=1)
    for _ in range(2):
        session.run(None, models.rows(2))

    def work(thread):
        options = run_options(gpu_graph_id=-(thread % 2))
        for _ in range(100):
            session.run(None, models.rows(2), options)

    in_threads(work)
    assert counters(session, "eager_runs", "replays") == [401, 400]


def test_asynchronous_runs_keep_their_order_across_threads():
    session = provider.session(models.counter())
    rows = 200_000
    state = on_device(models.rows(rows)["x"] * 0)
    binding = bind(session, state.data_ptr(), state.data_ptr(), rows)
    turn = threading.Lock()

    def work(_):
        for _ in range(20):
            with turn:
                session.run_with_iobinding(binding, asynchronous())

    in_threads(work)
    assert (state.numpy() == 20 * THREADS).all()


def test_another_threads_run_does_not_take_an_asynchronous_error():
    session = provider.session(ENCODER, use_ep_level_unified_stream=1)
    inputs = models.tokens(2, 8)
    binding = session.io_binding()
    binding.bind_cpu_input("ids", inputs["ids"] + models.VOCABULARY)
    binding.bind_cpu_input("mask", inputs["mask"])
    binding.bind_output(session.get_outputs()[0].name, "cuda")
    session.run_with_iobinding(binding, asynchronous())
    in_threads(lambda _: session.run(None, inputs))
    with pytest.raises(Exception, match="index is out of range"):
        binding.synchronize_outputs()


def test_threads_make_and_end_sessions_without_breaking_a_recording():
    provider.register()
    want = expected(PERCEPTRON, models.rows(5))

    def work(_):
        for _ in range(3):
            session = provider.session(PERCEPTRON, use_tf32=0)
            for _ in range(3):
                assert_close(session.run(None, models.rows(5))[0], want)
            assert counters(session, "replays") == [1]

    in_threads(work)


@pytest.mark.parametrize("waits_in", ["cudaDeviceSynchronize", "synchronize_inputs"])
@pytest.mark.parametrize("network", ["perceptron", "convolutions"])
def test_recording_and_a_wait_for_the_device_do_not_disturb_each_other(waits_in, network):
    model = getattr(models, network)()
    session, neighbour = provider.session(model, use_tf32=0), provider.session(PERCEPTRON)
    binding = neighbour.io_binding()

    def wait():
        if waits_in == "synchronize_inputs":
            binding.synchronize_inputs()
            # It keeps Python's lock.
            time.sleep(1e-4)
        else:
            cuda.call(waits_in)

    with meanwhile(wait):
        for count in range(1, 21):
            inputs = (
                models.rows(100 * count) if network == "perceptron" else models.images(0, count)
            )
            want = expected(model, inputs)
            for _ in range(3):
                assert_close(session.run(None, inputs)[0], want)
    assert counters(session, "captures", "replays") == [20, 20]


def test_outputs_of_any_size_reach_their_own_threads():
    """They go through pinned pages of 1 MiB: at most 16 at once for one, and 64 for all."""
    session = provider.session(models.counter())
    page = 2**20 // (4 * models.WIDTH)

    def work(thread):
        for count in (1, page, page + 1, 16 * page, 17 * page + thread):
            inputs = models.rows(count, thread)
            assert (session.run(None, inputs)[0] == inputs["x"] + 1).all()

    in_threads(work)
