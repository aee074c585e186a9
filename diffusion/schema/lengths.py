"""How long stays last, without any one person's length."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import is_enough
from healthgym_env.disclosure.blurring import blur

_CERTAIN = 30.0


def length_shares(cohort: Cohort) -> np.ndarray:
    """The share of stays with 1, 2, ... rows. Lengths that few have are blurred, then smoothed. (longest,)"""
    limit = cohort.task.longest_stay
    lengths = blur(cohort.lengths.astype(float), cohort.people, (1, limit), grid=1).astype(int)
    counts = np.bincount(lengths)[1:].astype(float)
    rare = np.where(is_enough(counts), 0, counts)
    first = lengths.min() - 1
    counts[first:] += gaussian_filter1d(rare[first:], max(1, len(counts) / 100)) - rare[first:]
    return counts / counts.sum()


def end_log_odds(shares: np.ndarray) -> np.ndarray:
    """The log-odds that a stay which has reached a row ends on it. (longest,) float32"""
    later = np.append(np.cumsum(shares[::-1])[::-1][1:], 0)
    with np.errstate(divide="ignore"):
        return (np.log(shares) - np.log(later)).clip(-_CERTAIN, _CERTAIN).astype(np.float32)
