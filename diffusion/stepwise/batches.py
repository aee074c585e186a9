"""Stays as tokens, cut into batches of similar length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diffusion.stepwise.codebook import Codebook

_MOST_FOR_STATISTICS = 20_000


@dataclass(frozen=True)
class Batch:
    """A stay of T rows is T + 2 charts: its admission, its rows, and one more for the last row's treatment."""

    stays: int
    tokens: Tensor  # (longest + 2, stays, token columns), padded
    places: Tensor  # (rows,) in steps x stays: all admissions, the rows that a stay goes on from, all last rows
    steps: Tensor  # (rows,)
    current: Tensor  # (rows, token columns)
    following: Tensor  # (rows, token columns)

    def rows(self, group: str) -> slice:
        """The rows after which a group of columns is drawn. Static ones need only one row a stay."""
        once = slice(-self.stays, None)
        return {"static": once, "outcome": once, "observed": slice(0, -self.stays)}.get(group, slice(self.stays, None))

    def owners(self, group: str) -> Tensor:
        """The stay of each of those rows."""
        return self.places[self.rows(group)] % self.stays


class Stays:
    def __init__(self, codebook: Codebook, rows: np.ndarray, lengths: np.ndarray) -> None:
        """(rows, token columns), (stays,)"""
        self.rows, self.lengths, self.starts = rows, lengths, np.cumsum(lengths) - lengths
        self._codebook = codebook
        self._lagged = np.array([column.variable.is_lagged for column in codebook.columns])

    def thinned(self) -> "Stays":
        """Evenly spaced stays, enough to take a large cohort's statistics from."""
        kept = np.arange(len(self.lengths)) % (1 + len(self.lengths) // _MOST_FOR_STATISTICS) == 0
        return Stays(self._codebook, self.rows[kept.repeat(self.lengths)], self.lengths[kept])

    def groups(self, stays: np.ndarray, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The given stays in shuffled groups of about `rows` rows, with little padding."""
        ordered = stays[np.argsort(self.lengths[stays] * rng.uniform(0.8, 1.2, len(stays)))]
        filled = np.cumsum(self.lengths[ordered] + 1)
        count = max(1, round(filled[-1] / rows))
        groups = np.split(ordered, np.flatnonzero(np.diff((filled - 1) * count // filled[-1])) + 1)
        return [groups[place] for place in rng.permutation(len(groups))]

    def endless(self, stays: np.ndarray, rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from self.groups(stays, rows, rng)

    def batch(self, stays: np.ndarray, device: torch.device) -> Batch:
        lengths, starts, count = self.lengths[stays], self.starts[stays], len(stays)
        steps = np.arange(-1, lengths.max() + 1)[:, None]
        rows = self.rows[starts + steps.clip(0, lengths - 1)]
        tokens = np.where(self._lagged, self.rows[starts + (steps - 1).clip(0, lengths - 1)], rows).astype(np.int64)
        initial, observed = self._codebook.vocabulary.initial, self._codebook.vocabulary.spans["observed"]
        tokens[:2, :, self._lagged] = initial[self._lagged]
        tokens[0, :, observed] = initial[observed]

        places = np.concatenate([np.flatnonzero(steps < lengths - 1), lengths * count + np.arange(count)])
        flat = tokens.reshape(-1, tokens.shape[2])
        arrays = (tokens, places, places // count - 1, flat[places], flat[places + count])
        return Batch(count, *(torch.from_numpy(array).to(device) for array in arrays))
