"""The choices that a group of columns has on each row, laid end to end, and the rules among them."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.model.layers import Indicators, Pick, table
from healthgym_env.models.stepwise_simulator import FORBIDDEN
from healthgym_env.models.vocabulary import PER_STAY

_KEEP, _DRAW = -1, -2  # what an option gives where it is not a fixed token


class Options(nn.Module):
    """A column's options are its classes, then "same" for a number that has a past, and "unrecorded" under a flag."""

    def __init__(self, schema: Schema, span: slice) -> None:
        super().__init__()
        vocabulary, columns, count = schema.vocabulary, schema.columns[span], span.stop - span.start
        gates = schema.gates[span] - span.start
        is_gated = (gates != np.arange(count)) & (gates >= 0)
        repeats = [column.is_number and column.group not in PER_STAY for column in columns]
        by_column = []
        for index, (first, column) in enumerate(zip(vocabulary.firsts[span], columns, strict=True)):
            classes = [_DRAW] * column.class_count if column.is_number else list(first + column.classes)
            unrecorded = _KEEP if column.variable.carries else vocabulary.initial[span][index]
            by_column.append(classes + [_KEEP] * repeats[index] + [unrecorded] * int(is_gated[index]))
        results, self.sizes = np.concatenate(by_column), [len(own) for own in by_column]
        self.count, self.draws = len(results), results == _DRAW
        self.starts = starts = np.cumsum([0, *self.sizes])[:-1]
        self.owners = owners = np.repeat(np.arange(count), self.sizes)
        members, lasts = owners[:, None] == np.arange(count), starts + self.sizes - 1

        self.members, self.spread = table(members), Pick(owners, count)
        self.fixed_tokens = table(members * results.clip(min=0)[:, None])
        self.keeps = table(members * (results == _KEEP)[:, None])
        self.one_hot, self.is_current = Indicators(owners, range(self.count), count), Indicators(owners, results, count)
        self.classes, self.is_on = table(schema.classes, torch.int64), table(schema.is_on, torch.bool)
        self.firsts, self.lasts = table(starts, torch.int64), table(lasts, torch.int64)
        self.same = table(starts + [column.class_count for column in columns], torch.int64)
        self.repeats, self.is_gated = table(repeats, torch.bool), table(is_gated, torch.bool)
        self.gates = Pick(gates.clip(min=0), count)

        rules = np.zeros((self.count, self.count), dtype=np.float32)
        for index in np.flatnonzero(is_gated).tolist():
            flag, on = starts[gates[index]], columns[gates[index]].values.argmax()
            rules[flag + 1 - on, starts[index] : lasts[index]] = rules[flag + on, lasts[index]] = FORBIDDEN
        self.rules = table(rules)  # added to the log-odds of each option, by each earlier one that was chosen

    def between(self, previous: Tensor, tokens: Tensor) -> Tensor:
        """The options that lead from `previous` to `tokens`. (rows, columns) twice -> (rows, options) one-hot"""
        chosen = torch.where(self.repeats & (tokens == previous), self.same, self.firsts + self.classes[tokens])
        return self.one_hot(torch.where(self.is_gated & ~self.is_on[self.gates(tokens)], self.lasts, chosen))

    def settled(self, chosen: Tensor, previous: Tensor) -> Tensor:
        """The tokens that the chosen options give, as floats, and 0 where a number is still to be drawn."""
        return torch.addmm((chosen @ self.keeps) * previous.float(), chosen, self.fixed_tokens)
