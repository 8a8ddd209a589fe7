"""If and Loop as conditional graph nodes, and the way out where their shapes do not allow it."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.plugin import checks, cuda
from tests.support import provider

WEIGHTS = {"w": (64, 64), "u": (64, 64), "table": (50, 64), "head": (64, 50), "k": (32, 32, 3, 3)}


def parsed(text):
    """Adds the seeded weights that the text names."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        if f", {name})" in text or f"({name}," in text:
            weight = random.standard_normal(shape, np.float32) / np.float32(8)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model.SerializeToString()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def runs(*shape, **lists):
    """A new seeded x for each place in the lists."""
    return [
        {"x": normal(*shape, seed=seed)}
        | {
            name: np.array(value, np.float32 if isinstance(value, float) else None)
            for name, value in zip(lists, values, strict=True)
        }
        for seed, values in enumerate(zip(*lists.values(), strict=True))
    ]


IS_LARGE = "top = ReduceMax<keepdims = 0>(x) large = Greater(top, least)"
BOTH = [0.0, 99.0, 99.0, 0.0]

CHOICE = parsed(
    f"""g (float[n, 64] x, float least) => (float[] y, float[] z) {{
      {IS_LARGE}
      chosen, z = If(large) <
        then_branch = t () => (float[] a, float[] b) {{ a = MatMul(x, w) b = Softmax(a) }},
        else_branch = e () => (float[] c, float[] d) {{ c = Identity(x) d = MatMul(x, u) }}>
      y = Add(chosen, x)
    }}"""
)
GUARDED = parsed(
    """g (float[n, 64] x, int64[1] at) => (float[] y) <int64 rows = {5}> {
      top = ReduceMax<keepdims = 0>(at)
      inside = Less(top, rows)
      y = If(inside) <
        then_branch = t () => (float[] a) { a = Gather(x, at) },
        else_branch = e () => (float[] b) <int64[1] axis = {0}> { b = ReduceSum(x, axis) }>
    }"""
)
CONVOLUTIONS = parsed(
    f"""g (float[n, 32, 40, 40] x, float least) => (float[] y) {{
      {IS_LARGE}
      y = If(large) <
        then_branch = t () => (float[] a) {{ a = Conv<pads = [1, 1, 1, 1]>(x, k) }},
        else_branch = e () => (float[] b) {{ b = ConvTranspose<pads = [1, 1, 1, 1]>(x, k) }}>
    }}"""
)
# The product of two activations is a library's.
POWERS = parsed(
    """g (float[b, n, n] x, int64 count) => (float[] y) <float small = {0.03}> {
      y = Loop(count, "", x) <body = b (int64 i, bool on, float[] s) => (bool more, float[] next) {
        more = Identity(on)
        product = MatMul(s, x)
        next = Mul(product, small)
      }>
    }"""
)
HALVING = parsed(
    f"""g (float[n, 64] x, float least) => (float[] y, int64 rounds)
        <int64 zero = {{0}}, int64 one = {{1}}, float half = {{0.5}}> {{
      {IS_LARGE}
      y, rounds = Loop("", large, x, zero) <body = b (int64 i, bool on, float[] s, int64 n)
          => (bool more, float[] next, int64 counted) {{
        next = Mul(s, half)
        counted = Add(n, one)
        peak = ReduceMax<keepdims = 0>(next)
        more = Greater(peak, least)
      }}>
    }}"""
)
RECURRENT = parsed(
    """g (float[t, 3, 64] x) => (float[] last, float[] states) <int64 zero = {0}> {
      size = Shape(x)
      count = Gather(size, zero)
      first = Gather(x, zero)
      last, states = Loop(count, "", first) <body = b (int64 i, bool on, float[] h)
          => (bool more, float[] next, float[] seen) {
        more = Identity(on)
        row = Gather(x, i)
        p = MatMul(row, w)
        q = MatMul(h, u)
        sum = Add(p, q)
        next = Tanh(sum)
        seen = Identity(h)
      }>
    }"""
)
# It ends early at a token below `stop`, and fills a buffer in place.
GREEDY = parsed(
    """g (float[1, 64] x, int64 count, int64 stop) => (int64[] tokens, float[] y)
        <int64[12] blank = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, bool go = {1}> {
      tokens, y = Loop(count, go, blank, x) <
          body = b (int64[1] i, bool on, int64[] so_far, float[] h)
          => (bool more, int64[] filled, float[] next) {
        logits = MatMul(h, head)
        token = ArgMax<axis = 1, keepdims = 0>(logits)
        filled = ScatterElements(so_far, i, token)
        embedded = Gather(table, token)
        mixed = MatMul(h, w)
        next = Add(mixed, embedded)
        more = GreaterOrEqual(token, stop)
      }>
    }"""
)
NESTED = parsed(
    f"""g (float[n, 64] x, float least, int64 count) => (float[] y, float[] z)
        <int64 two = {{2}}> {{
      {IS_LARGE}
      y, z = If(large) <
        then_branch = t () => (float[] p, float[] q) {{
          minus = Neg(x)
          p, q = Loop(count, "", x, minus) <body = b (int64 i, bool on, float[] a, float[] c)
              => (bool more, float[] swapped, float[] next) {{
            more = Identity(on)
            swapped = Identity(c)
            early = Less(i, two)
            next = If(early) <
              then_branch = f () => (float[] d) {{ d = Cos(a) }},
              else_branch = h () => (float[] r) {{
                r = Loop(i, "", a) <body = l (int64 j, bool go, float[] s) => (bool m, float[] v) {{
                  m = Identity(go)
                  v = Add(s, c)
                }}>
              }}>
          }}>
        }},
        else_branch = e () => (float[] e0, float[] e1) {{ e0 = Abs(x) e1 = Exp(x) }}>
    }}"""
)
# From zeros, it would never end.
DOUBLING = parsed(
    """g (float[n, 64] x, float least) => (float[] y) <bool go = {1}> {
      y = Loop("", go, x) <body = b (int64 i, bool on, float[] s) => (bool more, float[] next) {
        next = Add(s, s)
        peak = ReduceMax<keepdims = 0>(next)
        more = LessOrEqual(peak, least)
      }>
    }"""
)

# The condition comes from outside the loop, and the weight is an input.
INVARIANT = parsed(
    f"""g (float[n, n] x, float least, int64 count) => (float[] y) <float small = {{0.03}}> {{
      {IS_LARGE}
      y = Loop(count, "", x) <body = b (int64 i, bool on, float[] s) => (bool more, float[] next) {{
        more = Identity(on)
        next = If(large) <
          then_branch = t () => (float[] a) {{ product = MatMul(s, x) a = Mul(product, small) }},
          else_branch = e () => (float[] c) {{ c = Cos(s) }}>
      }}>
    }}"""
)
# Each round fills a row of a cache, and then attends to all of it.
CACHED = parsed(
    """g (float[24, 64] x, int64 count) => (float[] y, float[] keys)
        <int64[1] zero = {0}, float small = {0.125}> {
      first = Gather(x, zero)
      y, keys = Loop(count, "", first, x) <body = b (int64 i, bool on, float[] h, float[] past)
          => (bool more, float[] next, float[] present) {
        more = Identity(on)
        place = Unsqueeze(i, zero)
        key = MatMul(h, w)
        row = Squeeze(key, zero)
        present = ScatterND(past, place, row)
        turned = Transpose(present)
        products = MatMul(h, turned)
        scores = Mul(products, small)
        shares = Softmax(scores)
        next = MatMul(shares, present)
      }>
    }"""
)
SEARCH = parsed(
    """g (float[n] x, float least, int64 count) => (int64 found) <int64 zero = {0}> {
      found = Loop(count, "", zero) <body = b (int64 i, bool on, int64 s) => (bool more, int64 at) {
        item = Gather(x, i)
        more = Less(item, least)
        at = Identity(i)
      }>
    }"""
)

ONE_GRAPH = {
    "invariant": (INVARIANT, runs(768, 768, least=BOTH, count=[2, 3, 0, 1])),
    "cached": (CACHED, runs(24, 64, count=[24, 0, 7, 1])),
    "search": (SEARCH, runs(99, least=[1.5, -9.0, 1.9, 1.5], count=[99, 99, 99, 2])),
    "choice": (CHOICE, runs(5, 64, least=BOTH)),
    "large_choice": (CHOICE, runs(8192, 64, least=BOTH)),
    "guarded": (GUARDED, runs(5, 64, at=[[4], [5], [0], [2**40]])),
    "convolutions": (CONVOLUTIONS, runs(4, 32, 40, 40, least=BOTH)),
    "powers": (POWERS, runs(2, 768, 768, count=[2, 0, 3, 1])),
    "halving": (HALVING, runs(5, 64, least=[0.01, 99.0, 1e-9, 2.0])),
    "doubling": (DOUBLING, runs(5, 64, least=[1e3, 0.0, 1e9, 50.0])),
    "recurrent": (RECURRENT, [{"x": normal(9, 3, 64, seed=seed)} for seed in range(4)]),
    "greedy": (GREEDY, runs(1, 64, count=[12, 12, 0, 5, -1], stop=[0, 15, 0, 0, 0])),
    "nested": (NESTED, runs(5, 64, least=[0.0, 99.0, 0.0, 0.0], count=[5, 2, 0, 2])),
}

# Around it is control flow that would fit, and a result that is sized by data.
UNEQUAL = parsed(
    f"""g (float[n, 64] x, float least) => (float[] y, int64[] places) <int64 two = {{2}}> {{
      {IS_LARGE}
      chosen = If(large) <
        then_branch = t () => (float[] a) {{ a = MatMul(x, w) }},
        else_branch = e () => (float[] b) {{ b = Concat<axis = 0>(x, x) }}>
      y = Loop(two, "", chosen) <body = l (int64 i, bool on, float[] s) => (bool m, float[] v) {{
        m = Identity(on)
        v = Sin(s)
      }}>
      positive = Relu(x)
      places = NonZero(positive)
    }}"""
)
# The state keeps its shape only if x has one row.
BROADCAST = parsed(
    """g (float[n, m] x, int64 count) => (float[] y, float[] sums) <float[1, 1] start = {3}> {
      y, sums = Loop(count, "", start) <body = b (int64 i, bool on, float[] s)
          => (bool more, float[] next, float sum) {
        more = Identity(on)
        round = Cast<to = 1>(i)
        next = Sum(s, x, round)
        sum = ReduceSum<keepdims = 0>(next)
      }>
    }"""
)
SHRINKING = parsed(
    f"""g (float[n, 64] x, float least) => (float[] y)
        <int64[1] one = {{1}}, int64[1] end = {{99}}> {{
      {IS_LARGE}
      y = Loop("", large, x) <body = b (int64 i, bool on, float[] s) => (bool more, float[] next) {{
        next = Slice(s, one, end)
        rows = Shape<end = 1>(next)
        more = Greater(rows, one)
      }}>
    }}"""
)
# One branch cannot take these shapes.
MISFIT = parsed(
    f"""g (float[n, m] x, float least) => (float[] y) {{
      {IS_LARGE}
      y = If(large) <then_branch = t () => (float[] a) {{ a = MatMul(x, w) }},
                     else_branch = e () => (float[] b) {{ b = Neg(x) }}>
    }}"""
)
STEPWISE = {
    "unequal": (UNEQUAL, runs(5, 64, least=BOTH)),
    "broadcast": (BROADCAST, runs(1, 1, count=[3, 0]) + runs(5, 4, count=[0, 3, 1])),
    "shrinking": (SHRINKING, runs(6, 64, least=BOTH)),
    "misfit": (MISFIT, runs(5, 64, least=[0.0, 99.0]) + runs(5, 7, least=[99.0])),
}
CASES = ONE_GRAPH | STEPWISE


def check(session, case, bound=checks.FP32_ERROR):
    model, all_feeds = CASES[case]
    cpu = provider.cpu_session(model)
    for feeds, answers in [(feeds, cpu.run(None, feeds)) for feeds in all_feeds] * 2:
        for actual, expected in zip(session.run(None, feeds), answers, strict=True):
            checks.assert_close(actual, expected, bound)


@pytest.mark.parametrize("case", CASES)
def test_it_is_one_subgraph_and_one_plan_where_shapes_allow(case):
    model, all_feeds = CASES[case]
    (subgraph,) = provider.plan(model, all_feeds[-1])["subgraphs"]
    assert ("the host decides" in subgraph["plan"]["text"]) == (case in STEPWISE)
    kernels = {each["kernel"] for each in subgraph["plan"]["kernels"]}
    assert ("conditional graph node" in kernels) == (case in ONE_GRAPH)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ONE_GRAPH)
