"""Draws one group of columns: a choice for each in turn, flags first, then the new numbers together."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.layers import Dropout, MaskedLinear, Readout, selection, table
from diffusion.stepwise.numbers import HINTS, Numbers
from diffusion.stepwise.settings import Settings
from healthgym_env.models.network_noise import GUMBEL, NORMAL
from healthgym_env.models.stepwise_simulator import FORBIDDEN

_KEEP, _DRAW = -1, -2  # what an option gives where it is not a fixed token


class Block(nn.Module):
    """A column's options are its classes, then "same as before", then "not measured", each where it applies."""

    def __init__(self, codebook: Codebook, group: str, context: int, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        vocabulary = codebook.vocabulary
        self.span = span = vocabulary.spans[group]
        self.columns = columns = codebook.columns[span]
        firsts, initial = vocabulary.firsts[span], vocabulary.initial[span]
        names = [column.variable.name for column in columns]
        gates = [names.index(column.gate) if column.gate in names else None for column in columns]
        repeats = [column.slots is not None or (_changes(group) and column.class_count > 2) for column in columns]

        options = [
            _options(*described, gated=gate is not None)
            for *described, gate in zip(columns, firsts, initial, repeats, gates, strict=True)
        ]
        self.sizes = [len(own) for own in options]
        self.starts = starts = np.cumsum([0, *self.sizes])[:-1]
        self.owners = owners = np.repeat(np.arange(len(columns)), self.sizes)
        results = np.concatenate(options)
        self.option_tokens = table(results, torch.int64)
        self.first_options = table(starts, torch.int64)
        self.members = selection(owners, len(columns))
        self.initial = table(initial[None], torch.int64)

        token_options = np.zeros(len(vocabulary.values), dtype=int)
        for column, first, start in zip(columns, firsts, starts, strict=True):
            token_options[first : first + len(column.values)] = start + column.classes
        self.token_options = table(token_options, torch.int64)
        self.repeats = table(repeats, torch.bool)
        self.same_options = table(starts + [column.class_count for column in columns], torch.int64)
        self.skip_options = table(starts + self.sizes - 1, torch.int64)
        # The level that a column already has is reached only through "same".
        self.has_sticky_levels = any(r and column.slots is None for r, column in zip(repeats, columns, strict=True))
        is_level = np.arange(len(results)) < (starts + [column.class_count for column in columns])[owners]
        self.sticky_tokens = table(np.where(np.array(repeats)[owners] & is_level & (results >= 0), results, -1))

        rules, gate_tokens = np.zeros((len(results), len(results))), np.full(len(columns), -1)
        for index, gate in enumerate(gates):
            if gate is not None:
                off, skip = int(np.argmin(columns[gate].values)), starts[index] + self.sizes[index] - 1
                rules[starts[gate] + off, starts[index] : skip] = rules[starts[gate] + 1 - off, skip] = FORBIDDEN
                gate_tokens[index] = firsts[gate] + off
        self.rules = table(rules)
        self.gates = table([gate or 0 for gate in gates], torch.int64)
        self.closed_gates = table(gate_tokens, torch.int64)

        self.logits = Readout(context, len(results))
        self.earlier = MaskedLinear(owners[:, None] < owners)
        self.option_ids = table(np.arange(len(results)))
        self.numeric = numeric = [index for index, column in enumerate(columns) if column.slots is not None]
        self.numbers = None
        if numeric:
            chosen = [columns[index] for index in numeric]
            self.numbers = Numbers(chosen, firsts[numeric], context + len(results), settings, dropout)
            self.numeric_places = table(numeric, torch.int64)
            self.number_of = table(
                np.searchsorted(numeric, range(len(columns))).clip(max=len(numeric) - 1), torch.int64
            )
            self.option_classes = table(_classes_of(results, owners, numeric), torch.int64)
            self.draws = table(results == _DRAW)

    @property
    def noise_kinds(self) -> np.ndarray:
        return np.repeat([GUMBEL, NORMAL], [len(self.owners), len(self.numeric)])

    @property
    def hint_owners(self) -> list[Column]:
        """The column that each hint is about."""
        return [self.columns[index] for index in (*self.owners, *self.numeric * HINTS)]

    def choices(self, previous: Tensor, tokens: Tensor) -> Tensor:
        """The options that lead from `previous` to `tokens`. (rows, columns)"""
        chosen = torch.where(self.repeats & (tokens == previous), self.same_options, self.token_options[tokens])
        return torch.where(tokens[:, self.gates] == self.closed_gates, self.skip_options, chosen)

    def loss(self, context: Tensor, previous: Tensor, tokens: Tensor, hints: Tensor | None = None) -> Tensor:
        """(rows, context), (rows, columns), (rows, columns), (rows, hint_owners) -> (rows,)"""
        choices = self.choices(previous, tokens)
        chosen = self._one_hot(choices)
        logits, number_hints = self._logits(context, previous, hints)
        logits = (logits + chosen @ (self.earlier.matrix() + self.rules)).clamp(-70, 70)
        loss = (logits.exp() @ self.members.T).log().sum(1) - (logits * chosen).sum(1)
        if self.numbers is None:
            return loss
        inputs = self._number_inputs(context, number_hints, previous, choices, chosen)
        return loss + self.numbers.loss(*inputs, tokens[:, self.numeric_places])

    def forward(self, context: Tensor, previous: Tensor, noise: Tensor, hints: Tensor | None = None) -> Tensor:
        """The drawn tokens. Noise is (rows, noise_kinds)."""
        count = len(self.owners)
        logits, number_hints = self._logits(context, previous, hints)
        logits = logits + noise[:, :count]
        influence, picks = self.earlier.matrix() + self.rules, []
        for start, size in zip(self.starts.tolist(), self.sizes, strict=True):
            if start + size < count:
                own, logits = logits.split([size, count - start - size], 1)
                pick = own.argmax(1)
                logits = logits + influence[start : start + size, start + size :][pick]
            else:
                pick = logits.argmax(1)
            picks.append(pick)
        choices = torch.stack(picks, 1) + self.first_options
        results = self.option_tokens[choices]
        tokens = torch.where(results == _KEEP, previous, results)
        if self.numbers is None:
            return tokens
        inputs = self._number_inputs(context, number_hints, previous, choices, self._one_hot(choices))
        return torch.where(results == _DRAW, self.numbers(*inputs, noise[:, count:])[:, self.number_of], tokens)

    def _logits(self, context: Tensor, previous: Tensor, hints: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits, count = self.logits(context), len(self.owners)
        if self.has_sticky_levels:
            logits = logits + FORBIDDEN * (previous.float() @ self.members == self.sticky_tokens).float()
        return (logits, None) if hints is None else (logits + hints[:, :count], hints[:, count:])

    def _one_hot(self, choices: Tensor) -> Tensor:
        return (choices.float() @ self.members == self.option_ids).float()

    def _number_inputs(
        self, context: Tensor, hints: Tensor | None, previous: Tensor, choices: Tensor, chosen: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor, Tensor]:
        own = choices[:, self.numeric_places]
        previous = previous[:, self.numeric_places]
        return torch.cat([context, chosen], 1), hints, previous, self.option_classes[own], self.draws[own]


def _changes(group: str) -> bool:
    return group not in ("static", "outcome")


def _options(column: Column, first: int, initial: int, repeats: bool, gated: bool) -> list[int]:
    classes = list(first + column.classes) if column.slots is None else [_DRAW] * column.class_count
    return classes + [_KEEP] * repeats + [_KEEP if column.variable.carries else initial] * gated


def _classes_of(results: np.ndarray, owners: np.ndarray, numeric: Sequence[int]) -> np.ndarray:
    """Each option's class, counted over the block's numbers. One that draws nothing borrows its column's last."""
    return np.where(np.isin(owners, numeric), np.cumsum(results == _DRAW) - 1, 0)
