"""Draws one group of columns: a choice for each in turn, flags first, then the new numbers together."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.layers import Dropout, MaskedLinear, Readout, hardmax, selection, table
from diffusion.stepwise.numbers import HINTS, Given, Numbers
from diffusion.stepwise.options import Options
from diffusion.stepwise.settings import Settings
from healthgym_env.models.network_noise import GUMBEL, NORMAL


class Block(nn.Module):
    def __init__(self, codebook: Codebook, group: str, context: int, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        self.span = span = codebook.vocabulary.spans[group]
        self.changes, self.dropout = group not in ("static", "outcome"), dropout
        self.columns = columns = codebook.columns[span]
        self.initial = table(codebook.vocabulary.initial[None, span], torch.int64)
        self.options = options = Options(codebook, span, self.changes)
        self.numeric = numeric = [index for index, column in enumerate(columns) if column.slots is not None]
        owners = options.owners

        unflagged = np.isin(np.arange(len(columns)), numeric) & ~options.is_gated
        is_still = np.isin(np.arange(options.count), options.same[unflagged])
        stills = is_still[:, None] & (owners[:, None] < owners) & unflagged[owners]
        self.may_lull = (stills.sum(0) >= 2) & self.changes
        self.stills, self.lull_offsets = table(stills * self.may_lull), table(self.may_lull * (1 - stills.sum(0)))

        self.lull = Readout(1, options.count)
        self.logits = Readout(context, options.count)
        self.coupling = Readout(context, len(columns))  # how much the earlier choices count, in this context
        self.earlier = MaskedLinear(owners[:, None] < owners)
        self.numbers = None
        if numeric:
            places = span.start + np.array(numeric)
            self.numbers = Numbers(codebook, places, codebook.links[group], context, options.count, settings, dropout)
            self.numeric_places = table(numeric, torch.int64)
            self.numeric_columns = selection(numeric, len(columns))
            # Classes are counted over the block's numbers. An option that draws nothing borrows its column's last.
            own = owners[:, None] == np.array(numeric)
            self.option_classes = table(own * (np.cumsum(options.draws) - 1)[:, None])
            self.option_draws = table(own * options.draws[:, None])

    @property
    def noise_kinds(self) -> np.ndarray:
        return np.repeat([GUMBEL, NORMAL], [self.options.count, len(self.numeric)])

    @property
    def hinted(self) -> list[int]:
        """The column that each hint is about."""
        return [*self.options.owners, *self.numeric * HINTS]

    @property
    def hint_sources(self) -> list[Column | None]:
        """The column whose own past each hint draws on. None is for a value that has no past."""
        with_past = len(self.hinted) - len(self.numeric) if self.changes else 0
        return [self.columns[index] if place < with_past else None for place, index in enumerate(self.hinted)]

    @property
    def readouts(self) -> list[tuple[nn.Linear, np.ndarray]]:
        """The output layers of the likelihood, each with the column of each output."""
        of_numbers = self.numbers.readouts if self.numbers else []
        return [(self.logits, self.options.owners), *((part, np.array(self.numeric)[own]) for part, own in of_numbers)]

    def loss(self, context: Tensor, previous: Tensor, tokens: Tensor, hints: Tensor | None = None) -> Tensor:
        """(rows, context), (rows, columns), (rows, columns), (rows, hinted) -> (rows,)"""
        options = self.options
        logits, number_hints = self._logits(context, previous, hints)
        chosen = options.one_hot(options.choices(previous, tokens, logits.detach(), self.dropout.generator))
        influence = chosen @ (self.earlier.matrix() + options.rules) + self._lull(chosen, slice(None))
        logits = (logits + influence * self._coupling(context)).clamp(-70, 70)
        loss = (logits.exp() @ options.members.T).log().sum(1) - (logits * chosen).sum(1)
        if self.numbers is None:
            return loss
        given = self._given(context, number_hints, previous, chosen)
        return loss + self.numbers.loss(given, tokens[:, self.numeric_places])

    def forward(self, context: Tensor, previous: Tensor, noise: Tensor, hints: Tensor | None = None) -> Tensor:
        """The drawn tokens. Noise is (rows, noise_kinds)."""
        options = self.options
        logits, number_hints = self._logits(context, previous, hints)
        first, *rest = ((logits + noise[:, : options.count]) / self._coupling(context)).split(options.sizes, 1)
        influence, chosen = self.earlier.matrix() + options.rules, hardmax(first)
        for start, size, own in zip(options.starts[1:].tolist(), options.sizes[1:], rest, strict=True):
            own = torch.addmm(own, chosen, influence[:start, start : start + size])
            if self.may_lull[start]:
                own = own + self._lull(chosen, slice(start, start + size))
            chosen = torch.cat([chosen, hardmax(own)], 1)
        tokens = options.settled(chosen, previous)
        if self.numbers is not None:
            given = self._given(context, number_hints, previous, chosen)
            drawn = self.numbers(given, noise[:, options.count :]) * given.drawn
            tokens = torch.addmm(tokens, drawn, self.numeric_columns.T)
        return options.computed(chosen, tokens.long())

    def _lull(self, chosen: Tensor, options: slice) -> Tensor:
        """A term for rows on which all earlier numbers without a flag stood still: most likely no one measured."""
        stills = self.stills[: options.start, options]
        return torch.addmm(self.lull_offsets[options], chosen, stills).relu() * self.lull.bias[options]

    def _logits(self, context: Tensor, previous: Tensor, hints: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits, count = self.options.without_current(self.logits(context), previous), self.options.count
        return (logits, None) if hints is None else (logits + hints[:, :count], hints[:, count:])

    def _coupling(self, context: Tensor) -> Tensor:
        return self.coupling(context).tanh().exp() @ self.options.members

    def _given(self, context: Tensor, hints: Tensor | None, previous: Tensor, chosen: Tensor) -> Given:
        previous, classes = (previous.float() @ self.numeric_columns).long(), (chosen @ self.option_classes).long()
        return Given(context, chosen, hints, previous, classes, chosen @ self.option_draws)
