"""16-bit attention over enough queries for the pipelined kernel, which skips masked tiles."""

import numpy as np
import pytest

from tests.conformance.single_nodes import assert_agree
from tests.conformance.test_group_query_attention import FORMS, attention, check_attention
from tests.plugin.test_numerics import parse
from tests.support import provider

pytestmark = pytest.mark.gpu

LOWEST = np.finfo(np.float16).min
_MASKINGS = {
    None: "m = Identity(s)",
    "add": "m = Add(s, mask)",
    "fill": "m = Where(mask, s, low)",
}


def written_out(masking, guards=False, low=-np.inf):
    mask = {None: "", "add": ", float16[?, ?, ?, ?] mask", "fill": ", bool[?, ?, ?, ?] mask"}
    guard = "bad = IsNaN(p)  g = Where(bad, zero, p)" if guards else "g = Identity(p)"
    tensors = ", ".join(f"float16[?, ?, ?, ?] {name}" for name in "qkv")
    return parse(
        f"""({tensors}{mask[masking]}) => (float16[?, ?, ?, ?] y) {{
            turned = Transpose<perm = [0, 1, 3, 2]>(k)  d = MatMul(q, turned)  s = Mul(d, eighth)
            {_MASKINGS[masking]}  p = Softmax(m)  {guard}  y = MatMul(g, v) }}""",
        eighth=np.float16(0.125),
        zero=np.float16(0),
        low=np.float16(low),
    )


def operands(batch, heads, queries, keys, size=64):
    random = np.random.default_rng([queries, keys, size])
    lengths = {"q": queries, "k": keys, "v": keys}
    return {
        name: random.standard_normal((batch, heads, length, size), np.float32).astype(np.float16)
        for name, length in lengths.items()
    }


def reference(q, k, v, mask=None, guards=False, low=-np.inf):
    """With fp32 scores, as the manual promises."""
    q, k, v = (x.astype(np.float32) for x in (q, k, v))
    with np.errstate(all="ignore"):
        scores = q @ k.swapaxes(2, 3) / 8
        if mask is not None:
            scores = np.where(mask, scores, low) if mask.dtype == bool else scores + mask
        weights = np.exp(scores - scores.max(3, keepdims=True))
        weights /= weights.sum(3, keepdims=True)
        return (np.where(np.isnan(weights), 0, weights) if guards else weights) @ v


def compare(actual, wanted):
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(np.isfinite(actual), finite)
    assert_agree(np.where(finite, actual, 0), np.where(finite, wanted, 0))


def assert_pipelined(session):
    kernels = provider.report(session)["subgraphs"][0]["plan"]["kernels"]
    names = [each["kernel"] for each in kernels if each["name"].startswith("Attention")]
    assert names
    assert all("pipelined" in name or "mma.sync" in name for name in names), names


def check(feed, **form):
    mask = feed.get("mask")
    masking = None if mask is None else "fill" if mask.dtype == bool else "add"
    session = provider.session(written_out(masking, **form))
    first = session.run(None, feed)[0]
    compare(first, reference(**feed, **form))
    for _ in range(2):
        np.testing.assert_array_equal(session.run(None, feed)[0], first)
    assert_pipelined(session)


def additive(keep, low=LOWEST):
    return np.where(keep, 0, low).astype(np.float16)


