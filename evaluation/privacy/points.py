"""Each stay as a point, in the ways that an attacker might compare stays."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from evaluation.encoding import Encoded, shared
from evaluation.summaries import levels

WIDTH = 300
STAYS_AT_ONCE = 8192


def _sampled(encoded: Encoded, count: int, share: float) -> np.ndarray:
    """Evenly spaced rows of each stay, end to end. (stays, count * width)"""
    grid = encoded.grid(count, share)
    points = np.empty((len(grid), grid.shape[1] * len(encoded.owners)), dtype=np.float32)
    for start in range(0, len(grid), STAYS_AT_ONCE):
        rows = grid[start : start + STAYS_AT_ONCE]
        points[start : start + len(rows)] = encoded.vectors(rows, linear=True).reshape(len(rows), -1)
    return points


@shared
def _weights(real: Encoded) -> np.ndarray:
    """Numbers count by their spread, and a differing level about as much as a number one SD off. (width,)"""
    spread = real.vectors(real.grid(2)[:STAYS_AT_ONCE].ravel(), linear=True).std(axis=0)
    return np.where(real.entries(lambda column: column.is_numeric), 1 / np.maximum(spread, 0.02), 1).astype(np.float32)


def trajectories(cohorts: Sequence[Encoded], share: float = 1.0, known: np.ndarray | bool = True) -> list[np.ndarray]:
    """The first `share` of each stay in clinical units, where small noise stays small. The real cohort comes first."""
    weights = _weights(cohorts[0]) * known
    count = int(np.clip(share * WIDTH // len(weights), 2, 16))
    points = [_sampled(cohort, count, share) for cohort in cohorts]
    for side in points:
        side *= np.tile(weights, side.shape[1] // len(weights))
    return points


def profiles(cohorts: Sequence[Encoded]) -> list[np.ndarray]:
    """The pooled ranks of each stay's means and extremes, which survive a shuffle or a shift in time."""
    pooled = np.vstack([levels(cohort).values for cohort in cohorts])
    for feature in pooled.T:
        feature[:] = stats.rankdata(feature) / len(pooled)
    return np.split(pooled, np.cumsum([len(each.cohort) for each in cohorts[:-1]]))
