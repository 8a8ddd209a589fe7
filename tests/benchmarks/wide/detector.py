"""The layers of YOLOv8s, up to the decoding of its boxes."""

from typing import Any

import torch
from torch import nn

_WIDTHS = (128, 256, 512)


def _unit(inputs: int, outputs: int, window: int = 3, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, window, stride, padding=window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class _CrossStage(nn.Module):  # type: ignore[misc]
    """C2f: half of the channels pass through bottlenecks, and every result is kept."""

    def __init__(self, inputs: int, outputs: int, bottlenecks: int = 1) -> None:
        super().__init__()
        inner = outputs // 2
        self.spread = _unit(inputs, 2 * inner, 1)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_unit(inner, inner), _unit(inner, inner)) for _ in range(bottlenecks)
        )
        self.mix = _unit(inner * (2 + bottlenecks), outputs, 1)

    def forward(self, *features: Any) -> Any:
        joined = torch.cat(features, 1) if len(features) > 1 else features[0]
        bypass, x = self.spread(joined).chunk(2, dim=1)
        kept = [bypass, x]
        for bottleneck in self.bottlenecks:
            x = x + bottleneck(x)
            kept.append(x)
        return self.mix(torch.cat(kept, 1))


class _Pyramid(nn.Module):  # type: ignore[misc]
    """SPPF: a pool applied once, twice and three times."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce, self.mix = _unit(width, width // 2, 1), _unit(2 * width, width, 1)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)

    def forward(self, x: Any) -> Any:
        x = self.reduce(x)
        once = self.pool(x)
        twice = self.pool(once)
        return self.mix(torch.cat([x, once, twice, self.pool(twice)], 1))


class _Head(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.box, self.score = (
            nn.Sequential(_unit(width, inner), _unit(inner, inner), nn.Conv2d(inner, outputs, 1))
            for inner, outputs in ((64, 64), (128, 80))
        )

    def forward(self, x: Any) -> Any:
        return torch.cat([self.box(x), torch.sigmoid(self.score(x))], 1).flatten(2)


class Detector(nn.Module):  # type: ignore[misc]
    """P3, P4 and P5 are the features at an eighth, a sixteenth and a thirty-second of the side."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, bottlenecks: int) -> list[Any]:
            return [_unit(width // 2, width, stride=2), _CrossStage(width, width, bottlenecks)]

        w3, w4, w5 = _WIDTHS
        self.to_p3 = nn.Sequential(_unit(3, 32, stride=2), *stage(64, 1), *stage(w3, 2))
        self.to_p4 = nn.Sequential(*stage(w4, 2))
        self.to_p5 = nn.Sequential(*stage(w5, 1), _Pyramid(w5))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.up_p4, self.up_p3 = _CrossStage(w5 + w4, w4), _CrossStage(w4 + w3, w3)
        self.halve_p3, self.halve_p4 = _unit(w3, w3, stride=2), _unit(w4, w4, stride=2)
        self.down_p4, self.down_p5 = _CrossStage(w3 + w4, w4), _CrossStage(w4 + w5, w5)
        self.heads = nn.ModuleList(map(_Head, _WIDTHS))

    def forward(self, pixels: Any) -> Any:
        p3 = self.to_p3(pixels)
        p4 = self.to_p4(p3)
        p5 = self.to_p5(p4)
        p4 = self.up_p4(self.enlarge(p5), p4)
        p3 = self.up_p3(self.enlarge(p4), p3)
        p4 = self.down_p4(self.halve_p3(p3), p4)
        p5 = self.down_p5(self.halve_p4(p4), p5)
        return torch.cat([head(x) for head, x in zip(self.heads, (p3, p4, p5), strict=True)], 2)
