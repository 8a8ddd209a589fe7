"""The models that are timed: each as ONNX and as PyTorch, with the same weights and inputs."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from tests.support import minilm

# Takes and returns PyTorch tensors. Only the code that needs PyTorch imports it.
Forward = Callable[[Mapping[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class Workload:
    onnx_model: bytes
    inputs: dict[str, NDArray[Any]]
    # Builds the PyTorch model on the named device.
    torch_model: Callable[[str], Forward]


def _bert_weights(model: onnx.ModelProto) -> dict[str, NDArray[Any]]:
    """By their PyTorch names, which the exporter kept for matrices only in the node's name."""
    weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    del weights["embeddings.position_ids"]
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            module = node.name.removesuffix("/MatMul").strip("/").replace("/", ".")
            weights[f"{module}.weight"] = weights.pop(node.input[1]).T
    return weights


def _torch_minilm(device: str) -> Forward:
    import torch
    import transformers

    config = transformers.BertConfig.from_json_file(minilm.directory() / minilm.CONFIG)
    model = transformers.BertModel(config, add_pooling_layer=False)
    weights = _bert_weights(onnx.load(minilm.model_path()))
    model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    model.to(device, torch.float16).eval().requires_grad_(False)

    # No token is padding, so PyTorch gets no mask, which lets it use its fastest attention.
    # BertModel.forward would build one while a stream captures.
    def forward(inputs: Mapping[str, Any]) -> Any:
        hidden = model.embeddings(inputs["input_ids"], inputs["token_type_ids"])
        return model.encoder(hidden).last_hidden_state

    return forward


def _minilm(batch: int, length: int) -> Workload:
    text = "A graph is recorded once, and then replayed for every request that follows. " * length
    return Workload(minilm.fp16_model(), minilm.tokenize([text] * batch, length), _torch_minilm)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "minilm-fp16-1x128": lambda: _minilm(batch=1, length=128),
}
