"""Each image operator with seeded random attributes, against the CPU provider."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support import provider
from tests.zoo.zoo import TOLERANCES, relative_error

CASES_PER_OPERATOR = 30


def numbers(random, low, high, count):
    return [int(number) for number in random.integers(low, high + 1, count)]


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def window(random, *, dilates=True):
    """The attributes of a window, and an image size that it fits."""
    axes = int(random.integers(1, 4))
    taps = numbers(random, 1, 3, axes)
    attributes = {"kernel_shape": taps, "strides": numbers(random, 1, 3, axes)}
    if random.random() < 0.3:
        # The CPU provider takes automatic padding only for plain, touching windows.
        attributes["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        attributes["strides"] = list(map(min, attributes["strides"], taps))
    else:
        attributes["pads"] = [int(random.integers(0, each)) for each in taps * 2]
        attributes["dilations"] = numbers(random, 1, 2 if dilates else 1, axes)
    return attributes, numbers(random, 5, 9, axes)


def convolution(random, name):
    attributes, size = window(random)
    groups = int(random.choice([1, 1, 2, 8]))
    inputs, outputs = (int(random.choice([1, 3, 8])) for _ in range(2))
    channels = (groups * outputs, inputs)
    if name == "ConvTranspose":
        channels = (groups * inputs, outputs)
        attributes["output_padding"] = [int(random.integers(0, s)) for s in attributes["strides"]]
    constants = [normal(random, *channels, *attributes["kernel_shape"])]
    if random.random() < 0.7:
        constants.append(normal(random, groups * outputs))
    return (2, groups * inputs, *size), constants, {**attributes, "group": groups}


def convolution_for_tensor_cores(random, _):
    attributes, size = window(random)
    inputs, outputs = (int(random.choice(each)) for each in ([3, 20, 64, 128], [5, 24, 72]))
    weights = normal(random, outputs, inputs, *attributes["kernel_shape"])
    return (3, inputs, *size), [weights, normal(random, outputs)], attributes


def pool(random, name):
    attributes, size = window(random, dilates=name != "LpPool")
    if "pads" in attributes:
        attributes["ceil_mode"] = int(random.integers(2))
    if name == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(2))
    return (2, 3, *size), [], attributes


def resize(random, _):
    modes = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    attributes = {
        "mode": str(random.choice(["nearest", "linear", "cubic"])),
        "coordinate_transformation_mode": str(random.choice([*modes, "asymmetric"])),
        "nearest_mode": str(random.choice(["round_prefer_floor", "floor", "ceil"])),
    }
    if random.random() < 0.5:
        scales = np.array([1, 1, *random.choice([0.5, 0.75, 2, 3], 2)], np.float32)
        return (2, 3, 8, 12), [None, scales], attributes
    return (2, 3, 8, 12), [None, None, np.array([2, 3, *numbers(random, 2, 20, 2)])], attributes


def per_channel(random, name):
    shape = (2, 6, *numbers(random, 2, 5, int(random.integers(1, 4))))
    if name.startswith("Global"):
        return shape, [], {}
    constants = [normal(random, 6), normal(random, 6)]
    if name == "BatchNormalization":
        constants += [normal(random, 6), np.exp(normal(random, 6))]
    groups = {"num_groups": int(random.choice([1, 2, 3]))} if name.startswith("Group") else {}
    return shape, constants, {"epsilon": 0.01, **groups}


DRAWS = {
    **dict.fromkeys(["Conv", "ConvTranspose"], convolution),
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], pool),
    "Resize": resize,
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], per_channel),
    **{f"{kind}Normalization": per_channel for kind in ("Batch", "Group", "Instance")},
}


def case(name, seed, draw):
    """A model of one node, and its input."""
    random = np.random.default_rng(seed)
    shape, constants, attributes = draw(random, name)
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(name, ["x", *names], ["y"], **attributes)],
        name,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(v, n) for v, n in zip(constants, names, strict=True) if n],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model, {"x": normal(random, *shape)}


@pytest.mark.parametrize("name", DRAWS)
def test_is_claimed_and_planned(name):
    for seed in range(3):
        model, feed = case(name, seed, DRAWS[name])
        report = provider.plan(model.SerializeToString(), feed)
        assert report["left_out"] == []
        assert report["subgraphs"][0]["plan"]["steps"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", DRAWS)
def test_agrees_with_the_cpu_provider(name):
    assert_agrees(name, DRAWS[name], 1e-5, use_tf32=0)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_a_convolution_on_tensor_cores_agrees_with_the_cpu_provider(precision):
    assert_agrees("Conv", convolution_for_tensor_cores, TOLERANCES["fp16"], precision=precision)


def assert_agrees(name, draw, tolerance, **options):
    for seed in range(CASES_PER_OPERATOR):
        model, feed = case(name, seed, draw)
        (expected,) = provider.cpu_session(model.SerializeToString()).run(None, feed)
        session = provider.session(model.SerializeToString(), **options)
        for _ in range(3):
            (actual,) = session.run(None, feed)
            error = relative_error(actual, expected)
            assert error <= tolerance, onnx.printer.to_text(model.graph.node[0])
        assert provider.report(session)["counters"]["fallbacks"] == 0
