"""The choices that a group of columns has on each row, laid end to end, and the rules among them."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.formulas import Formulas
from diffusion.stepwise.layers import selection, table
from healthgym_env.models.stepwise_simulator import FORBIDDEN

_KEEP, _DRAW = -1, -2  # what an option gives where it is not a fixed token


class Options(nn.Module):
    """A column's options are its classes, then "same as before", "computed" and "not measured", where they apply."""

    def __init__(self, codebook: Codebook, span: slice, changes: bool) -> None:
        super().__init__()
        vocabulary, columns = codebook.vocabulary, codebook.columns[span]
        firsts, initial = vocabulary.firsts[span], vocabulary.initial[span]
        names = [column.variable.name for column in columns]
        gates = [names.index(column.gate) if column.gate in names else None for column in columns]
        repeats = [column.slots is not None or (changes and column.class_count > 2) for column in columns]
        formulas = [codebook.formulas.get(column) for column in columns]

        by_column = [
            _results(column, firsts[i], initial[i], repeats[i], formulas[i] is not None, gates[i] is not None)
            for i, column in enumerate(columns)
        ]
        results = np.concatenate(by_column)
        self.count, self.sizes = len(results), [len(own) for own in by_column]
        self.starts = starts = np.cumsum([0, *self.sizes])[:-1]
        self.owners = owners = np.repeat(np.arange(len(columns)), self.sizes)
        self.draws = results == _DRAW
        self.same, self.skip = starts + [column.class_count for column in columns], starts + self.sizes - 1
        self.is_gated = np.array([gate is not None for gate in gates])

        self.members, self.ids = selection(owners, len(columns)), table(np.arange(self.count))
        self.fixed_tokens = table(self.members.T.numpy() * results.clip(min=0)[:, None])
        self.keeps = table(self.members.T.numpy() * (results == _KEEP)[:, None])
        token_options = np.zeros(len(vocabulary.values), dtype=int)
        for column, first, start in zip(columns, firsts, starts, strict=True):
            token_options[first : first + len(column.values)] = start + column.classes
        self.token_options, self.repeats = table(token_options, torch.int64), table(repeats, torch.bool)
        self.same_options, self.skip_options = table(self.same, torch.int64), table(self.skip, torch.int64)

        self.formulas = Formulas(formulas, vocabulary, span) if any(formulas) else None
        self.has_formula = table([formula is not None for formula in formulas], torch.bool)
        self.computes = table(selection(self.same + 1, self.count) * self.has_formula)

        is_sticky = np.array(repeats)[owners] & (np.arange(self.count) < self.same[owners]) & (results >= 0)
        self.has_sticky_levels, self.sticky_tokens = is_sticky.any(), table(np.where(is_sticky, results, -1))

        rules, gate_tokens = np.zeros((self.count, self.count)), np.full(len(columns), -1)
        for index, gate in enumerate(gates):
            if gate is not None:
                off, skip = int(np.argmin(columns[gate].values)), self.skip[index]
                rules[starts[gate] + off, starts[index] : skip] = rules[starts[gate] + 1 - off, skip] = FORBIDDEN
                gate_tokens[index] = firsts[gate] + off
        self.rules = table(rules)  # what a flag's option forbids
        self.gates = table([gate or 0 for gate in gates], torch.int64)
        self.closed_gates = table(gate_tokens, torch.int64)

    def choices(
        self, previous: Tensor, tokens: Tensor, logits: Tensor | None = None, generator: torch.Generator | None = None
    ) -> Tensor:
        """The options that lead from `previous` to `tokens`. (rows, columns)

        A measured value can equal its formula by chance. Given `logits`, their odds settle which it was.
        """
        is_same = self.repeats & (tokens == previous)
        chosen = torch.where(is_same, self.same_options, self.token_options[tokens])
        if self.formulas is not None:
            computed = torch.where(self.has_formula, self.same_options + 1, chosen)
            is_computed = ~is_same & (tokens == self.formulas(tokens))
            if logits is not None:
                log_odds = logits.gather(1, computed) - logits.gather(1, chosen) - self.formulas.chances.log()
                is_computed &= torch.bernoulli(log_odds.sigmoid(), generator=generator) > 0
            chosen = torch.where(is_computed, computed, chosen)
        return torch.where(tokens[:, self.gates] == self.closed_gates, self.skip_options, chosen)

    def one_hot(self, choices: Tensor) -> Tensor:
        """(rows, columns) -> (rows, options)"""
        return (choices.float() @ self.members == self.ids).float()

    def without_current(self, logits: Tensor, previous: Tensor) -> Tensor:
        """The level that a column already has is reached only through "same"."""
        if not self.has_sticky_levels:
            return logits
        return logits + FORBIDDEN * (previous.float() @ self.members == self.sticky_tokens).float()

    def settled(self, chosen: Tensor, previous: Tensor) -> Tensor:
        """The tokens that the chosen options give, as floats, and 0 where a number is still to be drawn."""
        return torch.addmm((chosen @ self.keeps) * previous.float(), chosen, self.fixed_tokens)

    def computed(self, chosen: Tensor, tokens: Tensor) -> Tensor:
        """The tokens, with a formula's result where that was chosen."""
        if self.formulas is None:
            return tokens
        return torch.where(chosen @ self.computes > 0, self.formulas(tokens), tokens)


def _results(column: Column, first: int, initial: int, repeats: bool, computed: bool, gated: bool) -> list[int]:
    classes = list(first + column.classes) if column.slots is None else [_DRAW] * column.class_count
    return classes + [_KEEP] * (repeats + computed) + [_KEEP if column.variable.carries else initial] * gated
