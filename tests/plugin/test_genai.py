"""onnxruntime-genai generates through the plugin, with its cache on the GPU."""

import importlib.metadata
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.plugin import language_model
from tests.plugin.language_model import SMALL
from tests.python.helpers import PACKAGE_SOURCE
from tests.support import machine, provider

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not list(importlib.metadata.distributions(name="onnxruntime-genai-cuda")),
        reason="needs onnxruntime-genai-cuda",
    ),
]

PROMPTS = np.random.default_rng(0).integers(0, SMALL.vocabulary - 1, (2, 11))
LENGTH = 40
# It has its own copy of ONNX Runtime, so it gets a process of its own.
SCRIPT = """
import json, sys
import numpy as np
import graphlease
import onnxruntime_genai as og
from samples.generate.with_genai import load

if sys.argv[3] == "graphs":
    model = load(sys.argv[1])
else:
    og.register_execution_provider_library("CUDAExecutionProvider", graphlease.get_library_path())
    model = og.Model(sys.argv[1])
prompts = np.array(json.loads(sys.argv[2]), np.int32)
settings = og.GeneratorParams(model)
settings.set_search_options(batch_size=len(prompts))
answers = []
for _ in range(2):
    generator = og.Generator(model, settings)
    generator.append_tokens(prompts)
    while not generator.is_done():
        generator.generate_next_token()
    answers.append([generator.get_sequence(i).tolist() for i in range(len(prompts))])
print(json.dumps([model.device_type, *answers]))
"""


def config(shares_cache):
    """Only the plugin takes `precision`, and no node may fall to the CPU."""
    options = {"enable_cuda_graph": "0", "use_tf32": "0", "precision": "model"}
    decoder = {
        "filename": "model.onnx",
        "session_options": {
            "session.disable_cpu_ep_fallback": "1",
            "provider_options": [{"cuda": options}],
        },
        "head_size": SMALL.head_size,
        "hidden_size": SMALL.heads * SMALL.head_size,
        "num_attention_heads": SMALL.heads,
        "num_key_value_heads": SMALL.kv_heads,
        "num_hidden_layers": SMALL.layers,
    }
    model = {"type": "llama", "vocab_size": SMALL.vocabulary, "context_length": SMALL.positions}
    model |= dict.fromkeys(("eos_token_id", "pad_token_id"), SMALL.vocabulary - 1)
    search = {"max_length": LENGTH, "past_present_share_buffer": shares_cache}
    return json.dumps({"model": model | {"decoder": decoder}, "search": search})


def likeliest_on_cpu(model, tokens):
    """The token to follow each of these."""
    session = provider.cpu_session(model)
    empty = np.zeros((len(tokens), SMALL.kv_heads, 0, SMALL.head_size), np.float32)
    feeds = {each.name: empty for each in session.get_inputs()[2:]}
    feeds |= {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    return session.run(["logits"], feeds)[0].argmax(-1)


@pytest.mark.parametrize(
    ("shares_cache", "mode", "batch"),
    [(True, "graphs", 1), (True, "eager", 2), (False, "eager", 1)],
)
def test_it_generates_the_cpu_providers_tokens(shares_cache, mode, batch, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE_SOURCE), prepend=os.pathsep)
    model = language_model.model(np.float32, 4)
    (tmp_path / "model.onnx").write_bytes(model)
    (tmp_path / "genai_config.json").write_text(config(shares_cache))
    command = [sys.executable, "-c", SCRIPT, tmp_path, json.dumps(PROMPTS[:batch].tolist()), mode]
    done = subprocess.run(command, cwd=machine.ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    device, first, second = json.loads(done.stdout.splitlines()[-1])
    assert device == "CUDA" and first == second
    tokens, start = np.array(first), PROMPTS.shape[1]
    assert tokens.shape == (batch, LENGTH)
    np.testing.assert_array_equal(
        tokens[:, start:], likeliest_on_cpu(model, tokens)[:, start - 1 : -1]
    )
