"""Fusions and the precision option keep a model's meaning, at the edges of its range too."""

import itertools
import math

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.plugin.checks import REDUCED_PRECISION_ERROR, assert_close, expected
from tests.support import provider

pytestmark = pytest.mark.gpu


def parse(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()
    )
    return model.SerializeToString()


def noise(*shape, size=1.0):
    return np.float32(size) * np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("rows", [1, 64, 3000])
@pytest.mark.parametrize(("size", "weight"), [(2e3, 3), (1e-3, 5e4), (1e4, 1e-9)])
def test_what_fp16_cannot_hold_stays_in_fp32(precision, rows, size, weight):
    model = parse(
        """(float[n, 256] x) => (float[n, 256] y) {
            h = MatMul(x, w)  y = LayerNormalization<epsilon = 1e-12>(h, s) }""",
        w=noise(256, 256, size=weight),
        s=np.ones(256, np.float32),
    )
    feed = {"x": noise(rows, 256, size=size)}
    (actual,) = provider.session(model, precision=precision).run(None, feed)
    assert_close(actual, expected(model, feed), REDUCED_PRECISION_ERROR)


def gemms(rows, terms, first="h = MatMul(x, w)"):
    text = f"(float[n, {terms}] x) => (float[n, 64] y) {{ {first}  r = Relu(h)  y = MatMul(r, v) }}"
    return parse(text, w=noise(terms, 1024, size=30), v=noise(1024, 64)), (rows, terms)


