"""A random ONNX graph in the making, with values for its inputs."""

import dataclasses
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.shape_inference import infer_shapes

Array = npt.NDArray[Any]

_OPSET = 21
_MOST_ELEMENTS = 6000


@dataclasses.dataclass(frozen=True)
class Value:
    """`exact` says that all providers must give the same bits. Only such a value may feed a step
    function, such as a comparison, which would turn rounding into a large difference."""

    name: str
    shape: tuple[int, ...]
    exact: bool

    @property
    def rank(self) -> int:
        return len(self.shape)


class Sketch:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.feeds: dict[str, Array] = {}
        # The float32 results that later operators choose from.
        self.pool: list[Value] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def extent(self) -> int:
        return self.random.choice([1, 2, 3, 3, 4, 5, 8, 16, 33, 70])

    def axis(self, x: Value) -> int:
        return self.random.randrange(-x.rank, x.rank)

    def flag(self) -> int:
        return self.random.randrange(2)

    def floats(self, *shape: int) -> Array:
        """From few values, so that ties and zeros are common."""
        return np.asarray(self.arrays.integers(-16, 17, shape) / 8, np.float32)

    def input(self, array: Array) -> Value:
        name = f"input_{len(self.feeds)}"
        self.feeds[name] = array
        return Value(name, array.shape, exact=True)

    def constant(self, array: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Value:
        tensor = numpy_helper.from_array(np.asarray(array, dtype), f"c{len(self._constants)}")
        self._constants.append(tensor)
        return Value(tensor.name, tuple(tensor.dims), exact=True)

    def leaf(self, array: Array) -> Value:
        return self.input(array) if self.flag() else self.constant(array)

    def pick(self, suits: Callable[[Value], bool] = lambda _: True, rank: int = 1) -> Value:
        """A recent result of at least this rank if one suits, or else a new input."""
        for x in reversed(self.pool):
            fits = rank <= x.rank <= 5 and 0 < np.prod(x.shape) <= _MOST_ELEMENTS
            if fits and suits(x) and self.random.random() < 0.8:
                return x
        while True:
            shape = [self.extent() for _ in range(self.random.randint(rank, 4))]
            if np.prod(shape) <= _MOST_ELEMENTS:
                return self.input(self.floats(*shape))

    def pick_exact(self) -> Value:
        return self.pick(lambda x: x.exact)

    def partner(self, x: Value) -> Value:
        """Something that broadcasts to `x`, and is exact if that is."""
        twins = [y for y in self.pool if y.shape == x.shape and y.exact >= x.exact]
        if twins and self.flag():
            return self.random.choice(twins)
        shape = [self.random.choice([1, n, n]) for n in x.shape]
        return self.leaf(self.floats(*shape[self.random.randint(0, x.rank) :]))

    def op(
        self,
        op_type: str,
        *operands: Value | float | list[int],
        rounds: bool = False,
        outputs: int = 1,
        **attributes: Any,
    ) -> Value:
        """Adds a node, and gives any one of its outputs. `rounds` makes that inexact."""
        inputs = [
            x
            if isinstance(x, Value)
            else self.constant(x, np.float32 if isinstance(x, float) else np.int64)
            for x in operands
        ]
        names = [f"{op_type}_{len(self._nodes)}_{i}" for i in range(outputs)]
        self._nodes.append(
            helper.make_node(op_type, [x.name for x in inputs], names, names[0], **attributes)
        )
        name = self.random.choice(names)
        inferred = infer_shapes(self._model([]), strict_mode=True).graph.value_info
        dims = next(x for x in inferred if x.name == name).type.tensor_type.shape.dim
        exact = not rounds and all(x.exact for x in inputs)
        return Value(name, tuple(dim.dim_value for dim in dims), exact)

    def finish(self) -> bytes:
        """Its outputs are the results that nothing reads, and a few others."""
        read = {name for node in self._nodes for name in node.input}
        kept = [x for x in self.pool if x.name not in read or self.random.random() < 0.15]
        outputs = [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, None) for x in kept]
        return bytes(self._model(outputs).SerializeToString())

    def _model(self, outputs: Sequence[ValueInfoProto]) -> ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        graph = helper.make_graph(self._nodes, "random", inputs, outputs, self._constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=10
        )
