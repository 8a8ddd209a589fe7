"""A Llama with seeded weights, in the form that ONNX Runtime's model builder writes."""

import dataclasses
import math

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

_BLOCK = 32
_CONTRIBUTED = {"GroupQueryAttention", "MatMulNBits", "SkipSimplifiedLayerNormalization"}


@dataclasses.dataclass(frozen=True)
class Sizes:
    vocabulary: int = 200
    layers: int = 3
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 32
    hidden: int = 256
    positions: int = 256
    has_zeros: bool = True


SMALL = Sizes()


class Weights:
    """Makes each initializer."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def normal(
        self, dtype: npt.DTypeLike, shape: tuple[int, ...], mean: float, scale: float
    ) -> TensorProto:
        # Both types hold the same values.
        values = self.random.normal(mean, scale, shape).astype(np.float16)
        return numpy_helper.from_array(values.astype(dtype))

    def packed(self, shape: tuple[int, ...]) -> TensorProto:
        return numpy_helper.from_array(self.random.integers(0, 256, shape, np.uint8))


class _Graph:
    def __init__(
        self, dtype: npt.DTypeLike, bits: int | None, sizes: Sizes, weights: Weights
    ) -> None:
        self.proto = helper.make_graph([], "llama", [], [])
        self._dtype, self._bits, self._sizes, self._weights = dtype, bits, sizes, weights

    def _add(self, tensor: TensorProto) -> str:
        tensor.name = f"constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(tensor)
        return str(tensor.name)

    def constant(self, array: npt.NDArray[np.generic]) -> str:
        if array.dtype.kind == "f":
            array = array.astype(np.float16).astype(self._dtype)
        return self._add(numpy_helper.from_array(array))

    def weight(self, *shape: int, mean: float = 0, scale: float = 1) -> str:
        return self._add(self._weights.normal(self._dtype, shape, mean, scale))

    def op(
        self, op_type: str, *inputs: str, more: tuple[str, ...] = (), **attributes: object
    ) -> str:
        name = f"{op_type}_{len(self.proto.node)}"
        domain = "com.microsoft" if op_type in _CONTRIBUTED else ""
        node = helper.make_node(op_type, inputs, [name, *more], name, domain=domain)
        node.attribute.extend(helper.make_attribute(key, attributes[key]) for key in attributes)
        self.proto.node.append(node)
        return name

    def linear(self, x: str, k: int, n: int) -> str:
        if self._bits is None:
            return self.op("MatMul", x, self.weight(k, n, scale=k**-0.5))
        blocks = k // _BLOCK
        inputs = [
            self._add(self._weights.packed((n, blocks, _BLOCK * self._bits // 8))),
            self.weight(n, blocks, scale=k**-0.5 * 2.5 / 2**self._bits),
        ]
        if self._sizes.has_zeros:
            inputs.append(self._add(self._weights.packed((n, math.ceil(blocks * self._bits / 8)))))
        attributes = {"K": k, "N": n, "bits": self._bits, "block_size": _BLOCK}
        return self.op("MatMulNBits", x, *inputs, more=(), **attributes)

    def add_and_normalize(self, x: str, residual: str, width: int) -> tuple[str, str]:
        total, scale = f"{x}_sum", self.weight(width, mean=1, scale=0.1)
        more = ("", "", total)
        return self.op("SkipSimplifiedLayerNormalization", residual, x, scale, more=more), total


def proto(
    dtype: npt.DTypeLike, bits: int | None, sizes: Sizes, weights: Weights
) -> onnx.ModelProto:
    g = _Graph(dtype, bits, sizes, weights)
    width = sizes.heads * sizes.head_size
    real, declare = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), helper.make_tensor_value_info
    g.proto.input.append(declare("input_ids", TensorProto.INT64, ["batch", "tokens"]))
    g.proto.input.append(declare("attention_mask", TensorProto.INT64, ["batch", "total"]))
    g.proto.output.append(declare("logits", real, ["batch", "tokens", sizes.vocabulary]))
    one = g.constant(np.array([1]))
    last = g.op("Sub", g.op("ReduceSum", "attention_mask", one, keepdims=0), one)
    total = g.op("Gather", g.op("Shape", "attention_mask"), g.constant(np.array(1)))
    lengths = [g.op("Cast", x, to=TensorProto.INT32) for x in (last, total)]
    frequencies = 1e4 ** -np.linspace(0, 1, sizes.head_size // 2)
    angles = np.outer(np.arange(sizes.positions), frequencies)
    tables = [g.constant(np.cos(angles)), g.constant(np.sin(angles))]

    residual = g.op("Gather", g.weight(sizes.vocabulary, width), "input_ids")
    x = g.op("SimplifiedLayerNormalization", residual, g.weight(width, mean=1, scale=0.1))
    for layer in range(sizes.layers):
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        presents = tuple(name.replace("past_key_values", "present") for name in pasts)
        shape: list[str | int] = ["batch", sizes.kv_heads, "past", sizes.head_size]
        g.proto.input.extend(declare(name, real, shape) for name in pasts)
        g.proto.output.extend(declare(name, real, None) for name in presents)
        packed = g.linear(x, width, (sizes.heads + 2 * sizes.kv_heads) * sizes.head_size)
        inputs = [packed, "", "", *pasts, *lengths, *tables]
        heads = {"num_heads": sizes.heads, "kv_num_heads": sizes.kv_heads}
        x = g.op("GroupQueryAttention", *inputs, more=presents, do_rotary=1, **heads)
        x, residual = g.add_and_normalize(g.linear(x, width, width), residual, width)
        gate, up = (g.linear(x, width, sizes.hidden) for _ in range(2))
        x = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
        x, residual = g.add_and_normalize(g.linear(x, sizes.hidden, width), residual, width)
    g.linear(x, width, sizes.vocabulary)
    g.proto.node[-1].output[0] = "logits"
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(g.proto, opset_imports=opsets, ir_version=10)


def model(dtype: npt.DTypeLike, bits: int | None = None, sizes: Sizes = SMALL) -> bytes:
    return bytes(proto(dtype, bits, sizes, Weights()).SerializeToString())
