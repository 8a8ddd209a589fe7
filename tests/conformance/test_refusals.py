"""What is declined with a reason, and what fails only its own run."""

import numpy as np
import pytest
from onnx import ValueInfoProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.support import provider

DATA = np.arange(12, dtype=np.float32).reshape(3, 4)


def one_node(op_type, arrays, **attributes):
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    node = helper.make_node(op_type, list(feeds), ["y"], "subject", **attributes)
    graph = helper.make_graph([node], op_type, inputs, [ValueInfoProto(name="y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString(), feeds


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "reason"),
    [
        ("Dropout", [DATA, np.float32(0.5), True], {}, "training mode"),
        ("Einsum", [DATA.astype(np.int64)] * 2, {"equation": "ij,kj"}, "products of i64"),
        ("Unique", [DATA], {}, "not supported"),
    ],
)
def test_a_declined_node_has_its_reason_on_record(op_type, arrays, attributes, reason):
    model, _ = one_node(op_type, arrays, **attributes)
    report = provider.report(provider.session(model, plan_only=True, allow_cpu_nodes=True))
    assert not report["subgraphs"]
    assert reason in report["left_out"][0]["reason"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("GatherElements", [DATA, [[1, -4]]], {"axis": 1}),
        ("GatherND", [DATA, [[1, 3], [-3, -1]]], {}),
        ("ReverseSequence", [DATA.T.copy(), [4, 2, 1]], {}),
        ("ScatterElements", [DATA, [[1, -4]], DATA[:1, :2].copy()], {"axis": 1}),
        ("ScatterND", [DATA, [[1, 3], [1, 3]], DATA[2, :2]], {"reduction": "add"}),
    ],
)
def test_an_index_out_of_range_fails_only_its_own_run(op_type, arrays, attributes):
    model, feeds = one_node(op_type, arrays, **attributes)
    session = provider.session(model)
    (expected,) = provider.cpu_session(model).run(None, feeds)
    # In a tuple, the first two would land inside the tensor if they went unchecked.
    for bad in (5, -5, 2**62, -(2**63)):
        indices = feeds["x1"].copy()
        indices.flat[1] = bad
        with pytest.raises((errors.Fail, errors.InvalidArgument), match=r"range at node 'subject'"):
            session.run(None, {**feeds, "x1": indices})
        np.testing.assert_array_equal(session.run(None, feeds)[0], expected)
