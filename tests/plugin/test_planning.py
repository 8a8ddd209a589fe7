"""Partitions and plans under real ONNX Runtime, on the plan-only device."""

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.plugin import models
from tests.support import provider


def partition(model):
    return provider.report(provider.session(model, plan_only=True, allow_cpu_nodes=True))


def sizes(report):
    return sorted(subgraph["nodes"] for subgraph in report["subgraphs"])


def plan_for(session, inputs):
    with pytest.raises(Exception, match="plan-only device"):
        session.run(None, inputs)
    (subgraph,) = provider.report(session)["subgraphs"]
    return subgraph


def test_a_supported_model_is_one_subgraph():
    report = partition(models.encoder())
    assert (report["version"], report["device"], report["lease"]) == (1, "plan-only", "none")
    assert report["left_out"] == []
    (subgraph,) = report["subgraphs"]
    assert subgraph["plan"] is None


def test_a_node_left_out_splits_the_model_and_has_a_reason(capfd):
    report = partition(models.cpu_node_in_the_middle())
    assert len(report["subgraphs"]) == 2
    (node,) = report["left_out"]
    assert (node["node"], node["op_type"]) == ("middle", "Binarizer")
    assert node["reason"]
    assert node["reason"] in capfd.readouterr().err


def test_a_node_left_out_fails_a_session_that_allows_none():
    with pytest.raises(Exception, match="would run on the CPU"):
        provider.session(models.cpu_node_in_the_middle(), plan_only=True)


def test_nodes_left_out_are_counted_by_operator_with_a_remedy(capfd):
    b = models.Builder()
    x = b.op("Det", b.input("x", [8, 4, 4]), name="determinant")
    for _ in range(30):
        x = b.op("Neg", models.on_cpu(b, x))
    scale, zero = b.scalar(0.5), np.array(0, np.uint8)
    x = b.op("QuantizeLinear", b.op("Reshape", x, models.ints(1, 1, 8)), scale, zero)
    x = b.op("Reshape", x, models.ints(1, 1, 2, 2, 2))
    x = b.op("ConvInteger", x, np.ones((1, 1, 1, 1, 1), np.uint8))
    with pytest.raises(RuntimeError, match=r"quantized(.|\n)*allow_cpu_nodes=True") as error:
        provider.session(b.model(b.op("Cast", x, to=b.onnx_type)), plan_only=True)
    for said in (str(error.value), capfd.readouterr().err):
        assert 0 < said.index("30 Binarizer nodes") < said.index("1 Det node 'determinant'")


def test_cpu_nodes_at_the_edges_or_aside_split_nothing():
    b = models.Builder()
    x = b.input("x", ["rows", 4])
    first = b.op("Tanh", x)
    second = b.op("Add", first, models.on_cpu(b, x))
    assert sizes(partition(b.model(models.on_cpu(b, first), b.op("Exp", second)))) == [3]


def test_parallel_cpu_nodes_share_one_split():
    b = models.Builder()
    x = b.input("x", ["rows", 4])
    left = b.op("Sin", models.on_cpu(b, b.op("Tanh", x)))
    right = b.op("Cos", models.on_cpu(b, b.op("Exp", x)))
    assert sizes(partition(b.model(b.op("Add", left, right)))) == [2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_lose_no_supported_node(seed):
    """ONNX Runtime drops every claim if one of them would make a cycle."""
    random = np.random.default_rng(seed)
    b = models.Builder()
    values = [b.input("x", ["rows", 4])]
    # By value: the most times that a path to it returns from the CPU, and where it is.
    returns, on_gpu, reached = {"x": 0}, {"x": False}, {"x": False}
    for _ in range(30):
        supported = random.random() < 0.7
        operands = [values[-1], values[random.integers(len(values))]][: 1 + supported]
        value = b.op("Add", *operands) if supported else models.on_cpu(b, *operands)
        returns[value] = max(
            returns[x] + (supported and reached[x] and not on_gpu[x]) for x in operands
        )
        on_gpu[value] = supported
        reached[value] = supported or any(reached[x] for x in operands)
        values.append(value)
    report = partition(b.model(values[-1]))
    assert sum(sizes(report)) == sum(on_gpu.values())
    assert len(report["left_out"]) == 30 - sum(on_gpu.values())
    assert len(report["subgraphs"]) == 1 + max(returns.values())


def test_strings_are_left_to_the_cpu():
    b = models.Builder()
    text = b.op("Transpose", b.input("text", [2, 3], onnx.TensorProto.STRING), name="strings")
    report = partition(b.model(b.op("Tanh", b.op("Cast", text, to=b.onnx_type, name="parse"))))
    assert sorted(node["node"] for node in report["left_out"]) == ["parse", "strings"]
    assert sizes(report) == [1]


def test_names_stay_text_in_the_report():
    name = 'a "b" \\ \n\té'
    b = models.Builder()
    report = partition(b.model(b.op("Tanh", models.on_cpu(b, b.input("x", [2]), name))))
    assert report["left_out"][0]["node"] == name


def test_each_shape_is_planned_once():
    session = provider.session(models.encoder(), plan_only=True)
    plans = [plan_for(session, models.tokens(*shape)) for shape in [(2, 9), (9, 2), (2, 9)]]
    assert [subgraph["plans_made"] for subgraph in plans] == [1, 2, 2]
    assert plans[0]["plan"] == plans[2]["plan"] != plans[1]["plan"]


def test_the_plan_cache_is_bounded():
    session = provider.session(models.perceptron(), plan_only=True, max_cached_graphs=70)
    for count in range(1, 101):
        subgraph = plan_for(session, models.rows(count))
    assert (subgraph["plans_made"], subgraph["cached_plans"]) == (100, 70)


def test_a_shape_follows_the_values_of_an_input():
    session = provider.session(models.reshaped_by_input(), plan_only=True)
    for made, shape in enumerate([(8, 16), (32, 4)], 1):
        subgraph = plan_for(session, {**models.rows(2), "shape": models.ints(*shape)})
        assert subgraph["plans_made"] == made
        assert "[{},{}]".format(*shape) in subgraph["plan"]["text"]


def test_shapes_that_the_model_cannot_take_name_the_node():
    session = provider.session(models.reshaped_by_input(), plan_only=True)
    with pytest.raises(Exception, match="Reshape_0"):
        session.run(None, {**models.rows(2), "shape": models.ints(7, 3)})


def test_rewrites_and_precision_reach_the_plan():
    def plan(**options):
        report = provider.plan(models.encoder(), models.tokens(2, 16), **options)
        return report["subgraphs"][0]["plan"]

    assert plan()["steps"] < plan(disable_rewrites="all")["steps"]
    assert "f16" not in plan()["text"]
    assert "f16" in plan(precision="fp16")["text"]


def test_weights_may_lie_in_an_external_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(models.perceptron()), path, save_as_external_data=True)
    plans = [provider.plan(model, models.rows(3)) for model in (path, models.perceptron())]
    assert plans[0]["subgraphs"][0]["plan"] == plans[1]["subgraphs"][0]["plan"]


def test_an_operator_that_only_the_cuda_provider_has_is_named():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
        g (float[1, 8, 8, 2] x) => (float[1, 8, 8, 2] y) {
            r = Relu(x)  y = com.microsoft.ComplexMul(r, x) }""")
    with pytest.raises(RuntimeError, match=r"1 ComplexMul.*before it was optimized"):
        provider.session(model.SerializeToString(), plan_only=True)
