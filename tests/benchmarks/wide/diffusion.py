"""Three levels of the way down in Stable Diffusion 1.5's U-Net, with one block each."""

import itertools
from typing import Any

from torch import nn

LATENT = (320, 64, 64)
PROMPT = (77, 768)
_HEADS = 8
_GROUPS = 32


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context_width, width, bias=False)
        self.value = nn.Linear(context_width, width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Any, context: Any = None) -> Any:
        normed = self.norm(tokens)
        context = normed if context is None else context
        parts = (self.query(normed), self.key(context), self.value(context))
        heads = (x.reshape(x.shape[0], x.shape[1], _HEADS, -1).transpose(1, 2) for x in parts)
        attended = nn.functional.scaled_dot_product_attention(*heads)
        return tokens + self.out(attended.transpose(1, 2).flatten(2))


class _Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project_in = nn.Sequential(nn.GroupNorm(_GROUPS, width), nn.Conv2d(width, width, 1))
        self.to_itself, self.to_prompt = _Attention(width, width), _Attention(width, PROMPT[1])
        self.up = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.down = nn.Linear(4 * width, width)
        self.project_out = nn.Conv2d(width, width, 1)

    def forward(self, image: Any, prompt: Any) -> Any:
        tokens = self.project_in(image).flatten(2).transpose(1, 2)
        tokens = self.to_prompt(self.to_itself(tokens), prompt)
        linear, gate = self.up(tokens).chunk(2, dim=-1)
        tokens = tokens + self.down(linear * nn.functional.gelu(gate))
        return image + self.project_out(tokens.transpose(1, 2).reshape(image.shape))


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.before, self.after = (
            nn.Sequential(nn.GroupNorm(_GROUPS, n), nn.SiLU(), nn.Conv2d(n, width, 3, padding=1))
            for n in (inputs, width)
        )
        self.step = nn.Linear(PROMPT[1], width)
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)

    def forward(self, image: Any, step: Any) -> Any:
        shifted = self.before(image) + self.step(step)[..., None, None]
        return self.shortcut(image) + self.after(shifted)


class Levels(nn.Module):  # type: ignore[misc]
    """The prompt's first token stands for the embedding of the time step."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.ModuleList([_Residual(a, b), _Transformer(b), nn.Conv2d(b, b, 3, 2, padding=1)])
            for a, b in itertools.pairwise((LATENT[0], 320, 640, 1280))
        )

    def forward(self, image: Any, prompt: Any) -> Any:
        for residual, transformer, halve in self.levels:
            image = halve(transformer(residual(image, prompt[:, 0]), prompt))
        return image
