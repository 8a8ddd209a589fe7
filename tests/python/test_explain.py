"""`graphlease explain`, which needs no GPU."""

import json
import re
import shlex

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto

from graphlease._cli import made_up
from tests.plugin import models
from tests.python import helpers
from tests.support import provider


def explain(cli, *words):
    return json.loads(cli.output("explain", *words, "--format", "json"))


def parsed(text):
    opsets = '["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]'
    header = f"<ir_version: 10, opset_import: {opsets}>"
    return onnx.parser.parse_model(header + text).SerializeToString()


def result_shapes(explanation):
    return [subgraph["kernels"][-1]["writes"][0]["shape"] for subgraph in explanation["subgraphs"]]


@pytest.mark.parametrize(
    ("command", "sign"),
    [
        ("graphlease explain model.onnx --shape input_ids=1x128", "f32[1, 128, 16]"),
        ("graphlease explain model.onnx --shape 8x64 --option precision=fp16 --format json", "f16"),
        ("graphlease explain model.onnx --shape sequence_length=16 --format dot", "digraph"),
    ],
)
def test_the_commands_of_the_docs(cli, monkeypatch, command, sign):
    monkeypatch.chdir(cli.save(helpers.bert_like()).parent)
    assert sign in cli.output(*shlex.split(command)[1:])


def test_it_runs_as_a_module_on_any_path_and_locale_without_a_gpu(cli):
    path = cli.save(models.perceptron(), "mes modèles/été 1.onnx")
    for locale in ({}, {"LC_ALL": "C"}, {"PYTHONIOENCODING": "ascii"}):
        done = helpers.python(
            "-m", "graphlease", "explain", path, CUDA_VISIBLE_DEVICES="", **locale
        )
        assert done.status == 0, done.err
        assert "CPU: 0 nodes" in done.out
    assert helpers.python("-m", "graphlease", "explain", path.parent / "none").status == 2


def test_it_shows_the_providers_own_plan(cli):
    explanation = explain(cli, models.encoder(), "--shape", "ids=2x16")
    (reported,) = provider.plan(models.encoder(), models.tokens(2, 16))["subgraphs"]
    (subgraph,) = explanation["subgraphs"]
    assert (explanation["version"], explanation["cpu_nodes"], explanation["notes"]) == (1, [], [])
    assert len(subgraph["nodes"]) == reported["nodes"]
    assert len(subgraph["kernels"]) == reported["plan"]["steps"] < reported["nodes"]
    assert any(kernel["name"].startswith("Attention") for kernel in subgraph["kernels"])
    assert explanation["memory"]["scratch_bytes"] == reported["plan"]["scratch_bytes"]


def test_memory_adds_up(cli):
    b = models.Builder()
    model = b.model(b.op("Add", b.input("x", ["rows", 64]), b.weight(64)))
    assert explain(cli, model, "--shape", "10x64")["memory"] == {
        "weight_bytes": 256,
        "scratch_bytes": 0,
        "tensor_bytes": 2 * 2560,
        "total_bytes": 256 + 2 * 2560,
    }


def test_subgraphs_behind_a_cpu_node_are_planned(cli):
    model = models.cpu_node_in_the_middle()
    explanation = explain(cli, model, "--shape", "rows=5")
    assert [np.prod(shape) for shape in result_shapes(explanation)] == [5 * models.WIDTH] * 2
    (node,) = explanation["cpu_nodes"]
    assert (node["name"], node["op_type"]) == ("middle", "Binarizer")
    assert explanation["notes"] == []
    assert node["reason"] in cli.output("explain", model)


def test_shapes_may_follow_values_that_the_gpu_would_compute(cli, tmp_path):
    b = models.Builder()
    above = b.op("Greater", b.linear(b.input("x", ["rows", 4]), 4, 4), b.scalar(0), name="above")
    found = b.op("Cast", b.op("NonZero", above), to=b.onnx_type)
    proto = onnx.load_from_string(b.model(b.op("Sqrt", found)))
    x = np.random.default_rng(1).standard_normal((9, 4), np.float32)
    (answer,) = provider.cpu_session(proto.SerializeToString()).run(None, {"x": x})
    np.savez(tmp_path / "x.npz", x=x)
    onnx.save(proto, tmp_path / "é.onnx", save_as_external_data=True, size_threshold=0)
    words = [tmp_path / "é.onnx", "--inputs", tmp_path / "x.npz"]
    first, last = explain(cli, *words)["subgraphs"]
    assert first["kernels"] and last["kernels"] is None and "--run-on-cpu" in last["not_planned"]
    explanation = explain(cli, *words, "--run-on-cpu")
    assert np.prod(result_shapes(explanation)[-1]) == answer.size > 0
    assert explanation["notes"] == []


@pytest.mark.parametrize(("flag", "kernel"), [("true", "MatMul"), ("false", "neg")])
def test_only_the_branch_taken_is_planned(cli, flag, kernel):
    explanation = explain(cli, models.branches(), "--value", f"flag={flag}")
    (subgraph,) = explanation["subgraphs"]
    names = " ".join(each["name"] for each in subgraph["kernels"])
    assert [each for each in ("MatMul", "neg") if each in names] == [kernel]