def convolutions(batch, channels, group=1):
    text = f"""(float[n, {channels}, 32, 32] x) => (float[n, 8, 30, 30] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, u)  h = Conv<pads = [1, 1, 1, 1], group = {group}>(a, w)
        y = Conv(h, v) }}"""
    u = np.zeros((channels, channels, 3, 3), np.float32)
    u[range(channels), range(channels), 1, 1] = 1
    w, v = noise(channels, channels // group, 3, 3, size=30), noise(8, channels, 3, 3, size=0.01)
    return parse(text, u=u, w=w, v=v), (batch, channels, 32, 32)


def elementwise():
    text = "(float[n, 64] x) => (float[n, 64] y) { h = Mul(x, x)  y = MatMul(h, v) }"
    return parse(text, v=noise(64, 64)), (20, 64)


# Each overflows in another kernel or library.
_OVERFLOWS = {
    "gemv": lambda: gemms(2, 64),
    "small_gemm": lambda: gemms(40, 64),
    "split_k": lambda: gemms(16, 4096),
    "unaligned_gemm": lambda: gemms(40, 67),
    "large_gemm": lambda: gemms(2048, 4096),
    "small_convolution": lambda: convolutions(1, 16),
    "wide_convolution": lambda: convolutions(2, 64),
    "grouped_convolution": lambda: convolutions(2, 32, group=2),
    "depthwise_convolution": lambda: convolutions(1, 16, group=16),
    "elementwise": elementwise,
}


@pytest.mark.parametrize("kind", _OVERFLOWS)
def test_an_overflow_fails_the_run_and_names_the_node(kind):
    model, shape = _OVERFLOWS[kind]()
    session = provider.session(model, precision="fp16")
    small, large = {"x": noise(*shape)}, {"x": noise(*shape, size=1e3)}
    # Eagerly, while recording, and in a replay.
    for _ in range(3):
        with pytest.raises(Exception, match=r"overflowed at node 'h'.*precision=bf16"):
            session.run(None, large)
    assert_close(session.run(None, small)[0], expected(model, small), REDUCED_PRECISION_ERROR)
    (remedied,) = provider.session(model, precision="bf16").run(None, large)
    assert_close(remedied, expected(model, large), REDUCED_PRECISION_ERROR)

    # What is not finite to begin with is the caller's own.
    small["x"].flat[0] = np.inf
    assert not np.isfinite(session.run(None, small)[0]).all()


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("width", [64, 68, 69])
def test_an_overflow_in_a_norm_fails_the_run(rows, width):
    model = parse(
        f"""(float[n, {width}] x) => (float[n, 8] y) {{
            h = LayerNormalization(x, s)  y = MatMul(h, v) }}""",
        s=np.full(width, 1e5, np.float32),
        v=noise(width, 8),
    )
    with pytest.raises(Exception, match=r"overflowed at node '[hy]'"):
        provider.session(model, precision="fp16").run(None, {"x": noise(rows, width)})


def test_an_fp16_model_squares_and_averages_in_fp32():
    model = parse(
        """(float16[4, 512] x) => (float16[4, 1] y) {
            square = Mul(x, x)  mean = ReduceMean(square, last)  y = Sqrt(mean) }""",
        last=[-1],
    )
    x = noise(4, 512, size=1e3).astype(np.float16)
    (actual,) = provider.session(model).run(None, {"x": x})
    assert_close(actual, np.sqrt(np.square(x, dtype=np.float64).mean(1, keepdims=True)), 1e-3)


@pytest.mark.parametrize("form", ["none", "tanh"])
@pytest.mark.parametrize("terms", [1024, 4096])
def test_gelu_is_within_two_fp16_steps_at_every_size(form, terms):
    model = parse(
        f"""(float16[n, {terms}] x) => (float16[n, 1024] y) {{
            a = Neg(x)  h = MatMul(a, w)  e = Gelu<approximate = "{form}">(h)  y = Neg(e) }}""",
        w=np.eye(terms, 1024, dtype=np.float16),
    )
    x = np.zeros(terms, np.float16)
    x[:1024] = np.linspace(-8, 8, 1024)
    z = x[:1024].astype(np.float64)
    if form == "none":
        exact = z * np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2
    else:
        exact = z / (1 + np.exp(-math.sqrt(8 / math.pi) * (z + 0.044715 * z**3)))
    session = provider.session(model)
    for rows in (1, 16, 512, 8192):
        actual = -session.run(None, {"x": np.tile(-x, (rows, 1))})[0][-1]
        steps = np.abs(actual - exact) / np.spacing(np.abs(exact).astype(np.float16))
        assert steps.max() <= 2, rows


_MASKINGS = {
    "fill": "m = Where(keep, s, low)",
    "add": "b = Where(keep, zero, low)  m = Add(s, b)",
    "fill_then_add": "f = Where(keep, s, low)  m = Add(f, bias)",
    "add_then_fill": "a = Add(s, bias)  m = Where(keep, a, low)",
}


def attention(masking, fill, guards, dtype, size):
    """Written out, with keys and values that join a cache as a decoder's do."""
    kind = {np.float32: "float", np.float16: "float16"}[dtype]
    guard = "bad = IsNaN(p)  g = Where(bad, zero, p)" if guards else "g = Identity(p)"
    inputs = ", ".join(
        f"{kind}[3, 2, {length}, {size}] {name}"
        for name, length in zip(("q", "k", "v", "past_k", "past_v"), "nnntt", strict=True)
    )
    outputs = ", ".join(f"{kind}[3, 2, ?, {size}] {name}" for name in ("y", "keys", "values"))
    return parse(
        f"""({inputs}, bool[3, 1, 1, m] keep, {kind}[m] bias) => ({outputs}) {{
            keys = Concat<axis = 2>(past_k, k)  values = Concat<axis = 2>(past_v, v)
            turned = Transpose<perm = [0, 1, 3, 2]>(keys)  s = MatMul(q, turned)
            {_MASKINGS[masking]}  p = Softmax(m)  {guard}  y = MatMul(g, values) }}""",
        low=dtype(fill),
        zero=dtype(0),
    )


@pytest.mark.parametrize("masking", _MASKINGS)
@pytest.mark.parametrize("guards", [False, True])
@pytest.mark.parametrize(
    ("dtype", "size"), [(np.float32, 64), (np.float16, 64), (np.float32, 8)], ids=str
)
def test_fused_attention_treats_nan_and_infinities_as_the_steps_do(masking, guards, dtype, size):
    fills = [-np.inf] if dtype == np.float16 else [-np.inf, -3e38]
    for fill in [*fills, -1e4] if masking == "fill" else fills:
        model = attention(masking, fill, guards, dtype, size)
        fused, plain = (
            provider.session(model, use_tf32=0, disable_rewrites=names) for names in ("none", "all")
        )
        # The last makes a hidden key's scores greater than any fill is low.
        odd_values = [np.nan, np.inf, 3e4 if dtype == np.float32 else 30]
        for queries, odd, place in itertools.product([1, 70], odd_values, ["past_k", "past_v"]):
            feed = {name: noise(3, 2, queries, size, size=0.3) for name in "qkv"}
            feed |= {"past_k": noise(3, 2, 300, size), "past_v": noise(3, 2, 300, size)[::-1]}
            feed = {name: array.astype(dtype) for name, array in feed.items()}
            # The odd key is hidden in batch 0 and seen in batch 1. Batch 2 sees no key.
            feed[place][:, 0, 137, 5] = odd
            keep = np.ones((3, 1, 1, 300 + queries), bool)
            keep[0, ..., 137] = keep[2] = False
            feed |= {"keep": keep, "bias": noise(300 + queries).astype(dtype)}
            actual, wanted = fused.run(None, feed)[0], plain.run(None, feed)[0]
            case = f"fill {fill}, {queries} queries, {odd} in {place}"
            np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(wanted), case)
            finite = np.isfinite(wanted)
            np.testing.assert_allclose(actual[finite], wanted[finite], 1e-2, 1e-2, err_msg=case)
        assert "Attention" in provider.report(fused)["subgraphs"][0]["plan"]["text"]


