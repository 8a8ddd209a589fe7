"""Sampling, depthwise convolution, results that are sized by data, and diffusion's operators."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.conformance.single_nodes import MICROSOFT, Node, assert_agree, check
from tests.support import provider

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@both_types
@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "axes"), [("linear", 2), ("linear", 3), ("cubic", 2), ("nearest", 2)]
)
def test_grid_sample(mode, axes, padding, aligned, dtype, random, gpu):
    x = random.standard_normal((2, 5, *(7, 6, 4)[:axes])).astype(dtype)
    grid = random.uniform(-1.7, 1.7, (2, *(9, 4, 3)[:axes], axes)).astype(dtype)
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    check(Node("GridSample", [x, grid], attributes), gpu)


@both_types
@pytest.mark.parametrize(
    ("extents", "taps", "attributes"),
    [
        ((14, 13), (7, 7), {"pads": [3] * 4}),
        ((15, 18), (3, 5), {"pads": [1, 2, 0, 1], "strides": [2, 2]}),
        ((9, 21), (3, 3), {"dilations": [1, 2], "strides": [3, 2]}),
        ((45,), (3,), {"dilations": [9], "pads": [9, 9]}),
    ],
)
def test_depthwise_convolution(extents, taps, attributes, dtype, random, gpu):
    x, w, bias = (
        random.standard_normal(shape).astype(dtype)
        for shape in [(2, *extents, 24), (24, *taps, 1), (24,)]
    )
    attributes = attributes | {"group": 24}
    first = Node("Conv", [np.moveaxis(x, -1, 1), np.moveaxis(w, -1, 1), bias], attributes)
    node = Node("NhwcConv", [x, w, bias], attributes, 1, {1, 2}, MICROSOFT)
    (subgraph,) = provider.plan(node.model(), node.feeds())["subgraphs"]
    (step,) = subgraph["plan"]["kernels"]
    assert step["kernel"] == "depthwise convolution, tiled"
    check(node, gpu, [np.moveaxis(first.on_cpu()[0], 1, -1)])


@both_types
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("pixels", ["half_pixel", "output_half_pixel"])
def test_roi_align(pixels, mode, samples, dtype, random, gpu):
    x = random.standard_normal((2, 5, 17, 13)).astype(dtype)
    # Some reach beyond the image.
    regions = np.sort(random.uniform(-9, 40, (30, 2, 2)), 1).reshape(30, 4).astype(dtype)
    attributes = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5, "mode": mode}
    attributes |= {"sampling_ratio": samples, "coordinate_transformation_mode": pixels}
    check(Node("RoiAlign", [x, regions, random.integers(0, 2, 30)], attributes), gpu)


def check_for_each(node, gpu, changes):
    """One plan serves inputs that give results of different sizes."""
    check(node, gpu)
    if not gpu:
        return
    session, cpu = provider.session(node.model()), provider.cpu_session(node.model())
    sizes = set()
    for change in changes:
        (result,) = session.run(None, node.feeds() | change)
        assert_agree(result, cpu.run(None, node.feeds() | change)[0])
        sizes.add(result.size)
    assert len(sizes) > 2
    assert provider.report(session)["counters"]["replays"] == len(changes) - 2


SHARES = [0.5, 0, 1, 0.1, 0.9]


@pytest.mark.parametrize("dtype", [bool, np.float32, np.int64])
@pytest.mark.parametrize("shape", [(40,), (3, 5, 7), (90, 301)])
def test_non_zero(shape, dtype, random, gpu):
    changes = [{"x0": (random.random(shape) < share).astype(dtype)} for share in SHARES]
    check_for_each(Node("NonZero", [changes[0]["x0"]]), gpu, changes)


@pytest.mark.parametrize(("axis", "length"), [(None, 100), (0, 9), (1, 20), (-1, 12), (1, 14)])
def test_compress(axis, length, random, gpu):
    x = random.standard_normal((9, 20, 12)).astype(np.float32)
    changes = [{"x1": random.random(length) < share} for share in SHARES]
    attributes = {} if axis is None else {"axis": axis}
    check_for_each(Node("Compress", [x, changes[0]["x1"]], attributes), gpu, changes)


@pytest.mark.gpu
def test_nothing_may_be_kept_of_nothing():
    check(Node("NonZero", [np.zeros((3, 0), np.float32)]), gpu=True)
    boxes, scores = np.zeros((1, 0, 4), np.float32), np.zeros((1, 2, 0), np.float32)
    check(Node("NonMaxSuppression", [boxes, scores, np.array([5])]), gpu=True)


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize(("count", "most"), [(30, 2**62), (1500, 40)])
def test_non_max_suppression(count, most, centered, random, gpu):
    boxes = random.uniform(0, 50, (2, count, 4)).astype(np.float32)
    # With ties.
    scores = random.uniform(-1, 1, (2, 3, count)).round(2).astype(np.float32)
    inputs = [boxes, scores, np.array([[most]]), np.float32([0.3]), np.float32([-0.5])]
    node = Node("NonMaxSuppression", inputs, {"center_point_box": centered}, constants={2})
    check_for_each(node, gpu, [{"x4": np.float32([least])} for least in (-2, 0.5, 0.98, 1, 0.9)])


@both_types
@pytest.mark.parametrize("skip_shape", [None, (2, 5, 6, 24), (2, 1, 1, 24), (2, 24)])
def test_group_norm_with_channels_last(skip_shape, dtype, random, gpu):
    x, bias = (random.standard_normal(shape).astype(dtype) for shape in [(2, 5, 6, 24), 24])
    inputs, total = [x, *random.standard_normal((2, 24), np.float32)], x.astype(np.float32)
    if skip_shape:
        skip = random.standard_normal(skip_shape).astype(dtype)
        inputs += [skip, bias]
        total = total + bias + (skip if skip.ndim == 4 else skip[:, None, None])
    groups = total.reshape(2, 30, 4, 6)
    y = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(
        groups.var((1, 3), keepdims=True) + 1e-5
    )
    y = y.reshape(x.shape) * inputs[1] + inputs[2]
    expected = [y / (1 + np.exp(-y)), total][: 2 if skip_shape else 1]
    name = "SkipGroupNorm" if skip_shape else "GroupNorm"
    node = Node(name, inputs, {"groups": 4, "activation": 1}, len(expected), domain=MICROSOFT)
    check(node, gpu, expected)


def test_biases_of_diffusion_models(random, gpu):
    x, skip = random.standard_normal((2, 2, 7, 40), np.float32)
    bias = random.standard_normal(40, np.float32)
    check(Node("BiasAdd", [x, bias, skip], domain=MICROSOFT), gpu, [x + bias + skip])
    left, right = np.split(x + bias, 2, -1)
    gelu = right / 2 * (1 + np.vectorize(math.erf)(right / 2**0.5))
    check(Node("BiasSplitGelu", [x, bias], domain=MICROSOFT), gpu, [left * gelu])


@both_types
@pytest.mark.parametrize("size", [40, 160])
@pytest.mark.parametrize("packed", [2, 3])
def test_attention_on_packed_operands(packed, size, dtype, random, gpu):
    parts = list(random.standard_normal((3, 2, 77, 2, size)).astype(dtype))
    apart = [x.reshape(2, 77, -1) for x in parts]
    inputs = [*apart[: 3 - packed], np.stack(parts[3 - packed :], 3)]
    expected = Node("MultiHeadAttention", apart, {"num_heads": 2}, domain=MICROSOFT).on_cpu()
    check(Node("MultiHeadAttention", inputs, {"num_heads": 2}, domain=MICROSOFT), gpu, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize(
    "size", [(2, 3, 17, 40), (1, 1, 1, 5), (3, 2, 4, 1, 6), (1, 1, 1100, 1000)]
)
def test_affine_grid(size, align_corners, dtype, random, gpu):
    theta = random.standard_normal((size[0], len(size) - 2, len(size) - 1)).astype(dtype)
    attributes = {"align_corners": align_corners}
    check(Node("AffineGrid", [theta, np.array(size)], attributes, constants={1}), gpu)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ((9, 14), (3, 2), (1, 1), (1, 1), (0, 0, 0, 0)),
        ((9, 14), (3, 4), (2, 5), (2, 1), (1, 0, 3, 2)),
        ((30, 31), (3, 2), (1, 2), (9, 7), (9, 2, 9, 0)),
        ((8, 8), (2, 2), (2, 2), (3, 2), (0, 0, 0, 0)),
        ((4, 5, 6), (4, 2, 3), (1, 2, 1), (1, 1, 2), (0, 1, 1, 0, 0, 2)),
        # The overlapping frames of an inverse STFT.
        ((1, 300_032), (1, 1024), (1, 256), (1, 1), (0, 0, 0, 0)),
    ],
)
def test_col2im(image, block, strides, dilations, pads, dtype, random, gpu):
    padded = np.add(image, np.reshape(pads, (2, -1)).sum(0))
    windows = (padded - (np.array(block) - 1) * dilations - 1) // strides + 1
    x = random.standard_normal((2, 3 * np.prod(block), np.prod(windows))).astype(dtype)
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    node = Node("Col2Im", [x, np.array(image), np.array(block)], attributes, constants={1, 2})
    expected = None
    if len(image) == 3:
        # The CPU provider departs from ONNX here.
        expected = ReferenceEvaluator(node.in_fp32().model()).run(None, node.in_fp32().feeds())
    check(node, gpu, expected)


@pytest.mark.parametrize(
    ("shape", "image", "block", "message"),
    [
        ((1, 4, 8), (4, 4), (2, 2), "is not .3,3. windows"),
        ((1, 25, 1), (4, 4), (5, 5), "larger than its padded image"),
        ((1, 4, 9), (4, 4), (2, 0), "for each axis"),
    ],
)
def test_col2im_refuses_what_does_not_fit(shape, image, block, message):
    node = Node("Col2Im", [np.zeros(shape, np.float32), np.array(image), np.array(block)])
    with pytest.raises(Exception, match=message):
        node.steps()
