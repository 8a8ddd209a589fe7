"""GroupQueryAttention in the forms that ONNX Runtime's model builder writes."""

import dataclasses

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.conformance.single_nodes import MICROSOFT, Node, assert_agree, check
from tests.plugin import checks
from tests.support import provider

PAST, LAST, COS, POSITIONS, BIAS, SINKS, NORMS = 3, 5, 7, 9, 10, 11, 14
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def attention(dtype, tokens, lengths, capacity, size=64, heads=(6, 2), has=(), **attributes):
    """`lengths` count the new tokens too."""
    random = np.random.default_rng(size + tokens)
    batch, total = len(lengths), max(*lengths, tokens)

    def normal(*shape):
        return random.standard_normal(shape).astype(dtype)

    x = [None] * 16
    x[:3] = [normal(batch, tokens, n * size) for n in (heads[0], heads[1], heads[1])]
    if "packed" in has:
        x[:3] = [np.concatenate(x[:3], 2), None, None]
    if capacity is not None:
        x[PAST:LAST] = [normal(batch, heads[1], capacity, size) for _ in range(2)]
    x[LAST:COS] = [np.array(lengths, np.int32) - 1, np.array(total, np.int32)]
    if attributes.get("do_rotary"):
        angles = random.uniform(0, 6, (total + 40, size // (4 if "partial" in has else 2)))
        x[COS:POSITIONS] = [np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]
    if "positions" in has:
        x[POSITIONS] = random.integers(0, 30, (batch, tokens))
    if "bias" in has:
        x[BIAS] = normal(batch, 1, tokens, total)
    if "sinks" in has:
        x[SINKS] = 3 * normal(heads[0])
    if "norms" in has:
        x[NORMS:] = [normal(size), normal(size)]
    attributes |= {"num_heads": heads[0], "kv_num_heads": heads[1]}
    constants = {COS, COS + 1, SINKS, NORMS, NORMS + 1}
    return Node("GroupQueryAttention", x, attributes, 3, constants, MICROSOFT)


def with_unused_rows(node, value):
    inputs = list(node.inputs)
    tokens = inputs[0].shape[1]
    for i in (PAST, PAST + 1) if inputs[PAST] is not None else ():
        inputs[i] = inputs[i].copy()
        for row, last in enumerate(inputs[LAST]):
            inputs[i][row, :, max(last + 1 - tokens, 0) :] = value
    return dataclasses.replace(node, inputs=inputs)


def compare(node, outputs):
    """All but what a row's length leaves undefined."""
    expected = node.on_cpu()
    assert [y.shape for y in outputs] == [y.shape for y in expected]
    for row, last in enumerate(node.inputs[LAST]):
        assert_agree(outputs[0][row, : last + 1], expected[0][row, : last + 1])
        for i in (1, 2):
            assert_agree(outputs[i][row, :, : last + 1], expected[i][row, :, : last + 1])


def check_attention(node, gpu):
    if gpu:
        compare(node, with_unused_rows(node, np.nan).on_gpu())
    else:
        assert "+lengths" in node.steps()


FORMS = {
    "plain": {},
    "packed_rotary": {"has": ["packed"], "do_rotary": 1},
    "interleaved_part": {"has": ["partial"], "do_rotary": 1, "rotary_interleaved": 1},
    "positions": {"has": ["positions"], "do_rotary": 1},
    "window": {"local_window_size": 37},
    "softcap": {"softcap": 2.0, "scale": 0.3},
    "sinks": {"has": ["sinks"], "local_window_size": 5},
    "smooth": {"smooth_softmax": 1},
    "bias": {"has": ["bias"]},
    "one_kv_head": {"heads": (10, 1), "size": 32, "has": ["sinks"]},
    "head_of_8": {"size": 8, "has": ["sinks"], "softcap": 2.0, "local_window_size": 37},
    "head_of_80": {"size": 80, "has": ["packed"], "do_rotary": 1},
    "head_of_256": {"size": 256, "heads": (2, 1), "do_rotary": 1, "local_window_size": 70},
}
# New tokens, each row's length, and the capacity of the past.
STEPS = {
    "prompt": (90, [90, 33], 128),
    "prompt_with_no_past": (70, [70], None),
    "prompt_with_an_empty_past": (7, [7, 7], 0),
    "later_prompt": (40, [210], 256),
    "token": (1, [200, 1, 77], 256),
    "token_that_grows": (1, [130, 60], 129),
}


@both_types
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("step", STEPS)
def test_it_agrees_with_the_cpu_whatever_the_unused_cache_holds(step, form, dtype, gpu):
    check_attention(attention(dtype, *STEPS[step], **FORMS[form]), gpu)


@both_types
@pytest.mark.parametrize("length", [3, 5000, 9000])
@pytest.mark.parametrize("window", [-1, 700])
def test_a_long_cache_is_split_among_blocks(length, window, dtype, gpu):
    node = attention(dtype, 1, [length], 9000, has=["sinks"], local_window_size=window)
    check_attention(node, gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("step", ["prompt", "token"])
def test_queries_and_keys_are_normalized_before_they_turn(step):
    node = attention(np.float32, *STEPS[step], has=["norms"], do_rotary=1, qk_norm_epsilon=0.25)
    # The CPU provider has no such norms.
    inputs = list(node.inputs)
    for i in (0, 1):
        heads = inputs[i].reshape(-1, 64)
        heads = heads / np.sqrt(np.mean(heads**2, 1, keepdims=True) + 0.25) * inputs[NORMS + i]
        inputs[i] = heads.reshape(inputs[i].shape)
    compare(dataclasses.replace(node, inputs=inputs[:NORMS]), node.on_gpu())


def test_one_token_is_one_kernel_after_its_positions():
    steps = attention(np.float16, *STEPS["token"], **FORMS["packed_rotary"]).steps()
    assert "CachedAttention(fixed)+rotary+lengths" in steps
    assert "Scatter" not in steps and "2 inputs updatable in place" in steps


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 5])
@pytest.mark.parametrize("last", [-1, -7, 32, 2**31 - 1])
def test_a_length_out_of_range_fails_and_leaves_a_shared_cache_alone(tokens, last):
    node = attention(np.float32, tokens, [20], 32, do_rotary=1)
    session = provider.session(node.model(), use_tf32=0)
    caches = [checks.on_device(node.inputs[i]) for i in (PAST, PAST + 1)]

    def run(feeds):
        binding = session.io_binding()
        for name, x in feeds.items():
            binding.bind_cpu_input(name, x)
        binding.bind_output("y0")
        for i, cache in enumerate(caches):
            binding.bind_ortvalue_input(f"x{PAST + i}", cache)
            binding.bind_ortvalue_output(f"y{1 + i}", cache)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    with pytest.raises((RuntimeError, errors.InvalidArgument), match="range at node 'subject'"):
        run(node.feeds() | {f"x{LAST}": np.array([last], np.int32)})
    for i, cache in enumerate(caches):
        np.testing.assert_array_equal(cache.numpy(), node.inputs[PAST + i])
    compare(node, run(node.feeds()))


@both_types
@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize(
    "attributes", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 16, "num_heads": 3}]
)
def test_microsofts_rotary_embedding(attributes, offset, rank, dtype, random, gpu):
    x = random.standard_normal((2, 5, 96) if rank == 3 else (2, 3, 5, 32)).astype(dtype)
    # Beside an offset, a table is wider than a partial rotation needs.
    pairs = 16 if offset else attributes.get("rotary_embedding_dim", 32) // 2
    angles = random.uniform(0, 6, (40, pairs))
    positions = np.array([9]) if offset else random.integers(0, 40, (2, 5))
    inputs = [x, positions, np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]
    check(Node("RotaryEmbedding", inputs, attributes, domain=MICROSOFT), gpu)
