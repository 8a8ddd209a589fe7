"""Whole language models in the form of ONNX Runtime's model builder."""

import numpy as np
import pytest

from samples.generate.generate import Decoder
from tests.plugin import checks, language_model
from tests.plugin.language_model import HEAD_SIZE, KV_HEADS
from tests.support import provider

PROMPT = 19
TOKENS = np.random.default_rng(0).integers(0, language_model.VOCABULARY, (3, PROMPT + 24))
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
    _, layers = provider.report(session)["subgraphs"]
    assert layers["plans_made"] == 2
    assert checks.counters(session, "captures", "replays") == [1, len(ENDS) - 3]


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
    _, layers = provider.report(session)["subgraphs"]
    assert 0.8 * len(model) < layers["weight_bytes"] < 1.05 * len(model)