def test_one_graph_serves_every_outcome(case):
    model, all_feeds = ONE_GRAPH[case]
    session = provider.session(model, use_tf32=0)
    check(session, case)
    before = checks.counters(session, "captures", "replays", "eager_runs")
    check(session, case)
    after = checks.counters(session, "captures", "replays", "eager_runs")
    assert after == [1, before[1] + 2 * len(all_feeds), before[2]]
    (subgraph,) = provider.report(session)["subgraphs"]
    assert subgraph["plans_made"] == 1 and subgraph["graph"]["launches"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("case", STEPWISE)
def test_the_host_follows_what_does_not_fit(case):
    session = provider.session(STEPWISE[case][0], use_tf32=0)
    check(session, case)
    check(session, case)
    assert checks.counters(session, "replays")[0] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("option", [{"enable_cuda_graph": 0}, {"validate": 1}], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_other_ways_to_run_agree(case, option):
    check(provider.session(CASES[case][0], use_tf32=0, **option), case)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["model", "fp16"])
@pytest.mark.parametrize("case", ["large_choice", "convolutions", "powers", "recurrent", "unequal"])
def test_bodies_take_reduced_precision(case, precision):
    session = provider.session(CASES[case][0], precision=precision)
    check(session, case, checks.REDUCED_PRECISION_ERROR)
    assert checks.counters(session, "replays")[0] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["choice", "guarded", "convolutions", "powers", "nested"])
