"""The models that are timed beside twins, and their table."""

import dataclasses

import numpy as np
import pytest

from tests.benchmarks import named_models, twins

SMALL = ["if", "loop"]


def test_the_page_is_as_the_command_writes_it():
    page = named_models.PAGE.read_text()
    assert twins.filled(page, {}) == page


@pytest.mark.parametrize("name", SMALL)
def test_a_twin_computes_the_same(name, tmp_path):
    pair = twins.PAIRS[name]
    feed = pair.make_feed(np.random.default_rng(0))
    actual, expected = (
        twins.answer_on_cpu(source(tmp_path), feed) for source in (pair.model, pair.twin)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_a_wrong_twin_gets_no_time(tmp_path):
    choice, loop = (twins.PAIRS[name] for name in SMALL)
    with pytest.raises(ValueError, match="not its twin's"):
        twins.measure(dataclasses.replace(choice, twin=loop.twin), tmp_path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(OSError, match=r"whisper/decoder_model_merged\.onnx is missing"):
        twins.PAIRS["whisper-merged"].model(tmp_path)


@pytest.mark.gpu
def test_a_wrong_answer_gets_no_time(tmp_path, monkeypatch):
    pair, right = twins.PAIRS["if"], twins.answer_on_cpu
    assert len(twins.measure(pair, tmp_path)) == 2
    monkeypatch.setattr(twins, "answer_on_cpu", lambda *arguments: 1.1 * right(*arguments))
    with pytest.raises(ValueError, match="not the CPU provider's"):
        twins.measure(pair, tmp_path)
