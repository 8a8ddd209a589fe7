"""Random networks of convolutions, pools, splits and concatenations agree with the CPU provider."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support import provider


class Network:
    """Every image has the same height and width, so any may meet any other."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        # The last is large enough for the kernels that fill a card.
        self.shape = [(1, 3, 9, 14), (3, 3, 13, 7), (5, 3, 58, 43)][seed % 3]
        self.nodes, self.weights = [], []
        self.images = [self.convolve(("x", 3))]
        moves = [self.convolve, self.depthwise, self.pool, self.split, self.add, self.rescale]
        for _ in range(12):
            move = self.choose(moves + [self.concatenate] * 3)
            self.images.append(move(self.choose(self.images[-3:])))

    def choose(self, items):
        return items[self.random.integers(len(items))]

    def op(self, kind, *inputs, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.weights.append(numpy_helper.from_array(each, f"w{len(self.weights)}"))
            names.append(each if isinstance(each, str) else self.weights[-1].name)
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def convolve(self, image, groups=None, outputs=None):
        x, channels = image
        outputs = outputs or self.choose([8, 16, 32, 64, 80, 6])
        groups = groups or self.choose([1, 1, 1, 2 - channels % 2])
        taps = self.choose([1, 3, 3, 5])
        shape = (outputs, channels // groups, taps, taps)
        weight = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        bias = self.random.normal(0, 0.3, outputs).astype(np.float32)
        y = self.op("Conv", x, weight, bias, pads=[taps // 2] * 4, group=groups)
        kind = self.choose(["", "Relu", "Sigmoid", "HardSwish", "LeakyRelu"])
        if kind == "Sigmoid":
            return self.op("Mul", y, self.op(kind, y)), outputs
        return self.op(kind, y) if kind else y, outputs

    def depthwise(self, image):
        return self.convolve(image, image[1], image[1])

    def pool(self, image):
        kind = self.choose(["MaxPool", "AveragePool"])
        return self.op(kind, image[0], kernel_shape=[3, 3], pads=[1] * 4), image[1]

    def rescale(self, image):
        half = self.op("MaxPool", image[0], kernel_shape=[2, 2], strides=[2, 2])
        sizes = np.array([self.shape[0], image[1], *self.shape[2:]])
        mode = self.choose(["nearest", "linear"])
        return self.op("Resize", half, "", "", sizes, mode=mode), image[1]

    def split(self, image):
        x, channels = image
        if channels % 4:
            return image
        bounds = np.array([[0], [channels // 2], [channels]])
        parts = [self.op("Slice", x, *bounds[i : i + 2], np.array([1])) for i in range(2)]
        self.images.append((parts[0], channels // 2))
        return parts[1], channels // 2

    def add(self, image):
        return self.op("Add", image[0], self.convolve(image, 1, image[1])[0]), image[1]

    def concatenate(self, _):
        parts = self.images[-self.choose([2, 3]) :]
        if self.random.random() < 0.5:
            parts = [self.choose(self.images), *parts[1:]]
        joined = self.op("Concat", *(x for x, _ in parts), axis=1), sum(n for _, n in parts)
        return joined if joined[1] <= 96 else self.convolve(joined)

    def model(self):
        def described(name, shape=None):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        ends = [self.convolve(image, 1, 8)[0] for image in self.images[-1::-4]]
        graph = helper.make_graph(
            self.nodes, "images", [described("x", self.shape)], map(described, ends), self.weights
        )
        opsets = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def feed(self):
        return {"x": self.random.standard_normal(self.shape, np.float32)}


@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_no_step_falls_to_a_general_kernel(precision):
    for seed in range(30):
        network = Network(seed)
        (subgraph,) = provider.plan(network.model(), network.feed(), precision=precision)[
            "subgraphs"
        ]
        assert not any(kernel["slow_reason"] for kernel in subgraph["plan"]["kernels"]), seed


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_the_cpu(seed):
    network = Network(seed)
    model, feed = network.model(), network.feed()
    expected = provider.cpu_session(model).run(None, feed)
    for precision, tolerance in (("model", 5e-3), ("fp16", 8e-3), ("bf16", 6e-2)):
        session = provider.session(model, precision=precision)
        # Eager, recorded and replayed.
        for _ in range(3):
            for actual, wanted in zip(session.run(None, feed), expected, strict=True):
                assert np.abs(actual - wanted).max() <= tolerance * np.abs(wanted).max(), precision