def test_the_body_of_a_loop_is_planned(cli):
    explanation = explain(cli, models.loop())
    (subgraph,) = explanation["subgraphs"]
    names = " ".join(each["name"] for each in subgraph["kernels"])
    assert "MatMul" in names.partition("While")[2]
    assert all(each["writes"] for each in subgraph["kernels"])
    assert explanation["cpu_nodes"] == []


def test_branches_of_different_shapes_are_named(cli):
    model = parsed(
        """g (float[n] x, float least) => (float[m] y) {
          top = ReduceMax<keepdims = 0>(x)
          large = Greater(top, least)
          y = If(large) <then_branch = t () => (float[m] a) { a = Neg(x) },
                         else_branch = e () => (float[m] b) { b = Concat<axis = 0>(x, x) }>
        }"""
    )
    (subgraph,) = explain(cli, model, "--shape", "n=3")["subgraphs"]
    assert subgraph["kernels"] is None and "f32[3] or f32[6]" in subgraph["not_planned"]


def test_branches_that_share_their_names_are_told_apart(cli):
    """A random operator keeps the branches subgraphs of their own."""
    model = parsed(
        """g (bool flag, float[a] x, float[b] other) => (float[n] y) {
          y = If(flag) <
            then_branch = t () => (float[n] z) { w = Exp(x)  z = Add(w, other) },
            else_branch = e () => (float[n] z) { w = Exp(x)  z = RandomNormalLike(w) }>
        }"""
    )
    words = [model, "--shape", "a=3,b=4", "--value"]
    subgraphs = explain(cli, *words, "flag=false")["subgraphs"]
    assert {tuple(sorted(each["inputs"])): each["not_planned"] for each in subgraphs} == {
        ("x",): None,
        ("other", "x"): "not reached with these inputs",
    }
    assert "Add node" in cli.failed_plan(*words, "flag=true")


def test_the_body_of_a_scan_is_planned(cli):
    model = parsed(
        """g (float[b, 4] start, float[b, t, 4] x) => (float[b, 4] y) {
          y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            body = s (float[?, ?] sum, float[?, ?] row) => (float[?, ?] z) { z = Add(sum, row) }>
        }"""
    )
    assert np.prod(result_shapes(explain(cli, model, "--shape", "b=5,t=9"))[0]) == 5 * 4


def test_inputs_are_neither_allocated_nor_run(cli, monkeypatch):
    """Four TiB pass through a CPU node, and a shape is carried around it."""
    monkeypatch.setattr(made_up, "make", None)
    model = parsed(
        """g (float[a, b] x, float[a, b] y) => (float[?, ?] z) {
          sum = Add(x, y)  flat = Flatten<axis = 0>(sum)  soft = Softmax(sum)  shape = Shape(soft)
          bits = ai.onnx.ml.Binarizer(flat)  back = Reshape(bits, shape)  z = Softmax(back)
        }"""
    )
    side = 2**20
    explanation = explain(cli, model, "--shape", f"{side}x{side}", "--value", "y=1")
    assert [each["not_planned"] for each in explanation["subgraphs"]] == [None, None]
    assert result_shapes(explanation)[-1] == [side, side]


def test_shapes_pass_through_microsofts_operators_and_computed_parameters(cli):
    model = parsed(
        """g (float[b, 3, 3] x) => (float[?] z) <int64[1] rest = {-1}> {
          e = Exp(x)  inverse = com.microsoft.Inverse(e)
          shape = Shape(inverse)  bits = ai.onnx.ml.Scaler<offset = [0.0], scale = [2.0]>(shape)
          twice = Cast<to = 7>(bits)  wide = ConstantOfShape(twice)  flat = Reshape(wide, rest)
          z = Softmax(flat)
        }"""
    )
    assert np.prod(result_shapes(explain(cli, model, "--shape", "b=5"))[-1]) == 10 * 6 * 6


@pytest.mark.parametrize("layout", ["text", "json", "dot"])
def test_the_partition_is_shown_when_planning_fails(cli, layout):
    model = parsed(
        """g (float[a] x, float[b] y) => (float[?] z) {
          sum = Add(x, y)  one = ai.onnx.ml.Binarizer(sum)  two = ai.onnx.ml.Binarizer(one)
          z = Exp(two)
        }"""
    )
    outcome = cli.run("explain", model, "--shape", "a=3,b=4", "--format", layout)
    assert outcome.status == 2 and "Add node" in outcome.err and "Add node" in outcome.out
    if layout == "text":
        assert "On the CPU: Binarizer:2" in outcome.out
    if layout == "json":
        operators = json.loads(outcome.out)["operators"]
        assert operators == {"gpu": {"Add": 1, "Exp": 1}, "cpu": {"Binarizer": 2}}


