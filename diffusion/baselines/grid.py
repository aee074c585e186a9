"""Stays as the matrices that the papers' networks work on: numerics in [0, 1], then one-hot levels."""

from __future__ import annotations

from typing import Literal

import numpy as np
from scipy.special import boxcox1p

from diffusion.baselines.columns import Column, Schema
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError

MAX_CELLS = 2**20  # of one stay, as a matrix or inside a network
_POWERS = np.linspace(-0.5, 2, 26)

# Version 1 transformed numbers in the table's unit, and could decode a level that nobody has. The networks in files
# from release 0.1.0 were trained for it, and their settings name no version.
GridVersion = Literal[1, 2]
UNLESS_STATED = {"grid_version": 1}


class Grid:
    """With `bin_doses`, a numeric action is a category, as in the papers' hypotension table.

    With `padded`, there is always a one-hot group, since a row of zeros there is what marks padding.
    """

    def __init__(self, schema: Schema, bin_doses: bool, version: GridVersion, padded: bool = False) -> None:
        self.schema = schema
        self.groups = [c for c in schema.columns if not c.variable.is_numeric or (bin_doses and c.variable.doses)]
        self.numerics = [c for c in schema.columns if c not in self.groups]
        self.sizes = [len(column.variable.levels) for column in self.groups] or [1] * padded
        self.features = len(self.numerics) + sum(self.sizes)
        self._offsets = len(self.numerics) + np.cumsum([0, *self.sizes])
        self._positions = [_positions(column, version) for column in self.numerics]
        self._unseen = [_unseen(column) & (version > 1) for column in self.groups]

    def check_size(self, rows: int, width: int, source: str) -> None:
        if rows * max(width, self.features) > MAX_CELLS:
            raise HealthGymError(
                f"{source}: {rows:,} rows by {max(width, self.features):,} features are more than the {MAX_CELLS:,} "
                "cells that a whole stay may have here. The default generator has no such limit."
            )

    def encode(self, cohort: Cohort, stays: np.ndarray, length: int, skip: np.ndarray | int = 0) -> np.ndarray:
        """Rows `skip` to `skip + length` of each stay, padded with zeros. (stays, length, features) float32"""
        steps = np.arange(length) + np.reshape(skip, (-1, 1))
        present = steps < np.minimum(cohort.lengths[stays], self.schema.longest)[:, None]
        values = cohort.values[(cohort.starts[stays, None] + steps)[present]]
        rows = np.zeros((len(values), self.features), dtype=np.float32)
        for place, (column, positions) in enumerate(zip(self.numerics, self._positions, strict=True)):
            rows[:, place] = np.interp(values[:, column.place], column.values, positions)
        for column, offset in zip(self.groups, self._offsets, strict=False):
            rows[np.arange(len(rows)), offset + column.variable.level_of(values[:, column.place])] = 1
        if not self.groups:
            rows[:, len(self.numerics) :] = 1
        matrices = np.zeros((*present.shape, self.features), dtype=np.float32)
        matrices[present] = rows
        return matrices

    def lengths(self, matrices: np.ndarray) -> np.ndarray:
        """Where padding most likely starts, within the lengths that stays are known to have. (stays,)"""
        shortest, longest = self.schema.shortest, self.schema.longest
        if shortest == longest:
            return np.full(len(matrices), longest)
        presence = matrices[:, :longest, len(self.numerics) :].sum(axis=2) / len(self.sizes)
        return shortest + (presence - 0.5).cumsum(axis=1)[:, shortest - 1 :].argmax(axis=1)

    def decode(self, matrices: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The nearest known value or likeliest level of each cell. (rows, schema.columns)"""
        rows = matrices[np.arange(matrices.shape[1]) < lengths[:, None]]
        means = np.add.reduceat(rows, np.cumsum(lengths) - lengths) / lengths[:, None]

        def cells(column: Column, where: int | slice) -> np.ndarray:
            return np.repeat(means[:, where], lengths, axis=0) if column.per_stay else rows[:, where]

        decoded = {}
        for place, (column, positions) in enumerate(zip(self.numerics, self._positions, strict=True)):
            decoded[column] = column.values[np.searchsorted((positions[1:] + positions[:-1]) / 2, cells(column, place))]
        for column, start, unseen in zip(self.groups, self._offsets, self._unseen, strict=False):
            scores = np.where(unseen, -np.inf, cells(column, slice(start, start + len(unseen))))
            decoded[column] = column.variable.levels[scores.argmax(axis=1)]
        return np.column_stack([decoded[column] for column in self.schema.columns])


def _unseen(column: Column) -> np.ndarray:
    """The levels or dose bins that have no share of the readings. (levels,) bool"""
    return np.bincount(column.variable.level_of(column.values), column.shares, len(column.variable.levels)) == 0


def _positions(column: Column, version: GridVersion) -> np.ndarray:
    """Each value's place in [0, 1] after a Box-Cox transform, as in the Health Gym authors' code."""
    shifted = column.values - min(column.values[0], 0)
    if version > 1 and (positive := shifted > 0).any():  # the transform adds 1, which must be small in any unit
        shifted = shifted / np.quantile(shifted[positive], 0.1, weights=column.shares[positive], method="inverted_cdf")
    with np.errstate(all="ignore"):
        warped = boxcox1p(shifted, _POWERS[:, None])
        variances = (warped - (warped @ column.shares)[:, None]) ** 2 @ column.shares
        likelihoods = _POWERS * (np.log1p(shifted) @ column.shares) - np.log(variances) / 2
        best = warped[np.where(np.isfinite(likelihoods), likelihoods, -np.inf).argmax()]
        return np.nan_to_num((best - best[0]) / (best[-1] - best[0]))