def test_bodies_follow_bound_tensors_to_new_addresses(case):
    model, all_feeds = ONE_GRAPH[case]
    session, cpu = provider.session(model, use_tf32=0), provider.cpu_session(model)
    kept = []
    for feeds in all_feeds * 2:
        answers = cpu.run(None, feeds)
        inputs = {name: checks.on_device(value) for name, value in feeds.items()}
        outputs = [checks.on_device(np.zeros_like(answer)) for answer in answers]
        session.run_with_iobinding(checks.bind_all(session, inputs, *outputs))
        kept.append((inputs, outputs, answers))
    for _, outputs, answers in kept:
        for output, answer in zip(outputs, answers, strict=True):
            checks.assert_close(output.numpy(), answer)
    captures, patches = checks.counters(session, "captures", "patches")
    assert captures == 1 and patches > 0


@pytest.fixture
def stream():
    with cuda.stream() as handle:
        yield handle


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["nested", "convolutions", "powers"])
def test_the_callers_own_graph_decides_for_itself(stream, case):
    model, all_feeds = ONE_GRAPH[case]
    cpu = provider.cpu_session(model)
    inputs = {name: checks.on_device(value) for name, value in all_feeds[0].items()}
    outputs = [checks.on_device(answer) for answer in cpu.run(None, all_feeds[0])]
    session = provider.session(model, user_compute_stream=stream, use_tf32=0)
    binding = checks.bind_all(session, inputs, *outputs)
    session.run_with_iobinding(binding)
    queue = functools.partial(session.run_with_iobinding, binding, checks.asynchronous())
    with cuda.graph_of(stream, queue) as run:
        for feeds in all_feeds[1:]:
            for name, value in feeds.items():
                inputs[name].update_inplace(value)
            run()
            for output, answer in zip(outputs, cpu.run(None, feeds), strict=True):
                checks.assert_close(output.numpy(), answer)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["nested", "unequal", "broadcast"])
