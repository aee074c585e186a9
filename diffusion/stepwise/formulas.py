"""Numbers that are often computed from others and not measured, as a mean pressure is from the other two."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.layers import table
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.disclosure.blurring import recording_grid
from healthgym_env.models.vocabulary import Vocabulary

_PARTS = 6  # weights are whole numbers, halves or thirds
_LEAST_SHARE, _LEAST_LEAD = 0.1, 3  # of the rows, and over the next commonest remainder
_MOST_STEPS = 100_000


class Formula(NamedTuple):
    weights: np.ndarray  # (terms,)
    grid: float
    chance: float  # that a measured value equals the result all the same


def find_formula(values: np.ndarray, terms: np.ndarray, people: np.ndarray) -> Formula | None:
    """A simple weighted sum that gives many of the values exactly. (rows,), (rows, terms), (rows,)"""
    if not len(values):
        return None
    fitted = np.linalg.lstsq(np.column_stack([terms, np.ones(len(terms))]), values)[0][:-1]
    weights, grid = np.round(fitted * _PARTS) / _PARTS, recording_grid(values)
    remainders = np.round((values - terms @ weights) / grid)
    exact = remainders == 0
    rivals = np.unique(remainders[~exact], return_counts=True)[1].max(initial=0)
    is_common = exact.sum() > max(_LEAST_SHARE * len(values), _LEAST_LEAD * rivals)
    is_shared = len(np.unique(people[exact])) >= 3 * MIN_PEOPLE
    return (
        Formula(weights, grid, (rivals + 1) / ((~exact).sum() + 1))
        if weights.any() and is_common and is_shared
        else None
    )


class Formulas(nn.Module):
    """Gives each column that has a formula the token nearest to its result."""

    def __init__(self, formulas: list[Formula | None], vocabulary: Vocabulary, span: slice) -> None:
        super().__init__()
        weights = np.zeros((len(formulas), len(formulas)))
        lookups: list[np.ndarray] = []
        offsets, lowest, highest = np.zeros((3, len(formulas)))
        for index, formula in enumerate(formulas):
            lookup = np.zeros(1)
            if formula is not None:
                low, high = vocabulary.values[vocabulary.firsts[span.start + index :][:2] - [0, 1]]
                step = max(formula.grid, (high - low) / _MOST_STEPS)
                weights[:, index], offsets[index] = formula.weights / step, 0.5 - low / step
                lookup = vocabulary.encode_column(span.start + index, np.arange(low, high + step, step))
            lowest[index] = sum(len(earlier) for earlier in lookups)
            highest[index] = lowest[index] + len(lookup) - 1
            lookups.append(lookup)
        self.chances = table([1 if formula is None else formula.chance for formula in formulas])
        self.values, self.lookup = table(vocabulary.values), table(np.concatenate(lookups), torch.int64)
        self.weights, self.offsets, self.lowest, self.highest = map(table, (weights, offsets + lowest, lowest, highest))

    def forward(self, tokens: Tensor) -> Tensor:
        """(rows, columns) -> (rows, columns)"""
        places = torch.addmm(self.offsets, self.values[tokens], self.weights)
        return self.lookup[places.maximum(self.lowest).minimum(self.highest).long()]
