"""Draws a row's new numbers together: a location and scale for each, and diffusion for the remainder."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import SCORE_SCALE, SLOTS, Column
from diffusion.stepwise.denoiser import Denoiser
from diffusion.stepwise.layers import Dropout, Readout, table
from diffusion.stepwise.settings import Settings

HINTS = 3  # for each number: its location, its log scale, and a level that the context may pull it towards
TAIL = 1.5  # the score at which a tail starts


class Given(NamedTuple):
    """What is settled before a row's numbers are drawn."""

    context: Tensor  # (rows, context)
    chosen: Tensor  # (rows, options) one-hot
    hints: Tensor | None  # (rows, HINTS * numbers)
    previous: Tensor  # (rows, numbers) tokens
    classes: Tensor  # (rows, numbers)
    drawn: Tensor  # (rows, numbers) 1 where there is a new value


class Shape(NamedTuple):
    """A sinh-arcsinh distribution (Jones and Pewsey): a normal, bent to be skewed and heavy-tailed. (rows, numbers)"""

    location: Tensor
    log_scale: Tensor
    skew: Tensor
    tails: Tensor  # 1 is normal, and more is heavier

    def restore(self, normal: Tensor) -> Tensor:
        bent = ((_asinh(normal) + self.skew) * self.tails).exp()
        return self.location + (self.log_scale - self.tails).exp() * (bent - 1 / bent)

    def standardise(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The inverse of `restore`, and the scores' negative log density, less a constant."""
        log_scale = self.log_scale - self.tails + math.log(2)
        plain = (scores - self.location) * (-log_scale).exp()
        normal = (plain.asinh() / self.tails - self.skew).clamp(-4, 4).sinh()
        slope = (normal.square().log1p() - plain.square().log1p()) / 2 - self.tails.log() - log_scale
        return normal, normal.square() / 2 - slope


def _asinh(x: Tensor) -> Tensor:
    return (x + (x * x + 1).sqrt()).log()


class Numbers(nn.Module):
    """A number is modelled as its score: the log-odds of its slot among its class's quantiles.

    The previous value's slots are cut out first, since "same as before" is a choice of its own.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        firsts: np.ndarray,
        mixing: np.ndarray,
        context: int,
        options: int,
        settings: Settings,
        dropout: Dropout,
    ) -> None:
        super().__init__()
        self.count, self.dropout = len(columns), dropout
        tables = [(column.slots, len(column.values)) for column in columns if column.slots is not None]
        # For each column, class and token: the slots below that token. The next entry gives those up to it.
        below = [np.searchsorted(row, np.arange(tokens + 1)) for slots, tokens in tables for row in slots]
        owners = np.repeat(firsts, [len(slots) for slots, _ in tables])
        self.below = table(np.concatenate(below))
        self.class_start = table(np.cumsum([0, *map(len, below)])[:-1] - owners, torch.int64)
        slot_tokens = np.concatenate([slots for slots, _ in tables]) + owners[:, None]
        self.slot_tokens = table(slot_tokens.ravel())

        self.identity = table(np.eye(self.count))
        self.bends = nn.Buffer(torch.zeros(4, self.count))  # a shift, then log slopes: middle, high tail, low tail

        self.mix = nn.Linear(context + options + self.count, settings.width)
        self.moments = Readout(settings.width, 6 * self.count)
        # The denoiser sees nothing of the history but the moments: given all of it, it memorises patients.
        self.denoiser = Denoiser(mixing, options + 3 * self.count, settings.denoiser_width, settings.passes, dropout)

    def loss(self, given: Given, tokens: Tensor) -> Tensor:
        """(rows, numbers) -> (rows,)"""
        generator = self.dropout.generator
        cut_from, cut, room = self._cut(given.previous, given.classes)
        start, width, _ = self._cut(tokens, given.classes)
        within = torch.rand(start.shape, generator=generator, device=start.device)
        scores = SCORE_SCALE * ((start - cut * (tokens > given.previous) + width * within) / room).logit(0.25 / SLOTS)
        # Where a class has nothing to choose from, any score decodes to the same token.
        drawn = given.drawn * (width > 0) * (width < room)
        shape, condition = self._shape(given, cut_from, room)
        remainder, surprise = shape.standardise(scores)
        rest = self.denoiser.loss(condition.detach(), remainder.detach().clamp(-6, 6), drawn)
        return (surprise * drawn).sum(1) + rest

    def forward(self, given: Given, noise: Tensor) -> Tensor:
        """The drawn tokens, as floats. (rows, numbers)"""
        cut_from, cut, room = self._cut(given.previous, given.classes)
        shape, condition = self._shape(given, cut_from, room)
        scores = shape.restore(self.denoiser(condition, noise, given.drawn))
        slots = self._ranks(scores) * room
        slots = torch.where(slots < cut_from, slots, slots + cut).clamp(max=SLOTS - 1.0)
        return self.slot_tokens[slots.long() + given.classes * SLOTS]

    def _ranks(self, scores: Tensor) -> Tensor:
        """Scores to ranks in [0, 1], through calibration's three straight lines."""
        shift, middle, high, low = self.bends[0], *self.bends[1:].exp()
        slopes = torch.cat([self.identity * slope for slope in (middle, high - middle, middle - low)]) / SCORE_SCALE
        hinges = torch.cat([scores, (scores - TAIL).relu(), (-TAIL - scores).relu()], 1)
        return torch.addmm(shift / SCORE_SCALE, hinges, slopes).sigmoid()

    def _cut(self, tokens: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """In each class: the token's first slot, its number of slots, and the number of other slots."""
        entry = self.class_start[classes] + tokens
        start = self.below[entry]
        width = self.below[entry + 1] - start
        return start, width, (SLOTS - width).clamp(min=1.0)

    def _shape(self, given: Given, cut_from: Tensor, room: Tensor) -> tuple[Shape, Tensor]:
        """Each score's own distribution, and what the denoiser is told."""
        anchor = SCORE_SCALE * ((cut_from + 2) / (room - cut_from + 2)).log()
        mixed = self.mix(torch.cat([given.context, given.chosen, anchor], 1)).relu()
        location, log_scale, persistence, pull, skew, tails = self.moments(mixed).split(self.count, 1)
        location = location + persistence * anchor
        if given.hints is not None:
            own_location, own_log_scale, level = given.hints.split(self.count, 1)
            location, log_scale = location + own_location + (1 + pull) * level, log_scale + own_log_scale
        log_scale = log_scale.clamp(-5.0, 1.0)
        shape = Shape(location, log_scale, skew.tanh(), 0.7 + 1.6 * tails.sigmoid())
        return shape, torch.cat([given.chosen, anchor, location, log_scale], 1)
