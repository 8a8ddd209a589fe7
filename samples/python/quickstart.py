"""Runs a BERT-like encoder, such as all-MiniLM-L6-v2, on NumPy arrays."""

import sys

import numpy as np

import graphlease


def main(model: str) -> None:
    session = graphlease.session(model, precision="fp16")  # An onnxruntime.InferenceSession.

    ids = np.array([[101, 7592, 2088, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    for _ in range(10):  # One eager run, one recording, then replays.
        hidden = session.run(None, inputs)[0]

    stats = graphlease.stats(session)
    print(stats.eager_runs, stats.captures, stats.replays)  # 1 1 8
    print(*hidden[0, 0, :4])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} MODEL.onnx")
    main(sys.argv[1])
