"""Architectures that no kernel was tuned for: none may meet a cliff in speed, or a wrong answer."""

import importlib.util

import pytest

from tests.support import provider
from tests.zoo.architectures import ARCHITECTURES
from tests.zoo.model import Export
from tests.zoo.zoo import serve

WIDE = [Export(model) for model in ARCHITECTURES]
NARROW = [Export(model, precision="fp16") for model in ARCHITECTURES]


@pytest.fixture(scope="module")
def zoo(request):
    if importlib.util.find_spec("timm") is None:
        pytest.skip("needs timm: pip install -r tests/benchmarks/requirements.txt")
    yield from serve(request, preload=["timm", "transformers.modeling_utils"])


def plan_of(zoo, export):
    feed = export.model.feeds()[-1]
    feed = {name: x.astype("float16") if x.dtype.kind == "f" else x for name, x in feed.items()}
    return provider.plan(zoo.path(export), feed)["subgraphs"][0]["plan"]


# DeBERTa's trace has If nodes inside its attention, which end a plan.
@pytest.mark.parametrize("export", [x for x in NARROW if x.model.name != "deberta-v2"], ids=str)
def test_attention_is_fused(zoo, export):
    plan = plan_of(zoo, export)
    assert "Softmax" not in [kernel["name"] for kernel in plan["kernels"]], plan["text"]


@pytest.mark.gpu
@pytest.mark.parametrize("export", WIDE + NARROW, ids=str)
def test_it_matches_the_cpu(zoo, export):
    zoo.check(export)
