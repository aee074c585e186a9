"""Stays as tokens, cut into batches of similar length."""

from collections.abc import Iterator

import numpy as np
import torch

from diffusion.schema import Schema
from diffusion.stepwise.model.network import Batch

_MOST_CELLS, _MOST_ROWS = 2**18, 4096  # in a batch that is only read


class Stays:
    def __init__(self, schema: Schema, rows: np.ndarray, lengths: np.ndarray, device: torch.device) -> None:
        """(rows, token columns), (stays,)"""
        self.rows, self.lengths, self.starts = rows, lengths, np.cumsum(lengths) - lengths
        self._vocabulary, self._device = schema.vocabulary, device
        self._lagged = np.array([column.variable.is_lagged for column in schema.columns])

    def groups(self, stays: np.ndarray, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The given stays in shuffled groups of about `rows` rows, with little padding."""
        ordered = stays[np.argsort(self.lengths[stays] * rng.uniform(0.8, 1.2, len(stays)))]
        filled = np.cumsum(self.lengths[ordered] + 1)
        count = max(1, round(filled[-1] / rows))
        groups = np.split(ordered, np.flatnonzero(np.diff((filled - 1) * count // filled[-1])) + 1)
        return [groups[place] for place in rng.permutation(len(groups))]

    def once(self, stays: np.ndarray | None = None) -> Iterator[Batch]:
        """One pass over the given stays, or over all."""
        stays = np.arange(len(self.lengths)) if stays is None else stays
        rows = min(_MOST_ROWS, _MOST_CELLS // self.rows.shape[1])
        return map(self.batch, self.groups(stays, rows, np.random.default_rng(0)))

    def batch(self, stays: np.ndarray) -> Batch:
        lengths, starts, count = self.lengths[stays], self.starts[stays], len(stays)
        steps = np.arange(-1, lengths.max() + 1)[:, None]
        rows = self.rows[starts + steps.clip(0, lengths - 1)]
        tokens = np.where(self._lagged, self.rows[starts + (steps - 1).clip(0, lengths - 1)], rows).astype(np.int64)
        initial, observed = self._vocabulary.initial, self._vocabulary.spans["observed"]
        tokens[:2, :, self._lagged] = initial[self._lagged]
        tokens[0, :, observed] = initial[observed]

        places = np.concatenate([np.flatnonzero(steps < lengths - 1), lengths * count + np.arange(count)])
        flat = tokens.reshape(-1, tokens.shape[2])
        arrays = (tokens, places, flat[places], flat[places + count])
        return Batch(count, *(torch.from_numpy(array).to(self._device) for array in arrays))
