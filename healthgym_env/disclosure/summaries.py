"""Summaries that may be released: each stands on at least `MIN_PEOPLE` people, and numbers are rounded."""

import math

import numpy as np

from healthgym_env.disclosure import MIN_PEOPLE, are_enough, common_values, tenth_highest
from healthgym_env.disclosure.ranges import rounded, safe_range
from healthgym_env.limits import MAX_STAY_ROWS

_HAIR = 1e-9  # of a dose: so little that only "none given" lies below it
_MAX_USUAL_DOSES = 6


def safe_quantile(values: np.ndarray, people: np.ndarray, share: float, span: float) -> float:
    """A rounded quantile in which each person weighs the same, however many rows they have."""
    weights = 1 / np.bincount(people)[people]
    return rounded(float(np.quantile(values, share, weights=weights, method="inverted_cdf")), span)


def safe_horizon(lengths: np.ndarray, people: np.ndarray) -> int:
    """A stay length that fewer than ten people outlast, and that is no rare person's own."""
    tenth = tenth_highest(lengths, people)
    # A length that many end on is a limit of the study. Otherwise leave room for the tail that we may not look at.
    if not are_enough(people) or (lengths == tenth).sum() >= max(MIN_PEOPLE, 5 * (lengths > tenth).sum()):
        return int(tenth)
    return min(math.ceil(safe_range(lengths.astype(float), people)[1]), MAX_STAY_ROWS)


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
        values = values + _HAIR * np.abs(values)  # a change of unit can leave a dose just below its own edge
        for edge in (safe_quantile(values, people, share, high - low) for share in (1 / 3, 2 / 3)):
            below = (values >= max(edges, default=-np.inf)) & (values < edge)
            if are_enough(people[below]) and are_enough(people[values >= edge]):
                edges.append(edge)
        bins, doses = np.searchsorted(edges, values, side="right"), []
        for place, (start, end) in enumerate(zip([low, *edges], [*edges, np.inf], strict=True)):
            dose = safe_quantile(values[bins == place], people[bins == place], 0.5, high - low)
            if dose >= end:
                dose = rounded(min(start, end - (abs(end) or high - low) / 100), 0, math.floor)
            doses.append(dose)
    if has_none:
        edges, doses = [rounded(_HAIR * doses[0], 0, math.ceil, 10), *edges], [0.0, *doses]
    return (tuple(edges), tuple(doses)) if edges else ((), ())