@pytest.mark.parametrize("kind", ["float", "bool"])
def test_the_attention_operator_broadcasts_a_mask_of_one_column(kind):
    text = """(float[1, 2, 5, 16] x, %s[5, %d] mask) => (float[1, 2, 5, 16] y) {
        y = Attention(x, x, x, mask) }"""
    x, mask = noise(1, 2, 5, 16), noise(5, 1) if kind == "float" else np.ones((5, 1), bool)
    session = provider.session(parse(text % (kind, 1)), use_tf32=0)
    wanted = expected(parse(text % (kind, 5)), {"x": x, "mask": np.tile(mask, 5)})
    assert_close(session.run(None, {"x": x, "mask": mask})[0], wanted)


@pytest.mark.parametrize(
    "node",
    [
        'Pad<mode = "reflect">(x, pads)',
        'Pad<mode = "edge">(x, pads)',
        'Resize<mode = "linear">(x, , scales)',
        'Resize<mode = "nearest">(x, , scales)',
    ],
)
def test_long_audio_is_padded_and_resized(node):
    model = parse(
        f"(float[1, 2, n] x) => (float[1, 2, m] y) {{ y = {node} }}",
        pads=[0, 0, 200, 0, 0, 2_000_000],
        scales=np.float32([1, 1, 2]),
    )
    x = noise(1, 2, 4_000_000 if "nearest" in node else 4_195_000)
    (actual,) = provider.session(model).run(None, {"x": x})
    if node.startswith("Pad"):
        wanted = np.pad(x, [(0, 0), (0, 0), (200, 2_000_000)], node.split('"')[1])
    elif "nearest" in node:
        wanted = x.repeat(2, axis=2)
    else:
        at = (np.arange(2 * x.shape[2], dtype=np.float32) + np.float32(0.5)) / 2 - np.float32(0.5)
        wanted = np.array([[np.interp(at, np.arange(x.shape[2]), row) for row in x[0]]])
    assert_close(actual, wanted)


@pytest.mark.parametrize("scale", [1e-11, 0.01, 1e4])
def test_a_dequantized_weight_keeps_its_digits(scale):
    model = parse(
        "(float[n, 128] x) => (float[n, 128] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) }",
        q=(30 * noise(128, 128)).clip(-127, 127).astype(np.int8),
        s=np.float32(scale),
    )
    feed = {"x": noise(40, 128)}
    weight = (30 * noise(128, 128)).clip(-127, 127).astype(np.int8) * np.float32(scale)
    (actual,) = provider.session(model, precision="fp16").run(None, feed)
    assert_close(actual, feed["x"] @ weight, REDUCED_PRECISION_ERROR)
