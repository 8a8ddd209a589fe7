"""What is kept from one shape for the next changes no answer."""

import numpy as np
import pytest

from tests.plugin import models
from tests.plugin.checks import FP32_ERROR, REDUCED_PRECISION_ERROR, assert_close
from tests.support import provider

# On both sides of powers of two, with both parities, and as small as can be.
SIDES = [(64, 65), (33, 127), (40, 100), (128, 129), (1, 3), (5, 257), (97, 66), (4, 4)]


def image_network():
    """With the kinds of convolution that go to cuDNN: large, strided, grouped and transposed."""
    b = models.Builder()
    x = b.input("x", ["batch", 32, "height", "width"])
    x = b.op("Conv", x, b.weight(96, 32, 5, 5, scale=0.04), b.weight(96), pads=[2] * 4)
    x = b.op("Relu", x)
    x = b.op("Conv", x, b.weight(32, 24, 3, 3, scale=0.07), group=4, strides=[2, 2], pads=[1] * 4)
    x = b.op("ConvTranspose", x, b.weight(32, 16, 4, 4, scale=0.1), strides=[2, 2], pads=[1] * 4)
    return b.model(x)


def image(sides):
    return {"x": np.random.default_rng(sides).standard_normal((2, 32, *sides), np.float32)}


@pytest.mark.gpu
@pytest.mark.parametrize(("tf32", "bound"), [(0, FP32_ERROR), (1, REDUCED_PRECISION_ERROR)])
def test_a_shape_gives_the_same_bits_whatever_came_before(tf32, bound):
    model = image_network()
    cpu = provider.cpu_session(model)
    forward, backward = (provider.session(model, use_tf32=tf32) for _ in range(2))
    answers = {sides: forward.run(None, image(sides))[0] for sides in SIDES}
    for sides in reversed(SIDES):
        assert_close(answers[sides], cpu.run(None, image(sides))[0], bound)
        # Eager, recorded and replayed.
        for _ in range(3):
            assert np.array_equal(backward.run(None, image(sides))[0], answers[sides])


@pytest.mark.gpu
def test_a_later_subgraph_is_right_when_its_shape_stops_following_the_first():
    b = models.Builder()
    x = b.input("x", ["length"])
    positions = b.op("NonZero", b.op("Greater", x, b.scalar(0)))
    session = provider.session(b.model(b.op("Sqrt", b.op("Gather", x, positions))))
    for length in range(10, 60):
        values = np.arange(1, length + 1, dtype=np.float32)
        # The count is the length, but for every seventh run.
        values[: 3 * (length % 7 == 0)] = -1
        assert_close(session.run(None, {"x": values})[0], np.sqrt(values[values > 0])[None])
    assert len(provider.report(session)["subgraphs"]) == 2


@pytest.mark.parametrize("batch", [1, 2])
def test_a_norm_of_channels_is_one_kernel_at_any_batch(batch):
    b = models.Builder()
    x = b.op("Conv", b.input("x", ["batch", 16, "length"]), b.weight(32, 16, 3), pads=[1, 1])
    x = b.op("Transpose", x, perm=[0, 2, 1])
    centered = b.op("Sub", x, b.op("ReduceMean", x, axes=[-1]))
    variance = b.op("ReduceMean", b.op("Pow", centered, b.scalar(2)), axes=[-1])
    x = b.op("Div", centered, b.op("Sqrt", b.op("Add", variance, b.scalar(1e-5))))
    x = b.op("Conv", b.op("Transpose", x, perm=[0, 2, 1]), b.weight(16, 32, 3), pads=[1, 1])
    report = provider.plan(b.model(x), {"x": np.zeros((batch, 16, 40), np.float32)})
    plan = str(report["subgraphs"][0]["plan"])
    assert "LayerNorm" in plan and "Reduce" not in plan
