"""The networks of the wide set, each in the form that is exported and in PyTorch's fastest."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from tests.benchmarks.torch_models import FixedCache
from tests.benchmarks.wide import detector, diffusion
from tests.benchmarks.wide.workloads import Size
from tests.zoo import decoders
from tests.zoo.vision import keep_signal

Tensors = dict[str, Any]

_IDS = 1000


def _attend(*arguments: Any, position_bias: Any = None, **options: Any) -> Any:
    """With T5's bias as transformers leaves it, PyTorch would use no fused kernel."""
    bias = None if position_bias is None else position_bias.contiguous()
    return sdpa_attention_forward(*arguments, position_bias=bias, **options)


# transformers makes no mask for a kind of attention that it does not know.
UNMASKED = "unmasked"
transformers.AttentionInterface.register(UNMASKED, _attend)


class Network(torch.nn.Module):  # type: ignore[misc]
    """`forward` is exported, and takes the inputs by position. PyTorch is timed on `fastest`."""

    # No dynamic axis of what is traced may be 1.
    traced = Size(2, 160)

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body

    def inputs(self, size: Size) -> Tensors:
        raise NotImplementedError

    def dynamic_axes(self, name: str) -> list[int]:
        return [0]

    def output_names(self) -> list[str]:
        return ["output"]

    def fastest(self, size: Size, inputs: Tensors) -> Any:
        return self(*inputs.values())

    def use_attention(self, kind: str) -> None:
        if isinstance(self.body, transformers.PreTrainedModel):
            for part in self.body.modules():
                if hasattr(part, "config"):
                    part.config._attn_implementation = kind


class _Signals(Network):
    """Takes dense inputs of fixed shapes, such as an image."""

    def __init__(self, body: Any, gain: float = 1.0, **shapes: tuple[int, ...]) -> None:
        super().__init__(keep_signal(body, gain))
        self._shapes = shapes or {"pixels": (3, 224, 224)}

    def inputs(self, size: Size) -> Tensors:
        return {name: torch.randn(size.batch, *shape) for name, shape in self._shapes.items()}

    def forward(self, *inputs: Any) -> Any:
        output = self.body(*inputs)
        return output if torch.is_tensor(output) else output.last_hidden_state


class _Encoder(Network):
    def inputs(self, size: Size) -> Tensors:
        ids = torch.randint(_IDS, (size.batch, size.tokens))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def dynamic_axes(self, name: str) -> list[int]:
        return [0, 1]

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.body(input_ids=ids, attention_mask=mask).last_hidden_state

    def fastest(self, size: Size, inputs: Tensors) -> Any:
        return self(inputs["input_ids"], None)


class _WindowedEncoder(_Encoder):
    def fastest(self, size: Size, inputs: Tensors) -> Any:
        reach = self.body.config.sliding_window
        everything = inputs["input_ids"].new_ones(1, 1, size.tokens, size.tokens, dtype=torch.bool)
        masks = {"sliding_attention": everything.triu(-reach).tril(reach), "full_attention": None}
        return self(inputs["input_ids"], masks)


class _Decoder(Network):
    """Gives the last token's logits, and updates a fixed cache in place."""

    traced = Size(2, tokens=3, cached=5, capacity=16)

    def _cache_names(self, prefix: str) -> list[str]:
        return decoders.cache_names(prefix, self.body.config.num_hidden_layers)

    def inputs(self, size: Size) -> Tensors:
        config, filled = self.body.config, size.cached + size.tokens
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        mask = torch.zeros(size.batch, size.capacity, dtype=torch.int64)
        mask[:, :filled] = 1
        return {
            "input_ids": torch.randint(_IDS, (size.batch, size.tokens)),
            "attention_mask": mask,
            "cache_position": torch.arange(size.cached, filled),
        } | {
            name: torch.randn(size.batch, heads, size.capacity, head)
            for name in self._cache_names("past_key_values")
        }

    def dynamic_axes(self, name: str) -> list[int]:
        return {"input_ids": [0, 1], "attention_mask": [0, 1], "cache_position": [0]}.get(
            name, [0, 2]
        )

    def output_names(self) -> list[str]:
        return ["logits", *self._cache_names("present")]

    def _logits(self, ids: Any, mask: Any, positions: Any, cache: Any) -> Any:
        return self.body(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions[None],
            past_key_values=cache,
            logits_to_keep=1,
        ).logits

    def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = decoders.cache_of(past, positions, capacity=past[0].shape[2])
        return self._logits(ids, mask, positions, cache), *decoders.tensors_of(cache)

    def fastest(self, size: Size, inputs: Tensors) -> Any:
        cache = FixedCache(inputs, filled=size.cached + size.tokens)
        return self._logits(inputs["input_ids"], None, inputs["cache_position"], cache)


def _config(family: str, layers: int, width: int, heads: int, **settings: Any) -> Any:
    return transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=heads,
        # At the default, attention would be nearly uniform.
        initializer_range=width**-0.5,
        **settings,
    )


def _base(family: str) -> Any:
    config = _config(family, 12, 768, 12)
    return transformers.AutoModel.from_config(config, add_pooling_layer=False)


def _modernbert() -> Network:
    return _WindowedEncoder(transformers.ModernBertModel(_config("modernbert", 6, 768, 12)))


def _t5() -> Network:
    config = transformers.T5Config(num_layers=12, d_model=768, num_heads=12, d_ff=3072)
    return _Encoder(transformers.T5EncoderModel(config))


def _whisper() -> Network:
    config = transformers.WhisperConfig(
        encoder_layers=12, d_model=768, encoder_attention_heads=12, encoder_ffn_dim=3072
    )
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    return _Signals(encoder, features=(80, 3000))


def _decoder(family: str, *sizes: int, **settings: Any) -> Network:
    config = _config(family, *sizes, tie_word_embeddings=True, **settings)
    return _Decoder(transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16))


def _classifier(name: str, gain: float = 1.0) -> Network:
    return _Signals(torchvision.models.get_model(name), gain)


NETWORKS: dict[str, Callable[[], Network]] = {
    "bert": lambda: _Encoder(_base("bert")),
    "modernbert": _modernbert,
    "t5": _t5,
    "whisper": _whisper,
    "vit": lambda: _Signals(_base("vit")),
    "swin": lambda: _classifier("swin_t"),
    "resnet": lambda: _classifier("resnet50", 1.2),
    "mobilenet": lambda: _classifier("mobilenet_v3_large", 1.3),
    "efficientnet": lambda: _classifier("efficientnet_b0", 1.5),
    "convnext": lambda: _classifier("convnext_tiny"),
    "yolo": lambda: _Signals(detector.Detector(), 1.4, pixels=(3, 640, 640)),
    "unet": lambda: _Signals(diffusion.Levels(), image=diffusion.LATENT, prompt=diffusion.PROMPT),
    "llama": lambda: _decoder(
        "llama", 16, 2048, 32, num_key_value_heads=8, intermediate_size=8192, vocab_size=128256
    ),
    "qwen3": lambda: _decoder(
        "qwen3", 28, 1024, 16, num_key_value_heads=8, head_dim=128, intermediate_size=3072
    ),
    "gpt2": lambda: _decoder("gpt2", 12, 768, 12),
}
