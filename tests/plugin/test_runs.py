"""Plain `session.run` on the GPU, against the CPU provider."""

import numpy as np
import onnx
import pytest

from tests.plugin import models
from tests.plugin.checks import (
    FP32_ERROR,
    REDUCED_PRECISION_ERROR,
    assert_close,
    bind_all,
    counters,
    expected,
    on_device,
    run_options,
)
from tests.support import provider

pytestmark = pytest.mark.gpu


def check(session, model, inputs, bound=FP32_ERROR, options=None):
    assert_close(session.run(None, inputs, options)[0], expected(model, inputs), bound)


@pytest.mark.parametrize("disabled", ["none", "all"])
@pytest.mark.parametrize(
    ("dtype", "options", "bound"),
    [
        pytest.param(np.float32, {"use_tf32": 0}, FP32_ERROR, id="fp32"),
        pytest.param(np.float32, {}, REDUCED_PRECISION_ERROR, id="tf32"),
        pytest.param(np.float32, {"precision": "fp16"}, REDUCED_PRECISION_ERROR, id="fp16_option"),
        pytest.param(np.float16, {}, REDUCED_PRECISION_ERROR, id="fp16_model"),
    ],
)
def test_an_encoder_matches_at_interleaved_shapes(dtype, options, bound, disabled):
    session = provider.session(models.encoder(dtype), disable_rewrites=disabled, **options)
    shapes = [(1, 1), (3, 17), (17, 3), (2, 130)]
    for seed, shape in enumerate(shapes * 4):
        inputs = models.tokens(*shape, seed)
        (actual,) = session.run(None, inputs)
        assert actual.dtype == dtype
        assert_close(actual, expected(models.encoder(), inputs), bound)
    assert counters(session, "eager_runs", "captures", "replays") == [4, 4, 8]


def test_a_steady_run_allocates_and_patches_nothing():
    session = provider.session(models.encoder())
    for seed in range(3):
        session.run(None, models.tokens(2, 8, seed))
    before = counters(session, "device_allocations", "patches", "scratch_bytes")
    for seed in range(20):
        session.run(None, models.tokens(2, 8, seed))
    assert counters(session, "device_allocations", "patches", "scratch_bytes") == before


def test_weights_are_uploaded_once_for_all_shapes():
    session = provider.session(models.perceptron())
    held = []
    for count in (8, 16, 24):
        session.run(None, models.rows(count))
        held.append(provider.report(session)["subgraphs"][0]["weight_bytes"])
    assert held == [4 * (2 * 96 * models.WIDTH + 96 + models.WIDTH)] * 3


@pytest.mark.parametrize(
    ("options", "entries"),
    [({"enable_cuda_graph": 0}, {}), ({"max_cached_graphs": 0}, {}), ({}, {"gpu_graph_id": -1})],
)
def test_graphs_can_be_switched_off(options, entries):
    model = models.perceptron()
    session = provider.session(model, use_tf32=0, **options)
    for seed in range(4):
        check(session, model, models.rows(5, seed), options=run_options(**entries))
    assert counters(session, "eager_runs", "captures") == [4, 0]


def test_more_shapes_than_the_caches_hold_stay_right():
    model = models.perceptron()
    session = provider.session(model, use_tf32=0, max_cached_graphs=4)
    cpu = provider.cpu_session(model)
    for count in [*range(1, 120), 1]:
        for seed in range(2):
            inputs = models.rows(count, seed)
            assert_close(session.run(None, inputs)[0], cpu.run(None, inputs)[0])
    assert 0 < counters(session, "cached_graphs")[0] <= 4


def test_the_parts_around_a_cpu_node_replay():
    model = models.cpu_node_in_the_middle()
    session = provider.session(model, allow_cpu_nodes=True, use_tf32=0)
    for seed in range(5):
        check(session, model, models.rows(6, seed))
    assert counters(session, "captures", "replays") == [2, 6]


def test_branches_run_under_control_flow():
    model = models.branches()
    session = provider.session(model, allow_cpu_nodes=True, use_tf32=0)
    for seed in range(8):
        check(session, model, {**models.rows(3, seed), "flag": np.array(seed % 2 == 0)})


def test_a_shape_follows_the_values_of_an_input():
    model = models.reshaped_by_input()
    session = provider.session(model)
    for seed, shape in enumerate([(8, 16), (32, 4)] * 3):
        check(session, model, {**models.rows(2, seed), "shape": models.ints(*shape)})


