"""Small seeded ONNX models."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Array = npt.NDArray[np.generic]
Shape = Sequence[int | str]

VOCABULARY = 50
WIDTH = 64
HEADS = 4
CAPACITY = 16
# The domain of classical models, whose operators the provider leaves to the CPU.
MACHINE_LEARNING = "ai.onnx.ml"


class Builder:
    """Collects a graph. Operands are names of values, or arrays that become constants."""

    def __init__(self, dtype: npt.DTypeLike = np.float32, prefix: str = "") -> None:
        self.dtype = np.dtype(dtype)
        self.onnx_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self._prefix = prefix
        self._random = np.random.default_rng(0)
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, shape: Shape, onnx_type: int | None = None) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, onnx_type or self.onnx_type, shape))
        return name

    def weight(self, *shape: int, scale: float = 1.0) -> Array:
        return (self._random.standard_normal(shape) * scale).astype(self.dtype)

    def scalar(self, value: float) -> Array:
        return np.array(value, self.dtype)

    def op(
        self,
        op_type: str,
        *operands: str | Array,
        name: str = "",
        domain: str = "",
        **attributes: object,
    ) -> str:
        name = name or f"{self._prefix}{op_type}_{len(self._nodes)}"
        inputs = [self._name_of(operand) for operand in operands]
        node = helper.make_node(op_type, inputs, [name], name, domain=domain)
        node.attribute.extend(helper.make_attribute(key, attributes[key]) for key in attributes)
        self._nodes.append(node)
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", x, self.weight(inputs, outputs, scale=inputs**-0.5))
        return self.op("Add", product, self.weight(outputs, scale=0.1))

    def graph(self, *outputs: str) -> GraphProto:
        results = [helper.make_tensor_value_info(name, self.onnx_type, None) for name in outputs]
        return helper.make_graph(
            self._nodes, self._prefix + "graph", self._inputs, results, self._constants
        )

    def model(self, *outputs: str) -> bytes:
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MACHINE_LEARNING, 1)]
        model = helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=8)
        return bytes(model.SerializeToString())

    def _name_of(self, operand: str | Array) -> str:
        if isinstance(operand, str):
            return operand
        name = f"{self._prefix}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(operand, name))
        return name


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def rows(count: int, seed: int = 0) -> dict[str, Array]:
    """Input for the models that take `x`."""
    return {"x": np.random.default_rng(seed).standard_normal((count, WIDTH)).astype(np.float32)}


def tokens(batch: int, length: int, seed: int = 0) -> dict[str, Array]:
    """Input for encoder(), with padding."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, length + 1, (batch, 1))
    return {
        "ids": random.integers(0, VOCABULARY, (batch, length)),
        "mask": (np.arange(length) < lengths).astype(np.int64),
    }


def images(seed: int = 0, batch: int = 2) -> dict[str, Array]:
    """Input for convolutions()."""
    return {"x": np.random.default_rng(seed).standard_normal((batch, 32, 20, 20), np.float32)}


def convolutions() -> bytes:
    b = Builder()
    x = b.input("x", ["batch", 32, 20, 20])
    wide = b.op("Conv", x, b.weight(64, 32, 3, 3, scale=0.1), b.weight(64), pads=[1] * 4)
    narrow = b.op("Conv", b.op("Relu", wide), b.weight(32, 64, 1, 1, scale=0.1))
    mixed = b.op("Add", narrow, x)
    return b.model(b.op("ConvTranspose", mixed, b.weight(32, 16, 2, 2), strides=[2, 2], name="y"))


def perceptron() -> bytes:
    b = Builder()
    hidden = b.op("Relu", b.linear(b.input("x", ["rows", WIDTH]), WIDTH, 96))
    return b.model(b.op("Tanh", b.linear(hidden, 96, WIDTH), name="y"))


