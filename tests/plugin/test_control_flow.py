"""If, Loop and Scan, and shapes that the GPU computes, with no node on the CPU."""

import numpy as np
import onnx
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
    "if_on_an_input": (models.branches(), [{"x": X, "flag": np.array(f)} for f in (True, False)]),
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
    assert sorted(each["plans_made"] for each in report["subgraphs"]) == [0, 1]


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