def test_an_empty_batch_gives_an_empty_output():
    session = provider.session(models.perceptron())
    for _ in range(3):
        assert session.run(None, models.rows(0))[0].shape == (0, models.WIDTH)


@pytest.mark.parametrize("disabled", ["none", "all"])
@pytest.mark.parametrize("bad_id", [models.VOCABULARY, -models.VOCABULARY - 1, 2**40])
def test_an_index_out_of_range_fails_only_its_own_run(bad_id, disabled):
    model = models.encoder()
    session = provider.session(model, use_tf32=0, disable_rewrites=disabled)
    for seed in range(3):
        bad = models.tokens(2, 8, seed)
        bad["ids"][1, 3] = bad_id
        with pytest.raises(Exception, match="index is out of range at node"):
            session.run(None, bad)
        check(session, model, models.tokens(2, 8, seed))


def test_a_loop_runs_its_body_on_the_gpu():
    model = models.loop()
    session = provider.session(model, allow_cpu_nodes=True, use_tf32=0)
    for seed, count in enumerate([3, 0, 5, 1] * 3):
        check(session, model, {**models.rows(3, seed), "count": np.array(count)})
    replays, streams = counters(session, "replays", "streams")
    assert replays >= 7
    assert streams == 1


def test_an_empty_input_may_give_an_output_that_is_not():
    model = models.growing_cache()
    session = provider.session(model, use_tf32=0)
    for seed in range(4):
        check(session, model, {**models.rows(1, seed), "past": models.rows(0)["x"]})


def test_weights_may_lie_in_an_external_file(tmp_path):
    model, path = models.perceptron(), tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=True, location="weights")
    session = provider.session(path, use_tf32=0)
    (tmp_path / "weights").unlink()
    check(session, model, models.rows(3))


def test_a_run_waits_when_told_so_in_words():
    session = provider.session(models.encoder())
    bad = models.tokens(2, 8)
    bad["ids"] += models.VOCABULARY
    with pytest.raises(Exception, match="out of range"):
        session.run(None, bad, run_options(disable_synchronize_execution_providers=False))


@pytest.mark.parametrize("options", [{"use_tf32": 0}, {}, {"precision": "fp16"}], ids=str)
@pytest.mark.parametrize("disabled", ["none", "all"])
def test_validation_finds_no_fault_in_a_right_model(options, disabled):
    model = models.encoder()
    session = provider.session(
        model, validate=1, disable_rewrites=disabled, prepare_shapes="2x130", **options
    )
    for seed, shape in enumerate([(1, 1), (3, 17), (2, 130)] * 5):
        check(session, model, models.tokens(*shape, seed), REDUCED_PRECISION_ERROR)
    assert counters(session, "captures", "replays") == [3, 11]


@pytest.mark.parametrize(
    ("precision", "bound"), [("model", FP32_ERROR), ("fp16", REDUCED_PRECISION_ERROR)]
)
def test_validation_finds_no_fault_in_convolutions(precision, bound):
    model = models.convolutions()
    session = provider.session(model, validate=1, use_tf32=0, precision=precision)
    for seed in range(4):
        check(session, model, models.images(seed), bound)
    assert counters(session, "replays") == [2]


def test_validation_finds_no_fault_in_a_cache_that_is_updated_in_place():
    model = models.fixed_cache()
    session, cpu = provider.session(model, validate=1, use_tf32=0), provider.cpu_session(model)
    cache = dict.fromkeys(("keys", "values"), models.rows(models.CAPACITY)["x"])
    bound = {name: on_device(array) for name, array in cache.items()}
    y = on_device(models.rows(1)["x"])
    for position in range(6):
        token = {**models.rows(1, position), "position": models.ints(position)}
        inputs = {name: on_device(array) for name, array in token.items()}
        session.run_with_iobinding(bind_all(session, inputs | bound, y, *bound.values()))
        want, cache["keys"], cache["values"] = cpu.run(None, token | cache)
        assert_close(y.numpy(), want)
    assert counters(session, "replays") == [4]


def test_validation_finds_no_fault_in_a_cache_that_grows():
    model = models.growing_cache()
    session = provider.session(model, validate=1, use_tf32=0)
    for seed, length in enumerate([1, 2, 3, 4] * 3):
        inputs = {**models.rows(1, seed), "past": models.rows(length, seed)["x"]}
        assert_close(session.run(None, inputs)[0], expected(model, inputs))
    assert counters(session, "replays")[0] > 0