def test_threads_share_a_session(case):
    session = provider.session(CASES[case][0], use_tf32=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [session] * 12, [case] * 12))


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["doubling", "nested", "choice"])
def test_preparing_runs_no_loop_on_made_up_inputs(case):
    model, all_feeds = ONE_GRAPH[case]
    session = provider.session(model, use_tf32=0, prepare_shapes="x:5x64")
    check(session, case)
    assert checks.counters(session, "captures", "replays") == [1, 2 * len(all_feeds)]


def test_shapes_that_run_stepwise_may_be_prepared(capfd):
    provider.session(UNEQUAL, plan_only=True, prepare_shapes="x:5x64")
    assert "the host must follow its control flow" in capfd.readouterr().err


@pytest.mark.gpu
def test_errors_come_from_the_bodies_that_run():
    session = provider.session(GREEDY, use_tf32=0)
    for feeds in runs(1, 64, count=[13] * 3, stop=[0] * 3):
        with pytest.raises(Exception, match=r"index is out of range at node .*'filled'"):
            session.run(None, feeds)
        check(session, "greedy")
    with pytest.raises(Exception, match="MatMul node 'a'"):
        provider.session(MISFIT).run(None, runs(5, 7, least=[0.0])[0])


@pytest.mark.gpu
def test_an_index_out_of_range_ends_a_search():
    session = provider.session(SEARCH)
    for feeds in runs(99, least=[99.0] * 3, count=[5000] * 3):
        inputs = {name: checks.on_device(value) for name, value in feeds.items()}
        found = checks.on_device(np.array(0))
        with pytest.raises(Exception, match="index is out of range at node 'item'"):
            session.run_with_iobinding(checks.bind_all(session, inputs, found))
        assert found.numpy() == 99
        check(session, "search")


