"""Draws a row's new numbers together: a location and scale for each, and diffusion for the remainder."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from diffusion.stepwise.codebook import SLOTS, Column
from diffusion.stepwise.denoiser import Denoiser
from diffusion.stepwise.layers import Dropout, Readout, table
from diffusion.stepwise.settings import Settings

HINTS = 3  # for each number: its location, its log scale, and a level that the context may pull it towards
_LOGISTIC = math.pi / math.sqrt(3)


class Numbers(nn.Module):
    """A number is modelled as the normal score of its slot among its class's quantiles.

    The previous value's slots are cut out first, since "same as before" is a choice of its own.
    """

    def __init__(
        self, columns: Sequence[Column], firsts: np.ndarray, context: int, settings: Settings, dropout: Dropout
    ) -> None:
        super().__init__()
        count, self.dropout = len(columns), dropout
        tables = [(column.slots, len(column.values)) for column in columns if column.slots is not None]
        # For each column, class and token: the slots below that token. The next entry gives those up to it.
        below = [np.searchsorted(row, np.arange(tokens + 1)) for slots, tokens in tables for row in slots]
        owners = np.repeat(firsts, [len(slots) for slots, _ in tables])
        self.below = table(np.concatenate(below))
        self.class_start = table(np.cumsum([0, *map(len, below)])[:-1] - owners, torch.int64)
        self.slot_tokens = table(
            (np.concatenate([slots for slots, _ in tables]) + owners[:, None]).ravel(), torch.int32
        )
        self.slot_scores = table(ndtri((np.arange(SLOTS + 1) + 0.5) / (SLOTS + 1)).clip(-3, 3))

        self.mix = nn.Linear(context + count, settings.width)
        self.moments = Readout(settings.width, 4 * count)
        self.denoiser = Denoiser(count, settings.width, settings.denoiser_width, settings.passes)

    def loss(
        self, context: Tensor, hints: Tensor | None, previous: Tensor, classes: Tensor, drawn: Tensor, tokens: Tensor
    ) -> Tensor:
        """(rows, context), (rows, HINTS * numbers), then four of (rows, numbers) -> (rows,)"""
        generator = self.dropout.generator
        cut_from, cut, room = self._cut(previous, classes)
        start, width, _ = self._cut(tokens, classes)
        slots = (
            start
            - cut * (tokens > previous)
            + width * torch.rand(start.shape, generator=generator, device=start.device)
        )
        scores = torch.special.ndtri((slots / room).clamp(0.25 / SLOTS, 1 - 0.25 / SLOTS))
        # Where a class has nothing to choose from, any score decodes to the same token.
        drawn = drawn * (width > 0) * (width < room)
        mixed, location, log_scale = self._moments(context, hints, cut_from / room)
        remainder = (scores - location) * (-log_scale).exp()
        spread = (_LOGISTIC * remainder).abs()
        fit = ((spread + 2 * nn.functional.softplus(-spread) + log_scale) * drawn).sum(1)
        return fit + self.denoiser.loss(mixed, remainder.detach().clamp(-10, 10), drawn, generator)

    def forward(
        self, context: Tensor, hints: Tensor | None, previous: Tensor, classes: Tensor, drawn: Tensor, noise: Tensor
    ) -> Tensor:
        """The drawn tokens. (rows, numbers)"""
        cut_from, cut, room = self._cut(previous, classes)
        mixed, location, log_scale = self._moments(context, hints, cut_from / room)
        scores = location + log_scale.exp() * self.denoiser(mixed, noise, drawn)
        slots = ((torch.erf(scores * 0.5**0.5) * 0.49999 + 0.5) * room).floor()
        slots = torch.where(slots < cut_from, slots, slots + cut).clamp(max=SLOTS - 1.0)
        return self.slot_tokens[slots.long() + classes * SLOTS].long()

    def _cut(self, tokens: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """In each class: the token's first slot, its number of slots, and the number of other slots."""
        entry = self.class_start[classes] + tokens
        start = self.below[entry]
        width = self.below[entry + 1] - start
        return start, width, (SLOTS - width).clamp(min=1.0)

    def _moments(self, context: Tensor, hints: Tensor | None, previous_rank: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        anchor = self.slot_scores[(previous_rank * SLOTS).long()]
        mixed = self.mix(torch.cat([context, anchor], 1)).relu()
        count = self.moments.out_features // 4
        location, log_scale, persistence, pull = self.moments(self.dropout(mixed)).split(count, 1)
        location = location + persistence * anchor
        if hints is not None:
            own_location, own_log_scale, level = hints.split(count, 1)
            location, log_scale = location + own_location + (1 + pull) * level, log_scale + own_log_scale
        return mixed, location, log_scale.clamp(-5.0, 1.5)
