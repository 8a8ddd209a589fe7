"""What an encoder makes of its token ids and its padding mask."""

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.conformance.single_nodes import assert_agree
from tests.conformance.test_long_attention import (
    LOWEST,
    additive,
    compare,
    operands,
    reference,
    written_out,
)
from tests.plugin.test_numerics import noise, parse
from tests.support import provider


def kernels_of(model, feed):
    kernels = provider.plan(model, feed)["subgraphs"][0]["plan"]["kernels"]
    return [each["kernel"] for each in kernels]


def embeddings(batch, tokens, width, dtype=np.float16):
    """A model and its inputs."""
    kind = "float16" if dtype == np.float16 else "float"
    shapes = {"words": [99], "kinds": [2], "places": [tokens], "scale": [], "shift": [1]}
    model = parse(
        f"""(int64[b, t] ids, int32[b, t] types) => ({kind}[b, t, {width}] y) {{
            w = Gather(words, ids)  k = Gather(kinds, types)  a = Add(w, k)  s = Add(a, places)
            y = LayerNormalization(s, scale, shift) }}""",
        **{
            name: noise(*rows, width).astype(np.float16).astype(dtype).squeeze()
            for name, rows in shapes.items()
        },
    )
    random = np.random.default_rng(0)
    ids = random.integers(-99, 99, (batch, tokens))
    return model, {"ids": ids, "types": random.integers(0, 2, ids.shape, np.int32)}


@pytest.mark.parametrize(
    "sizes", [(1, 7, 8), (1, 128, 768), (3, 37, 384), (3, 5, 4096), (21, 301, 768), (600, 77, 40)]
)
def test_embeddings_are_looked_up_and_normalized_in_one_kernel(sizes, gpu):
    model, feed = embeddings(*sizes)
    assert kernels_of(model, feed) == ["embedding norm"]
    if gpu:
        wanted = provider.cpu_session(embeddings(*sizes, np.float32)[0]).run(None, feed)[0]
        assert_agree(provider.session(model).run(None, feed)[0], wanted)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "index"), [("ids", 99), ("ids", -100), ("ids", 2**32), ("types", 2), ("types", -3)]
)
def test_an_id_outside_its_table_fails_the_run(name, index):
    model, feed = embeddings(3, 37, 384)
    feed[name][2, 36] = index
    with pytest.raises((errors.Fail, errors.InvalidArgument), match="out of range"):
        provider.session(model).run(None, feed)


def padding_model(kind, dtype, change=""):
    """transformers gathers from the flattened mask at row * length + column."""
    return parse(
        f"""({kind}[b, t] mask) => ({"float16" if dtype == np.float16 else "float"}[b, ?] y) {{
            dims = Shape(mask)  batch = Gather(dims, zero)  length = Gather(dims, one)
            rows = Range(zero, batch, one)  columns = Range(zero, length, one)
            tall = Unsqueeze(rows, last)  starts = Mul(tall, length)
            moved = {change or "Identity(columns)"}  places = Add(starts, moved)
            keep = Cast<to = 9>(mask)  flat = Reshape(keep, last)  picked = Gather(flat, places)
            y = Where(picked, nothing, low) }}""",
        zero=0,
        one=1,
        last=[-1],
        nothing=dtype(0),
        low=np.finfo(dtype).min,
    )


@pytest.mark.parametrize("shape", [(1, 128), (1, 1500), (37, 301)])
@pytest.mark.parametrize(("kind", "dtype"), [("int64", np.float16), ("bool", np.float32)])
def test_a_padding_mask_takes_one_small_kernel(shape, kind, dtype, gpu):
    model = padding_model(kind, dtype)
    mask = (np.random.default_rng(0).integers(-1, 2, shape) << 40).astype(kind)
    assert kernels_of(model, {"mask": mask}) == ["padding mask"]
    if gpu:
        (actual,) = provider.session(model).run(None, {"mask": mask})
        np.testing.assert_array_equal(actual, np.where(mask, 0, np.finfo(dtype).min))


def test_a_large_bias_is_joined_with_a_finished_padding_mask(gpu):
    model = parse(
        """(float16[4, 200, 200] bias, int64[8, 1, 1, 200] mask) => (float16[8, 4, 200, 200] y) {
            keep = Cast<to = 9>(mask)  row = Where(keep, nothing, low)  y = Add(bias, row) }""",
        nothing=np.float16(0),
        low=np.float16(-1e4),
    )
    bias = noise(4, 200, 200, size=10).astype(np.float16)
    feed = {"bias": bias, "mask": np.random.default_rng(0).integers(0, 2, (8, 1, 1, 200))}
    assert kernels_of(model, feed) == ["padding mask", "straight-line elementwise"]
    if gpu:
        (actual,) = provider.session(model).run(None, feed)
        np.testing.assert_array_equal(actual, bias + additive(feed["mask"], -1e4))


@pytest.mark.parametrize(
    "change", ["Sub(columns, one)", "Min(columns, batch)", "Add(columns, one)"]
)
def test_indices_that_are_uneven_or_leave_the_mask_are_gathered(change, gpu):
    model = padding_model("int64", np.float32, change)
    feed = {"mask": np.random.default_rng(0).integers(0, 2, (37, 301))}
    assert "gather" in kernels_of(model, feed)
    if gpu and change.startswith("Add"):
        with pytest.raises((errors.Fail, errors.InvalidArgument), match="out of range"):
            provider.session(model).run(None, feed)
    elif gpu:
        wanted = provider.cpu_session(model).run(None, feed)
        np.testing.assert_array_equal(provider.session(model).run(None, feed), wanted)


@pytest.mark.parametrize(
    "sizes", [(3, 4, 128, 128, 64), (3, 4, 9, 9, 32), (3, 200, 77, 77, 40), (3, 2, 700, 121, 16)]
)
@pytest.mark.parametrize(("low", "guards"), [(LOWEST, False), (-np.inf, False), (-np.inf, True)])
def test_attention_over_one_tile_of_padded_keys(sizes, low, guards, gpu):
    keys = sizes[3]
    keep = np.arange(keys) < np.array([keys, keys // 2, 0]).reshape(3, 1, 1, 1)
    feed = operands(*sizes) | {"mask": additive(keep, low)}
    feed["k"][1, 1, -1, 0] = feed["q"][0, 0, 3, 0] = np.nan
    model = written_out("add", guards)
    if not gpu:
        assert kernels_of(model, feed) == ["flash attention with WGMMA, one tile"]
        return
    compare(provider.session(model).run(None, feed)[0], reference(**feed, guards=guards))
