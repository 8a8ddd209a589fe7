"""What a plan settles once: its kernels, its folded constants, and what it is keyed on."""

import numpy as np
import onnx
import pytest

from tests.plugin import models
from tests.plugin.checks import REDUCED_PRECISION_ERROR, assert_close, counters
from tests.support import provider

WIDTH = 1280
LAYERS = 6
FOLDED_BYTES = LAYERS * WIDTH * WIDTH * 4


def kernels(report):
    (subgraph,) = report["subgraphs"]
    return subgraph["plan"]["kernels"]


def test_kernels_are_named_for_the_card():
    def names(**options):
        report = provider.plan(models.encoder(), models.tokens(2, 16), precision="fp16", **options)
        return " ".join(step["kernel"] for step in kernels(report))

    assert "WGMMA" in names()
    assert names() == names(card="NVIDIA H100")
    assert "WGMMA" not in names(card="A100")
    assert "split-K" not in names(card="L4")


def test_a_general_kernel_is_marked_with_the_reason():
    b = models.Builder()
    model = b.model(b.op("Conv", b.input("x", [1, 4, 5, 5, 5]), b.weight(4, 4, 3, 3, 3)))
    inputs = {"x": np.ones((1, 4, 5, 5, 5), np.float32)}

    def convolution(**options):
        steps = kernels(provider.plan(model, inputs, **options))
        return next(step for step in steps if step["name"] == "Conv")

    assert (convolution()["kernel"], convolution()["slow_reason"]) == ("cuDNN", "")
    assert convolution(enable_cudnn=0)["kernel"] == "general convolution"
    assert "cuDNN is turned off" in convolution(enable_cudnn=0)["slow_reason"]


def quantized():
    """The model, and the same in NumPy."""
    b, random, layers = models.Builder(), np.random.default_rng(0), []
    x = b.input("x", ["rows", WIDTH])
    for _ in range(LAYERS):
        weight = random.integers(-100, 100, (WIDTH, WIDTH), np.int8)
        scales = random.uniform(4e-4, 6e-4, WIDTH).astype(np.float32)
        bias = random.integers(-999, 999, WIDTH, np.int32)
        x = b.op("MatMul", x, b.op("DequantizeLinear", weight, scales, axis=1))
        x = b.op("Add", x, b.op("DequantizeLinear", bias, scales, axis=0))
        layers.append((weight * scales, bias * scales))

    def reference(rows):
        for weight, bias in layers:
            rows = rows @ weight + bias
        return rows

    return b.model(x), reference


def rows(count):
    return np.random.default_rng(count).standard_normal((count, WIDTH), np.float32)


def test_a_dequantized_weight_costs_no_step_unless_it_would_not_fit():
    def names(**options):
        return [step["name"] for step in kernels(provider.plan(model, {"x": rows(1)}, **options))]

    model, _ = quantized()
    assert names() == ["RowMatMul+bias"] * LAYERS
    assert len(names(gpu_mem_limit=FOLDED_BYTES)) > LAYERS
    assert len(names(disable_rewrites="constant_folding")) > LAYERS


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_folded_weights_are_right_and_shared_by_all_shapes(precision):
    model, reference = quantized()
    session = provider.session(model, use_tf32=0, precision=precision)
    for count in (1, 1, 1, 40, 300):
        (y,) = session.run(None, {"x": rows(count)})
        bound = REDUCED_PRECISION_ERROR if precision == "fp16" else 1e-4
        assert_close(y, reference(rows(count)), bound)
    assert counters(session, "replays")[0] >= 1
    (subgraph,) = provider.report(session)["subgraphs"]
    assert subgraph["weight_bytes"] < 1.01 * FOLDED_BYTES


@pytest.mark.gpu
def test_a_model_that_fits_only_unfolded_runs():
    model, reference = quantized()
    session = provider.session(model, use_tf32=0, gpu_mem_limit=FOLDED_BYTES * 3 // 4)
    assert_close(session.run(None, {"x": rows(3)})[0], reference(rows(3)))


def trimmed():
    """(x * mask)[:, :mask.sum(1).max()]"""
    b, one = models.Builder(), models.ints(1)
    x, mask = b.input("x", ["b", "s"]), b.input("mask", ["b", "s"], onnx.TensorProto.INT64)
    longest = b.op("ReduceMax", b.op("ReduceSum", mask, one, keepdims=0))
    masked = b.op("Mul", x, b.op("Cast", mask, to=b.onnx_type))
    return b.model(b.op("Slice", masked, models.ints(0), longest, one))


def masked_batches(longest):
    random = np.random.default_rng(longest)
    for _ in range(10):
        lengths = np.append(random.integers(0, longest, 7), longest)
        mask = (np.arange(40) < lengths[:, None]).astype(np.int64)
        yield {"x": random.standard_normal((8, 40), np.float32), "mask": mask}


def test_a_plan_is_keyed_on_the_derived_value():
    session = provider.session(trimmed(), plan_only=True)
    for plans, longest in enumerate((30, 17), 1):
        for inputs in masked_batches(longest):
            with pytest.raises(Exception, match="plan-only device"):
                session.run(None, inputs)
        assert provider.report(session)["subgraphs"][0]["plans_made"] == plans


@pytest.mark.gpu
def test_masks_of_one_length_replay_one_graph():
    session = provider.session(trimmed())
    for longest in (30, 17, 30):
        for inputs in masked_batches(longest):
            (y,) = session.run(None, inputs)
            np.testing.assert_array_equal(y, (inputs["x"] * inputs["mask"])[:, :longest])
    assert counters(session, "captures", "eager_runs") == [2, 2]
