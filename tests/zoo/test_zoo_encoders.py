"""Text encoders from both of PyTorch's exporters, against the CPU provider."""

import dataclasses

import onnx
import pytest

from tests.support import minilm, provider
from tests.zoo.encoders import Encoder
from tests.zoo.model import Export
from tests.zoo.zoo import TOLERANCES, every_way, relative_error, serve

BERT = Encoder("bert")
ROBERTA = Encoder("roberta", "Roberta", vocabulary=50265)
MINILM = Encoder("minilm", layers=6, width=384, attention="eager")
TINY_BERT = Encoder("tiny_bert", layers=1, heads=2, width=32, vocabulary=100)
TINY_ROBERTA = dataclasses.replace(TINY_BERT, label="tiny_roberta", family="Roberta")
TINY_EAGER = dataclasses.replace(TINY_ROBERTA, attention="eager")

TINY = [
    Export(TINY_BERT),
    Export(TINY_EAGER, opset=20, precision="bf16"),
    Export(TINY_BERT, optimize_as_bert=(2, 32)),
    Export(TINY_EAGER, opset=13),
    Export(TINY_EAGER, opset=13, precision="fp16"),
    Export(TINY_ROBERTA, "dynamo", 23, "fp16"),
]
FULL_SIZE = [
    *every_way(MINILM, 13, 20),
    *every_way(BERT, 17, 18, dataclasses.replace(BERT, attention="eager")),
    *every_way(ROBERTA, 17, 23, dataclasses.replace(ROBERTA, attention="eager")),
    Export(MINILM, opset=20, precision="bf16"),
    Export(BERT, optimize_as_bert=(12, 768)),
]

# Four products, attention and two norms.
STEPS_PER_LAYER = 7


@pytest.fixture(scope="module")
def zoo(request):
    yield from serve(request, preload=["transformers.models.bert.modeling_bert"])


def assert_fused(report, encoder):
    text = report["subgraphs"][0]["plan"]["text"]
    steps = [line.split()[1] for line in text.splitlines()[1:]]
    first = next(i for i, step in enumerate(steps) if step.startswith("Attention"))
    last = max(i for i, step in enumerate(steps) if step.startswith("LayerNorm"))
    assert sum(step.startswith("Attention") for step in steps) == encoder.layers, text
    assert last - first + 2 == STEPS_PER_LAYER * encoder.layers, text


@pytest.mark.parametrize("export", TINY, ids=str)
def test_a_layer_is_planned_as_seven_steps(zoo, export):
    assert_fused(provider.plan(zoo.path(export), export.model.feeds()[0]), export.model)
    domains = {node.domain for node in onnx.load(zoo.path(export)).graph.node}
    assert ("com.microsoft" in domains) == bool(export.optimize_as_bert)


@pytest.mark.gpu
@pytest.mark.parametrize("export", TINY, ids=str)
def test_it_matches_the_cpu_without_rewrites(zoo, export):
    zoo.check(export, disable_rewrites="all")


@pytest.mark.gpu
@pytest.mark.parametrize("export", TINY + FULL_SIZE, ids=str)
def test_it_matches_the_cpu(zoo, export):
    assert_fused(zoo.check(export), export.model)


@pytest.fixture(scope="module")
def optimized_minilm():
    """The optimizer finds attention only in older exports, such as this published one."""
    pytest.importorskip("sympy")
    from onnxruntime.transformers import optimizer

    optimized = optimizer.optimize_model(str(minilm.model_path()), "bert", 12, 384, opt_level=0)
    fused = {node.op_type for node in optimized.model.graph.node if node.domain == "com.microsoft"}
    assert fused >= {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"}
    return optimized.model.SerializeToString()


def test_an_optimized_published_model_is_planned_as_seven_steps_a_layer(optimized_minilm):
    assert_fused(provider.plan(optimized_minilm, minilm.tokenize(["One.", "And two."])), MINILM)


@pytest.mark.gpu
def test_an_optimized_published_model_matches_the_original(optimized_minilm):
    session = provider.session(optimized_minilm, use_tf32=0)
    original = provider.cpu_session(minilm.model_path())
    for sentences in (["Yes."], ["No.", "A longer one, which pads the other."], ["word " * 99] * 3):
        feed = minilm.tokenize(sentences)
        error = relative_error(session.run(None, feed)[0], original.run(None, feed)[0])
        assert error <= TOLERANCES["fp32"]
