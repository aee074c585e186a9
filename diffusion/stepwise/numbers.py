"""Draws a row's new numbers: a shape for each, and diffusion for what the shapes leave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.denoiser import Denoiser
from diffusion.stepwise.layers import Dropout, Hidden, MaskedLinear, Readout, Selection, table
from diffusion.stepwise.links import Links
from diffusion.stepwise.scores import rank_of, score_of
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.shape import BINS, Shape, reweighted

# For each number: its location, its log scale, a level that the context may pull it towards, and a first reading.
HINTS = 4
_MOMENTS = 7
_RAREST_ANCHOR = 1e-3


class Given(NamedTuple):
    """What is settled before a row's numbers are drawn."""

    context: Tensor  # (rows, context)
    chosen: Tensor  # (rows, options) one-hot
    hints: Tensor | None  # (rows, HINTS * numbers)
    previous: Tensor  # (rows, numbers) tokens
    classes: Tensor  # (rows, numbers)
    drawn: Tensor  # (rows, numbers) 1 where there is a new value


class Numbers(nn.Module):
    """A number is modelled as the score of its slot among its class's quantiles.

    The previous value's slots are cut out first, since "same as before" is a choice of its own.
    """

    def __init__(
        self,
        codebook: Codebook,
        places: np.ndarray,
        links: Sequence[Links],
        context: int,
        options: int,
        settings: Settings,
        dropout: Dropout,
    ) -> None:
        """`places` are the numbers' token columns."""
        super().__init__()
        columns: list[Column] = [codebook.columns[place] for place in places]
        self.count, self.slots, self.dropout = len(columns), codebook.slot_count, dropout
        tables = [(column.slots, len(column.values)) for column in columns if column.slots is not None]
        owners = np.repeat(codebook.vocabulary.firsts[places], [len(slots) for slots, _ in tables])
        self.slot_tokens = table((np.concatenate([slots for slots, _ in tables]) + owners[:, None]).ravel())
        self.scores, self.initial = table(codebook.scores), table(codebook.vocabulary.initial[places], torch.int64)

        # An entry for each class and token: its first slot, its number of slots, and its score among the other slots.
        edges = [np.searchsorted(row, np.arange(tokens + 1)) for slots, tokens in tables for row in slots]
        self.first_entries = table(np.cumsum([0, *(len(own) - 1 for own in edges)])[:-1] - owners, torch.int64)
        self.below = table(np.concatenate([own[:-1] for own in edges]))
        self.widths = table(np.concatenate([np.diff(own) for own in edges]))
        self.rooms = table((self.slots - self.widths).clamp(min=1))
        self.anchors = table(score_of((self.below + 0.5) / (self.rooms + 1), _RAREST_ANCHOR))

        self.bends = nn.Buffer(torch.zeros(self.count, BINS))  # reweights the drawn ranks; set by calibration
        self.is_bent = False
        self.stages = [
            _Stage(own, self.count, context, options, settings, dropout, follows=place > 0)
            for place, own in enumerate(links)
        ]
        self.registered_stages = nn.ModuleList(self.stages)
        self.readouts = [
            pair
            for stage, own in zip(self.stages, links, strict=True)
            for pair in ((stage.moments, np.tile(own.members, _MOMENTS)), (stage.bins, own.members.repeat(BINS)))
        ]

    def loss(self, given: Given, tokens: Tensor) -> Tensor:
        """(rows, numbers) -> (rows,)"""
        before, now = (self.first_entries[given.classes] + part for part in (given.previous, tokens))
        width, room = self.widths[now], self.rooms[before]
        within = torch.rand(width.shape, generator=self.dropout.generator, device=width.device)
        slots = self.below[now] - self.widths[before] * (tokens > given.previous) + width * within
        scores = score_of(slots / room, 0.25 / self.slots)
        # Where a class has nothing to choose from, any score decodes to the same token.
        drawn = given.drawn * (width > 0) * (width < room)
        start = self._start(given, before)
        moves = self._moves(given, tokens) if len(self.stages) > 1 else None
        return torch.stack([stage.loss(given, start, moves, scores, drawn) for stage in self.stages]).sum(0)

    def forward(self, given: Given, noise: Tensor) -> Tensor:
        """The drawn tokens, as floats. (rows, numbers)"""
        before = self.first_entries[given.classes] + given.previous
        start, first_slots = self._start(given, before), given.classes * self.slots
        cut_from, cut, room = self.below[before], self.widths[before], self.rooms[before]

        def decode(scores: Tensor) -> Tensor:
            slots = (reweighted(rank_of(scores), self.bends) if self.is_bent else rank_of(scores)) * room
            slots = torch.where(slots < cut_from, slots, slots + cut).clamp(max=self.slots - 1.0)
            return self.slot_tokens[slots.long() + first_slots]

        leaders, *followers = self.stages
        scores = leaders(given, start, None, noise)
        for stage in followers:
            scores = scores + stage(given, start, self._moves(given, decode(scores).long()), noise)
        return decode(scores)

    def _start(self, given: Given, entries: Tensor) -> "_Start":
        return _Start(self.anchors[entries], (given.previous == self.initial).float())

    def _moves(self, given: Given, tokens: Tensor) -> Tensor:
        """Where each number now stands, and how far it came. (rows, 2 * numbers)"""
        before = self.scores[given.previous]
        moves = (self.scores[tokens] - before) * given.drawn
        return torch.cat([before + moves, moves], 1)