def encoder(dtype: npt.DTypeLike = np.float32) -> bytes:
    """One transformer layer, with the shape arithmetic that exporters write."""
    b = Builder(dtype)
    ids = b.input("ids", ["batch", "length"], TensorProto.INT64)
    mask = b.input("mask", ["batch", "length"], TensorProto.INT64)

    def norm(x: str) -> str:
        return b.op("LayerNormalization", x, b.weight(WIDTH), b.weight(WIDTH), epsilon=1e-5)

    def heads(x: str, order: list[int]) -> str:
        shape = b.op("Concat", b.op("Shape", ids), ints(HEADS, WIDTH // HEADS), axis=0)
        return b.op("Transpose", b.op("Reshape", b.linear(x, WIDTH, WIDTH), shape), perm=order)

    x = norm(b.op("Gather", b.weight(VOCABULARY, WIDTH), ids, name="embedding"))
    lowest = np.finfo(np.float16).min if b.dtype == np.float16 else np.finfo(np.float32).min
    kept = b.op("Cast", b.op("Unsqueeze", mask, ints(1, 2)), to=b.onnx_type)
    bias = b.op("Mul", b.op("Sub", b.scalar(1), kept), b.scalar(float(lowest)))
    scores = b.op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
    scores = b.op("Add", b.op("Div", scores, b.scalar((WIDTH // HEADS) ** 0.5)), bias)
    mixed = b.op("MatMul", b.op("Softmax", scores, axis=-1), heads(x, [0, 2, 1, 3]))
    mixed = b.op("Reshape", b.op("Transpose", mixed, perm=[0, 2, 1, 3]), b.op("Shape", x))
    x = norm(b.op("Add", b.linear(mixed, WIDTH, WIDTH), x))
    wide = b.linear(x, WIDTH, 2 * WIDTH)
    gate = b.op("Add", b.op("Erf", b.op("Div", wide, b.scalar(2**0.5))), b.scalar(1))
    wide = b.op("Mul", b.op("Mul", wide, gate), b.scalar(0.5))
    return b.model(norm(b.op("Add", b.linear(wide, 2 * WIDTH, WIDTH), x)))


def on_cpu(b: Builder, x: str, name: str = "") -> str:
    """An operator that the provider does not take, and that keeps the shape."""
    return b.op("Binarizer", x, name=name, domain=MACHINE_LEARNING)


def cpu_node_in_the_middle() -> bytes:
    b = Builder()
    before = b.linear(b.input("x", ["rows", WIDTH]), WIDTH, WIDTH)
    after = b.op("Add", on_cpu(b, before, "middle"), before)
    return b.model(b.linear(after, WIDTH, WIDTH))


def reshaped_by_input() -> bytes:
    b = Builder()
    x = b.input("x", ["rows", WIDTH])
    shape = b.input("shape", [2], TensorProto.INT64)
    return b.model(b.op("Softmax", b.op("Reshape", x, shape), axis=-1))


def counter() -> bytes:
    b = Builder()
    return b.model(b.op("Add", b.input("x", ["rows", WIDTH]), b.scalar(1), name="y"))


def outer_products() -> bytes:
    """Takes scratch in the square of x's length, and has an output in the square of z's."""
    b = Builder()
    x, z = b.input("x", ["n", 1]), b.input("z", ["m", 1])
    weights = b.op("Softmax", b.op("Mul", x, b.op("Transpose", x)))
    y = b.op("ReduceMax", weights, axes=[1], name="y")
    return b.model(y, b.op("Mul", z, b.op("Transpose", z), name="square"))


def growing_cache() -> bytes:
    """Appends `x` to `past`, and attends to the result."""
    b = Builder()
    x = b.input("x", ["rows", WIDTH])
    present = b.op("Concat", b.input("past", ["length", WIDTH]), x, axis=0, name="present")
    weights = b.op("Softmax", b.op("MatMul", x, b.op("Transpose", present)), axis=-1)
    return b.model(b.op("MatMul", weights, present, name="y"), present)


def fixed_cache() -> bytes:
    """Writes one token's keys and values into the cache at `position`, and attends to it."""
    b = Builder()
    x = b.input("x", [1, WIDTH])
    position = b.op("Unsqueeze", b.input("position", [1], TensorProto.INT64), ints(0))
    keys, values = (
        b.op(
            "ScatterND",
            b.input(name, [CAPACITY, WIDTH]),
            position,
            b.linear(x, WIDTH, WIDTH),
            name=f"new_{name}",
        )
        for name in ("keys", "values")
    )
    scores = b.op("MatMul", b.linear(x, WIDTH, WIDTH), b.op("Transpose", keys))
    mixed = b.op("MatMul", b.op("Softmax", scores, axis=-1), values)
    return b.model(b.op("Add", b.linear(mixed, WIDTH, WIDTH), x, name="y"), keys, values)


def loop() -> bytes:
    """Applies a layer `count` times."""
    b, body = Builder(), Builder(prefix="body_")
    body.input("round", [], TensorProto.INT64)
    go_on = body.op("Identity", body.input("go_on", [], TensorProto.BOOL))
    state = body.input("state", ["rows", WIDTH])
    graph = body.graph(body.op("Tanh", body.linear(state, WIDTH, WIDTH)))
    graph.output.insert(0, helper.make_tensor_value_info(go_on, TensorProto.BOOL, []))
    x = b.op("Neg", b.input("x", ["rows", WIDTH]))
    count = b.input("count", [], TensorProto.INT64)
    return b.model(b.op("Exp", b.op("Loop", count, np.array(True), x, body=graph)))


def branches() -> bytes:
    """An If whose branches read a value of the outer graph."""
    b = Builder()
    x = b.op("Tanh", b.input("x", ["rows", WIDTH]))
    then, otherwise = Builder(prefix="then_"), Builder(prefix="else_")
    chosen = b.op(
        "If",
        b.input("flag", [], TensorProto.BOOL),
        then_branch=then.graph(then.linear(x, WIDTH, WIDTH)),
        else_branch=otherwise.graph(otherwise.op("Neg", x)),
    )
    return b.model(b.op("Add", chosen, x))
