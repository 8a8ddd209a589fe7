"""Many architectures of transformers, torchvision and timm, with few layers and real head sizes."""

import dataclasses
from typing import Any

import numpy as np

from tests.zoo.model import Feed, Model
from tests.zoo.vision import keep_signal

_WIDTH = 128
_VOCABULARY = 512

Settings = tuple[tuple[str, Any], ...]


def _noise(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _tokens(lengths: list[int]) -> Feed:
    """No padding outlasts a sliding window. What its query gives depends on the mask's type."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(lengths).integers(3, _VOCABULARY, mask.shape)
    return {"input_ids": ids, "attention_mask": mask}


@dataclasses.dataclass(frozen=True)
class _Transformer(Model):
    """`family` is a model type of transformers, and `settings` go to its configuration."""

    family: str
    settings: Settings = ()

    @property
    def name(self) -> str:
        return self.family

    def module(self) -> Any:
        import torch
        import transformers

        sizes = {
            "num_hidden_layers": 2,
            "hidden_size": _WIDTH,
            "num_attention_heads": 2,
            "intermediate_size": 2 * _WIDTH,
            "vocab_size": _VOCABULARY,
            "pad_token_id": 1,
            "use_cache": False,
            # At the default, attention would be nearly uniform.
            "initializer_range": _WIDTH**-0.5,
        }
        config = transformers.AutoConfig.for_model(self.family, **sizes | dict(self.settings))
        # In fp16, the legacy exporter turns the other kind into a graph whose types disagree.
        body = transformers.AutoModel.from_config(config, attn_implementation="eager")
        names = list(self.inputs())

        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.body = body

            def forward(self, *inputs: Any) -> Any:
                return self.body(**dict(zip(names, inputs, strict=True))).last_hidden_state

        return Wrapper()


@dataclasses.dataclass(frozen=True)
class Text(_Transformer):
    def inputs(self) -> dict[str, dict[int, str]]:
        return {name: {0: "batch", 1: "length"} for name in ("input_ids", "attention_mask")}

    def feeds(self) -> list[Feed]:
        return [_tokens([150, 110]), _tokens([256, 256, 231, 200])]


@dataclasses.dataclass(frozen=True)
class TextToText(_Transformer):
    def inputs(self) -> dict[str, dict[int, str]]:
        source = {0: "batch", 1: "length"}
        target = {0: "batch", 1: "target_length"}
        return {"input_ids": source, "attention_mask": source, "decoder_input_ids": target}

    def feeds(self) -> list[Feed]:
        return [
            _tokens(lengths) | {"decoder_input_ids": _tokens([target] * len(lengths))["input_ids"]}
            for lengths, target in (([150, 110], 21), ([256, 256, 231, 200], 128))
        ]


@dataclasses.dataclass(frozen=True)
class Signal(_Transformer):
    """An encoder of images or sound."""

    input: str = "pixel_values"
    shape: tuple[int, ...] = (3, 224, 224)

    def inputs(self) -> dict[str, dict[int, str]]:
        return {self.input: {0: "batch"}}

    def feeds(self) -> list[Feed]:
        return [{self.input: _noise(batch, *self.shape)} for batch in (2, 3)]


@dataclasses.dataclass(frozen=True)
class Backbone(Model):
    """`label` names a classifier of timm, or else of torchvision."""

    label: str
    library: str = "timm"
    settings: Settings = ()
    gain: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.library}-{self.label}"

    def module(self) -> Any:
        import timm
        import torchvision

        make = timm.create_model if self.library == "timm" else torchvision.models.get_model
        return keep_signal(make(self.label, **dict(self.settings)), self.gain)

    def inputs(self) -> dict[str, dict[int, str]]:
        return {"pixels": {0: "batch"}}

    def feeds(self) -> list[Feed]:
        return [{"pixels": _noise(batch, 3, 224, 224)} for batch in (2, 3)]


def _settings(**settings: Any) -> Settings:
    return tuple(settings.items())


_GROUPED = _settings(num_key_value_heads=1, head_dim=64)
_TWO_STACKS = _settings(decoder_layers=2, decoder_attention_heads=2)

ARCHITECTURES: list[Model] = [
    Text("albert"),
    Text("distilbert", _settings(hidden_dim=256)),
    Text("electra"),
    Text("mpnet"),
    Text("modernbert", _settings(bos_token_id=0, eos_token_id=2, cls_token_id=0, sep_token_id=2)),
    Text("deberta-v2", _settings(relative_attention=True, pos_att_type="p2c|c2p")),
    Text("clip_text_model", _settings(max_position_embeddings=256)),
    Text("gpt_neox"),
    Text("gptj", _settings(rotary_dim=32)),
    Text("opt", _settings(ffn_dim=256)),
    Text("bloom"),
    Text("falcon"),
    Text("phi"),
    Text("phi3"),
    Text("mistral", (*_GROUPED, ("sliding_window", 64))),
    Text("qwen3", _GROUPED),
    Text("gemma2", (*_GROUPED, ("sliding_window", 64))),
    TextToText("t5", _settings(num_layers=2, num_heads=2, d_ff=256)),
    TextToText("bart", (*_TWO_STACKS, ("encoder_ffn_dim", 256), ("decoder_ffn_dim", 256))),
    Signal("clip_vision_model"),
    Signal("siglip_vision_model"),
    Signal("dinov2"),
    Signal("beit", _settings(use_relative_position_bias=True)),
    Signal("segformer", _settings(depths=(1, 1, 1, 1), num_attention_heads=(1, 2, 5, 8))),
    Signal("wav2vec2", _settings(conv_dim=(64,) * 7), "input_values", (32000,)),
    Backbone("swin_tiny_patch4_window7_224", settings=_settings(depths=(2, 2, 1, 1))),
    Backbone("deit_tiny_patch16_224", settings=_settings(depth=2)),
    Backbone("convnext_atto"),
    Backbone("mixer_s16_224"),
    Backbone("efficientnet_b0", "torchvision"),
    Backbone("regnet_y_400mf", "torchvision"),
    Backbone("shufflenet_v2_x1_0", "torchvision"),
    Backbone("squeezenet1_1", "torchvision"),
]