def patterns(queries, keys):
    """Each is [3, 1, queries or 1, keys], and true where a query sees a key."""
    key = np.arange(keys)
    behind = np.arange(keys - queries, keys)[:, None] - key
    lengths = np.array([keys, 130, 1]).reshape(3, 1, 1, 1)
    return {
        "padding": key < lengths,
        "no_keys": key < lengths - 1,
        "causal": (behind >= 0) & (key < lengths),
        # The first queries see nothing.
        "left_padding": (behind >= 0) & (key >= keys - lengths),
        "window": (abs(behind) <= 40) & (key < lengths + 200),
        "gaps": (key // 128 + behind // 200) % 2 == lengths % 2,
    }


@pytest.mark.parametrize("size", [16, 40, 64, 80, 128, 160, 256])
def test_any_head_size(size):
    feed = operands(3, 4, 333, 461, size)
    check(feed)
    check(feed | {"mask": additive(patterns(333, 461)["window"])})


@pytest.mark.parametrize(
    ("heads", "queries", "keys"),
    [(150, 65, 129), (140, 128, 128), (70, 197, 77), (70, 577, 257), (3, 1030, 65), (8, 300, 4500)],
)
def test_any_lengths_with_several_jobs_for_each_block(heads, queries, keys):
    check(operands(3, heads, queries, keys, 32))


@pytest.mark.parametrize("pattern", patterns(1, 1))
@pytest.mark.parametrize("low", [-np.inf, LOWEST, -1e4])
def test_masked_tiles_and_rows_that_are_masked_throughout(pattern, low):
    keep = patterns(450, 645)[pattern]
    feed = operands(3, 4, 450, 645)
    check(feed | {"mask": additive(keep, low)})
    check(feed | {"mask": keep}, low=low, guards=True)


def test_more_tiles_than_a_warp_has_lanes():
    keep = patterns(200, 9000)["window"] | (np.arange(9000) < 4)
    check(operands(3, 3, 200, 9000, 16) | {"mask": additive(keep)})


@pytest.mark.parametrize("dims", [(1, 5, 197, 300), (3, 5, 197, 300), (1, 5, 1, 300)])
def test_a_bias(dims):
    bias = 3 * np.random.default_rng(0).standard_normal(dims)
    check(operands(3, 5, 197, 300) | {"mask": bias.astype(np.float16)})


@pytest.mark.parametrize("masking", ["add", "fill"])
@pytest.mark.parametrize("guards", [False, True])
@pytest.mark.parametrize("place", "qkv")
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_nan_and_infinity_under_a_mask_reach_what_they_do_unfused(masking, guards, place, odd):
    feed = operands(3, 4, 400, 400)
    feed[place][:, 1, 390, 5] = odd
    keep = patterns(400, 400)["causal"]
    check(feed | {"mask": keep if masking == "fill" else additive(keep, -np.inf)}, guards=guards)


def test_a_huge_key_outweighs_a_finite_mask():
    feed = operands(3, 4, 400, 400)
    feed["q"][..., 0] = 4
    feed["k"][:, :, 390, 0] = 6e4
    check(feed | {"mask": additive(patterns(400, 400)["padding"], -1e4)})


@pytest.mark.parametrize("step", [-400, 3, 12, 400])
def test_scores_that_rise_or_fall_from_tile_to_tile(step):
    feed = operands(3, 4, 200, 1000)
    feed["q"][..., 0] = 8
    feed["k"][..., 0] = np.arange(1000) // 100 * step
    check(feed)


def test_a_replay_follows_the_mask():
    session = provider.session(written_out("add"))
    feed = operands(3, 4, 450, 645)
    for name in ("causal", "window", "gaps", "left_padding", "causal"):
        feed["mask"] = additive(patterns(450, 645)[name])
        compare(session.run(None, feed)[0], reference(**feed))


def test_layers_that_share_masks_among_layers_that_do_not():
    order = [0, 1, 0, 2, 3, 4, 0, 1, 4, 2]
    keeps = patterns(300, 300)
    masks = [additive(keeps[name]) for name in ("causal", "padding", "window", "gaps", "no_keys")]
    tensor = "float16[?, ?, ?, ?]"
    inputs = ", ".join(f"{tensor} {name}" for name in [*"qkv", *(f"m{i}" for i in range(5))])
    outputs = ", ".join(f"{tensor} y{i}" for i in range(len(order)))
    # With scales of their own, no two layers are the same node.
    nodes = "  ".join(
        f"y{i} = Attention<scale = {0.125 + i * 1e-7:.8f}>(q, k, v, m{mask})"
        for i, mask in enumerate(order)
    )
    session = provider.session(parse(f"({inputs}) => ({outputs}) {{ {nodes} }}"))
    feed = operands(3, 4, 300, 300)
    results = session.run(None, feed | {f"m{i}": mask for i, mask in enumerate(masks)})
    for result, mask in zip(results, order, strict=True):
        compare(result, reference(**feed, mask=masks[mask]))
    assert_pipelined(session)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "step", [(700, [700, 333, 1], 768), (450, [1100], 1200)], ids=["prompt", "later_prompt"]
)
def test_group_query_attention(step, form):
    check_attention(attention(np.float16, *step, **FORMS[form]), gpu=True)