def test_the_partition_is_shown_when_an_input_has_no_shape(cli):
    unranked = parsed("g (float[] x) => (float[] y) { y = Exp(x) }")
    assert "pass --shape" in cli.failed_plan(unranked)
    assert result_shapes(explain(cli, unranked, "--shape", "7")) == [[7]]
    sequence = parsed(
        "g (seq(float[2]) s) => (float[?] y) { x = ConcatFromSequence<axis = 0>(s)  y = Exp(x) }"
    )
    assert "not a tensor" in cli.failed_plan(sequence)


def test_a_model_wholly_on_the_cpu(cli):
    b = models.Builder()
    model = b.model(models.on_cpu(b, b.input("x", [2])))
    assert "GPU: 0 nodes as 0 kernels in 0 subgraphs. CPU: 1 node." in cli.output("explain", model)


def test_a_shape_may_follow_the_values_of_an_input(cli):
    words = [models.reshaped_by_input(), "--shape", "x=2x64"]
    assert re.search("Reshape_0.*values of 'shape'.*--value", cli.failed_plan(*words))
    explanation = explain(cli, *words, "--value", "shape=[-1,", "16]")
    assert result_shapes(explanation) == [[8, 16]]
    assert explanation["subgraphs"][0]["shape_inputs"] == ["shape"]


def test_made_up_values_that_decide_shapes_are_pointed_out(cli):
    b = models.Builder()
    model = b.model(b.op("Tile", b.input("x", [3]), b.input("repeats", [1], TensorProto.INT64)))
    (note,) = explain(cli, model)["notes"]
    assert "'repeats'" in note


def test_bfloat16_inputs(cli):
    b = models.Builder()
    model = b.model(b.op("Cast", b.input("x", [2, 3], TensorProto.BFLOAT16), to=b.onnx_type))
    assert explain(cli, model)["subgraphs"][0]["kernels"][0]["reads"][0]["type"] == "bf16"


NAMES = [
    'say "hi"',
    "ends in \\",
    '\\"]; evil [label="x',
    "\\N \\G {a|b}",
    "two\nlines\r",
    "\x1b[2J\x9b31m\x07",
    "<script>alert(1)</script> &lt;",
    "été \u202e \u2028",
    "%s {0} a=b",
]


def named(name):
    b = models.Builder()
    before = b.op("Tanh", b.input(f"in {name}", ["rows", 4]), name=f"gpu {name}")
    return b.model(b.op("Exp", models.on_cpu(b, before, f"cpu {name}"), name=f"out {name}"))


def visible(name):
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


@pytest.mark.parametrize("name", NAMES)
class TestNamesStayText:
    def test_in_json(self, cli, name):
        explanation = explain(cli, named(name), "--shape", f"in {name}=3x4")
        assert explanation["inputs"][0]["name"] == f"in {name}"
        assert explanation["cpu_nodes"][0]["name"] == f"cpu {name}"
        assert explanation["subgraphs"][0]["kernels"][0]["node"] == f"gpu {name}"

    def test_in_text(self, cli, name):
        lines = cli.output("explain", named(name)).split("\n")
        assert len(lines) == len(cli.output("explain", named("plain")).split("\n"))
        assert all(line.isprintable() for line in lines)
        for place in ("in", "gpu", "cpu"):
            assert any(f"{place} {visible(name)}" in line for line in lines)

    def test_in_graphviz(self, cli, name):
        string = re.compile(r'"((?:[^"\\\n]|\\[\\"n])*)"')
        drawing, plain = (cli.output("explain", named(n), "--format=dot") for n in (name, "plain"))
        assert string.sub("", drawing) == string.sub("", plain)
        meanings = {"\\n": "\n", "\\\\": "\\", '\\"': '"', "&amp;": "&", "&lt;": "<"}
        shown = [
            re.sub(r"\\.|&\w+;", lambda found: meanings[found[0]], label).split("\n")
            for label in string.findall(drawing)
        ]
        for place in ("in", "gpu", "cpu", "out"):
            assert any(f"{place} {visible(name)}" in lines for lines in shown)

    def test_in_an_error(self, cli, name):
        assert visible(name) in cli.error("explain", named(name), "--shape", "other=1")


def test_the_drawing_follows_the_data(cli):
    drawing = cli.output("explain", named("x"), "--format", "dot")
    names = dict(re.findall(r'(n\d+) \[label="(?:.*\\n)?(\w+) x', drawing))
    arrows = {(names[a], names[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", drawing)}
    assert arrows == {("in", "gpu"), ("gpu", "cpu"), ("cpu", "out"), ("out", "out")}


def test_a_slow_kernel_is_shown_with_the_reason(cli):
    b = models.Builder()
    path = cli.save(b.model(b.op("Conv", b.input("x", [1, 4, 5, 5, 5]), b.weight(4, 4, 3, 3, 3))))
    assert "(slow)" not in cli.output("explain", path)
    text = " ".join(cli.output("explain", path, "--option", "enable_cudnn=0").split())
    assert "general convolution (slow)" in text
    assert "cuDNN is turned off" in text
