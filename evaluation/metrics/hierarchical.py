"""The diffusion paper's tests on small draws of readings. Real data fails some of them, so they decide nothing."""

from functools import cache

import numpy as np
from scipy import special, stats

from evaluation.encoding import shared
from evaluation.metrics.registry import Parts, metric
from evaluation.samples import Pair

DRAWS, DRAW_SIZE, ALPHA, PASS_SHARE = 100, 32, 0.05, 0.7


@cache
def _ks_p_values(size: int) -> np.ndarray:
    """The exact p for each gap, in readings, between two draws of one size."""
    return np.array([stats.ks_2samp(np.arange(size), np.arange(size) + gap).pvalue for gap in range(size + 1)])


def ks_p(real: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(draws, size) twice -> (draws,), as for the next two."""
    points = np.hstack([real, other])
    order = np.argsort(points, axis=1)
    lead = np.where(order < real.shape[1], 1, -1).cumsum(axis=1)[:, :-1]
    ends_tie = np.diff(np.take_along_axis(points, order, axis=1)) > 0
    return _ks_p_values(real.shape[1])[np.abs(lead * ends_tie).max(axis=1)]


def t_p(real: np.ndarray, other: np.ndarray) -> np.ndarray:
    size = real.shape[1]
    error = np.sqrt((real.var(axis=1, ddof=1) + other.var(axis=1, ddof=1)) / size)
    return 2 * special.stdtr(2 * size - 2, -np.abs(real.mean(axis=1) - other.mean(axis=1)) / (error + 1e-30))


def variance_p(real: np.ndarray, other: np.ndarray) -> np.ndarray:
    freedom = real.shape[1] - 1
    below = special.fdtr(freedom, freedom, (real.var(axis=1) + 1e-30) / (other.var(axis=1) + 1e-30))
    return 2 * np.minimum(below, 1 - below)


@shared
def pass_shares(pair: Pair) -> dict[str, Parts]:
    """For each test and variable, the share of draws that pass."""
    rng, shares = pair.rng("hierarchical"), {test: Parts() for test in ("ks", "t", "f", "range")}
    for column in pair.columns:
        readings = [side.readings(column) for side in pair.sides]
        if column.unavailable or min(map(len, readings)) < DRAW_SIZE:
            continue
        real, other = (rng.choice(values, (DRAWS, DRAW_SIZE)).astype(float) for values in readings)
        shares["ks"][column.name] = (ks_p(real, other) > ALPHA).mean()
        if column.degenerate:
            continue
        means_agree = (t_p(real, other) > ALPHA).mean()
        if column.is_numeric:
            spread = real.std(axis=1, ddof=1, keepdims=True)
            shares["t"][column.name] = means_agree
            shares["f"][column.name] = (variance_p(real, other) > ALPHA).mean()
            shares["range"][column.name] = np.mean(np.abs(other - real.mean(axis=1, keepdims=True)) <= 2 * spread)
        else:
            shares["f"][column.name] = means_agree  # for two groups, the analysis of variance is the t-test
    return shares


def _share_passing(shares: list[float]) -> float:
    return float(np.mean(np.array(shares) > PASS_SHARE))


OPTIONS = {"better": "higher", "bounds": (0, 1), "combine": _share_passing}


@metric("Variables that pass the KS test", **OPTIONS)
def ks_test(pair: Pair) -> Parts:
    """A variable passes if p > 0.05 in more than 70 of 100 draws of 32 readings a side."""
    return pass_shares(pair)["ks"]


@metric("Variables that pass the t-test", **OPTIONS)
def t_test(pair: Pair) -> Parts:
    """The same draws, for the means of numbers."""
    return pass_shares(pair)["t"]


@metric("Variables that pass the F-test", **OPTIONS)
def f_test(pair: Pair) -> Parts:
    """The same draws: the variance of numbers, and an analysis of variance for levels. Long tails fail it."""
    return pass_shares(pair)["f"]


@metric("Variables that pass the three-sigma test", **OPTIONS)
def three_sigma_test(pair: Pair) -> Parts:
    """A number passes if more than 70% of its synthetic readings lie within 2 SD of the real draw's mean."""
    return pass_shares(pair)["range"]
