"""What the plots show, as plain numbers. Nothing here comes from fewer than MIN_PEOPLE real people, or from a tail."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy.ndimage import gaussian_filter1d

from evaluation.columns import Column
from evaluation.errors import Unavailable, require
from evaluation.metrics import CHECKS
from evaluation.metrics.correlations import correlated, static_taus
from evaluation.metrics.dynamics import clipped, lengths_of, returns_of
from evaluation.metrics.marginals import bin_shares
from evaluation.permutation import Contrast
from evaluation.samples import Pair, Sample
from healthgym_env.disclosure import is_enough

POINTS = 80
FINER = 8  # bins to a point, so that values on a coarse grid leave no ripples
MAX_COURSES = 24

Ticks = list[tuple[float, str]]  # places from 0 to 1, and their labels


@dataclass(frozen=True)
class Chart:
    """A curve's values run evenly across it, from 0 to 1 in height for a course and as shares for a density."""

    section: str
    title: str
    kind: Literal["density", "course", "shares", "numbers", "matrix"]
    real: list
    synthetic: list
    labels: list[str] = field(default_factory=list)
    x_ticks: Ticks = field(default_factory=list)
    y_ticks: Ticks = field(default_factory=list)


def charts(pair: Pair) -> list[Chart]:
    """Those that these cohorts allow; the report's tables say why the others are missing."""
    found = []
    for draw in _drawings(pair):
        with suppress(Unavailable):
            found.append(draw(pair))
    return found


def _drawings(pair: Pair) -> Iterator[Callable[[Pair], Chart]]:
    shown = [column for column in pair.columns if not column.unavailable]
    numbers = [column for column in shown if column.is_numeric]
    yield from (partial(_distribution, column) for column in numbers)
    yield from (partial(_levels, column) for column in shown if not column.is_numeric)
    yield partial(_of_check, "demographics", "Demographics", "shares", "")
    yield _static_correlations
    yield from (partial(_dynamic_correlations, name) for name in ("trend_correlations", "cycle_correlations"))
    yield from (partial(_course, column) for column in [c for c in numbers if not c.per_stay][:MAX_COURSES])
    yield partial(_of_stays, "Length of stay, in rows", lengths_of)
    yield partial(_of_stays, "Return under the task's reward", returns_of)
    yield partial(_of_check, "autocorrelation", "Habits", "numbers", ", autocorrelation at lag 1")
    yield partial(_of_check, "measurements", "Habits", "shares", ", share of rows")
    yield partial(_of_check, "switches", "Habits", "shares", ", share of steps with a switch")


def _ticks(low: float, high: float, is_log: bool = False, shift: float = 0.0) -> Ticks:
    """For an axis that shows log10(value + shift), if `is_log`."""
    values = np.asarray(MaxNLocator(5).tick_values(*(10 ** np.array([low, high]) - shift if is_log else (low, high))))
    if is_log and high - low > 1:
        locator = LogLocator(subs=(1, 3) if high - low < 2.6 else (1,), numticks=7)
        values = np.asarray(locator.tick_values(10**low, 10**high))
    values = values[(values > 0) & (values >= shift)] if is_log else values
    places = ((np.log10(values + shift) if is_log else values) - low) / (high - low)
    return [(float(place), f"{value:z,.8g}") for place, value in zip(places, values, strict=True) if 0 <= place <= 1]


def _axis_ticks(column: Column, low: float, high: float) -> Ticks:
    return _ticks(low, high, column.is_log, column.bounds[0] == 0)


def _density(values: np.ndarray, low: float, high: float, width: float) -> list[float]:
    """A Gaussian kernel estimate, as the share of all values near each point."""
    shares = np.histogram(values, POINTS * FINER, (low, high))[0] / max(len(values), 1)
    smooth = gaussian_filter1d(shares, FINER * max(width / (high - low) * POINTS, 1.2))
    return smooth.reshape(POINTS, FINER).sum(axis=1).tolist()


def _densities(section: str, title: str, sides: list[np.ndarray], ticks: Callable[[float, float], Ticks]) -> Chart:
    """`sides` hold NaN beyond the real tail bounds, so the axis ends within them."""
    inside = sides[0][~np.isnan(sides[0])]
    require(len(inside), "has no readings")
    low, below, above, high = np.quantile(inside, [0.002, 0.16, 0.84, 0.998])
    require(high > low, "has no spread")
    width = (above - below) / 2 * len(inside) ** -0.2
    real, other = (_density(side, low, high, width) for side in sides)
    return Chart(section, title, "density", real, other, x_ticks=ticks(low, high))


