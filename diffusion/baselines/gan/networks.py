"""The generator and the critic. Stays are (batch, time, features), and those of one batch are equally long."""

import torch
from torch import Tensor, nn

from diffusion.baselines.gan.settings import Settings
from diffusion.baselines.grid import Grid

SLOPE = 0.1
EMBEDDING = 4  # entries for a categorical variable; a binary one keeps its 2


def _two_layers(inputs: int, width: int) -> list[nn.Module]:
    return [nn.Linear(inputs, width), nn.LeakyReLU(SLOPE), nn.Linear(width, width), nn.LeakyReLU(SLOPE)]


class Generator(nn.Module):
    def __init__(self, grid: Grid, settings: Settings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.parts = [len(grid.numerics), *grid.sizes]
        self.memory = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(*_two_layers(2 * width, width), nn.Linear(width, grid.features))

    def forward(self, count: int, length: int, rng: torch.Generator) -> Tensor:
        (low, high), temperature = self.settings.noise, self.settings.gumbel

        def uniform(entries: int) -> Tensor:
            return torch.rand((count, length, entries), generator=rng, device=rng.device)

        noise = low + (high - low) * uniform(self.settings.width)
        numerics, *groups = self.head(self.memory(noise)[0]).split(self.parts, dim=2)
        if temperature:
            groups = [(logits - (-uniform(logits.shape[2]).log()).log()) / temperature for logits in groups]
        return torch.cat([numerics.sigmoid(), *(group.softmax(dim=2) for group in groups)], dim=2)


class Critic(nn.Module):
    """Its embeddings are soft: they take the generator's probabilities as well as one-hot levels."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        super().__init__()
        self.every_row, width = settings.every_row, settings.width
        self.parts = [len(grid.numerics), *grid.sizes]
        entries = [2 if size == 2 else EMBEDDING for size in grid.sizes]
        self.embeddings = nn.ModuleList(
            nn.Linear(*sizes, bias=False) for sizes in zip(grid.sizes, entries, strict=True)
        )
        self.stem = nn.Sequential(*_two_layers(len(grid.numerics) + sum(entries), width))
        self.memory = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.verdict = nn.Linear(2 * width, 1)

    def forward(self, stays: Tensor) -> Tensor:
        """(batch,)"""
        numerics, *groups = stays.split(self.parts, dim=2)
        embedded = [embed(group) for embed, group in zip(self.embeddings, groups, strict=True)]
        rows, (ends, _) = self.memory(self.stem(torch.cat([numerics, *embedded], dim=2)))
        return self.verdict(rows.mean(dim=1) if self.every_row else torch.cat([*ends], dim=1))[:, 0]
