"""A small Llama in the form that ONNX Runtime's model builder writes."""

import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper, numpy_helper

VOCABULARY = 200
HEAD_SIZE = 32
KV_HEADS = 2
_LAYERS = 3
_HEADS = 4
_WIDTH = _HEADS * HEAD_SIZE
_BLOCK = 32
_CONTRIBUTED = {"GroupQueryAttention", "MatMulNBits", "SkipSimplifiedLayerNormalization"}


class _Graph:
    def __init__(self, dtype: npt.DTypeLike, bits: int | None) -> None:
        self.proto = helper.make_graph([], "llama", [], [])
        self._dtype, self._bits = dtype, bits
        self._random = np.random.default_rng(0)

    def constant(self, array: npt.NDArray[np.generic]) -> str:
        if array.dtype.kind == "f":
            # Both types hold the same values.
            array = array.astype(np.float16).astype(self._dtype)
        name = f"constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape: int, mean: float = 0, scale: float = 1) -> str:
        return self.constant(self._random.normal(mean, scale, shape))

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
        packed, zeros = (
            self.constant(self._random.integers(0, 256, (n, *shape), np.uint8))
            for shape in [(blocks, _BLOCK * self._bits // 8), (blocks * self._bits // 8,)]
        )
        scales = self.weight(n, blocks, scale=k**-0.5 * 2.5 / 2**self._bits)
        attributes = {"K": k, "N": n, "bits": self._bits, "block_size": _BLOCK}
        return self.op("MatMulNBits", x, packed, scales, zeros, more=(), **attributes)

    def add_and_normalize(self, x: str, residual: str) -> tuple[str, str]:
        total, scale = f"{x}_sum", self.weight(_WIDTH, mean=1, scale=0.1)
        more = ("", "", total)
        return self.op("SkipSimplifiedLayerNormalization", residual, x, scale, more=more), total


def model(dtype: npt.DTypeLike, bits: int | None = None) -> bytes:
    g = _Graph(dtype, bits)
    real, declare = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), helper.make_tensor_value_info
    g.proto.input.append(declare("input_ids", TensorProto.INT64, ["batch", "tokens"]))
    g.proto.input.append(declare("attention_mask", TensorProto.INT64, ["batch", "total"]))
    g.proto.output.append(declare("logits", real, None))
    one = g.constant(np.array([1]))
    last = g.op("Sub", g.op("ReduceSum", "attention_mask", one, keepdims=0), one)
    total = g.op("Gather", g.op("Shape", "attention_mask"), g.constant(np.array(1)))
    lengths = [g.op("Cast", x, to=TensorProto.INT32) for x in (last, total)]
    angles = np.outer(np.arange(256), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2))
    tables = [g.constant(np.cos(angles)), g.constant(np.sin(angles))]

    residual = g.op("Gather", g.weight(VOCABULARY, _WIDTH), "input_ids")
    x = g.op("SimplifiedLayerNormalization", residual, g.weight(_WIDTH, mean=1, scale=0.1))
    for layer in range(_LAYERS):
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        presents = tuple(name.replace("past_key_values", "present") for name in pasts)
        shape: list[str | int] = ["batch", KV_HEADS, "past", HEAD_SIZE]
        g.proto.input.extend(declare(name, real, shape) for name in pasts)
        g.proto.output.extend(declare(name, real, None) for name in presents)
        packed = g.linear(x, _WIDTH, (_HEADS + 2 * KV_HEADS) * HEAD_SIZE)
        inputs = [packed, "", "", *pasts, *lengths, *tables]
        heads = {"num_heads": _HEADS, "kv_num_heads": KV_HEADS}
        x = g.op("GroupQueryAttention", *inputs, more=presents, do_rotary=1, **heads)
        x, residual = g.add_and_normalize(g.linear(x, _WIDTH, _WIDTH), residual)
        gate, up = (g.linear(x, _WIDTH, 2 * _WIDTH) for _ in range(2))
        x = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
        x, residual = g.add_and_normalize(g.linear(x, 2 * _WIDTH, _WIDTH), residual)
    g.linear(x, _WIDTH, VOCABULARY)
    g.proto.node[-1].output[0] = "logits"
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    proto = helper.make_model(g.proto, opset_imports=opsets, ir_version=10)
    return bytes(proto.SerializeToString())
