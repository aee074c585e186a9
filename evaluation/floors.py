"""Every figure beside its floor: the same metric between two disjoint sets of real people."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from tqdm import trange

from evaluation.errors import NotApplicable, Unavailable
from evaluation.metrics import Metric
from evaluation.metrics.registry import Parts
from evaluation.study import ROUNDS, Comparison
from healthgym_env.disclosure import MIN_PEOPLE


@dataclass(frozen=True)
class Estimate:
    """A mean over resamples of people, and its 95% interval."""

    mean: float
    low: float
    high: float

    @staticmethod
    def of(values: Sequence[float], bounds: tuple[float, float]) -> "Estimate":
        # A mean over half-samples is about as uncertain as the half-samples are spread, so there is no 1 / sqrt(n).
        mean, margin = float(np.mean(values)), stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1)
        return Estimate(mean, float(max(mean - margin, bounds[0])), float(min(mean + margin, bounds[1])))


def chance_of_excess(values: Sequence[float]) -> float:
    """The one-sided p of a mean above 0, over half-samples: the test that goes with `Estimate`'s interval."""
    if len(values) < 2:
        return 1.0
    return float(stats.t.sf(np.mean(values) / (np.std(values, ddof=1) + 1e-9), len(values) - 1))


@dataclass
class Figure:
    """`value` is on as many people as the caps allow. `estimate` and `floor` are on half-samples of one size."""

    value: float | None = None
    estimate: Estimate | None = None
    floor: Estimate | None = None
    p: float | None = None  # of so large a loss by chance, for the metrics that join a verdict
    unavailable: str | None = None  # why the value, or else the floor, is missing
    applicable: bool = True
    parts: dict[str, "Figure"] = field(default_factory=dict)


def figures(comparison: Comparison, metrics: Sequence[Metric]) -> dict[str, Figure]:
    found = {metric.name: _without_floor(comparison, metric) for metric in metrics}
    rounds: dict[str, list[list[tuple[float, Parts]]]] = defaultdict(list)
    reasons = {}
    for number in trange(ROUNDS, desc="Resampling people", leave=False, disable=None):
        pairs = comparison.round(number)
        for metric in metrics:
            if found[metric.name].value is None or (metric.costly and number >= ROUNDS // 2):
                continue
            try:
                for pair in pairs:
                    pair.needs_people(MIN_PEOPLE)
                rounds[metric.name].append([metric(pair) for pair in pairs])
            except Unavailable as reason:
                reasons[metric.name] = f"no floor (with half the people: {reason})"
    for metric in metrics:
        figure, results = found[metric.name], rounds[metric.name]
        if len(results) < ROUNDS // 2:
            figure.unavailable = figure.unavailable or reasons[metric.name]
            continue
        _add_floor(figure, metric, [(ours[0], floor[0]) for ours, floor in results])
        for name, part in figure.parts.items():
            _add_floor(part, metric, [(a[name], b[name]) for (_, a), (_, b) in results if name in a and name in b])
    return found


def _without_floor(comparison: Comparison, metric: Metric) -> Figure:
    try:
        value, parts = comparison.value(metric)
    except Unavailable as reason:
        return Figure(unavailable=str(reason), applicable=not isinstance(reason, NotApplicable))
    return Figure(value, parts={name: Figure(float(part)) for name, part in parts.items()})


def _add_floor(figure: Figure, metric: Metric, results: list[tuple[float, float]]) -> None:
    if len(results) < ROUNDS // 2:
        figure.unavailable = "no floor, since half the people have too few readings"
        return
    ours, floors = zip(*results, strict=True)
    figure.estimate, figure.floor = Estimate.of(ours, metric.bounds), Estimate.of(floors, metric.bounds)
    if metric.limit is not None:
        figure.p = chance_of_excess(ours)
