"""Pairs of variables: Kendall's tau over all rows, and between the trends and the cycles within each stay."""

from itertools import combinations

import numpy as np

from evaluation.columns import Column
from evaluation.encoding import Encoded, Features, Label, ratio, shared
from evaluation.errors import applies_if, require
from evaluation.metrics.registry import check, differs_by, metric, of_stays
from evaluation.samples import Pair

MAX_VARIABLES = 40
ROW_PAIRS = 200_000  # gives tau a standard error of about 0.002
STEP_PAIRS = 2_000  # all the pairs in a stay of up to 63 rows
GRID = 16
CHUNK = 2**19  # signs at a time, to stay in the processor's cache


def correlated(encoded: Encoded, over_time: bool = False) -> list[Column]:
    """The first MAX_VARIABLES variables that vary."""
    applies_if(encoded.task.time or not over_time, "the table has one row a patient")
    columns = [c for c in encoded.columns if not c.degenerate and not (over_time and c.per_stay)][:MAX_VARIABLES]
    require(len(columns) > 1, "needs two variables that vary")
    return columns


def _pairs_of(count: int, limit: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """All the pairs of `count` places or, if there are more than `limit`, that many random ones."""
    if count * (count - 1) // 2 <= limit:
        return np.triu_indices(count, 1)
    return tuple(rng.integers(count, size=(2, limit)))


def _tau(signs: np.ndarray) -> np.ndarray:
    """Tau-b from the signs of differences between pairs of rows. (..., pairs, variables) -> (..., v, v)"""
    agreement = signs.swapaxes(-1, -2) @ signs
    untied = np.sqrt(np.diagonal(agreement, axis1=-2, axis2=-1))
    return ratio(agreement, untied[..., None] * untied[..., None, :])


def _upper(columns: list[Column], matrices: np.ndarray, what: str) -> Features:
    labels = [Label((a.name, b.name), f"{a.name} and {b.name}, {what}") for a, b in combinations(columns, 2)]
    first, second = np.triu_indices(len(columns), 1)
    return Features(labels, matrices[:, first, second].astype(np.float32))


@shared
def static_taus(pair: Pair) -> list[np.ndarray]:
    """2 x (variables, variables)"""
    places, rng, taus = [column.place for column in correlated(pair.real.encoded)], pair.rng("tau"), []
    for side in pair.sides:
        first, second = _pairs_of(len(side.rows), ROW_PAIRS, rng)
        rows = side.encoded.values.take(side.rows, axis=1)[places].T.copy()
        taus.append(_tau(np.sign(rows.take(first, axis=0) - rows.take(second, axis=0))))
    return taus


@metric("Static correlations: mean gap", bounds=(0, 2))
def static_correlations(pair: Pair) -> float:
    """Kendall's tau between two variables over all rows."""
    real, other = static_taus(pair)
    gaps = np.abs(real - np.nan_to_num(other))[np.triu_indices(len(real), 1)]
    require(np.isfinite(gaps).any(), "needs two variables that vary")
    return np.nanmean(gaps)


@check("Pairs of variables", "Two variables are related differently", differs_by(0.25), figure=False)
@of_stays
def pairs(encoded: Encoded) -> Features:
    """The covariance of two variables' ranks, which for variables without ties is Spearman's correlation."""
    columns, rows = correlated(encoded), encoded.grid(GRID)
    centred = np.stack([encoded.ranks[column.place][rows] - 0.5 for column in columns], axis=1)
    return _upper(columns, centred @ centred.swapaxes(1, 2) * (12 / rows.shape[1]), "rank covariance")


def _detrended(encoded: Encoded, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The slope of each stay's fitted line (stays,), and what the line leaves (rows,). Rounding error becomes 0."""
    cohort, values = encoded.cohort, encoded.values[column.place]
    time = cohort.steps - (cohort.lengths.repeat(cohort.lengths) - 1) / 2
    centred = values - encoded.mean(values).repeat(cohort.lengths)
    noise = 1e-6 * np.maximum.reduceat(np.abs(values), cohort.starts)
    slopes = encoded.total(centred * time) / np.maximum(encoded.total(time**2), 0.5)
    slopes[np.abs(slopes) * cohort.lengths <= noise] = 0
    cycles = centred - slopes.repeat(cohort.lengths) * time
    return slopes, cycles * (np.maximum.reduceat(np.abs(cycles), cohort.starts) > noise).repeat(cohort.lengths)


@shared
def _trends_and_cycles(encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """(stays, variables), (rows, variables)"""
    columns = correlated(encoded, over_time=True)
    slopes = np.empty((len(encoded.cohort), len(columns)), dtype=np.float32)
    cycles = np.empty((encoded.values.shape[1], len(columns)), dtype=np.float32)
    for place, column in enumerate(columns):
        slopes[:, place], cycles[:, place] = _detrended(encoded, column)
    return slopes, cycles


@check("Trend correlations", "Two variables' trends are related differently", differs_by(0.35))
@of_stays
def trend_correlations(encoded: Encoded) -> Features:
    """Kendall's tau between two variables' fitted lines in a stay, which is 1 or -1, averaged over stays."""
    signs = np.sign(_trends_and_cycles(encoded)[0])
    return _upper(correlated(encoded, over_time=True), _tau(signs[:, None, :]), "correlation of trends")


@check("Cycle correlations", "Two variables' short-term changes are related differently", differs_by(0.25))
@of_stays
def cycle_correlations(encoded: Encoded) -> Features:
    """Kendall's tau between what two variables' fitted lines leave over in a stay, averaged over stays."""
    cohort, cycles = encoded.cohort, _trends_and_cycles(encoded)[1]
    count = cycles.shape[1]
    taus = np.full((len(cohort), count, count), np.nan, dtype=np.float32)
    for length in np.unique(cohort.lengths[cohort.lengths > 2]):
        first, second = _pairs_of(length, STEP_PAIRS, np.random.default_rng(length))
        stays = np.flatnonzero(cohort.lengths == length)
        for chunk in np.array_split(stays, 1 + len(stays) * len(first) * count // CHUNK):
            series = cycles[cohort.starts[chunk] + np.arange(length)[:, None]]
            earlier, later = series[first], series[second]
            signs = (earlier > later).view(np.int8) - (earlier < later).view(np.int8)
            taus[chunk] = _tau(signs.astype(np.float32).swapaxes(0, 1))
    return _upper(correlated(encoded, over_time=True), taus, "correlation of cycles")
