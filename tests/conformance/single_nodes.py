"""Models of one node, and their comparison with the CPU provider."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from tests.support import provider

Array = npt.NDArray[Any]
MICROSOFT = "com.microsoft"
# Eager, recorded and replayed.
ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Node:
    """Input i is named xi. None leaves it out."""

    op_type: str
    inputs: Sequence[Array | None]
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    outputs: int = 1
    constants: Collection[int] = ()
    domain: str = ""

    def feeds(self) -> dict[str, Array]:
        return {
            f"x{i}": np.asarray(x)
            for i, x in enumerate(self.inputs)
            if x is not None and i not in self.constants
        }

    def model(self) -> bytes:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        while names and not names[-1]:
            names.pop()
        outputs = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(
            self.op_type, names, outputs, "subject", domain=self.domain, **self.attributes
        )
        graph = helper.make_graph(
            [node],
            self.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
                )
                for name, x in self.feeds().items()
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [
                onnx.numpy_helper.from_array(np.asarray(x), f"x{i}")
                for i, x in enumerate(self.inputs)
                if x is not None and i in self.constants
            ],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())

    def in_fp32(self) -> "Node":
        wide = [
            x.astype(np.float32) if x is not None and x.dtype == np.float16 else x
            for x in self.inputs
        ]
        return dataclasses.replace(self, inputs=wide)

    def on_cpu(self) -> list[Array]:
        """With fp16 inputs widened."""
        wide = self.in_fp32()
        return list(provider.cpu_session(wide.model()).run(None, wide.feeds()))

    def on_gpu(self, **options: Any) -> list[Array]:
        """The outputs, which each round must repeat."""
        session = provider.session(self.model(), use_tf32=0, **options)
        first = session.run(None, self.feeds())
        for _ in range(ROUNDS - 1):
            for again, output in zip(session.run(None, self.feeds()), first, strict=True):
                np.testing.assert_array_equal(again, output)
        assert provider.report(session)["counters"]["fallbacks"] == 0
        return list(first)

    def steps(self, **options: Any) -> str:
        """The text of its plan, which needs no GPU."""
        (subgraph,) = provider.plan(self.model(), self.feeds(), **options)["subgraphs"]
        return str(subgraph["plan"]["text"])


def assert_agree(actual: Array, expected: Array) -> None:
    """Integers exactly. Floats within rounding, measured against the largest value."""
    assert actual.shape == expected.shape
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    bound = 4e-3 if actual.dtype == np.float16 else 2e-5
    largest = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual.astype(np.float32), expected, 0, bound * largest, False)


def check(node: Node, gpu: bool, expected: Sequence[Array] | None = None) -> None:
    """Without `gpu`, only that it has a plan with work in it."""
    if not gpu:
        assert " <- " in node.steps()
        return
    for output, wanted in zip(node.on_gpu(), expected or node.on_cpu(), strict=True):
        assert_agree(output, wanted)