class _Start(NamedTuple):
    anchor: Tensor  # (rows, numbers) the previous value's score in the new one's class
    first: Tensor  # (rows, numbers) 1 where the previous value is the default


class _Stage(nn.Module):
    """Draws some of the numbers together. One that `follows` also sees how the others came out."""

    def __init__(
        self,
        links: Links,
        numbers: int,
        context: int,
        options: int,
        settings: Settings,
        dropout: Dropout,
        follows: bool,
    ) -> None:
        super().__init__()
        self.count, self.members = len(links.members), Selection(links.members, numbers)
        self.hinted = Selection(np.add.outer(numbers * np.arange(HINTS), links.members).ravel(), HINTS * numbers)
        others = np.tile(~np.isin(np.arange(numbers), links.members), 2)
        self.others = table(others)
        self.pulls = MaskedLinear(np.repeat(others[:, None], self.count, 1)) if follows else None
        width = settings.width
        self.mix = Hidden(context + options + numbers * (4 if follows else 2), width)
        self.moments, self.bins = Readout(width, _MOMENTS * self.count), Readout(width, BINS * self.count)
        # The denoiser sees nothing of the history but the moments: given all of it, it memorises patients.
        self.denoiser = Denoiser(
            links.mixing, options + 3 * self.count, settings.denoiser_width, settings.passes, dropout
        )

    def loss(self, given: Given, start: _Start, moves: Tensor | None, scores: Tensor, drawn: Tensor) -> Tensor:
        shape, condition = self._shape(given, start, moves)
        remainder, surprise, correction = shape.standardise(self.members(scores))
        drawn = self.members(drawn)
        rest = self.denoiser.loss(condition.detach(), remainder, drawn)
        return ((surprise + correction) * drawn).sum(1) + rest

    def forward(self, given: Given, start: _Start, moves: Tensor | None, noise: Tensor) -> Tensor:
        """Its members' scores, and 0 for the others. (rows, numbers)"""
        shape, condition = self._shape(given, start, moves)
        normal = self.denoiser(condition, self.members(noise), self.members(given.drawn))
        return self.members.spread(shape.restore(normal))

    def _shape(self, given: Given, start: _Start, moves: Tensor | None) -> tuple[Shape, Tensor]:
        """Each score's own distribution, and what the denoiser is told."""
        inputs = [given.context, given.chosen, *start]
        if self.pulls is not None and moves is not None:
            inputs.append(moves * self.others)
        mixed = self.mix(torch.cat(inputs, 1)).relu()
        location, log_scale, persistence, pull, lean, skew, tails = self.moments(mixed).split(self.count, 1)
        anchor = self.members(start.anchor)
        location = location + persistence * anchor
        if self.pulls is not None:
            location = location + (1 + lean) * self.pulls(moves)
        if given.hints is not None:
            own_location, own_log_scale, level, opening = self.hinted(given.hints).split(self.count, 1)
            location = location + own_location + (1 + pull) * level + self.members(start.first) * opening
            log_scale = log_scale + own_log_scale
        log_scale, tails = log_scale.clamp(-4.5, 1.5), 0.5 + 1.6 * tails.sigmoid()
        # Heavier tails also widen the middle, which this takes back.
        shape = Shape(location, log_scale - tails, skew.tanh(), tails, self.bins(mixed).reshape(-1, self.count, BINS))
        return shape, torch.cat([given.chosen, anchor, location, log_scale], 1)
