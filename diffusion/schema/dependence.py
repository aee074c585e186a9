"""Which columns go together, within a row and over time. This decides the network's wiring."""

import numpy as np

_RIDGE = 0.02
_LEAST_CORRELATION, _LEAST_ERRORS = 0.1, 4
_LONGEST_LAG = 32


def find_pairs(first: np.ndarray, second: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """The most correlated of the `allowed` pairs of a column of each. (rows, a), (rows, b), (a, b) -> (2, pairs)"""
    strengths = np.abs(_standardised(first).T @ _standardised(second)) * allowed
    least = max(_LEAST_CORRELATION, _LEAST_ERRORS / np.sqrt(len(first) + 1))
    strongest = np.argsort(-strengths, axis=None, kind="stable")[: min(count, (strengths > least).sum())]
    return np.array(np.divmod(strongest, max(second.shape[1], 1)))


def find_followers(moves: np.ndarray, follows: float) -> np.ndarray:
    """The numbers of whose variance the others explain the share `follows`. (rows, numbers) -> (numbers,) bool"""
    is_follower, must_lead = np.zeros((2, moves.shape[1]), dtype=bool)
    correlations = (1 - _RIDGE) * _standardised(moves).T @ _standardised(moves)
    np.fill_diagonal(correlations, 1)
    precision, chance = np.linalg.inv(correlations), len(moves) / max(len(moves) - moves.shape[1], 1e-9)
    while (explained := (1 - chance / precision.diagonal()) * ~(is_follower | must_lead)).max(initial=0) > follows:
        best = explained.argmax()
        row = precision[best].copy()
        is_follower[best] = True
        must_lead |= np.abs(row) > 0.25 * row[best]
        precision -= np.outer(row, row) / row[best]  # the Schur complement: that of the others alone
        precision[best, best] = 1
    return is_follower


def find_lags(events: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    """For each column, the lags at which an event best foretells another. (rows, columns) -> (columns, count)"""
    lags = np.arange(2, min(_LONGEST_LAG, int(np.quantile(steps, 0.9))) + 1)
    is_within, best = steps[:, None] >= lags, np.zeros((events.shape[1], min(count, len(lags))), dtype=int)
    for place, column in enumerate(events.T - events.mean(axis=0)[:, None]):
        past = column[np.maximum(np.arange(len(column))[:, None] - lags, 0)] * is_within
        slopes = np.linalg.solve(past.T @ past + np.eye(len(lags)), past.T @ column)
        best[place] = lags[np.argsort(-slopes)[:count]]
    return best


def _standardised(rows: np.ndarray) -> np.ndarray:
    """Columns whose products are their correlations."""
    centred = rows - rows.sum(axis=0) / max(len(rows), 1)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-9)
