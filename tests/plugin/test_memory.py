"""What a session holds on the GPU and on the host."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from tests.plugin import models
from tests.plugin.checks import assert_close, bind_all, counters, expected, on_device, run_options
from tests.support import provider

pytestmark = pytest.mark.gpu

MIB = 2**20
MODEL = models.perceptron()


def peak_host_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def run_on_device(session, n, m=1, options=None):
    """For outer_products(), whose second output stays on the GPU and is dropped."""
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.ones((n, 1), np.float32))
    binding.bind_cpu_input("z", np.ones((m, 1), np.float32))
    binding.bind_output("y", "cpu")
    binding.bind_output("square", "cuda")
    session.run_with_iobinding(binding, options)
    assert_close(binding.get_outputs()[0].numpy(), np.full((n, 1), 1 / n))


def run_large_on_several_streams(session):
    inputs = {"x": np.ones((8192, 1), np.float32), "z": np.ones((1, 1), np.float32)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(None, inputs), range(40)))
    streams, scratch = counters(session, "streams", "scratch_bytes")
    assert streams > 1
    assert scratch >= 2 * 256 * MIB


def test_every_stream_gives_scratch_back_when_its_plan_is_evicted():
    session = provider.session(models.outer_products(), max_cached_graphs=64)
    run_large_on_several_streams(session)
    for n in [*range(1, 70)] * 2:
        run_on_device(session, n)
    assert max(counters(session, "scratch_bytes", "device_bytes")) < 16 * MIB


def test_a_shrink_gives_back_large_scratch_and_idle_blocks_and_small_runs_still_replay():
    session = provider.session(models.outer_products())
    shrink = run_options(**{"memory.enable_memory_arena_shrinkage": "gpu:0"})
    run_large_on_several_streams(session)
    run_on_device(session, 8, 8192)
    for _ in range(3):
        run_on_device(session, 8, options=shrink)
    assert max(counters(session, "scratch_bytes", "device_bytes")) < 16 * MIB
    (replays,) = counters(session, "replays")
    run_on_device(session, 8, options=shrink)
    assert counters(session, "replays") == [replays + 1]
    for _ in range(3):
        run_on_device(session, 8192)


def test_a_shrink_keeps_a_prepared_shape_ready():
    session = provider.session(models.outer_products(), prepare_shapes="n=8192,m=1")
    shrink = run_options(**{"memory.enable_memory_arena_shrinkage": "gpu:0"})
    for _ in range(3):
        run_on_device(session, 8192, options=shrink)
    assert counters(session, "captures", "replays") == [1, 3]


def test_under_a_limit_scratch_and_tensors_make_room_for_each_other():
    session = provider.session(models.outer_products(), gpu_mem_limit="600MiB")
    for n, m in [(8192, 1), (8192, 1), (1, 10240), (1, 10240)] * 2:
        run_on_device(session, n, m)
        assert 256 * MIB <= counters(session, "device_bytes")[0] <= 600 * MIB


@pytest.mark.parametrize("limit", ["400MiB", "1024GiB"])
def test_a_refused_run_leaves_no_charge(limit):
    session = provider.session(models.outer_products(), gpu_mem_limit=limit)
    with pytest.raises(Exception, match="memory"):
        run_on_device(session, 300_000, 8192)
    assert max(counters(session, "scratch_bytes", "device_bytes")) < 16 * MIB
    run_on_device(session, 1024)


def test_memory_levels_off_while_a_cache_grows():
    session = provider.session(models.growing_cache(), use_tf32=0)
    steps = models.rows(2000 * 16)["x"].reshape(2000, 16, -1)
    past = on_device(steps[0])
    for step in range(1, len(steps)):
        if step == 700:
            host_bytes = peak_host_bytes()
        binding = session.io_binding()
        binding.bind_cpu_input("x", steps[step])
        binding.bind_ortvalue_input("past", past)
        binding.bind_output("y", "cuda")
        binding.bind_output("present", "cuda")
        session.run_with_iobinding(binding)
        past = binding.get_outputs()[1]
    assert peak_host_bytes() - host_bytes < 8 * MIB
    assert (past.numpy().reshape(steps.shape) == steps).all()
    device_bytes, graphs = counters(session, "device_bytes", "cached_graphs")
    # The cache and its predecessor, a block of the size before for each, and intermediates.
    assert device_bytes < 6 * steps.nbytes + 16 * MIB
    assert graphs == 0
    assert provider.report(session)["subgraphs"][0]["cached_plans"] <= 3


def test_shapes_that_come_back_allocate_nothing_and_share_scratch():
    largest, session = (provider.session(MODEL, use_tf32=0) for _ in range(2))
    largest.run(None, models.rows(32768))
    for seed in range(4):
        allocations = counters(session, "device_allocations")
        for count in (1, 8192, 16384, 32768):
            inputs = models.rows(count, seed)
            assert_close(session.run(None, inputs)[0], expected(MODEL, inputs))
    assert counters(session, "device_allocations") == allocations
    assert counters(session, "captures") == [4]
    assert counters(session, "scratch_bytes")[0] <= 2 * counters(largest, "scratch_bytes")[0]


def test_failed_runs_leave_nothing_behind():
    model = models.reshaped_by_input()
    session = provider.session(model)
    held = set()
    for _ in range(100):
        with pytest.raises(Exception, match="Reshape_0"):
            session.run(None, {**models.rows(2), "shape": models.ints(7, 3)})
        held.update(counters(session, "device_bytes"))
    assert len(held) == 1
    inputs = {**models.rows(2), "shape": models.ints(8, 16)}
    for _ in range(3):
        assert_close(session.run(None, inputs)[0], expected(model, inputs))
    assert counters(session, "replays") == [1]


def test_weights_count_towards_the_limit():
    session = provider.session(MODEL, gpu_mem_limit="16KiB")
    with pytest.raises(Exception, match="'gpu_mem_limit' is 16384"):
        session.run(None, models.rows(1))


def test_intermediates_count_towards_the_limit_and_smaller_inputs_still_run():
    session = provider.session(MODEL, gpu_mem_limit="1MiB", use_tf32=0)
    x, y = (on_device(np.zeros((8192, models.WIDTH), np.float32)) for _ in "xy")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    with pytest.raises(Exception, match="'gpu_mem_limit' is 1048576"):
        session.run_with_iobinding(binding)
    assert_close(session.run(None, models.rows(8))[0], expected(MODEL, models.rows(8)))
    assert counters(session, "device_bytes")[0] <= MIB


def test_under_any_limit_a_run_is_right_or_names_the_limit(capfd):
    model, inputs = models.encoder(), models.tokens(8, 64)
    want = expected(model, inputs)
    quiet = run_options(gpu_graph_id=0)
    quiet.log_severity_level = 4
    outcomes = set()
    for limit in np.geomspace(256, 8 * MIB, 60).astype(int):
        session = provider.session(model, gpu_mem_limit=limit, use_tf32=0)
        for _ in range(3):
            try:
                assert_close(session.run(None, inputs, quiet)[0], want)
                outcomes.add("right")
            except (Fail, RuntimeException) as error:
                # ONNX Runtime takes no reason from an allocator, which logs it instead.
                said = str(error) + capfd.readouterr().err
                outcomes.add("refused" if "'gpu_mem_limit' is" in said else said)
            assert counters(session, "device_bytes")[0] <= limit
    assert outcomes == {"right", "refused"}


def test_a_hundred_graphs_of_large_products_share_one_workspace():
    b = models.Builder()
    model = b.model(b.linear(b.linear(b.input("x", ["rows", models.WIDTH]), 64, 1024), 1024, 512))
    session = provider.session(model, use_tf32=0)
    held = []
    for count in range(1124, 1024, -1):
        inputs = models.rows(count)
        outputs = [session.run(None, inputs)[0] for _ in range(2)]
        held += counters(session, "scratch_bytes")
    assert_close(outputs[1], expected(model, inputs))
    assert counters(session, "cached_graphs") == [100]
    assert held[-1] <= 2 * held[0]


@pytest.mark.parametrize(
    ("node", "x_shape", "w_shape", "y_shape", "limit"),
    [
        ("MatMul", (8192, 1024), (1024, 2048), (8192, 2048), "24MiB"),
        # cuDNN takes a workspace as large as one of the two tensors.
        ("Conv<group = 2>", (32768, 256, 1, 1), (256, 128, 1, 1), (32768, 256, 1, 1), "40MiB"),
    ],
)
def test_a_library_uses_large_tensors_where_they_lie(node, x_shape, w_shape, y_shape, limit):
    graph = f"g (float{list(x_shape)} x) => (float{list(y_shape)} y) {{ y = {node}(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {graph}')
    random = np.random.default_rng(0)
    weight = random.standard_normal(w_shape, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    model = model.SerializeToString()
    session = provider.session(model, gpu_mem_limit=limit, use_tf32=0)
    inputs = [random.standard_normal(x_shape, np.float32) for _ in range(2)]
    answers = [expected(model, {"x": x}) for x in inputs]
    tensors = [(on_device(x), on_device(np.zeros(y_shape, np.float32))) for x in inputs]
    for run in range(8):
        x, y = tensors[run % 2]
        y.update_inplace(np.zeros(y_shape, np.float32))
        session.run_with_iobinding(bind_all(session, {"x": x}, y))
        assert_close(y.numpy(), answers[run % 2])
    assert counters(session, "replays")[0] >= 3
    (step,) = provider.report(session)["subgraphs"][0]["plan"]["kernels"]
    assert step["kernel"] in ("cuBLASLt", "cuDNN")


def test_the_tensors_of_a_prepared_shape_count_towards_the_limit():
    with pytest.raises(Exception, match="gpu_mem_limit"):
        provider.session(models.counter(), gpu_mem_limit="8MiB", prepare_shapes="100000x64")
