"""Each variable by itself: its distribution of readings. Cells that were filled in do not count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evaluation.columns import Column
from evaluation.encoding import Encoded, Features, Label, ratio, shared
from evaluation.metrics.registry import Parts, as_shares, check, differs_by, metric, of_stays
from evaluation.samples import Pair, Sample

KL_BINS = 20
FEW_LEVELS = 16  # counting these one by one is faster than sorting
PERCENTILES = np.array([1, 5, 10, 25, 50, 75, 90, 95, 99])


class Tally(NamedTuple):
    """The distinct readings, in rising order, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray

    def share_up_to(self, points: np.ndarray) -> np.ndarray:
        return (
            np.concatenate([[0], np.cumsum(self.counts)])[self.values.searchsorted(points, "right")] / self.counts.sum()
        )

    def binned(self, column: Column, bins: int) -> np.ndarray:
        """Counts by level or, for a number, in equal bins between the column's bounds; the end bins take the tails."""
        if not column.is_numeric:
            return np.bincount(self.values.astype(np.intp), self.counts, len(column.variable.levels))
        low, high = column.to_axis(np.array(column.bounds))
        places = (column.to_axis(self.values) - low) / (high - low or 1.0) * bins
        return np.bincount(places.astype(np.intp).clip(max=bins - 1), self.counts, bins)


def tally(sample: Sample, column: Column) -> Tally:
    if column not in sample.cache:
        readings, levels = sample.readings(column), len(column.variable.levels)
        if column.is_numeric or levels > FEW_LEVELS:
            sample.cache[column] = Tally(*np.unique(readings, return_counts=True))
        else:
            counts = np.array([np.count_nonzero(readings == level) for level in range(levels)])
            sample.cache[column] = Tally(np.flatnonzero(counts), counts[counts > 0])
    return sample.cache[column]


def by_variable(pair: Pair, compare: Callable[[Column, Tally, Tally], float], levels_only: bool = False) -> Parts:
    columns = [c for c in pair.columns if not (levels_only and c.is_numeric) and not c.unavailable]
    tallies = ((column, tally(pair.real, column), tally(pair.other, column)) for column in columns)
    return {
        c.name: float(compare(c, real, other)) for c, real, other in tallies if len(real.values) and len(other.values)
    }


def _cdf_gaps(real: Tally, other: Tally) -> tuple[np.ndarray, np.ndarray]:
    points = np.sort(np.concatenate([real.values, other.values]))
    return points, np.abs(real.share_up_to(points) - other.share_up_to(points))


@shared
def _ks(pair: Pair) -> Parts:
    return by_variable(pair, lambda _, real, other: _cdf_gaps(real, other)[1].max())


@metric("Kolmogorov-Smirnov statistic, mean", bounds=(0, 1), everyone=True)
def ks(pair: Pair) -> Parts:
    """The largest gap between a variable's real and synthetic cumulative distributions, over all its readings."""
    return _ks(pair)


@metric("Kolmogorov-Smirnov statistic, worst variable", bounds=(0, 1), everyone=True)
def ks_max(pair: Pair) -> float:
    """The same statistic for the variable that is reproduced worst."""
    return max([ks(pair)[0], *_ks(pair).values()])


@metric("KL divergence, mean", everyone=True)
def kl(pair: Pair) -> Parts:
    """KL(synthetic || real) in nats. Numbers fall into 20 equal bins, and half a reading is added to every bin."""

    def divergence(column: Column, real: Tally, other: Tally) -> float:
        q, p = (counts / counts.sum() for counts in (side.binned(column, KL_BINS) + 0.5 for side in (real, other)))
        return np.sum(p * np.log(p / q))

    return by_variable(pair, divergence)


@metric("Wasserstein distance, mean of variables", everyone=True)
def wasserstein(pair: Pair) -> Parts:
    """How far readings must move, on average, to turn one distribution into the other. A number's span counts as 1,
    and so does a move between two levels."""

    def distance(column: Column, real: Tally, other: Tally) -> float:
        if not column.is_numeric:
            q, p = (side.binned(column, 0) / side.counts.sum() for side in (real, other))
            return np.abs(p - q).sum() / 2
        points, gaps = _cdf_gaps(real, other)
        return gaps[:-1] @ np.diff(column.to_axis(points)) / (np.ptp(column.to_axis(np.array(column.bounds))) or 1.0)

    return by_variable(pair, distance)


@metric("Category coverage", better="higher", bounds=(0, 1), everyone=True)
def coverage(pair: Pair) -> Parts:
    """The share of a variable's real levels that also occur in the synthetic data."""
    return by_variable(pair, lambda _, real, other: np.isin(real.values, other.values).mean(), levels_only=True)


def bin_shares(encoded: Encoded, column: Column, percentiles: np.ndarray = PERCENTILES) -> np.ndarray:
    """The share of each stay's readings in each level group, or up to each real percentile and above the last."""
    counted = encoded.counted[column.place]
    values, stays = encoded.values[column.place][counted], encoded.cohort.stays[counted]
    if column.is_numeric:
        bins, count = np.searchsorted(column.quantiles(percentiles / 100), values), len(percentiles) + 1
    else:
        bins, count = column.group(values), len(column.group_names)
    counts = np.bincount(stays * count + bins, minlength=len(encoded.cohort) * count).reshape(-1, count)
    return ratio(counts, counts.sum(axis=1, keepdims=True))


@check("Distributions", "A variable has the wrong distribution", differs_by(0.1), as_shares, figure=False)
@of_stays
def distributions(encoded: Encoded) -> Features:
    """The share of a stay's readings at each level, or up to each of nine real percentiles."""
    named = {}
    for column in encoded.columns:
        if column.unavailable or (column.per_stay and not column.is_numeric):
            continue
        shares = bin_shares(encoded, column)
        if column.is_numeric:
            names, shares = [f"up to real percentile {p}" for p in PERCENTILES], shares.cumsum(axis=1)[:, :-1]
        else:
            names = [f"at {name}" for name in column.group_names]
        for name, share in zip(names, shares.T, strict=True):
            named[Label((column.name,), f"{column.name}, share of readings {name}")] = share
    return Features.of(named)
