"""What comes before the attention of a prompt: its rotary embedding, cache writes and masks."""

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.conformance.single_nodes import assert_agree
from tests.plugin.checks import FP32_ERROR, REDUCED_PRECISION_ERROR, assert_close, expected
from tests.plugin.test_numerics import noise, parse
from tests.support import provider

KINDS = {np.float16: "float16", np.float32: "float"}
BATCH, TOKENS, HEADS, CAPACITY = 2, 37, 3, 50


def halves(x, table, cast=lambda name: f"Identity({name})"):
    """As transformers writes it, for the first `turned` elements of a head."""
    return f"""
        {x}w = {cast(x)}
        {x}f = Slice({x}w, zero, turned, last)  {x}z = Slice({x}w, turned, size, last)
        {x}a = Slice({x}f, zero, half, last)  {x}b = Slice({x}f, half, turned, last)
        {x}n = Neg({x}b)  {x}r = Concat<axis = -1>({x}n, {x}a)
        {x}c = Mul({x}f, cos{table})  {x}s = Mul({x}r, sin{table})  {x}t = Add({x}c, {x}s)
        {x}j = Concat<axis = -1>({x}t, {x}z)  {x}2 = CastLike({x}j, {x})"""


def layer(form, dtype, size, turned, cache):
    """Its model and its inputs."""
    shape = (BATCH, HEADS, TOKENS, size)
    feed = {name: noise(i + 1, *shape)[0].astype(dtype) for i, name in enumerate("qkv")}
    angles = noise(2, BATCH, 1, TOKENS, turned)
    if form == "none":
        rotation = "q2 = Identity(q)  k2 = Identity(k)"
    elif form == "widened":
        rotation = "".join(halves(x, "", lambda name: f"Cast<to = 1>({name})") for x in "qk")
    elif form == "transposed":
        angles = angles.swapaxes(3, 4).astype(dtype)
        rotation = "".join(f" {f}t = Transpose<perm = [0, 1, 3, 2]>({f})" for f in ("cos", "sin"))
        rotation += "".join(halves(x, "t") for x in "qk")
    else:
        angles = angles[:, :, 0, :, : turned // 2].astype(dtype)
        options = f"interleaved = {int(form == 'interleaved')}, rotary_embedding_dim = {turned}"
        rotation = "".join(f" {x}2 = RotaryEmbedding<{options}>({x}, cos, sin)" for x in "qk")
    feed |= {"cos": np.ascontiguousarray(angles[0]), "sin": np.ascontiguousarray(angles[1])}
    writes = "keys = Identity(k2)  values = Neg(v)"
    if cache:
        past = noise(BATCH, HEADS, CAPACITY, size).astype(dtype)
        feed |= {"past_k": past, "past_v": -past, "at": np.arange(-3, TOKENS - 3)[:, None]}
        writes = """each = Expand(at, shape)  keys = ScatterElements<axis = 2>(past_k, each, k2)
            values = ScatterElements<axis = 2>(past_v, each, v)"""
    kinds = KINDS | {np.int64: "int64"}
    inputs = ", ".join(f"{kinds[x.dtype.type]}{list(x.shape)} {name}" for name, x in feed.items())
    outputs = ", ".join(f"{KINDS[dtype]}[?, ?, ?, ?] {name}" for name in ("y", "keys", "values"))
    text = f"({inputs}) => ({outputs}) {{ {rotation}  {writes}  y = Attention(q2, keys, values) }}"
    numbers = {"zero": [0], "half": [turned // 2], "turned": [turned], "size": [size], "last": [-1]}
    return parse(text, shape=shape, **numbers), feed


_ROTATIONS = [
    (form, *sizes)
    for form in ("operator", "interleaved", "transposed")
    for sizes in ((64, 64), (64, 16), (40, 12))
]


@pytest.mark.parametrize(("form", "size", "turned"), [*_ROTATIONS, ("widened", 64, 64)])
@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("cache", [False, True])
def test_a_rotary_embedding_and_its_cache_writes_are_one_step(
    form, dtype, size, turned, cache, gpu
):
    model, feed = layer(form, dtype, size, turned, cache)
    names = [each["name"] for each in provider.plan(model, feed)["subgraphs"][0]["plan"]["kernels"]]
    assert names.count("RotaryEmbedding+cache" if cache else "RotaryEmbedding") == 1, names
    assert not [name for name in names if "mul" in name or "Scatter" in name]
    if not gpu:
        return
    fused, plain = (
        provider.session(model, use_tf32=0, disable_rewrites=names) for names in ("none", "all")
    )
    for actual, wanted in zip(fused.run(None, feed), plain.run(None, feed), strict=True):
        assert_agree(actual, wanted)


@pytest.mark.parametrize("size", [64, 40])
@pytest.mark.parametrize("dtype", KINDS)
def test_the_cache_writes_of_a_layer_without_a_rotation_are_one_step(dtype, size, gpu):
    model, feed = layer("none", dtype, size, size, cache=True)
    names = [each["name"] for each in provider.plan(model, feed)["subgraphs"][0]["plan"]["kernels"]]
    assert names == ["CacheWrite", "Attention"]
    if not gpu:
        return
    _, *caches = provider.session(model, use_tf32=0).run(None, feed)
    for actual, name in zip(caches, "kv", strict=True):
        wanted = feed[f"past_{name}"].copy()
        wanted[:, :, feed["at"][:, 0]] = feed[name]
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["operator", "none"])
def test_a_position_outside_the_cache_fails_the_run(form):
    model, feed = layer(form, np.float16, 64, 64, cache=True)
    feed["at"][20] = CAPACITY
    with pytest.raises((errors.Fail, errors.InvalidArgument), match="out of range"):
        provider.session(model).run(None, feed)


_MASKS = {
    "causal": "a = LessOrEqual(key, query)  keep = And(a, present)",
    "window": """d = Sub(query, key)  m = Abs(d)  a = LessOrEqual(m, width)
        b = Cast<to = 9>(padding)  keep = And(a, b)""",
    "behind": """s = Add(key, width)  a = Greater(s, query)  b = Equal(key, query)  c = Xor(a, b)
        n = Not(present)  keep = Or(c, n)""",
}


@pytest.mark.parametrize("form", _MASKS)
@pytest.mark.parametrize("kind", ["float16", "float", "bool"])
def test_a_mask_from_comparisons_of_positions(form, kind, gpu):
    dtype = np.float16 if kind == "float16" else np.float32
    choice = "Identity(keep)" if kind == "bool" else "Where(keep, zero, low)"
    model = parse(
        f"""(int64[q, 1] query, int64[k] key, int64[b, 1, 1, k] padding, bool[b, 1, 1, k] present)
            => ({kind}[b, 1, q, k] mask) {{ {_MASKS[form]}  mask = {choice} }}""",
        width=64,
        zero=dtype(0),
        low=np.finfo(dtype).min,
    )
    padding = np.random.default_rng(0).integers(-1, 2, (3, 1, 1, 777)) << 40
    # Positions that only differ in their upper half are not equal.
    key = np.arange(777) + (np.arange(777) % 50 == 0) * 2**32
    feed = {"query": np.arange(-5, 328)[:, None], "key": key}
    feed |= {"padding": padding, "present": padding != 0}
    kernels = provider.plan(model, feed)["subgraphs"][0]["plan"]["kernels"]
    assert kernels[-1]["kernel"] == "mask from comparisons"
    if gpu:
        wanted = provider.cpu_session(model).run(None, feed)[0]
        np.testing.assert_array_equal(provider.session(model).run(None, feed)[0], wanted)


def test_a_long_padding_mask_has_one_row_for_all_queries():
    model = parse(
        """(float16[1, 2, n, 16] x, bool[1, 1, 1, n] present) => (float16[1, 2, n, 16] y) {
            dims = Shape(x)  length = Gather(dims, two)  line = Range(zero, length, one)
            query = Unsqueeze(line, last)  any = GreaterOrEqual(query, zero)
            keep = And(any, present)  y = Attention(x, x, x, keep) }""",
        zero=0,
        one=1,
        two=2,
        last=[-1],
    )
    feed = {"x": np.zeros((1, 2, 8192, 16), np.float16), "present": np.ones((1, 1, 1, 8192), bool)}
    assert provider.plan(model, feed)["subgraphs"][0]["plan"]["scratch_bytes"] < 2**20


def written_out(dtype):
    kind = KINDS[dtype]
    return parse(
        f"""({kind}[1, 8, n, k] x, {kind}[1, 8, n, m] v) => ({kind}[1, 8, n, m] y) {{
            turned = Transpose<perm = [0, 1, 3, 2]>(x)  s = MatMul(x, turned)
            p = Softmax(s)  y = MatMul(p, v) }}"""
    )


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(("size", "value_size"), [(256, 256), (192, 128), (26, 26)])
def test_written_out_attention_takes_memory_in_proportion_to_its_tokens(size, value_size, dtype):
    feed = {
        name: np.zeros((1, 8, 32768, width), dtype)
        for name, width in (("x", size), ("v", value_size))
    }
    plan = provider.plan(written_out(dtype), feed)["subgraphs"][0]["plan"]
    assert plan["scratch_bytes"] < 2**26 * np.dtype(dtype).itemsize


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"use_tf32": 0}, FP32_ERROR),
        ({}, REDUCED_PRECISION_ERROR),
        ({"precision": "fp16"}, REDUCED_PRECISION_ERROR),
    ],
)
def test_wide_heads_in_fp32_agree_with_the_cpu(options, bound):
    model, v = written_out(np.float32), noise(1, 8, 4100, 136)
    feed = {"x": v[:, ::-1] / np.float32(7), "v": v}
    session, wanted = provider.session(model, **options), expected(model, feed)
    for _ in range(3):
        assert_close(session.run(None, feed)[0], wanted, bound)
