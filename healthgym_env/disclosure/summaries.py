"""Summaries that may be released: each stands on at least `MIN_PEOPLE` people, and numbers are rounded."""

import math
from collections.abc import Callable

import numpy as np

from healthgym_env.limits import MAX_STAY_ROWS, MIN_PEOPLE

ANY_DOSE = 1e-9  # the lower edge of the first bin above "none given"
_MAX_USUAL_DOSES = 6


def people_by_level(levels: np.ndarray, people: np.ndarray, count: int) -> np.ndarray:
    """How many people have each of `count` levels. (rows,), (rows,) -> (count,)"""
    pairs = np.sort(people.astype(np.int64) * count + levels)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % count, minlength=count)


def common_values(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    distinct, levels = np.unique(values, return_inverse=True)
    return distinct[people_by_level(levels, people, len(distinct)) >= MIN_PEOPLE]


def are_enough(people: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.bincount(people)) >= MIN_PEOPLE)


def safe_range(values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """From the tenth lowest person's lowest value to the tenth highest person's highest, rounded outwards."""
    low, high = sorted((-_tenth_highest(-values, people), _tenth_highest(values, people)))
    return rounded(low, high - low, math.floor, 5), rounded(high, high - low, math.ceil, 5)


def safe_quantile(values: np.ndarray, people: np.ndarray, share: float, span: float) -> float:
    """A rounded quantile in which each person weighs the same, however many rows they have."""
    weights = 1 / np.bincount(people)[people]
    return rounded(float(np.quantile(values, share, weights=weights, method="inverted_cdf")), span)


def safe_horizon(lengths: np.ndarray, people: np.ndarray) -> int:
    """A stay length that fewer than ten people outlast, and that is no rare person's own."""
    tenth = _tenth_highest(lengths, people)
    # A length that many end on is a limit of the study. Otherwise leave room for the tail that we may not look at.
    if not are_enough(people) or (lengths == tenth).sum() >= max(MIN_PEOPLE, 5 * (lengths > tenth).sum()):
        return int(tenth)
    return min(math.ceil(rounded(1.25 * tenth, 0, math.ceil, 5)), MAX_STAY_ROWS)


def safe_bins(values: np.ndarray, people: np.ndarray, has_none: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Edges and doses: a bin for no dose if `has_none`, then each usual dose, or else low, middle and high.

    Both are empty where too few people were treated, or all alike.
    """
    if has_none:
        values, people = values[values > 0], people[values > 0]
    if not are_enough(people):
        return (), ()
    doses = common_values(values, people).tolist()
    edges = doses[1:]
    if len(doses) > _MAX_USUAL_DOSES or np.isin(values, doses).mean() < 0.9:
        low, high = safe_range(values, people)
        edges = []
        for edge in (safe_quantile(values, people, share, high - low) for share in (1 / 3, 2 / 3)):
            below = (values >= max(edges, default=-np.inf)) & (values < edge)
            if are_enough(people[below]) and are_enough(people[values >= edge]):
                edges.append(edge)
        bins, doses = np.searchsorted(edges, values, side="right"), []
        for place, (start, end) in enumerate(zip([low, *edges], [*edges, np.inf], strict=True)):
            dose = safe_quantile(values[bins == place], people[bins == place], 0.5, high - low)
            doses.append(dose if dose < end else rounded(min(start, end - abs(end) / 100 - ANY_DOSE), 0, math.floor))
    if has_none:
        edges, doses = [min(ANY_DOSE, doses[0]), *edges], [0.0, *doses]
    return (tuple(edges), tuple(doses)) if edges else ((), ())


def rounded(value: float, span: float, direction: Callable[[float], int] = round, coarseness: int = 1) -> float:
    """To two digits of the value or of the `span` that it lies in, whichever is finer, times `coarseness`."""
    if not value:
        return 0.0
    grid = coarseness * 10.0 ** (math.floor(math.log10(min(abs(value), span or math.inf)) + 1e-9) - 1)
    return float(f"{direction(round(value / grid, 6)) * grid:.12g}")


def _tenth_highest(values: np.ndarray, people: np.ndarray) -> float:
    """Of each person's highest value; the middle one where there are fewer than twenty people."""
    highest = np.full(people.max() + 1, -np.inf)
    np.maximum.at(highest, people, values.astype(float))
    highest = np.sort(highest[highest > -np.inf])
    return float(highest[-min(MIN_PEOPLE, (len(highest) + 1) // 2)])
