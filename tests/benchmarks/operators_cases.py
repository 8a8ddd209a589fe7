"""Single operators, each as an ONNX graph and as the PyTorch call that does the same."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

# An input's first extent is multiplied by each in turn.
SCALES = {"small": 1, "usual": 8, "large": 80}


@dataclasses.dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: str = "float16"
    # Integers are drawn from below it.
    limit: int = 100
    grows: bool = True

    def shape_at(self, scale: int) -> tuple[int, ...]:
        return (self.shape[0] * (scale if self.grows else 1), *self.shape[1:])


@dataclasses.dataclass(frozen=True)
class Case:
    """The nodes read a, b, c... and write y. Those are the inputs, and then the constants."""

    title: str
    inputs: Sequence[Input]
    nodes: Sequence[onnx.NodeProto]
    # Takes the torch module, and then the inputs and the constants.
    peer: Callable[..., Any]
    constants: Sequence[npt.NDArray[Any]] = ()
    # If it is not that of the first input.
    result: str | None = None

    @property
    def input_names(self) -> str:
        return "abc"[: len(self.inputs)]

    def model(self) -> bytes:
        def element(dtype: str) -> int:
            return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

        inputs = [
            helper.make_tensor_value_info(name, element(each.dtype), [None] * len(each.shape))
            for name, each in zip(self.input_names, self.inputs, strict=True)
        ]
        output = helper.make_tensor_value_info(
            "y", element(self.result or self.inputs[0].dtype), None
        )
        constants = map(numpy_helper.from_array, self.constants, "abcdefg"[len(inputs) :])
        graph = helper.make_graph(self.nodes, self.title, inputs, [output], list(constants))
        opsets = [helper.make_opsetid("", 23)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
        )


def _one(
    title: str,
    inputs: Sequence[Input],
    peer: Callable[..., Any],
    *constants: npt.NDArray[Any],
    result: str | None = None,
    **attributes: Any,
) -> Case:
    """A single node, whose operator is the title's first word."""
    operator = title.split()[0].rstrip(",")
    names = list("abcdefg"[: len(inputs) + len(constants)])
    outputs = ["y", "positions"] if operator == "TopK" else ["y"]
    node = helper.make_node(operator, names, outputs, **attributes)
    return Case(title, inputs, [node], peer, constants, result)


def _ints(*values: int) -> npt.NDArray[np.int64]:
    return np.array(values, np.int64)


def _weight(*shape: int) -> npt.NDArray[np.float16]:
    deviation = np.prod(shape[1:]) ** -0.5
    return np.random.default_rng(shape).normal(0, deviation, shape).astype(np.float16)


def _resize(mode: str, peer_mode: str) -> Case:
    return Case(
        f"Resize, {mode}",
        [Input((1, 64, 56, 56))],
        [helper.make_node("Resize", ["a", "", "b"], ["y"], mode=mode)],
        lambda t, a, _: t.nn.functional.interpolate(a, scale_factor=2, mode=peer_mode),
        [np.array([1, 1, 2, 2], np.float32)],
    )


