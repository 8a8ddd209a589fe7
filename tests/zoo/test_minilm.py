"""The published all-MiniLM-L6-v2 on the plugin, against ONNX Runtime's CPU provider."""

import functools
import json

import numpy as np
import pytest

from tests.support import minilm, provider

SENTENCES = [
    "The cat sleeps on the warm windowsill.",
    "A kitten is napping in the sun by the window.",
    "Interest rates rose for the third time this year, and mortgages followed within days.",
    "Yes.",
    "How do I reset a forgotten password without access to my e-mail?",
    "Le café naïve résumé: 東京, 3.14159, don't-stop_tokenizing!",
    "Photosynthesis turns light, water and carbon dioxide into sugar, and releases oxygen.",
    "",
    "After the storm had passed, the crew repaired the torn sail, pumped the hold dry, took their "
    "position from the stars, and set a new course for the harbour they had left nine days before.",
]
LONG_TEXT = " ".join(SENTENCES * 5)

# Sentences, and the length that they are padded or cut to; None is the longest one's.
BATCHES = [
    (SENTENCES, None),
    (SENTENCES[:1], None),
    (SENTENCES[2:5], 128),
    ([LONG_TEXT], 128),
    ([LONG_TEXT, SENTENCES[3]], 512),
]

FP32_COSINE = 0.9999
FP16_COSINE = 0.999
MOST_KERNELS = 50

# The model, the provider's options, and the least cosine with the CPU's fp32 embedding.
PRECISIONS = [
    pytest.param(minilm.model_path, {"use_tf32": 0}, FP32_COSINE, id="fp32"),
    pytest.param(minilm.model_path, {}, FP32_COSINE, id="tf32"),
    pytest.param(minilm.model_path, {"precision": "fp16"}, FP16_COSINE, id="fp16_option"),
    pytest.param(minilm.fp16_model, {}, FP16_COSINE, id="fp16_model"),
]
each_precision = pytest.mark.parametrize(("model", "options", "least_cosine"), PRECISIONS)
with_and_without_rewrites = pytest.mark.parametrize(
    "disabled", [pytest.param("none", id="fused"), pytest.param("all", id="unfused")]
)


@functools.cache
def cpu():
    return provider.cpu_session(minilm.model_path())


@functools.cache
def calls():
    """Inputs and the CPU's embeddings. Each shape comes three times, with different values."""
    result = []
    for sentences, length in BATCHES:
        length = minilm.tokenize(sentences, length)["input_ids"].shape[1]
        for prefix in ("", "Note: ", "She wrote that "):
            inputs = minilm.tokenize([prefix + text for text in sentences], length)
            result.append((inputs, minilm.embed(cpu(), inputs)))
    return result


def worst_cosine(actual, expected):
    return (actual * expected).sum(axis=1).min()


@pytest.mark.gpu
@with_and_without_rewrites
@each_precision
def test_embeddings_match_the_cpu_when_eager_recorded_and_replayed(
    model, options, least_cosine, disabled
):
    session = provider.session(model(), disable_rewrites=disabled, **options)
    cosines = [worst_cosine(minilm.embed(session, inputs), want) for inputs, want in calls()]
    print(f"worst cosine {np.min(cosines):.7f}")
    assert np.min(cosines) >= least_cosine, cosines

    counters = provider.report(session)["counters"]
    assert counters["fallbacks"] == 0, counters["last_fallback_reason"]
    assert counters["captures"] == counters["replays"] == len(BATCHES), counters


def separate_activations(subgraph):
    """A small card gives larger GEMMs to cuBLASLt, which has no exact GELU."""
    return sum("activation kernel" in step["kernel"] for step in subgraph["plan"]["kernels"])


@each_precision
def test_an_h100_runs_every_activation_in_its_gemm(model, options, least_cosine):
    report = provider.plan(model(), minilm.tokenize([LONG_TEXT], 128), card="H100", **options)
    assert separate_activations(report["subgraphs"][0]) == 0


@pytest.mark.gpu
@each_precision
def test_a_repeated_run_is_one_launch_of_few_kernels(model, options, least_cosine):
    session = provider.session(model(), **options)
    inputs = minilm.tokenize([LONG_TEXT], 128)
    for _ in range(2):
        session.run(None, inputs)
    before = provider.report(session)["counters"]
    embedding = minilm.embed(session, inputs)
    report = provider.report(session)

    (subgraph,) = report["subgraphs"]
    print(json.dumps(subgraph["graph"]))
    assert worst_cosine(embedding, minilm.embed(cpu(), inputs)) >= least_cosine
    assert subgraph["graph"]["launches"] == 1
    assert 0 < subgraph["graph"]["kernels"] - separate_activations(subgraph) <= MOST_KERNELS
    work = ("replays", "captures", "updates", "eager_runs")
    assert [report["counters"][name] - before[name] for name in work] == [1, 0, 0, 0]


@pytest.mark.gpu
def test_padding_does_not_change_an_embedding():
    session = provider.session(minilm.model_path())
    alone = [minilm.embed(session, minilm.tokenize([text]))[0] for text in SENTENCES]
    padded = minilm.embed(session, minilm.tokenize(SENTENCES, 200))
    assert worst_cosine(padded, np.array(alone)) >= FP32_COSINE


@with_and_without_rewrites
@each_precision
def test_the_whole_model_is_planned_with_no_node_on_the_cpu(model, options, least_cosine, disabled):
    inputs = minilm.tokenize(SENTENCES)
    report = provider.plan(model(), inputs, disable_rewrites=disabled, **options)
    assert report["left_out"] == []
    (subgraph,) = report["subgraphs"]
    if disabled == "none":
        assert 0 < subgraph["plan"]["steps"] <= MOST_KERNELS, subgraph["plan"]["text"]
    else:
        assert subgraph["plan"]["steps"] > MOST_KERNELS


def test_the_bounds_would_catch_an_ignored_mask():
    inputs, expected = calls()[0]
    (tokens,) = cpu().run(None, {**inputs, "attention_mask": np.ones_like(inputs["input_ids"])})
    assert worst_cosine(minilm.pool(tokens, inputs), expected) < FP16_COSINE


def test_the_bounds_would_catch_a_stale_answer():
    for (_, first), (_, second) in zip(calls()[1::3], calls()[2::3], strict=True):
        assert worst_cosine(first, second) < FP16_COSINE


def test_a_packed_model_is_half_the_size_and_embeds_alike(tmp_path):
    minilm.pack(minilm.directory(), tmp_path / "pack.zip")
    assert (tmp_path / "pack.zip").stat().st_size < 46e6
    folder = minilm.unpack(tmp_path / "pack.zip", tmp_path / "cache")
    inputs, expected = calls()[0]
    widened = provider.cpu_session(folder / minilm.MODEL)
    assert worst_cosine(minilm.embed(widened, inputs), expected) >= FP32_COSINE
