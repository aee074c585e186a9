"""A column's values in a few classes, and back."""

from dataclasses import replace

import numpy as np

from diffusion.baselines.columns import Column
from diffusion.baselines.partition import Partition


class Classes:
    """Each level is a class. A numeric's values fall into `most`, narrower in the tails and cut at dose bins."""

    def __init__(self, column: Column, most: int) -> None:
        self.column, variable = column, column.variable
        self.ordered = variable.is_numeric or variable.ordered
        self._cumulative = np.r_[0, np.cumsum(column.shares)]
        self._first = np.arange(len(column.values))  # each class's first value
        if variable.is_numeric and len(column.values) > most:
            middles = (self._cumulative[1:] - column.shares / 2).clip(0, 1)
            bins = np.floor(most * np.arccos(1 - 2 * middles) / np.pi).clip(max=most - 1)
            self._first = np.unique(bins + variable.level_of(column.values), return_index=True)[1]
        self._last = np.r_[self._first[1:], len(column.values)] - 1
        self.count = len(self._first)
        self.initial, self.measured = self.of(np.array([variable.initial, 1.0]))

    def of(self, values: np.ndarray) -> np.ndarray:
        if not self.column.variable.is_numeric:
            return self.column.variable.level_of(values)
        return np.searchsorted((self.column.values[self._last[:-1]] + self.column.values[self._first[1:]]) / 2, values)

    def draw_values(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Within a class, values are as common as in the whole cohort, whatever the leaf."""
        first, last = self._first[classes], self._last[classes]
        if self.count == len(self.column.values):
            return self.column.values[first]
        drawn = rng.uniform(self._cumulative[first], self._cumulative[last + 1])
        return self.column.values[(np.searchsorted(self._cumulative, drawn) - 1).clip(first, last)]

    def hide_rare(self, partition: Partition) -> Partition:
        """Give each level that too few people have the same share in every leaf, so that no leaf points to them."""
        rare = self.column.rare
        if not rare.any():
            return partition
        shares = np.where(rare, 0, partition.shares + 1e-30)
        shares *= self.column.shares[~rare].sum() / shares.sum(axis=1, keepdims=True).clip(min=1e-30)
        return replace(partition, shares=np.where(rare, self.column.shares, shares).astype(np.float32))
