"""The clamps that keep the hidden states of fp16 models finite, and the norms after them."""

import re

import numpy as np
import pytest

from tests.conformance.single_nodes import assert_agree
from tests.plugin.test_numerics import noise, parse
from tests.support import provider

LARGEST = 65504
# transformers' 64,504, rounded to fp16.
LOWER = 64512

_MARKS = "d = Cast<to = 11>(x)  i = IsInf(d)"
_COUNT = f"{_MARKS}  c = Cast<to = 7>(i)  count = ReduceSum<keepdims = 0>(c)"
_CLIP = """b = Where(any, lower, largest)  n = Neg(b)
    low = Cast<to = 10>(n)  high = Cast<to = 10>(b)  s = Clip(x, low, high)"""

# Each computes `s` from `x`.
_CLAMPS = {
    "count": f"{_COUNT}  any = Greater(count, zero)  {_CLIP}",
    "cast_count": f"{_COUNT}  any = Cast<to = 9>(count)  {_CLIP}",
    "maximum": f"""i = IsInf(x)  c = Cast<to = 6>(i)  most = ReduceMax<keepdims = 0>(c)
        any = Cast<to = 9>(most)  {_CLIP}""",
    "min_then_max": f"""{_COUNT}  none = Equal(count, zero)  b = Where(none, largest, lower)
        high = Cast<to = 10>(b)  low = Neg(high)  t = Min(high, x)  s = Max(t, low)""",
    "constant": "high = Cast<to = 10>(lower)  low = Neg(high)  s = Clip(x, low, high)",
}
_NEAR_MISSES = {
    "two_infinities": f"{_COUNT}  any = Greater(count, one)  {_CLIP}",
    "positive_only": _CLAMPS["count"].replace("IsInf", "IsInf<detect_negative = 0>"),
    "another_tensor": "e = Add(x, x)  " + _CLAMPS["count"].replace("<to = 11>(x)", "<to = 11>(e)"),
    "each_row": _CLAMPS["count"]
    .replace("ReduceSum<keepdims = 0>(c)", "ReduceSum(c, last)")
    .replace("s = Clip(x, low, high)", "t = Max(x, low)  s = Min(t, high)"),
}
_NORMS = {
    "rms": "y = RMSNormalization(s, scale)",
    "layer": "y = LayerNormalization(s, scale, shift)",
}


def parameters(width):
    return noise(2, width).astype(np.float16)


def model_of(body, width, outputs="float16[?, ?] s, float16[?, ?] y", **more):
    scale, shift = parameters(width)
    constants = {"scale": scale, "shift": shift, "zero": 0, "one": 1, "last": [-1]}
    constants |= {"lower": np.float32(64504), "largest": np.float32(LARGEST)} | more
    return parse(
        f"(float16[rows, {width}] x) => ({outputs}) {{ {body} }}",
        **{name: value for name, value in constants.items() if re.search(rf"\b{name}\b", body)},
    )


def steps_of(model, x, **options):
    kernels = provider.plan(model, {"x": x}, **options)["subgraphs"][0]["plan"]["kernels"]
    return [each["name"] for each in kernels]


