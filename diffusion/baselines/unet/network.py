"""The U-Net of Kuo et al.'s Section 5.2. Activations are (batch, channels, time, latent features)."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

CHANNELS = (1, 10, 20)  # at each resolution
INNER_CHANNELS = (10, 20, 10)  # inside its blocks
BLOCKS = 3
EMBEDDING = 100


def sinusoids(places: Tensor) -> Tensor:
    """The Transformer's position embedding. (batch,) -> (batch, EMBEDDING)"""
    angles = places[:, None] * 10_000 ** (-torch.arange(0, EMBEDDING, 2, device=places.device) / EMBEDDING)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class OverTime(nn.Conv1d):
    """A convolution of three steps that treats every latent feature alike.

    With so few channels, a matrix product on the narrower side takes half the time of `conv2d`.
    """

    def __init__(self, channels: int, out_channels: int) -> None:
        super().__init__(channels, out_channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, length, width = x.shape
        if self.in_channels <= self.out_channels:
            windows = torch.stack([_shift(x, 1), x, _shift(x, -1)], dim=2).view(batch, -1, length * width)
            y = torch.bmm(self.weight.flatten(1).expand(batch, -1, -1), windows).view(batch, -1, length, width)
        else:
            taps = torch.bmm(self.weight.permute(2, 0, 1).flatten(0, 1).expand(batch, -1, -1), x.flatten(2))
            earlier, now, later = taps.view(batch, 3, -1, length, width).unbind(1)
            y = _shift(earlier, 1) + now + _shift(later, -1)
        return y + cast(Tensor, self.bias)[:, None, None]


def _shift(x: Tensor, steps: int) -> Tensor:
    return nn.functional.pad(x, (0, 0, steps, -steps))


class Block(nn.Module):
    def __init__(self, channels: int, inner: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), OverTime(channels, inner), nn.SiLU(), OverTime(inner, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class Stage(nn.Module):
    """The work at one resolution: take in the noise level, extract features, and mix them."""

    def __init__(self, resolution: int, width: int) -> None:
        super().__init__()
        self.level = nn.Linear(EMBEDDING, width)
        self.blocks = nn.Sequential(
            *(Block(CHANNELS[resolution], INNER_CHANNELS[resolution], width) for _ in range(BLOCKS))
        )
        self.mix = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        x = self.blocks(x + self.level(embedding)[:, None, None])
        return x + self.mix(x)


class UNet(nn.Module):
    def __init__(self, features: int, lengths: tuple[int, int, int], width: int) -> None:
        super().__init__()
        self.length, self.width = lengths[0], width
        self.enter, self.leave = nn.Linear(features, width), nn.Linear(width, features)
        self.falling = nn.ModuleList(Stage(resolution, width) for resolution in (0, 1))
        self.bottleneck = Stage(2, width)
        self.rising = nn.ModuleList(Stage(resolution, width) for resolution in (0, 1))
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        for (long, short), (few, many) in zip(pairwise(lengths), pairwise(CHANNELS), strict=True):
            stride = long // short
            window = (long - stride * (short - 1), 1)  # so that `short` windows cover `long` steps exactly
            self.downs.append(nn.Sequential(nn.Conv2d(few, many, window, (stride, 1)), nn.Linear(width, width)))
            self.ups.append(nn.Sequential(nn.ConvTranspose2d(many, few, window, (stride, 1)), nn.Linear(width, width)))

    def forward(self, x_t: Tensor, places: Tensor) -> Tensor:
        """The noise in x_t. (batch, time, features), (batch,) -> (batch, time, features)"""
        embedding, x, skips = sinusoids(places), self.enter(x_t[:, None]), []
        for stage, down in zip(self.falling, self.downs, strict=True):
            skips.append(stage(x, embedding))
            x = down(skips[-1])
        x = self.bottleneck(x, embedding)
        for stage, up in zip(reversed(self.rising), reversed(self.ups), strict=True):
            x = stage(skips.pop() + up(x), embedding)
        return self.leave(x)[:, 0]
