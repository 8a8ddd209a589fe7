"""Arithmetic on a few integers, as a decode step does for its positions."""

import numpy as np
import onnx.parser
import pytest

from tests.plugin.checks import expected
from tests.support import provider

# Each computes `y` from `a`, `b`, the scalar `c` and the bools `p`.
_CHAINS = {
    "arithmetic": "s = Add(a, b)  d = Sub(s, c)  m = Mul(d, a)  y = Sub(m, three)",
    "clamp": "s = Sub(a, three)  l = Max(s, b)  y = Min(l, c)",
    "select": """l = Less(a, b)  e = LessOrEqual(c, a)  both = And(l, e)  either = Or(both, p)
        y = Where(either, a, c)""",
    "truths": """e = Equal(a, b)  n = Not(e)  x = Xor(n, p)  y = CastLike(x, a)""",
    "bits": "x = BitwiseXor(a, b)  o = BitwiseOr(x, three)  y = BitwiseAnd(o, c)",
    "narrowing": """n = Cast<to = 6>(a)  s = Add(n, n)  w = CastLike(s, a)  t = Cast<to = 9>(b)
        y = Where(t, w, b)""",
    "strided": "r = Slice(a, last, first, zero, last)  y = Sub(r, b)",
    "to_bool": "s = Add(a, three)  y = Greater(s, b)",
}


def chain(name, dtype):
    kind = np.dtype(dtype).name
    result = "bool" if name == "to_bool" else kind
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g ({kind}[n] a, {kind}[n] b, {kind} c, bool[n] p) => ({result}[n] y)
        <{kind} three = {{3}}, int64[1] last = {{-1}}, int64[1] first = {{-1000}},
         int64[1] zero = {{0}}> {{ {_CHAINS[name]} }}""").SerializeToString()


def feeds(dtype, count, seed=0):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    choices = np.array([0, 1, -1, 2, 7, -9, limits.max, limits.min, limits.max // 2 + 5], dtype)
    a, b, c = random.choice(choices, (3, count))
    return {"a": a, "b": b, "c": np.asarray(c[0]), "p": random.random(count) < 0.3}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", _CHAINS)
def test_a_chain_has_the_kernel(name, dtype):
    (subgraph,) = provider.plan(chain(name, dtype), feeds(dtype, 16))["subgraphs"]
    kernels = {step["kernel"] for step in subgraph["plan"]["kernels"]}
    assert kernels == {"elementwise on a few integers"}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", _CHAINS)
def test_a_chain_is_exact(name, dtype):
    model = chain(name, dtype)
    session = provider.session(model)
    for seed, count in enumerate([1, 1, 1, 16, 70, 70, 70, 500]):
        inputs = feeds(dtype, count, seed)
        np.testing.assert_array_equal(
            session.run(None, inputs)[0], expected(model, inputs), strict=True
        )