def _titled(column: Column) -> str:
    return f"{column.name} ({column.variable.unit})" if column.variable.unit else column.name


def _distribution(column: Column, pair: Pair) -> Chart:
    readings = [side.readings(column) for side in pair.sides]
    sides = [np.where(values == values.clip(*column.bounds), column.to_axis(values), np.nan) for values in readings]
    return _densities("Distributions", _titled(column), sides, partial(_axis_ticks, column))


def _of_stays(title: str, values: Callable[[Pair], list[np.ndarray]], pair: Pair) -> Chart:
    sides = [
        np.where(raw == cut, cut, np.nan) for raw, cut in zip(values(pair), clipped(pair, values(pair)), strict=True)
    ]
    return _densities("Over time", title, sides, _ticks)


def _shown(values: np.ndarray, sample: Sample) -> list[float]:
    """Each feature's mean, or NaN where it is other than 0 for only a few people."""
    held = np.zeros((sample.size, values.shape[1]), dtype=bool)
    np.logical_or.at(held, sample.people, np.nan_to_num(values) != 0)
    holders = held.sum(axis=0)
    return np.where((holders > 0) & ~is_enough(holders), np.nan, Contrast([], values, values).means()[0]).tolist()


def _levels(column: Column, pair: Pair) -> Chart:
    real, other = (_shown(bin_shares(side.encoded, column)[side.stays], side) for side in pair.sides)
    return Chart("Distributions", column.name, "shares", real, other, column.group_names)


def _of_check(name: str, section: str, kind: Literal["shares", "numbers"], ending: str, pair: Pair) -> Chart:
    """The features of a check whose labels have that ending."""
    contrast = CHECKS[name].contrast(pair)
    chosen = [place for place, label in enumerate(contrast.labels) if label.text.endswith(ending)]
    labels = [contrast.labels[place].text.removesuffix(ending) for place in chosen]
    real, other = _shown(contrast.first[:, chosen], pair.real), _shown(contrast.second[:, chosen], pair.other)
    title = ending.lstrip(", ").capitalize() if name == "autocorrelation" else CHECKS[name].title + ending
    return Chart(section, title, kind, real, other, labels)


def _static_correlations(pair: Pair) -> Chart:
    names, (real, other) = [column.name for column in correlated(pair.real.encoded)], static_taus(pair)
    return Chart("Correlations", "Static correlations", "matrix", real.tolist(), other.tolist(), names)


def _dynamic_correlations(name: str, pair: Pair) -> Chart:
    names = [column.name for column in correlated(pair.real.encoded, over_time=True)]
    matrices = np.ones((2, len(names), len(names)))
    first, second = np.triu_indices(len(names), 1)
    matrices[:, first, second] = matrices[:, second, first] = CHECKS[name].contrast(pair).means()
    return Chart("Correlations", CHECKS[name].title, "matrix", matrices[0].tolist(), matrices[1].tolist(), names)


def _course(column: Column, pair: Pair) -> Chart:
    """The mean at each step, as far as enough real people stay."""
    longest = int(clipped(pair, lengths_of(pair))[0].max())
    require(longest > 1 and not column.degenerate, "has no course")

    def means(side: Sample) -> np.ndarray:
        steps, values = side.encoded.cohort.steps[side.rows], side.encoded.values[column.place, side.rows]
        counts, sums = (np.bincount(steps, w, longest)[:longest] for w in (None, column.to_axis(values)))
        found = np.where(is_enough(counts), sums / np.maximum(counts, 1), np.nan)
        return found[np.linspace(0, longest - 1, min(longest, POINTS)).round().astype(int)]

    real, other = map(means, pair.sides)
    # The axis depends on the real data alone, so that several synthetic cohorts can share it.
    margin = max(np.ptp(real), column.to_axis(column.knots).std()) / 2 or 1.0
    low, high = real.min() - margin, real.max() + margin
    real, other = (((side - low) / (high - low)).clip(0, 1).tolist() for side in (real, other))
    return Chart(
        "Over time", _titled(column), "course", real, other, [], _ticks(0, longest - 1), _axis_ticks(column, low, high)
    )