@pytest.mark.parametrize(("size", "value_size"), [(8, 8), (26, 26), (5, 100), (192, 128)])
def test_heads_that_are_padded_or_differ(size, value_size):
    feed = operands(3, 4, 333, 461, size) | {"v": operands(3, 4, 333, 461, value_size)["v"]}
    check(feed | {"mask": additive(patterns(333, 461)["causal"])})


@pytest.mark.parametrize(("kind", "dtype"), [("float16", np.float16), ("float", np.float32)])
@pytest.mark.parametrize("length", [49, 300])
def test_a_mask_for_each_window_repeats_along_the_batch(kind, dtype, length):
    heads, scores = f"{kind}[12, 4, {length}, 32]", f"{length}, {length}"
    model = parse(
        f"""({heads} q, {heads} k, {heads} v, {kind}[3, 1, {scores}] mask) => ({heads} y) {{
            turned = Transpose<perm = [0, 1, 3, 2]>(k)  d = MatMul(q, turned)  s = Mul(d, eighth)
            windows = Reshape(s, apart)  m = Add(windows, mask)  all = Reshape(m, together)
            p = Softmax(all)  y = MatMul(p, v) }}""",
        eighth=dtype(0.125),
        apart=[4, 3, 4, length, length],
        together=[12, 4, length, length],
    )
    feed = operands(12, 4, length, length, 32)
    mask = additive(patterns(length, length)["causal"])
    wanted = reference(**feed, mask=np.tile(mask, (4, 1, 1, 1)))
    feed = {name: x.astype(dtype) for name, x in (feed | {"mask": mask}).items()}
    session = provider.session(model)
    compare(session.run(None, feed)[0].astype(np.float16), wanted)
    assert provider.report(session)["subgraphs"][0]["plan"]["text"].startswith("1 steps")


@pytest.mark.parametrize(("queries", "keys", "size"), [(49, 49, 32), (64, 64, 64), (150, 7, 40)])
@pytest.mark.parametrize("mask", [None, (1, 5, -1), (300, 1, 1), (300, 5, -1)])
def test_many_short_sequences(queries, keys, size, mask):
    feed = operands(300, 5, queries, keys, size)
    feed["k"][3, 1, 2, 0] = feed["v"][4, 1, 2, 0] = np.nan
    if mask is None:
        check(feed)
        return
    dims = (*mask[:2], queries if mask[2] < 0 else 1, keys)
    keep = np.random.default_rng(0).random(dims) < 0.3
    keep[-1, -1, 0] = False
    check(feed | {"mask": additive(keep, -np.inf)})
    check(feed | {"mask": keep}, guards=True)


def test_a_bias_that_is_joined_with_a_padding_mask():
    bias = np.random.default_rng(0).standard_normal((4, 200, 500))
    lengths = np.array([500, 500, 200, 300, 130]).reshape(5, 1, 1, 1)
    mask = np.where(np.arange(500) < lengths, bias, LOWEST).astype(np.float16)
    mask[1, 2, 77, 100] = 9
    check(operands(5, 4, 200, 500) | {"mask": mask})
