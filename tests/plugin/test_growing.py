"""A cache that grows is planned by layers and ahead of its runs, and every answer is its own."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.plugin import models
from tests.plugin.checks import assert_close, asynchronous, on_device
from tests.plugin.models import WIDTH
from tests.support import provider

pytestmark = pytest.mark.gpu

PASTS = [f"past{layer}" for layer in range(5)]


def decoder():
    """Each layer's scores have a bias that planning computes from the cache's length."""
    b = models.Builder()
    x = b.linear(b.input("x", ["rows", WIDTH]), WIDTH, WIDTH)
    presents = []
    for past in PASTS:
        entry = b.linear(x, WIDTH, WIDTH)
        present = b.op("Concat", b.input(past, ["length", WIDTH]), entry, axis=0)
        length = b.op("Gather", b.op("Shape", present), np.array(0))
        ages = b.op("Range", length, np.array(0), np.array(-1))
        bias = b.op("Sin", b.op("Cast", ages, to=TensorProto.FLOAT))
        scores = b.op("Mul", b.op("MatMul", x, b.op("Transpose", present)), b.scalar(0.1))
        mixed = b.op("MatMul", b.op("Softmax", b.op("Add", scores, bias), axis=-1), present)
        x = b.op("Add", x, b.linear(mixed, WIDTH, WIDTH))
        presents.append(present)
    return b.model(x, *presents)


@pytest.mark.parametrize("rewrites", ["none", "repeated_layers"])
def test_queued_tokens_agree_with_the_cpu_while_the_step_changes(rewrites):
    model = decoder()
    session = provider.session(model, use_tf32=0, disable_rewrites=rewrites)
    prompt = models.rows(3)["x"]
    counts = [1] * 40 + [2] * 6 + [1] * 6
    tokens = [models.rows(count, seed)["x"] for seed, count in enumerate(counts)]

    cache = [on_device(prompt) for _ in PASTS]
    answers = []
    for token in [on_device(token) for token in tokens]:
        binding = session.io_binding()
        for name, value in zip(["x", *PASTS], [token, *cache], strict=True):
            binding.bind_ortvalue_input(name, value)
        for output in session.get_outputs():
            binding.bind_output(output.name, "cuda")
        session.run_with_iobinding(binding, asynchronous())
        answer, *cache = binding.get_outputs()
        answers.append(answer)

    reference = provider.cpu_session(model)
    cache = [prompt] * len(PASTS)
    for token, answer in zip(tokens, answers, strict=True):
        wanted, *cache = reference.run(None, {"x": token} | dict(zip(PASTS, cache, strict=True)))
        assert_close(answer.numpy(), wanted)
    assert provider.report(session)["subgraphs"][0]["cached_plans"] < 10
