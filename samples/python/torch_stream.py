"""Runs a BERT-like encoder between PyTorch's kernels, on PyTorch's stream and tensors."""

import sys

import numpy as np
import onnxruntime as ort
import torch

import graphlease


def main(model: str) -> None:
    without_waiting = ort.RunOptions()
    without_waiting.add_run_config_entry("disable_synchronize_execution_providers", "1")
    without_waiting.add_run_config_entry("gpu_graph_id", "0")

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream), graphlease.lease(stream):
        session = graphlease.session(model)  # On the leased stream.
        output = session.get_outputs()[0]

        ids = torch.tensor([[101, 7592, 2088, 102]], device="cuda")
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        y = torch.empty(*ids.shape, output.shape[-1], device="cuda")
        binding = session.io_binding()
        for name, x in inputs.items():
            binding.bind_input(name, "cuda", x.device.index, np.int64, x.shape, x.data_ptr())
        binding.bind_output(output.name, "cuda", y.device.index, np.float32, y.shape, y.data_ptr())

        for _ in range(10):
            session.run_with_iobinding(binding, without_waiting)
        first = y[0, 0, :4].cpu()  # In the stream's order, so after the runs.
    # The session's work is over, and the stream and the tensors may end.

    stats = graphlease.stats(session)
    print(stats.eager_runs, stats.captures, stats.replays)
    print(*first.tolist())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} MODEL.onnx")
    main(sys.argv[1])
