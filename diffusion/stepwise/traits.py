"""What calibration matches: the traits of whole stays, such as each column's level, spread, extremes and movement."""

import numpy as np

from diffusion.stepwise.batches import Stays
from diffusion.stepwise.codebook import Codebook

_POWERS = (1, 2, 3, 8, 9)  # of a rank in [-1, 1]; the high ones see only the tails
_QUANTILES = 512
_MOST_TRAITS, _MOST_PAIRS, _PAIRING_ROWS = 2500, 500, 50_000
_MOST_LEVELS = 16


class Traits:
    """Powers of each summary's rank among the real stays, so that distributions are matched and not just means."""

    def __init__(self, codebook: Codebook, real: Stays) -> None:
        self._codebook, self._mean_length = codebook, real.lengths.mean()
        self._counts = np.bincount(real.rows.ravel(), minlength=len(codebook.scores)) / len(real.rows)
        by_column = np.split(self._counts, codebook.vocabulary.firsts[1:-1])
        self._ranks = np.concatenate([2 * np.cumsum(shares) - shares - 1 for shares in by_column]).astype(np.float32)
        # The pairs that are most correlated, where there are too many for all.
        ranks = self._ranks[real.rows[:: 1 + len(real.rows) // _PAIRING_ROWS]] * [
            c.group != "dose" for c in codebook.columns
        ]
        strengths = np.triu(np.abs(ranks.T @ ranks), 1)
        self._pairs = np.unravel_index(
            np.argsort(-strengths, None)[: min(np.count_nonzero(strengths), _MOST_PAIRS)], strengths.shape
        )

        summaries = self._summaries(real)
        quantiles = np.quantile(summaries, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, axis=0, method="nearest").T
        distinct = 1 + np.count_nonzero(np.diff(quantiles), axis=1)
        # A summary with k values has k - 1 independent powers. A very wide table gets the low powers only.
        traits = [
            (place, power) for order, power in enumerate(_POWERS) for place in np.flatnonzero(distinct > order + 1)
        ]
        self._quantiles, self._traits = quantiles, traits[:_MOST_TRAITS]

    def __call__(self, stays: Stays) -> np.ndarray:
        """(stays, traits) float32"""
        ranks = [
            ((own.searchsorted(column) + own.searchsorted(column, "right")) / _QUANTILES - 1).astype(np.float32)
            for own, column in zip(self._quantiles, self._summaries(stays).T, strict=True)
        ]
        return np.column_stack(
            [*(ranks[place] ** power for place, power in self._traits), *self._totals(stays), self._products(stays)]
        )

    def _summaries(self, stays: Stays) -> np.ndarray:
        """(stays, summaries)"""
        starts, lengths = stays.starts, stays.lengths
        summaries = [lengths]

        def mean(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, starts, dtype=float) / lengths

        for column, tokens in zip(self._codebook.columns, stays.rows.T, strict=True):
            values = self._codebook.vocabulary.values[tokens]
            is_ordered = column.scores is not None
            if column.group in ("static", "outcome"):
                summaries += [values[starts]] * is_ordered
            elif column.group != "dose":
                moves = np.abs(np.diff(values, prepend=values[0]))
                moves[starts] = 0
                summaries += [values[starts], values[starts + lengths - 1], mean(values), mean(moves > 0)]
                if is_ordered:
                    spread = mean(values**2) - mean(values) ** 2
                    extremes = [pick.reduceat(values, starts) for pick in (np.minimum, np.maximum)]
                    summaries += [spread, *extremes, mean(moves), np.maximum.reduceat(moves, starts)]
        return np.column_stack(summaries).round(5)

    def _totals(self, stays: Stays) -> list[np.ndarray]:
        """Sums over a stay's rows. Matching these matches the table's columns, in which long stays count for more."""
        totals, firsts = [], self._codebook.vocabulary.firsts
        for index, column in enumerate(self._codebook.columns):
            if column.group == "dose":
                continue
            shares = self._counts[firsts[index] : firsts[index + 1]]
            if column.slots is None:
                table = np.eye(len(shares))[np.argsort(-shares)[len(shares) == 2 : _MOST_LEVELS]]
            else:
                table = self._ranks[firsts[index] : firsts[index + 1]] ** np.array(_POWERS)[:, None]
            tokens = stays.rows[:, index] - firsts[index]
            for row in 2 * (table - (table @ shares)[:, None]) / self._mean_length:
                totals.append(np.add.reduceat(row[tokens], stays.starts).astype(np.float32))
        return totals

    def _products(self, stays: Stays) -> np.ndarray:
        """The same sums for products of two columns' ranks, which make the table's correlations. (stays, pairs)"""
        ranks = np.split(self._ranks[stays.rows], stays.starts[1:])
        return np.array([(own.T @ own)[self._pairs] for own in ranks]) * np.float32(2 / self._mean_length)