def _convolution(
    title: str, image: Input, outputs: int, taps: int, stride: int = 1, groups: int = 1
) -> Case:
    return _one(
        title,
        [image],
        lambda t, a, b, c: t.nn.functional.conv2d(a, b, c, stride, taps // 2, 1, groups),
        _weight(outputs, image.shape[1] // groups, taps, taps),
        _weight(outputs),
        strides=[stride] * 2,
        pads=[taps // 2] * 4,
        group=groups,
    )


_TOKENS = Input((1, 512, 1024))
_FLOATS = Input((1, 512, 1024), "float32")
_INTS = Input((1, 512, 1024), "int32")
_LONGS = Input((1, 512, 1024), "int64")
_TRUTHS = Input((1, 512, 1024), "bool")
_IMAGE = Input((1, 128, 56, 56))
_LOGITS = Input((1, 128_000), "float32")
_LINE = Input((50_000,), "float32")
_HEADS = Input((1, 12, 512, 64))

FAMILIES: dict[str, list[Case]] = {
    "Elementwise, floats": [
        _one("Add", [_TOKENS, _TOKENS], lambda t, a, b: a + b),
        _one("HardSwish", [_TOKENS], lambda t, a: t.nn.functional.hardswish(a)),
        _one("Gelu", [_TOKENS], lambda t, a: t.nn.functional.gelu(a)),
        _one("Tanh, fp32", [_FLOATS], lambda t, a: a.tanh()),
        _one("Elu", [_TOKENS], lambda t, a: t.nn.functional.elu(a)),
        _one("Sin", [_TOKENS], lambda t, a: a.sin()),
        _one("Where", [_TRUTHS, _TOKENS, _TOKENS], lambda t, *x: t.where(*x), result="float16"),
    ],
    "Elementwise, integers": [
        _one("Add, int32", [_INTS, _INTS], lambda t, a, b: a + b),
        _one("Mul, int64", [_LONGS, _LONGS], lambda t, a, b: a * b),
        _one("Less, int32", [_INTS, _INTS], lambda t, a, b: a < b, result="bool"),
        _one("And", [_TRUTHS, _TRUTHS], lambda t, a, b: a & b),
    ],
    "Broadcast": [
        _one("Add of a row", [_TOKENS], lambda t, a, b: a + b, _weight(1024)),
        _one("Mul by channels", [_IMAGE, Input((1, 128, 1, 1))], lambda t, a, b: a * b),
    ],
    "Cast": [
        _one(
            "Cast, fp32 to fp16",
            [_FLOATS],
            lambda t, a: a.half(),
            result="float16",
            to=TensorProto.FLOAT16,
        ),
        _one(
            "Cast, uint8 to fp32",
            [Input((1, 3, 416, 416), "uint8")],
            lambda t, a: a.float(),
            result="float32",
            to=TensorProto.FLOAT,
        ),
    ],
    "Transpose": [
        _one("Transpose of matrices", [_TOKENS], lambda t, a: a.mT.contiguous(), perm=[0, 2, 1]),
        _one(
            "Transpose of heads",
            [_HEADS],
            lambda t, a: a.transpose(1, 2).contiguous(),
            perm=[0, 2, 1, 3],
        ),
        _one(
            "Transpose of RGB",
            [Input((1, 416, 416, 3))],
            lambda t, a: a.permute(0, 3, 1, 2).contiguous(),
            perm=[0, 3, 1, 2],
        ),
    ],
    "Concat, Slice and Pad": [
        _one("Concat", [_IMAGE, _IMAGE], lambda t, *x: t.cat(x, 1), axis=1),
        _one(
            "Slice",
            [_TOKENS],
            lambda t, a, *_: a[..., 3:900].contiguous(),
            *map(_ints, (3, 900, 2)),
        ),
        _one(
            "Pad",
            [_IMAGE],
            lambda t, a, _: t.nn.functional.pad(a, [1] * 4),
            _ints(0, 0, 1, 1, 0, 0, 1, 1),
        ),
        _one(
            "Pad by reflection",
            [_IMAGE],
            lambda t, a, _: t.nn.functional.pad(a, [1] * 4, "reflect"),
            _ints(0, 0, 1, 1, 0, 0, 1, 1),
            mode="reflect",
        ),
    ],
    "Gather and Scatter": [
        _one(
            "Gather of rows",
            [Input((30_000, 1024), grows=False), Input((1, 512), "int64", 30_000)],
            lambda t, a, b: t.nn.functional.embedding(b, a),
        ),
        _one("GatherElements", [_TOKENS, _LONGS], lambda t, a, b: a.gather(2, b), axis=2),
        _one(
            "ScatterElements, adding",
            [_FLOATS, Input((1, 512, 256), "int64", 1024), Input((1, 512, 256), "float32")],
            lambda t, a, b, c: a.scatter_add(2, b, c),
            axis=2,
            reduction="add",
        ),
    ],
    "Reductions": [
        _one("ReduceSum of rows", [_TOKENS], lambda t, a, _: a.sum(2, True), _ints(2)),
        _one("ReduceMax of columns", [_TOKENS], lambda t, a, _: a.amax(1, True), _ints(1)),
        _one("ReduceMean of all", [_FLOATS], lambda t, a: a.mean((0, 1, 2), True)),
        _one("ReduceSum, int64", [_LONGS], lambda t, a, _: a.sum(2, True), _ints(2)),
    ],
    "Softmax": [
        _one("Softmax", [_TOKENS], lambda t, a: a.softmax(-1)),
        _one("Softmax of long rows", [_LOGITS], lambda t, a: a.softmax(-1)),
        _one("LogSoftmax", [_TOKENS], lambda t, a: a.log_softmax(-1)),
        _one("Softmax of channels", [_IMAGE], lambda t, a: a.softmax(1), axis=1),
    ],
    "Norms": [
        _one(
            "LayerNormalization",
            [_TOKENS],
            lambda t, a, *x: t.nn.functional.layer_norm(a, [1024], *x),
            _weight(1024),
            _weight(1024),
        ),
        _one(
            "RMSNormalization",
            [_TOKENS],
            lambda t, a, b: t.nn.functional.rms_norm(a, [1024], b, 1e-5),
            _weight(1024),
        ),
        _one(
            "InstanceNormalization",
            [_IMAGE],
            lambda t, a, *x: t.nn.functional.group_norm(a, 128, *x),
            _weight(128),
            _weight(128),
        ),
    ],
    "TopK and sort": [
        _one("TopK, 50", [_LOGITS], lambda t, a, _: a.topk(50)[0], _ints(50)),
        _one("TopK, 1,000", [_LOGITS], lambda t, a, _: a.topk(1000)[0], _ints(1000)),
        _one("TopK, 8 of short rows", [_TOKENS], lambda t, a, _: a.topk(8)[0], _ints(8)),
        Case(
            "A sort",
            [_LINE],
            [
                helper.make_node("Shape", ["a"], ["k"]),
                helper.make_node("TopK", ["a", "k"], ["y", "positions"], largest=0),
            ],
            lambda t, a: a.sort(stable=True)[0],
        ),
    ],
    "ArgMax": [
        _one("ArgMax", [_FLOATS], lambda t, a: a.argmax(2, True), result="int64", axis=2),
        _one(
            "ArgMax of long rows", [_LOGITS], lambda t, a: a.argmax(1, True), result="int64", axis=1
        ),
        _one(
            "ArgMax of channels",
            [Input((1, 21, 160, 160), "float32")],
            lambda t, a: a.argmax(1, True),
            result="int64",
            axis=1,
        ),
    ],
    "CumSum": [
        _one("CumSum", [_FLOATS], lambda t, a, _: a.cumsum(2), np.array(2)),
        _one("CumSum of one row", [_LINE], lambda t, a, _: a.cumsum(0), np.array(0)),
        _one("CumSum of columns", [_FLOATS], lambda t, a, _: a.cumsum(1), np.array(1)),
    ],
    "Pools": [
        _one(
            "MaxPool",
            [_IMAGE],
            lambda t, a: t.nn.functional.max_pool2d(a, 3, 2, 1),
            kernel_shape=[3, 3],
            strides=[2, 2],
            pads=[1] * 4,
        ),
        _one(
            "AveragePool",
            [_IMAGE],
            lambda t, a: t.nn.functional.avg_pool2d(a, 2),
            kernel_shape=[2, 2],
            strides=[2, 2],
        ),
        _one("GlobalAveragePool", [_IMAGE], lambda t, a: a.mean((2, 3), True)),
    ],
    "Resize": [_resize("nearest", "nearest"), _resize("linear", "bilinear")],
    "Convolutions": [
        _convolution("Conv, 3 x 3", _IMAGE, 128, 3),
        _convolution("Conv, 1 x 1", _IMAGE, 256, 1),
        _convolution("Conv of RGB", Input((1, 3, 224, 224)), 64, 7, 2),
        _convolution("Conv, depthwise", _IMAGE, 128, 3, groups=128),
        _convolution("Conv in 32 groups", _IMAGE, 128, 3, groups=32),
    ],
    "Products": [
        _one("MatMul by a weight", [_TOKENS], lambda t, a, b: a @ b, _weight(1024, 1024)),
        _one("MatMul of few rows", [Input((1, 2048))], lambda t, a, b: a @ b, _weight(2048, 2048)),
        _one("MatMul in a batch", [_HEADS, Input((1, 12, 64, 256))], lambda t, a, b: a @ b),
    ],
    "Attention": [
        _one(
            "Attention",
            [_HEADS] * 3,
            lambda t, *x: t.nn.functional.scaled_dot_product_attention(*x),
        ),
        _one(
            "Attention, causal",
            [_HEADS] * 3,
            lambda t, *x: t.nn.functional.scaled_dot_product_attention(*x, is_causal=True),
            is_causal=1,
        ),
    ],
}
