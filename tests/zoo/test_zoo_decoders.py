"""GPT-2 and Llama from both of PyTorch's exporters, against the CPU provider at every token."""

import dataclasses
import re

import pytest

from tests.support import provider
from tests.zoo import model
from tests.zoo.decoders import Decoder
from tests.zoo.model import Export
from tests.zoo.zoo import every_way, serve

GPT2 = Decoder("gpt2", "GPT2", 12, 12, 12, 768, 3072, 50257)
# The sizes of SmolLM2-135M.
LLAMA = Decoder("llama", "Llama", 30, 9, 3, 576, 1536, 49152)
# The dynamo exporter takes minutes over all thirty layers, so they have a suite of their own.
SHALLOW_LLAMA = dataclasses.replace(LLAMA, label="shallow_llama", layers=4)
TINY_GPT2 = Decoder("tiny_gpt2", "GPT2", 1, 2, 2, 32, 64, 100)
TINY_LLAMA = Decoder("tiny_llama", "Llama", 2, 4, 2, 64, 96, 100)


def fixed(decoder, capacity=256, **changes):
    return dataclasses.replace(decoder, capacity=capacity, **changes)


TINY = [
    Export(TINY_GPT2),
    Export(fixed(TINY_GPT2, 80, attention="eager"), opset=13),
    Export(fixed(TINY_GPT2, 80, attention="eager"), precision="fp16"),
    Export(TINY_LLAMA),
    Export(fixed(TINY_LLAMA, 80), opset=14, precision="fp16"),
    Export(TINY_GPT2, "dynamo", 18),
    Export(TINY_LLAMA, "dynamo", 23),
    Export(fixed(TINY_LLAMA, 80), "dynamo", 18, "fp16"),
]
EAGER_GPT2 = dataclasses.replace(GPT2, attention="eager")
LLAMAS = [*every_way(LLAMA, 17, 18), *every_way(fixed(LLAMA), 14, 23)]
FULL_SIZE = [
    *every_way(GPT2, 17, 18, EAGER_GPT2),
    *every_way(fixed(GPT2), 17, 23, fixed(EAGER_GPT2)),
    *(export for export in LLAMAS if export.exporter == "legacy"),
    Export(SHALLOW_LLAMA, "dynamo", 18, "fp16"),
    Export(fixed(SHALLOW_LLAMA), "dynamo", 23),
]


@pytest.fixture(scope="module")
def zoo(request):
    yield from serve(request, preload=["transformers.models.llama.modeling_llama"])


def steps_of(report):
    text = report["subgraphs"][0]["plan"]["text"]
    return text, [line.split()[1] for line in text.splitlines()[1:]]


def assert_fused(report, decoder):
    text, steps = steps_of(report)

    def count(kind):
        return sum(kind.lower() in step.lower() for step in steps)

    assert count("Attention") == decoder.layers, text
    assert count("Norm") == 2 * decoder.layers + 1, text
    # The logits take one more.
    assert count("MatMul") <= 4 * decoder.layers + 1, text
    if decoder.capacity:
        assert f"{2 * decoder.layers} inputs updatable in place" in text, text


@pytest.mark.parametrize("sizes", [(1, 0, 7), (1, 7, 1), (3, 7, 1)], ids=str)
@pytest.mark.parametrize("export", TINY, ids=str)
def test_prefill_and_decoding_are_planned_fused(zoo, export, sizes):
    unplanned = provider.session(zoo.path(export), plan_only=True)
    feed = model.typed(unplanned, export.model.feed(*sizes))
    assert_fused(provider.plan(zoo.path(export), feed), export.model)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("export", TINY, ids=str)
def test_a_layer_of_one_token_is_five_steps(zoo, export, batch):
    unplanned = provider.session(zoo.path(export), plan_only=True)
    feed = model.typed(unplanned, export.model.feed(batch, 7, 1))
    text, steps = steps_of(provider.plan(zoo.path(export), feed))
    first = next(i for i, step in enumerate(steps) if "Attention" in step)
    kinds = [re.match(r"\w+", step)[0] for step in steps[first:]]
    # A layer's first product comes before its attention, and the logits' after the last.
    assert kinds == (["CachedAttention"] + ["RowMatMul"] * 4) * export.model.layers, text


@pytest.mark.gpu
@pytest.mark.parametrize("export", TINY, ids=str)
def test_it_matches_the_cpu_without_rewrites(zoo, export):
    zoo.check(export, rounds=1, disable_rewrites="all")


def assert_decodes(zoo, export):
    # A fixed cache repeats its shapes, and so replays, within one round.
    report = zoo.check(export, rounds=3 if export in TINY else 1)
    assert_fused(report, export.model)
    if export.model.capacity:
        assert report["counters"]["replays"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("export", TINY + FULL_SIZE, ids=str)
def test_it_matches_the_cpu(zoo, export):
    assert_decodes(zoo, export)


@pytest.mark.gpu
@pytest.mark.parametrize("export", [each for each in TINY if each.exporter == "legacy"], ids=str)
def test_validation_finds_no_fault(zoo, export):
    zoo.check(export, rounds=1, validate=1)