def states(rows, width):
    """In an order in which a finding that outlived its run would show."""
    plain = noise(rows, width, size=100).astype(np.float16)
    huge = plain.copy()
    huge[::3, -1] = LARGEST
    huge[rows // 2, 1] = -65024
    with_nan = huge.copy()
    with_nan[rows // 3, 2] = np.nan
    yield plain
    for source, row, infinity in ((huge, 0, np.inf), (with_nan, -1, -np.inf)):
        overflowed = source.copy()
        overflowed[row, width // 2] = infinity
        yield overflowed
        yield source


def assert_normalizes(y, s, norm):
    scale, shift = parameters(s.shape[1])
    s = s.astype(np.float32)
    if norm == "layer":
        s -= s.mean(1, keepdims=True)
    wanted = s / np.sqrt((s * s).mean(1, keepdims=True) + 1e-5) * scale
    wanted += shift if norm == "layer" else 0
    np.testing.assert_allclose(y, wanted, rtol=1e-3, atol=1e-4, equal_nan=True)


def check(form, norm, rows, width, gpu):
    model = model_of(f"{_CLAMPS[form]}  {_NORMS[norm]}", width)
    # The other step copies `s` to its output.
    name, _ = steps_of(model, np.zeros((rows, width), np.float16))
    assert name.endswith("Norm(x)+clamp")
    if not gpu:
        return
    session = provider.session(model)
    for x in states(rows, width):
        bound = LOWER if form == "constant" or np.isinf(x).any() else LARGEST
        s, y = session.run(None, {"x": x})
        np.testing.assert_array_equal(s, np.clip(x, -bound, bound))
        assert_normalizes(y, s, norm)


@pytest.mark.parametrize("form", _CLAMPS)
@pytest.mark.parametrize("norm", _NORMS)
def test_a_clamp_joins_its_norm_however_it_is_written(form, norm, gpu):
    check(form, norm, 37, 200, gpu)


@pytest.mark.parametrize(
    ("rows", "width"),
    [(1, 8), (4, 512), (5, 512), (70001, 8), (2501, 768), (601, 1024), (150, 2056), (3, 8192)],
)
def test_an_infinity_lowers_the_bound_in_all_rows(rows, width, gpu):
    check("count", "rms", rows, width, gpu)


@pytest.mark.parametrize("form", _NEAR_MISSES)
def test_a_bound_that_depends_on_something_else_stays_outside(form, gpu):
    model = model_of(f"{_NEAR_MISSES[form]}  {_NORMS['rms']}", 64)
    assert "RmsNorm(x)" in steps_of(model, np.zeros((9, 64), np.float16))
    if not gpu:
        return
    fused, plain = (provider.session(model, disable_rewrites=names) for names in ("none", "all"))
    for x in states(9, 64):
        np.testing.assert_array_equal(*(each.run(["s"], {"x": x}) for each in (fused, plain)))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [3, 9000])
@pytest.mark.parametrize("test", ["i = IsInf(e)", "d = Cast<to = 11>(e)  i = IsInf(d)"])
def test_a_test_for_infinity_sees_the_overflow_of_a_chain(test, rows):
    model = model_of(f"e = Mul(x, x)  {test}  y = Where(i, x, e)", 64, outputs="float16[?, ?] y")
    x = noise(rows, 64, size=300).astype(np.float16)
    with np.errstate(over="ignore"):
        wanted = np.where(np.isinf(x * x), x, x * x)
    np.testing.assert_array_equal(provider.session(model).run(None, {"x": x})[0], wanted)


def test_a_bound_or_a_widened_norm_that_is_an_output(gpu):
    model = model_of(
        f"{_CLAMPS['count']}  {_NORMS['rms']}  wide = Cast<to = 1>(y)",
        64,
        outputs="float b, float[?, ?] wide",
    )
    options = {"disable_rewrites": "norm_affine"}
    assert "RmsNorm(x)+clamp" in steps_of(model, np.zeros((9, 64), np.float16), **options)
    if not gpu:
        return
    session = provider.session(model, **options)
    for x in states(9, 64):
        bound, wide = session.run(None, {"x": x})
        assert bound == (64504 if np.isinf(x).any() else LARGEST)
        assert_normalizes(wide, np.clip(x, -np.float16(bound), np.float16(bound)), "rms")


@pytest.mark.parametrize("rows", [1, 40, 4100])
def test_a_block_whose_sum_overflows_gives_what_it_does_unfused(rows, gpu):
    width = 768
    body = _CLAMPS["count"].replace("(x", "(sum")
    model = model_of(
        f"""first = RMSNormalization(x, scale)  p = MatMul(first, w)  sum = Add(x, p)  {body}
        {_NORMS["rms"]}  q = MatMul(y, w)  z = Add(s, q)""",
        width,
        outputs="float16[?, ?] s, float16[?, ?] z",
        w=noise(width, width, size=30).astype(np.float16),
    )
    x = np.clip(noise(rows, width, size=4e4), -LARGEST, LARGEST).astype(np.float16)
    assert "RmsNorm(x)+clamp" in steps_of(model, x)
    if not gpu:
        return
    fused, plain = (
        provider.session(model, disable_rewrites=names).run(None, {"x": x})
        for names in ("none", "clamped_norms")
    )
    assert np.abs(fused[0]).max() == LOWER
    np.testing.assert_array_equal(fused[0], plain[0])
    assert_agree(*(np.clip(each[1], -LARGEST, LARGEST) for each in (fused, plain)))
