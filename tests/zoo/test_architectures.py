"""Architectures that no kernel was tuned for: none may meet a cliff in speed, or a wrong answer."""

import importlib.util
import math
import re

import pytest

from tests.support import provider
from tests.zoo.architectures import ARCHITECTURES
from tests.zoo.model import Export
from tests.zoo.zoo import serve

WIDE = [Export(model) for model in ARCHITECTURES]
NARROW = [Export(model, precision="fp16") for model in ARCHITECTURES]
# The elements of any one tensor of a step.
LARGE = 2**16


@pytest.fixture(scope="module")
def zoo(request):
    if importlib.util.find_spec("timm") is None:
        pytest.skip("needs timm: pip install -r tests/benchmarks/requirements.txt")
    yield from serve(request, preload=["timm", "transformers.modeling_utils"])


# DeBERTa's trace has If nodes inside its attention, which end a plan.
@pytest.mark.parametrize("export", [x for x in NARROW if x.model.name != "deberta-v2"], ids=str)
def test_attention_is_fused_and_no_large_step_is_slow(zoo, export):
    feed = export.model.feeds()[-1]
    feed = {name: x.astype("float16") if x.dtype.kind == "f" else x for name, x in feed.items()}
    (subgraph,) = provider.plan(zoo.path(export), feed)["subgraphs"]
    plan = subgraph["plan"]
    for kernel, line in zip(plan["kernels"], plan["text"].splitlines()[1:], strict=True):
        shapes = re.findall(r":\w+\[([\d,]+)\]", line)
        largest = max((math.prod(map(int, dims.split(","))) for dims in shapes), default=1)
        assert kernel["name"] != "Softmax", line
        assert not kernel["slow_reason"] or largest < LARGE, (line, kernel["slow_reason"])


@pytest.mark.gpu
@pytest.mark.parametrize("export", WIDE + NARROW, ids=str)
def test_it_matches_the_cpu(zoo, export):
    zoo.check(export)
