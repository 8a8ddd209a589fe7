"""Serves a BERT-like encoder, such as all-MiniLM-L6-v2, from two replicas on each GPU."""

import json
import signal
import sys
import urllib.request
from typing import Any

import numpy as np

import graphlease.serve


def deploy(model: str) -> Any:
    handle = graphlease.serve.run(
        model,
        gpus_per_replica=0.5,  # Two replicas on each GPU.
        max_batch_size=8,
        precision="fp16",
        prepare_shapes="1x16; 8x16",
    )
    return handle


def ask_over_http() -> Any:
    ids = [[101, 7592, 2088, 102]]
    inputs = {"input_ids": ids, "attention_mask": [[1, 1, 1, 1]], "token_type_ids": [[0, 0, 0, 0]]}
    body = json.dumps({"inputs": inputs}).encode()
    with urllib.request.urlopen("http://127.0.0.1:8000/", body) as response:
        hidden = np.array(json.load(response)["outputs"]["last_hidden_state"])
    return hidden


def ask_the_handle(handle: Any) -> Any:
    ids = np.array([[101, 7592, 2088, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    hidden = handle.infer.remote(inputs).result()["last_hidden_state"]
    return hidden


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} MODEL.onnx")
    print(*ask_the_handle(deploy(sys.argv[1]))[0, 0, :4])
    print("Serving on http://127.0.0.1:8000/ until Ctrl-C.")
    signal.pause()
