"""Draws one group of columns: a choice for each in turn, flags first, then the new numbers together."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.formulas import Formulas
from diffusion.stepwise.layers import Dropout, MaskedLinear, Readout, hardmax, selection, table
from diffusion.stepwise.numbers import HINTS, Given, Numbers
from diffusion.stepwise.settings import Settings
from healthgym_env.models.network_noise import GUMBEL, NORMAL
from healthgym_env.models.stepwise_simulator import FORBIDDEN

_KEEP, _DRAW = -1, -2  # what an option gives where it is not a fixed token


class Block(nn.Module):
    """A column's options are its classes, then "same as before", "computed" and "not measured", where they apply."""

    def __init__(self, codebook: Codebook, group: str, context: int, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        vocabulary = codebook.vocabulary
        self.span = span = vocabulary.spans[group]
        self.changes = group not in ("static", "outcome")
        self.columns = columns = codebook.columns[span]
        firsts, initial = vocabulary.firsts[span], vocabulary.initial[span]
        names = [column.variable.name for column in columns]
        gates = [names.index(column.gate) if column.gate in names else None for column in columns]
        repeats = [column.slots is not None or (self.changes and column.class_count > 2) for column in columns]
        formulas = [codebook.formulas.get(column) for column in columns]

        options = [
            _options(*described, computed=formula is not None, gated=gate is not None)
            for *described, formula, gate in zip(columns, firsts, initial, repeats, formulas, gates, strict=True)
        ]
        self.sizes = [len(own) for own in options]
        self.starts = starts = np.cumsum([0, *self.sizes])[:-1]
        self.owners = owners = np.repeat(np.arange(len(columns)), self.sizes)
        results = np.concatenate(options)
        self.members = selection(owners, len(columns))
        self.fixed_tokens = table(self.members.T.numpy() * results.clip(min=0)[:, None])
        self.keeps = table(self.members.T.numpy() * (results == _KEEP)[:, None])
        self.initial = table(initial[None], torch.int64)

        token_options = np.zeros(len(vocabulary.values), dtype=int)
        for column, first, start in zip(columns, firsts, starts, strict=True):
            token_options[first : first + len(column.values)] = start + column.classes
        self.token_options = table(token_options, torch.int64)
        self.repeats = table(repeats, torch.bool)
        self.same_options = table(starts + [column.class_count for column in columns], torch.int64)
        self.formulas = Formulas(formulas, vocabulary, span) if any(formulas) else None
        self.has_formula = table([formula is not None for formula in formulas], torch.bool)
        self.computes = table(selection(self.same_options + 1, len(results)) * self.has_formula)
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

        unflagged = [column.slots is not None and gate is None for column, gate in zip(columns, gates, strict=True)]
        is_still = np.isin(np.arange(len(results)), self.same_options[unflagged])
        stills = is_still[:, None] & (owners[:, None] < owners) & np.array(unflagged)[owners]
        self.may_lull = (stills.sum(0) >= 2) & self.changes
        self.stills, self.lull_offsets = table(stills * self.may_lull), table(self.may_lull * (1 - stills.sum(0)))

        self.dropout, self.lull = dropout, Readout(1, len(results))
        self.logits = Readout(context, len(results))
        self.coupling = Readout(context, len(columns))  # how much the earlier choices count, in this context
        self.earlier = MaskedLinear(owners[:, None] < owners)
        self.option_ids = table(np.arange(len(results)))
        self.numeric = numeric = [index for index, column in enumerate(columns) if column.slots is not None]
        self.numbers = None
        if numeric:
            places = span.start + np.array(numeric)
            self.numbers = Numbers(codebook, places, codebook.links[group], context, len(results), settings, dropout)
            self.numeric_places = table(numeric, torch.int64)
            self.numeric_columns = selection(numeric, len(columns))
            # Classes are counted over the block's numbers. An option that draws nothing borrows its column's last.
            own = owners[:, None] == np.array(numeric)
            self.option_classes = table(own * (np.cumsum(results == _DRAW) - 1)[:, None])
            self.option_draws = table(own * (results == _DRAW)[:, None])

    @property
    def noise_kinds(self) -> np.ndarray:
        return np.repeat([GUMBEL, NORMAL], [len(self.owners), len(self.numeric)])

    @property
    def hinted(self) -> list[int]:
        """The column that each hint is about."""
        return [*self.owners, *self.numeric * HINTS]

    @property
    def hint_sources(self) -> list[Column | None]:
        """The column whose own past each hint draws on. None is for a value that has no past."""
        with_past = len(self.hinted) - len(self.numeric) if self.changes else 0
        return [self.columns[index] if place < with_past else None for place, index in enumerate(self.hinted)]

    @property
    def readouts(self) -> list[tuple[nn.Linear, np.ndarray]]:
        """The output layers of the likelihood, each with the column of each output."""
        of_numbers = self.numbers.readouts if self.numbers else []
        return [(self.logits, self.owners), *((layer, np.array(self.numeric)[own]) for layer, own in of_numbers)]

    def choices(self, previous: Tensor, tokens: Tensor, logits: Tensor | None = None) -> Tensor:
        """The options that lead from `previous` to `tokens`. (rows, columns)"""
        is_same = self.repeats & (tokens == previous)
        chosen = torch.where(is_same, self.same_options, self.token_options[tokens])
        if self.formulas is not None:
            computed = torch.where(self.has_formula, self.same_options + 1, chosen)
            is_computed = ~is_same & (tokens == self.formulas(tokens))
            if logits is not None:
                # A measured value can equal the formula by chance, so the network's own odds settle which it was.
                log_odds = logits.gather(1, computed) - logits.gather(1, chosen) - self.formulas.chances.log()
                is_computed &= torch.bernoulli(log_odds.sigmoid(), generator=self.dropout.generator) > 0
            chosen = torch.where(is_computed, computed, chosen)
        return torch.where(tokens[:, self.gates] == self.closed_gates, self.skip_options, chosen)

    def loss(self, context: Tensor, previous: Tensor, tokens: Tensor, hints: Tensor | None = None) -> Tensor:
        """(rows, context), (rows, columns), (rows, columns), (rows, hinted) -> (rows,)"""
        logits, number_hints = self._logits(context, previous, hints)
        chosen = self._one_hot(self.choices(previous, tokens, logits.detach()))
        influence = chosen @ (self.earlier.matrix() + self.rules) + self._lull(chosen, slice(None))
        logits = (logits + influence * self._coupling(context)).clamp(-70, 70)
        loss = (logits.exp() @ self.members.T).log().sum(1) - (logits * chosen).sum(1)
        if self.numbers is None:
            return loss
        given = self._given(context, number_hints, previous, chosen)
        return loss + self.numbers.loss(given, tokens[:, self.numeric_places])

    def forward(self, context: Tensor, previous: Tensor, noise: Tensor, hints: Tensor | None = None) -> Tensor:
        """The drawn tokens. Noise is (rows, noise_kinds)."""
        count = len(self.owners)
        logits, number_hints = self._logits(context, previous, hints)
        first, *rest = ((logits + noise[:, :count]) / self._coupling(context)).split(self.sizes, 1)
        influence, chosen = self.earlier.matrix() + self.rules, hardmax(first)
        for start, size, own in zip(self.starts[1:].tolist(), self.sizes[1:], rest, strict=True):
            own = torch.addmm(own, chosen, influence[:start, start : start + size])
            if self.may_lull[start]:
                own = own + self._lull(chosen, slice(start, start + size))
            chosen = torch.cat([chosen, hardmax(own)], 1)
        tokens = torch.addmm((chosen @ self.keeps) * previous.float(), chosen, self.fixed_tokens)
        if self.numbers is not None:
            given = self._given(context, number_hints, previous, chosen)
            tokens = torch.addmm(tokens, self.numbers(given, noise[:, count:]) * given.drawn, self.numeric_columns.T)
        if self.formulas is not None:
            return torch.where(chosen @ self.computes > 0, self.formulas(tokens.long()), tokens.long())
        return tokens.long()

    def _lull(self, chosen: Tensor, options: slice) -> Tensor:
        """A term for rows on which all earlier numbers without a flag stood still: most likely no one measured."""
        stills = self.stills[: options.start, options]
        return torch.addmm(self.lull_offsets[options], chosen, stills).relu() * self.lull.bias[options]

    def _logits(self, context: Tensor, previous: Tensor, hints: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits, count = self.logits(context), len(self.owners)
        if self.has_sticky_levels:
            logits = logits + FORBIDDEN * (previous.float() @ self.members == self.sticky_tokens).float()
        return (logits, None) if hints is None else (logits + hints[:, :count], hints[:, count:])

    def _coupling(self, context: Tensor) -> Tensor:
        return self.coupling(context).tanh().exp() @ self.members

    def _one_hot(self, choices: Tensor) -> Tensor:
        return (choices.float() @ self.members == self.option_ids).float()

    def _given(self, context: Tensor, hints: Tensor | None, previous: Tensor, chosen: Tensor) -> Given:
        previous, classes = (previous.float() @ self.numeric_columns).long(), (chosen @ self.option_classes).long()
        return Given(context, chosen, hints, previous, classes, chosen @ self.option_draws)


def _options(column: Column, first: int, initial: int, repeats: bool, computed: bool, gated: bool) -> list[int]:
    classes = list(first + column.classes) if column.slots is None else [_DRAW] * column.class_count
    return classes + [_KEEP] * (repeats + computed) + [_KEEP if column.variable.carries else initial] * gated
