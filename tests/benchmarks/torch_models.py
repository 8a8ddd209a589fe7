"""The networks as PyTorch runs them fastest, with the weights of their exports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.flop_counter import FlopCounterMode
from transformers import cache_utils

from tests.benchmarks import gpu
from tests.benchmarks.workloads import Network
from tests.zoo import exporting
from tests.zoo.decoders import Decoder
from tests.zoo.encoders import Encoder
from tests.zoo.model import Export, Feed
from tests.zoo.vision import Classifier

Tensors = Mapping[str, Any]


def _cache_pairs(inputs: Tensors) -> list[tuple[Any, Any]]:
    cache = [inputs[name] for name in inputs if name.startswith("past_key_values")]
    return list(zip(cache[::2], cache[1::2], strict=True))


class FixedCache:
    """Written in place. Unlike transformers' StaticCache, it spends no kernel on counting."""

    def __init__(self, inputs: Tensors, filled: int | None = None) -> None:
        """Attention is given only the first `filled` positions."""
        self._layers = _cache_pairs(inputs)
        self._filled = filled
        self._position = inputs["cache_position"]

    def update(self, keys: Any, values: Any, layer: int) -> tuple[Any, Any]:
        all_keys, all_values = self._layers[layer]
        all_keys.index_copy_(2, self._position, keys)
        all_values.index_copy_(2, self._position, values)
        return all_keys[:, :, : self._filled], all_values[:, :, : self._filled]


def growing_cache(inputs: Tensors) -> Any:
    return cache_utils.DynamicCache(_cache_pairs(inputs))


class TorchModel:
    def __init__(self, network: Network) -> None:
        """Builds it on the host, without starting CUDA."""
        torch.set_num_threads(1)
        self._network = network
        self.module = exporting.seeded_module(Export(network, precision="fp16"))

    def move_to_gpu(self) -> None:
        self.module.to(gpu.DEVICE)
        if isinstance(self._network, Classifier):
            self.module.to(memory_format=torch.channels_last)

    def upload(self, feed: Feed) -> dict[str, Any]:
        """An image is laid out here, which ONNX leaves to every run."""
        inputs = gpu.upload(feed)
        if isinstance(self._network, Classifier):
            inputs["pixels"] = inputs["pixels"].contiguous(memory_format=torch.channels_last)
        return inputs

    def forward(self, inputs: Tensors) -> Any:
        """The first output. A decoder must have a fixed cache."""
        if isinstance(self._network, Encoder):
            # No token is padding, so it gets no mask, which allows its fastest attention.
            body = self.module.body
            hidden = body.embeddings(inputs["input_ids"], inputs["token_type_ids"])
            return body.encoder(hidden).last_hidden_state
        if isinstance(self._network, Decoder):
            mask = torch.where(inputs["attention_mask"] == 1, 0.0, -torch.inf).half()
            return self.module.body(
                input_ids=inputs["input_ids"],
                attention_mask=mask[:, None, None],
                position_ids=inputs["cache_position"][None],
                past_key_values=FixedCache(inputs),
            ).logits
        return self.module(inputs["pixels"])

    def answer(self, feed: Feed) -> NDArray[Any]:
        with torch.inference_mode():
            return np.asarray(self.forward(self.upload(feed)).cpu())

    def work(self, inputs: Tensors) -> dict[str, int]:
        """The least that a run must move and compute. Of an embedding it reads next to nothing."""
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            output = self.forward(inputs)
        weights = [
            weight
            for layer in self.module.modules()
            if not isinstance(layer, torch.nn.Embedding)
            for weight in layer.parameters(recurse=False)
        ]
        moved = sum(tensor.nbytes for tensor in [*weights, *inputs.values(), output])
        return {"bytes": moved, "flops": counter.get_total_flops()}


def expect_changing_shapes() -> None:
    """cuDNN's attention would build a plan for every new shape."""
    torch.backends.cuda.enable_cudnn_sdp(False)
