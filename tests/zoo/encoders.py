"""BERT, RoBERTa and MiniLM, as the transformers package builds them."""

import dataclasses
from typing import Any

import numpy as np

from tests.zoo.model import Feed, Model


@dataclasses.dataclass(frozen=True)
class Encoder(Model):
    label: str
    family: str = "Bert"
    layers: int = 12
    heads: int = 12
    width: int = 768
    vocabulary: int = 30522
    attention: str = "sdpa"
    pooler: bool = True

    @property
    def name(self) -> str:
        return f"{self.label}-{self.attention}"

    def module(self) -> Any:
        import torch
        import transformers

        config = getattr(transformers, f"{self.family}Config")(
            num_hidden_layers=self.layers,
            num_attention_heads=self.heads,
            hidden_size=self.width,
            intermediate_size=4 * self.width,
            vocab_size=self.vocabulary,
            max_position_embeddings=514,
            # At the default, attention would be nearly uniform.
            initializer_range=self.width**-0.5,
            attn_implementation=self.attention,
        )
        body = getattr(transformers, f"{self.family}Model")(config, add_pooling_layer=self.pooler)
        names = self.outputs()

        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.body = body

            def forward(self, ids: Any, mask: Any, types: Any) -> Any:
                result = self.body(input_ids=ids, attention_mask=mask, token_type_ids=types)
                outputs = [result[name] for name in names]
                # NumPy has no bfloat16.
                return tuple(x.float() if x.dtype == torch.bfloat16 else x for x in outputs)

        return Wrapper()

    def inputs(self) -> dict[str, dict[int, str]]:
        names = ("input_ids", "attention_mask", "token_type_ids")
        return {name: {0: "batch", 1: "length"} for name in names}

    def outputs(self) -> list[str]:
        return ["last_hidden_state", "pooler_output"] if self.pooler else ["last_hidden_state"]

    def feeds(self) -> list[Feed]:
        random = np.random.default_rng(0)
        feeds = []
        for lengths in ([19, 7, 12], [128], [45, 200]):
            mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
            # RoBERTa finds its positions by counting the ids that are not 1, its padding.
            ids = np.where(mask, random.integers(2, self.vocabulary, mask.shape), 1)
            types = random.integers(0, 2, mask.shape)
            feeds.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
        return feeds