def test_a_round_copies_neither_its_cache_nor_an_input():
    for case in ("cached", "invariant"):
        model, all_feeds = ONE_GRAPH[case]
        (subgraph,) = provider.plan(model, all_feeds[0])["subgraphs"]
        count, steps = re.search(
            r"While.steps=(\d+).*\n((?s:.*))", subgraph["plan"]["text"]
        ).groups()
        copies = [step for step in steps.splitlines()[: int(count)] if "(copy)" in step]
        assert len(copies) <= 1 and "24,64" not in str(copies)


def test_the_host_reads_a_condition_for_scans_and_not_its_tensor():
    model = parsed(
        f"""g (float[n, n] x, float least, int64 count) => (float[] y) {{
          {IS_LARGE}
          y = Loop(count, large) <body = b (int64 i, bool on) => (bool more, float[] row) {{
            more = Identity(on)
            row = Gather(x, i)
          }}>
        }}"""
    )
    first, _ = provider.plan(model, runs(5, 5, least=[0.0], count=[2])[0])["subgraphs"]
    assert "Reduce(max)" in first["plan"]["text"]


@pytest.mark.gpu
def test_a_branch_that_is_not_taken_needs_no_memory():
    model = parsed(
        f"""g (float[n, 64] x, float least) => (float[] y) {{
          {IS_LARGE}
          y = If(large) <
            then_branch = t () => (float[] a) {{
              turned = Transpose(x) pairs = MatMul(x, turned) bent = Sin(pairs) a = MatMul(bent, x)
            }},
            else_branch = e () => (float[] b) {{ b = Neg(x) }}>
        }}"""
    )
    (feeds,) = runs(20000, 64, least=[99.0])
    (actual,) = provider.session(model, gpu_mem_limit=2**28).run(None, feeds)
    np.testing.assert_array_equal(actual, -feeds["x"])


@pytest.mark.gpu
@pytest.mark.parametrize("swapped", [False, True])
def test_parts_take_outputs_that_are_bound_to_inputs(swapped):
    model = parsed(
        f"""g (float[n, 64] x, float[n, 64] v, float least) => (float[n, 64] y, float[n, 64] z) {{
          {IS_LARGE}
          y = Sin(x)
          rows = If(large) <then_branch = t () => (float[] a) {{ a = Concat<axis = 0>(x, v) }},
                            else_branch = e () => (float[] b) {{ b = Neg(x) }}>
          mean = ReduceMean(rows)
          z = Add(v, mean)
        }}"""
    )
    session, cpu = provider.session(model), provider.cpu_session(model)
    for feeds in runs(5, 64, least=BOTH):
        feeds["v"] = normal(5, 64, seed=9)
        inputs = {name: checks.on_device(value) for name, value in feeds.items()}
        outputs = [inputs[name] for name in ("vx" if swapped else "xv")]
        session.run_with_iobinding(checks.bind_all(session, inputs, *outputs))
        for output, answer in zip(outputs, cpu.run(None, feeds), strict=True):
            checks.assert_close(output.numpy(), answer)
    assert "the host decides" in provider.report(session)["subgraphs"][0]["plan"]["text"]
