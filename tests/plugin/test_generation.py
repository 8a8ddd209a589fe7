"""Whole language models in the form of ONNX Runtime's model builder."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from samples.generate.generate import Decoder, likeliest
from tests.plugin import checks, language_model
from tests.plugin.language_model import SMALL
from tests.support import provider

HEAD_SIZE, KV_HEADS = SMALL.head_size, SMALL.kv_heads
PROMPT = 19
TOKENS = np.random.default_rng(0).integers(0, SMALL.vocabulary, (3, PROMPT + 24))
# Where each run's tokens end.
ENDS = range(PROMPT, TOKENS.shape[1] + 1)
each_form = pytest.mark.parametrize(
    ("dtype", "bits"), [(np.float32, None), (np.float16, None), (np.float16, 4), (np.float32, 8)]
)


def bound(dtype):
    return checks.FP32_ERROR if dtype == np.float32 else checks.REDUCED_PRECISION_ERROR


def with_a_growing_cache(session, dtype, batch):
    names = [each.name for each in session.get_inputs()][2:]
    pasts = [np.zeros((batch, KV_HEADS, 0, HEAD_SIZE), dtype)] * len(names)
    for start, end in zip([0, *ENDS], ENDS, strict=False):
        ids = TOKENS[:batch, start:end]
        feeds = {"input_ids": ids, "attention_mask": np.ones((batch, end), np.int64)}
        logits, *pasts = session.run(None, feeds | dict(zip(names, pasts, strict=True)))
        yield logits[:, -1]


def on_cpu(bits, batch):
    session = provider.cpu_session(language_model.model(np.float32, bits))
    return with_a_growing_cache(session, np.float32, batch)


@pytest.mark.gpu
@each_form
def test_with_a_shared_cache_one_graph_serves_every_token(dtype, bits):
    session = provider.session(language_model.model(dtype, bits), use_tf32=0)
    decoder = Decoder(session, HEAD_SIZE, capacity=64)
    for end, expected in zip(ENDS, on_cpu(bits, 1), strict=True):
        logits = decoder.feed(TOKENS[0, decoder.length : end])
        checks.assert_close(logits, expected[0], bound(dtype))
    (layers,) = provider.report(session)["subgraphs"]
    assert layers["plans_made"] == 2
    counters = checks.counters(session, "eager_runs", "captures", "replays")
    assert counters == [2, 1, len(ENDS) - 3]


@pytest.mark.gpu
def test_prompts_and_single_tokens_may_take_turns():
    model = language_model.model(np.float32)
    decoder = Decoder(provider.session(model, use_tf32=0), HEAD_SIZE, capacity=64)
    reference = provider.cpu_session(model)
    empty = np.zeros((1, KV_HEADS, 0, HEAD_SIZE), np.float32)
    for end in (PROMPT, 20, 21, 26, 31, 32):
        feeds = {each.name: empty for each in reference.get_inputs()[2:]}
        feeds |= {"input_ids": TOKENS[:1, :end], "attention_mask": np.ones((1, end), np.int64)}
        (expected,) = reference.run(["logits"], feeds)
        checks.assert_close(decoder.feed(TOKENS[0, decoder.length : end]), expected[0, -1])


def with_mask_nodes(form, dtype=np.float32):
    """The model, with other nodes that read its mask."""
    model = onnx.load_from_string(language_model.model(dtype))
    graph, make = model.graph, onnx.helper.make_node
    one = graph.node[0].input[1]
    if form == "cast first":
        graph.node[0].input[0] = "narrow"
        graph.node[1].input[1] = "narrow_one"
        for wide, narrow in [("attention_mask", "narrow"), (one, "narrow_one")]:
            graph.node.insert(0, make("Cast", [wide], [narrow], to=onnx.TensorProto.INT32))
    elif form == "int32":
        graph.input[1].type.tensor_type.elem_type = onnx.TensorProto.INT32
        graph.node[1].input[1] = "narrow_one"
        graph.node.insert(0, make("Cast", [one], ["narrow_one"], to=onnx.TensorProto.INT32))
    elif form != "plain":
        graph.node.append(
            {
                "shape out": make("Shape", ["attention_mask"], ["extra"]),
                "sum of all": make("ReduceSum", ["attention_mask"], ["extra"]),
                "elements": make("Neg", ["attention_mask"], ["extra"]),
            }[form]
        )
        graph.output.append(
            onnx.helper.make_tensor_value_info("extra", onnx.TensorProto.INT64, None)
        )
    return model.SerializeToString()


def ragged_feeds(session, width, capacity=48):
    """A token for three sequences, whose masks end in different numbers of zeros."""
    mask_type = np.int32 if session.get_inputs()[1].type == "tensor(int32)" else np.int64
    mask = (np.arange(width) < width - np.array([[0], [5], [2]])).astype(mask_type)
    cache = np.random.default_rng(1).standard_normal((3, KV_HEADS, capacity, HEAD_SIZE), np.float32)
    caches = {each.name: cache for each in session.get_inputs()[2:]}
    return {"input_ids": TOKENS[:, width : width + 1], "attention_mask": mask} | caches


@pytest.mark.parametrize(
    ("form", "subgraphs"), [("plain", 1), ("cast first", 1), ("int32", 1), ("elements", 2)]
)
def test_the_layers_plan_serves_every_width_of_the_mask(form, subgraphs):
    session = provider.session(with_mask_nodes(form), plan_only=True)
    quiet = ort.RunOptions()
    quiet.log_severity_level = 4
    for width in (7, 8, 30):
        with pytest.raises(Exception, match="plan-only device"):
            session.run(None, ragged_feeds(session, width), quiet)
    parts = provider.report(session)["subgraphs"]
    assert len(parts) == subgraphs
    assert parts[0]["plans_made"] == (1 if subgraphs == 1 else 3)


@pytest.mark.gpu
@pytest.mark.parametrize("validate", [0, 1])
@pytest.mark.parametrize(
    "form", ["plain", "cast first", "int32", "shape out", "sum of all", "elements"]
)
def test_each_row_of_a_mask_has_its_own_length(form, validate):
    model = with_mask_nodes(form)
    session = provider.session(model, use_tf32=0, validate=validate)
    reference = provider.cpu_session(model)
    names = [each.name for each in session.get_outputs() if not each.name.startswith("present")]
    for width in (7, 8, 9, 10, 30, 11):
        feeds = ragged_feeds(session, width)
        logits, *extra = session.run(names, feeds)
        expected, *expected_extra = reference.run(names, feeds)
        checks.assert_close(logits, expected, checks.FP32_ERROR)
        np.testing.assert_array_equal(extra, expected_extra)


@pytest.mark.gpu
def test_a_mask_may_move_while_all_else_stays_bound():
    model = language_model.model(np.float32)
    session, reference = provider.session(model, use_tf32=0), provider.cpu_session(model)
    feeds = ragged_feeds(session, 7)
    values = {name: checks.on_device(array) for name, array in feeds.items()}
    logits = checks.on_device(np.zeros((3, 1, SMALL.vocabulary), np.float32))
    caches = [checks.on_device(feeds[each.name]) for each in session.get_inputs()[2:]]
    binding = checks.bind_all(session, values, logits, *caches)
    masks = []
    for width in (7, 7, 8, 30, 30, 11):
        feeds["attention_mask"] = ragged_feeds(session, width)["attention_mask"]
        masks.append(checks.on_device(feeds["attention_mask"]))
        binding.bind_ortvalue_input("attention_mask", masks[-1])
        session.run_with_iobinding(binding)
        checks.assert_close(logits.numpy(), reference.run(["logits"], feeds)[0])


def with_long_rope():
    """As the builder writes Phi-3: past a length, an If takes other rotary tables."""
    model = onnx.load_from_string(language_model.model(np.float32))
    graph, make = model.graph, onnx.helper.make_node
    layers = [node for node in graph.node if node.op_type == "GroupQueryAttention"]
    tables = [each for each in graph.initializer if each.name in layers[0].input[7:]]

    def branch(step):
        arrays = [onnx.numpy_helper.to_array(table)[::step] for table in tables]
        names = [f"cos_{step}", f"sin_{step}"]
        outputs = [
            onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in names
        ]
        constants = map(onnx.numpy_helper.from_array, arrays, names)
        return onnx.helper.make_graph([], f"every_{step}", [], outputs, list(constants))

    place = next(i for i, node in enumerate(graph.node) if node.op_type == "Gather")
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(9), "limit"))
    choice = make("If", ["is_long"], ["cos", "sin"], then_branch=branch(2), else_branch=branch(1))
    graph.node.insert(place + 1, choice)
    graph.node.insert(
        place + 1, make("Greater", [graph.node[place].output[0], "limit"], ["is_long"])
    )
    for node in graph.node:
        if node.op_type == "GroupQueryAttention":
            node.input[7:] = ["cos", "sin"]
    return model.SerializeToString()


@pytest.mark.parametrize("plan_only", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_a_choice_of_rotary_tables_takes_one_plan_for_each(plan_only):
    model = with_long_rope()
    session = provider.session(model, plan_only=plan_only, use_tf32=0)
    reference = provider.cpu_session(model)
    for width in (7, 8, 9, 10, 30, 11):
        feeds = ragged_feeds(session, width)
        if plan_only:
            with pytest.raises(Exception, match="plan-only device"):
                session.run(["logits"], feeds)
            continue
        (expected,) = reference.run(["logits"], feeds)
        checks.assert_close(session.run(["logits"], feeds)[0], expected, checks.FP32_ERROR)
    assert [each["plans_made"] for each in provider.report(session)["subgraphs"]] == [2]


@pytest.mark.gpu
def test_a_mask_wider_than_a_block_is_summed_whole():
    sizes = language_model.Sizes(layers=1, positions=8192)
    model = language_model.model(np.float32, None, sizes)
    session = provider.session(model, use_tf32=0)
    feeds = ragged_feeds(session, 5001, 5008) | {"input_ids": TOKENS[:, :1]}
    (expected,) = provider.cpu_session(model).run(["logits"], feeds)
    checks.assert_close(session.run(["logits"], feeds)[0], expected, checks.FP32_ERROR)


@pytest.mark.gpu
@pytest.mark.parametrize(("bits", "has_zeros"), [(None, False), (4, False), (4, True)])
@pytest.mark.parametrize("batch", [1, 2, 5, 8, 11, 16, 27])
def test_a_token_for_each_of_a_batch(batch, bits, has_zeros):
    sizes = language_model.Sizes(layers=2, heads=18, hidden=1536, has_zeros=has_zeros)
    session = provider.session(language_model.model(np.float16, bits, sizes))
    reference = provider.cpu_session(language_model.model(np.float32, bits, sizes))
    cache = np.random.default_rng(1).standard_normal((batch, KV_HEADS, 16, HEAD_SIZE))
    tokens = {
        "input_ids": np.arange(batch)[:, None],
        "attention_mask": np.ones((batch, 9), np.int64),
    }

    def logits(opened, dtype):
        caches = {
            each.name: cache.astype(np.float16).astype(dtype) for each in opened.get_inputs()[2:]
        }
        return opened.run(["logits"], tokens | caches)[0]

    expected = logits(reference, np.float32)
    for _ in range(3):
        checks.assert_close(logits(session, np.float16), expected, checks.REDUCED_PRECISION_ERROR)


@pytest.mark.parametrize(("batch", "norms"), [(8, 0), (16, 0), (17, 2 * SMALL.layers + 1)])
def test_int4_products_take_in_the_norms_of_sixteen_rows(batch, norms):
    cache = np.zeros((batch, KV_HEADS, 8, HEAD_SIZE), np.float16)
    feeds = {
        f"past_key_values.{layer}.{kind}": cache
        for layer in range(SMALL.layers)
        for kind in ("key", "value")
    }
    feeds["input_ids"] = np.zeros((batch, 1), np.int64)
    feeds["attention_mask"] = np.ones((batch, 4), np.int64)
    (layers,) = provider.plan(language_model.model(np.float16, 4), feeds)["subgraphs"]
    steps = layers["plan"]["text"]
    assert "Dequantize" not in steps
    assert steps.count("RowMatMul(int4)+rms_norm") == 2 * SMALL.layers + 1 - norms


@pytest.mark.gpu
@pytest.mark.parametrize("bits", [None, 4])
def test_a_wide_model_with_a_long_ragged_cache(bits):
    """Its fp16 logits' weight is large enough to be stored column by column."""
    sizes = language_model.Sizes(16411, 2, 8, KV_HEADS, 64, 4160, positions=4096)
    session = provider.session(language_model.model(np.float16, bits, sizes))
    reference = provider.cpu_session(language_model.model(np.float32, bits, sizes))
    cache = np.random.default_rng(1).standard_normal((3, KV_HEADS, 2500, 64)).astype(np.float16)
    mask = (np.arange(2401) < np.array([[2401], [3], [2049]])).astype(np.int64)

    def logits(opened, dtype):
        feeds = {each.name: cache.astype(dtype) for each in opened.get_inputs()[2:]}
        feeds |= {"input_ids": TOKENS[:, :1], "attention_mask": mask}
        return opened.run(["logits"], feeds)[0]

    expected = logits(reference, np.float32)
    for _ in range(3):
        checks.assert_close(logits(session, np.float16), expected, checks.REDUCED_PRECISION_ERROR)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("mean", [-50, 0, 50])
def test_the_sample_picks_the_largest_logit(mean, dtype):
    logits = np.random.default_rng(0).normal(mean, 5, 1000).astype(dtype)
    assert likeliest(logits) == logits.argmax()


@pytest.mark.gpu
@each_form
def test_a_cache_may_grow(dtype, bits):
    session = provider.session(language_model.model(dtype, bits), use_tf32=0)
    both = zip(with_a_growing_cache(session, dtype, 3), on_cpu(bits, 3), strict=True)
    for logits, expected in both:
        checks.assert_close(logits, expected, bound(dtype))


@pytest.mark.gpu
def test_prompts_and_tokens_share_one_copy_of_packed_weights():
    model = language_model.model(np.float16, 4)
    session = provider.session(model)
    generated = list(Decoder(session, HEAD_SIZE, capacity=24).generate(TOKENS[0, :PROMPT]))
    assert len(generated) == 24 - PROMPT + 1
    (layers,) = provider.report(session)["subgraphs"]
    assert 0.8 * len(model) < layers["weight_bytes"] < 1.05 * len(model)
