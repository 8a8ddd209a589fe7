"""The manual's recipes for other libraries. They need samples/migration/requirements.txt."""

import importlib.util
import json
import os
import sys

import numpy as np
import pytest

from tests import PACKAGE_SOURCE
from tests.support import machine, minilm, provider

pytestmark = pytest.mark.gpu

SAMPLE = machine.ROOT / "samples/migration/libraries.py"
SENTENCES = ["A cat sits on the mat.", "The committee will meet again on Thursday morning.", "Hi"]
FILES = {
    "config.json": {"model_type": "bert", "hidden_size": 384, "pad_token_id": 0},
    "tokenizer_config.json": {"model_max_length": 512, "pad_token": "[PAD]"},
    "special_tokens_map.json": {"pad_token": "[PAD]"},
}


@pytest.mark.parametrize(
    ("library", "needs"),
    [("sentence_transformers", "optimum"), ("optimum", "optimum"), ("fastembed", "fastembed")],
)
def test_minilm_runs_on_the_gpu(library, needs, tmp_path, monkeypatch):
    if not all(map(importlib.util.find_spec, (library, needs))):
        pytest.skip("needs the packages of samples/migration/requirements.txt")
    model = tmp_path / ("model.onnx" if library == "fastembed" else minilm.MODEL)
    model.parent.mkdir(exist_ok=True)
    model.symlink_to(minilm.model_path())
    (tmp_path / minilm.TOKENIZER).symlink_to(minilm.directory() / minilm.TOKENIZER)
    for name, content in FILES.items():
        (tmp_path / name).write_text(json.dumps(content))

    monkeypatch.setenv("PYTHONPATH", str(PACKAGE_SOURCE), prepend=os.pathsep)
    output = machine.run_on_gpu([sys.executable, SAMPLE, library, tmp_path, *SENTENCES])
    result = json.loads(output.splitlines()[-1])
    assert result["runs"] > 0
    got = np.array(result["embeddings"])
    want = minilm.embed(provider.cpu_session(minilm.model_path()), minilm.tokenize(SENTENCES))
    assert ((got * want).sum(axis=1) / np.linalg.norm(got, axis=1)).min() > 0.9999
