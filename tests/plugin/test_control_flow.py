"""If, Loop and Scan, and shapes that the GPU computes, with no node on the CPU."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.plugin import checks, models
from tests.support import provider

X = models.rows(5)["x"]


def parsed(text):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> {text}'
    ).SerializeToString()


# The condition is computed on the GPU, and a branch passes an outer value on as it is.
NESTED_IF = parsed(
    """g (float[n, 64] x, float least) => (float[] y) {
      total = ReduceMax<keepdims = 0>(x)
      large = Greater(total, least)
      y = If(large) <
        then_branch = t () => (float[] a) {
          low = ReduceMin<keepdims = 0>(x)
          negative = Less(low, least)
          a = If(negative) <then_branch = u () => (float[] c) { c = Identity(x) },
                            else_branch = v () => (float[] d) { d = Exp(x) }>
        },
        else_branch = e () => (float[] b) { b = Concat<axis = 0>(x, x) }>
    }"""
)
WHILE_LOOP = parsed(
    """g (float[n, 64] x, float least) => (float[] last, float[] all) {
      start = Constant<value = bool {1}>()
      last, all = Loop("", start, x) <body = b (int64 i, bool on, float[n, 64] s)
          => (bool more, float[n, 64] next, float[n, 64] seen) {
        half = Constant<value = float {0.5}>()
        next = Mul(s, half)
        top = ReduceMax<keepdims = 0>(next)
        more = Greater(top, least)
        round = Cast<to = 1>(i)
        seen = Add(next, round)
      }>
    }"""
)
DEVICE_LIMIT = parsed(
    """g (float[n, 64] x, float least) => (float[] y, float[] kept) {
      p = Softmax(x)
      above = Greater(p, least)
      ones = Cast<to = 1>(above)
      count = ReduceSum<keepdims = 0>(ones)
      one = Constant<value = float {1}>()
      steps = Range(least, count, one)
      y = Sqrt(steps)
      places = NonZero(above)
      pairs = Transpose(places)
      kept = GatherND(p, pairs)
    }"""
)

# The body reads an outer value. One input goes backwards, and only one output keeps its axes.
SCAN = parsed(
    """g (float[n, 3] start, float[t, n, 3] x, int64[n, 3, t] counts, float gain)
        => (float[] last, float[] states, float16[] halves, bool[] signs) {
      last, states, halves, signs = Scan(start, x, counts) <
        num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
        scan_output_axes = [0, 1, 2], scan_output_directions = [1, 0, 0],
        body = b (float[n, 3] s, float[n, 3] row, int64[n, 3] count)
            => (float[n, 3] next, float[n, 3] seen, float16[n, 3] half, bool[n, 3] sign) {
          real = Cast<to = 1>(count)
          scaled = Mul(s, gain)
          sum = Sum(scaled, row, real)
          next = Tanh(sum)
          seen = Identity(s)
          half = Cast<to = 10>(row)
          sign = Less(row, real)
        }>
    }"""
)

# As exporters write a squeeze, inside a choice by an input. Two constants share a name.
BY_SHAPES = parsed(
    """g (float[n, 64] x, int64 rate) => (float[] y, float[] constant)
        <int64 usual = {16000}, int64[1] one = {1}> {
      t = Tanh(x)
      size = Shape(t)
      is_usual = Equal(rate, usual)
      chosen, constant = If(is_usual) <
        then_branch = a () => (float[] p, float[] c) <float[2] c = {2, 3}, int64[1] axis = {0}> {
          rows = Shape<end = 1>(t)
          single = Equal(rows, one)
          p = If(single) <then_branch = u () => (float[] v) { v = Squeeze(t, axis) },
                          else_branch = w () => (float[] k) { k = Softmax(t) }>
        },
        else_branch = b () => (float[] q, float[] c) <float[1] c = {5}> {
          wide = Expand(c, size)
          q = Mul(wide, t)
        }>
      y = Neg(chosen)
    }"""
)
# Each is too much for the plan around it.
LONG_BRANCH = parsed(
    f"""g (float[n, 64] x, bool flag) => (float[] y) {{
      v0 = Abs(x)
      y = If(flag) <
        then_branch = t () => (float[] v500) {{
          {" ".join(f"v{i + 1} = Cos(v{i})" for i in range(500))}
        }},
        else_branch = e () => (float[] b) {{ b = Neg(x) }}>
    }}"""
)
SIZED_BRANCH = parsed(
    """g (float[n, 64] x, bool flag) => (float[] y) {
      y = If(flag) <
        then_branch = t () => (float[] a) { r = Relu(x) at = NonZero(r) a = Cast<to = 1>(at) },
        else_branch = e () => (float[] b) {
          b = If(flag) <then_branch = u () => (float[] c) { c = Exp(x) },
                        else_branch = v () => (float[] d) { d = Neg(x) }>
        }>
    }"""
)
FLAGS = [{"x": X, "flag": np.array(flag)} for flag in (True, False)]


def scanned(steps, rows):
    random = np.random.default_rng(steps)
    return {
        "start": random.standard_normal((rows, 3), np.float32),
        "x": random.standard_normal((steps, rows, 3), np.float32),
        "counts": random.integers(-2, 3, (rows, 3, steps)),
        "gain": np.array(0.5, np.float32),
    }


def at(*values):
    return [{"x": X, "least": np.array(least, np.float32)} for least in values]


CASES = {
    "if_on_an_input": (models.branches(), FLAGS),
    "if_on_shapes": (
        BY_SHAPES,
        [{"x": x, "rate": np.array(r)} for x in (X, X[:1]) for r in (16000, 8000)],
    ),
    "long_branch": (LONG_BRANCH, FLAGS),
    "sized_branch": (SIZED_BRANCH, FLAGS),
    "nested_if": (NESTED_IF, at(0, -9, 9)),
    "counted_loop": (models.loop(), [{"x": X, "count": np.array(n)} for n in (4, 0, 1)]),
    "while_loop": (WHILE_LOOP, at(0.01, 9, 0.3)),
    "scan": (SCAN, [scanned(7, 5), scanned(1, 4), scanned(40, 1)]),
    "device_limit": (DEVICE_LIMIT, at(0.03, 0.9, 0.06)),
}


@pytest.mark.parametrize("case", CASES)
def test_no_node_is_left_to_the_cpu(case):
    report = provider.report(provider.session(CASES[case][0], plan_only=True))
    assert report["left_out"] == [] and report["subgraphs"]


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_the_cpu_and_its_parts_replay(case):
    model, runs = CASES[case]
    session, cpu = provider.session(model, use_tf32=0), provider.cpu_session(model)
    for feeds in runs * 3:
        for actual, expected in zip(session.run(None, feeds), cpu.run(None, feeds), strict=True):
            checks.assert_close(actual, expected)
    assert checks.counters(session, "replays")[0] >= len(runs)


@pytest.mark.parametrize(
    ("case", "subgraphs"),
    [("if_on_an_input", 1), ("if_on_shapes", 1), ("nested_if", 1), ("long_branch", 3)],
)
def test_small_branches_are_part_of_the_plan_around_them(case, subgraphs):
    report = provider.report(provider.session(CASES[case][0], plan_only=True))
    assert len(report["subgraphs"]) == subgraphs


@pytest.mark.gpu
def test_a_plan_serves_every_value_that_takes_its_branch():
    session = provider.session(BY_SHAPES)
    for rate in (1, 16000, 2, 3, 16000):
        assert len(session.run(None, {"x": X, "rate": np.array(rate)})[1]) == 1 + (rate == 16000)
    assert [each["plans_made"] for each in provider.report(session)["subgraphs"]] == [2]


@pytest.mark.gpu
def test_a_bound_condition_is_read_at_each_run():
    session, cpu = provider.session(models.branches()), provider.cpu_session(models.branches())
    flag = ort.OrtValue.ortvalue_from_shape_and_type((), np.bool_, "gpu", 0, 0x10DE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("flag", flag)
    binding.bind_output(session.get_outputs()[0].name)
    for feeds, other in [FLAGS, FLAGS[::-1]] * 2:
        session.run(None, other)
        flag.update_inplace(feeds["flag"])
        session.run_with_iobinding(binding)
        (actual,) = binding.copy_outputs_to_cpu()
        checks.assert_close(actual, cpu.run(None, feeds)[0], checks.REDUCED_PRECISION_ERROR)


@pytest.mark.parametrize("plan_only", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_a_scan_of_no_steps_passes_its_state_on(plan_only):
    feeds = scanned(0, 5)
    last, *others = provider.session(SCAN, plan_only=plan_only).run(None, feeds)
    np.testing.assert_array_equal(last, feeds["start"])
    assert [each.shape for each in others] == [(0, 0, 3), (0, 0, 3), (0, 3, 0)]


@pytest.mark.gpu
def test_a_scan_of_empty_rows_keeps_its_steps():
    outputs = provider.session(SCAN).run(None, scanned(4, 0))
    assert [each.shape for each in outputs] == [(0, 3), (4, 0, 3), (0, 4, 3), (0, 3, 4)]


def test_a_branch_has_the_weights_around_it_as_constants():
    model = onnx.load_from_string(
        parsed(
            """g (float[n, 64] x, bool flag) => (float[] y) {
          y = If(flag) <then_branch = t () => (float[] a) { a = MatMul(x, w) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>
        }"""
        )
    )
    weights = np.ones((64, 48), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    (subgraph,) = provider.plan(model.SerializeToString(), FLAGS[0])["subgraphs"]
    assert f" {weights.nbytes} bytes of weights" in subgraph["plan"]["text"]


@pytest.mark.parametrize("feeds", CASES["if_on_shapes"][1])
def test_every_path_through_nested_branches_is_planned(feeds):
    (subgraph,) = provider.plan(BY_SHAPES, feeds)["subgraphs"]
    assert ("Softmax" in subgraph["plan"]["text"]) == (
        feeds["rate"] == 16000 and len(feeds["x"]) > 1
    )


def test_a_loop_over_sequences_is_left_to_the_cpu():
    model = parsed(
        """g (float[n] x, int64 count) => (float[] y) {
          empty = SequenceEmpty()
          all = Loop(count, "", empty) <body = b (int64 i, bool on, seq(float[n]) s)
              => (bool more, seq(float[n]) next) {
            more = Identity(on)
            next = SequenceInsert(s, x)
          }>
          y = ConcatFromSequence<axis = 0>(all)
        }"""
    )
    report = provider.report(provider.session(model, plan_only=True, allow_cpu_nodes=True))
    (loop,) = (node for node in report["left_out"] if node["op_type"] == "Loop")
    assert "not a tensor" in loop["reason"]


@pytest.mark.gpu
def test_only_the_number_that_a_shape_needs_leaves_the_gpu():
    model = parsed(
        """g (float[n] x) => (float[] y) {
          p = Softmax(x)
          found = NonZero(x)
          q = Gather(p, found)
          top = ReduceMax<keepdims = 0>(q)
          limit = Ceil(top)
          step = Constant<value = float {0.25}>()
          y = Range(step, limit, step)
        }"""
    )
    session = provider.session(model)
    for row in X:
        np.testing.assert_array_equal(session.run(None, {"x": row})[0], [0.25, 0.5, 0.75])
    assert {each["plans_made"] for each in provider.report(session)["subgraphs"]} == {1}


def test_a_branch_need_not_take_the_prepared_shapes():
    model = parsed(
        """g (float[n] x, bool flag) => (float[] y) {
          y = If(flag) <
            then_branch = t () => (float[] a) <int64[2] s = {2, 3}> { a = Reshape(x, s) },
            else_branch = e () => (float[] b) <int64[2] s = {-1, 1}> { b = Reshape(x, s) }>
        }"""
    )
    report = provider.report(provider.session(model, plan_only=True, prepare_shapes="x:5"))
    assert [each["plans_made"] for each in report["subgraphs"]] == [1]


def test_control_flow_inside_a_function_opens():
    model = parsed(
        """g (seq(float[n]) xs, bool flag) => (seq(float[n]) ys) {
          ys = SequenceMap(xs) <body = b (float[n] x) => (float[n] y) {
            y = If(flag) <then_branch = t () => (float[n] a) { a = Neg(x) },
                          else_branch = e () => (float[n] c) { c = Abs(x) }>
          }>
        }"""
    )
    report = provider.report(provider.session(model, plan_only=True, allow_cpu_nodes=True))
    assert "Neg" not in str(report["left_out"]) and report["subgraphs"]
