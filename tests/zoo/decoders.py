"""GPT-2 and Llama from the transformers package, with a growing or a fixed key/value cache."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from tests.zoo import generation
from tests.zoo.model import Feed, Model


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{i}.{part}" for i in range(layers) for part in ("key", "value")]


def cache_of(past: Sequence[Any], positions: Any, capacity: int | None) -> Any:
    """A cache of transformers over each layer's keys and values. Without a capacity, it grows."""
    from transformers import cache_utils

    layers = []
    for keys, values in zip(past[::2], past[1::2], strict=True):
        if capacity is None:
            layer = cache_utils.DynamicLayer()
            layer.keys, layer.values = keys, values
        else:
            layer = cache_utils.StaticLayer(capacity)
            layer.keys, layer.values = keys.clone(), values.clone()
            layer.cumulative_length = positions[0].clone()
        layer.dtype, layer.device, layer.is_initialized = keys.dtype, keys.device, True
        layers.append(layer)
    return cache_utils.Cache(layers=layers)


def tensors_of(cache: Any) -> list[Any]:
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]


@dataclasses.dataclass(frozen=True)
class Decoder(Model):
    label: str
    family: Literal["GPT2", "Llama"]
    layers: int
    heads: int
    kv_heads: int
    width: int
    inner_width: int
    vocabulary: int
    # The positions of a fixed cache, or None for one that grows.
    capacity: int | None = None
    attention: str = "sdpa"

    @property
    def name(self) -> str:
        return f"{self.label}-{self.attention}-{'fixed' if self.capacity else 'growing'}"

    def _body(self) -> Any:
        import transformers

        common = {
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "hidden_size": self.width,
            "vocab_size": self.vocabulary,
            # At the default, attention would be nearly uniform.
            "initializer_range": self.width**-0.5,
            "attn_implementation": self.attention,
            "tie_word_embeddings": True,
            "bos_token_id": 0,
            "eos_token_id": 0,
        }
        if self.family == "GPT2":
            config = transformers.GPT2Config(n_inner=self.inner_width, **common)
            return transformers.GPT2LMHeadModel(config)
        config = transformers.LlamaConfig(
            intermediate_size=self.inner_width, num_key_value_heads=self.kv_heads, **common
        )
        return transformers.LlamaForCausalLM(config)

    def module(self) -> Any:
        import torch

        body, capacity = self._body(), self.capacity

        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.body = body

            def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
                cache = cache_of(past, positions, capacity)
                logits = self.body(
                    input_ids=ids,
                    attention_mask=mask,
                    position_ids=positions.unsqueeze(0),
                    past_key_values=cache,
                    use_cache=True,
                ).logits
                return logits, *tensors_of(cache)

        return Wrapper()

    def _cache_names(self, prefix: str) -> list[str]:
        return cache_names(prefix, self.layers)

    def inputs(self) -> dict[str, dict[int, str]]:
        grows = self.capacity is None
        cache = {0: "batch", 2: "past"} if grows else {0: "batch"}
        return {
            "input_ids": {0: "batch", 1: "length"},
            "attention_mask": {0: "batch", 1: "total"} if grows else {0: "batch"},
            "cache_position": {0: "length"},
        } | dict.fromkeys(self._cache_names("past_key_values"), cache)

    def outputs(self) -> list[str]:
        return ["logits", *self._cache_names("present")]

    def cache(self, batch: int, past: int) -> Feed:
        shape = (batch, self.kv_heads, self.capacity or past, self.width // self.heads)
        return {name: np.zeros(shape, np.float32) for name in self._cache_names("past_key_values")}

    def feed(self, batch: int, past: int, length: int) -> Feed:
        """Inputs of these sizes."""
        tokens = generation.tokens(self.vocabulary, batch)
        return generation.step(tokens, past, length, self.capacity) | self.cache(batch, past)

    def feeds(self) -> list[Feed]:
        return [self.feed(batch=2, past=5, length=3)]

    def answers(self, session: ort.InferenceSession, on_gpu: bool) -> Iterator[NDArray[Any]]:
        for batch, prompt in generation.BATCHES_AND_PROMPTS:
            tokens = generation.tokens(self.vocabulary, batch)
            cache = self.cache(batch, past=0)
            yield from generation.logits(session, tokens, prompt, cache, self.capacity, on_gpu)
