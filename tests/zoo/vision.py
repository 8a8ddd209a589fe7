"""ViT as the transformers package builds it, two of torchvision's classifiers, and a U-Net."""

import dataclasses
from typing import Any

import numpy as np

from tests.zoo.model import Feed, Model


@dataclasses.dataclass(frozen=True)
class _ImageModel(Model):
    label: str
    # Batch, height and width.
    shapes: tuple[tuple[int, int, int], ...] = ((2, 160, 192), (1, 224, 224), (3, 96, 128))

    @property
    def name(self) -> str:
        return self.label

    def inputs(self) -> dict[str, dict[int, str]]:
        return {"pixels": {0: "batch", 2: "height", 3: "width"}}

    def feeds(self) -> list[Feed]:
        random = np.random.default_rng(0)
        return [
            {"pixels": random.standard_normal((batch, 3, height, width), np.float32)}
            for batch, height, width in self.shapes
        ]


def keep_signal(module: Any, gain: float) -> Any:
    """Left as they are, untrained layers shrink the image until only the biases show."""
    for values in module.parameters():
        if values.dim() > 1:
            values.data.normal_(0, gain * values[0].numel() ** -0.5)
    return module


@dataclasses.dataclass(frozen=True)
class Classifier(_ImageModel):
    """`label` is the name of a model in torchvision."""

    gain: float = 1.0

    def module(self) -> Any:
        import torchvision

        return keep_signal(torchvision.models.get_model(self.label), self.gain)


@dataclasses.dataclass(frozen=True)
class VisionTransformer(_ImageModel):
    layers: int = 12
    heads: int = 12
    width: int = 768
    attention: str = "sdpa"

    def module(self) -> Any:
        import torch
        import transformers

        config = transformers.ViTConfig(
            num_hidden_layers=self.layers,
            num_attention_heads=self.heads,
            hidden_size=self.width,
            intermediate_size=4 * self.width,
            initializer_range=self.width**-0.5,
            attn_implementation=self.attention,
        )
        body = transformers.ViTModel(config, add_pooling_layer=False)

        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.body = body

            def forward(self, pixels: Any) -> Any:
                return self.body(pixels, interpolate_pos_encoding=True).last_hidden_state

        return Wrapper()


@dataclasses.dataclass(frozen=True)
class UNet(_ImageModel):
    """On the way up, its levels take turns at transposed convolution and at resizing."""

    width: int = 64
    levels: int = 4

    def module(self) -> Any:
        import torch
        from torch import nn

        def block(inputs: int, outputs: int, *, batch_norm_last: bool = False) -> Any:
            # A norm after the activation cannot be folded into a filter.
            ending = [nn.BatchNorm2d(outputs), nn.ReLU()]
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1),
                nn.GroupNorm(4, outputs),
                nn.ReLU(),
                nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
                *(reversed(ending) if batch_norm_last else ending),
            )

        def enlarge(level: int, inputs: int) -> Any:
            if level % 2 == 0:
                return nn.ConvTranspose2d(inputs, inputs // 2, 2 + level, 2, level // 2)
            mode = "bilinear" if level == 1 else "nearest"
            resize = nn.Upsample(scale_factor=2, mode=mode)
            return nn.Sequential(resize, nn.Conv2d(inputs, inputs // 2, 1))

        widths = [self.width << level for level in range(self.levels + 1)]

        class Net(nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.down = nn.ModuleList(map(block, [3, *widths], widths))
                self.enlarge = nn.ModuleList(enlarge(*each) for each in enumerate(widths[1:]))
                self.up = nn.ModuleList(block(2 * w, w, batch_norm_last=True) for w in widths[:-1])
                self.head = nn.Conv2d(widths[0], 2, 1)

            def forward(self, pixels: Any) -> Any:
                skips = [self.down[0](pixels)]
                for layer in self.down[1:]:
                    skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)))
                x = skips.pop()
                for level in reversed(range(len(skips))):
                    x = self.up[level](torch.cat([skips[level], self.enlarge[level](x)], 1))
                return self.head(x)

        return keep_signal(Net(), 1.0)
