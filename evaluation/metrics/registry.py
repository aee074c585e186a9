"""Metrics by name. Adding one takes a function of a `Pair` and one of the decorators here.

The function's name is the metric's, and its docstring is what the report says about it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

import numpy as np

from evaluation.encoding import Encoded, Features, shared
from evaluation.errors import require
from evaluation.permutation import Contrast
from evaluation.samples import Pair
from healthgym_env.errors import HealthGymError

Area = Literal["fidelity", "utility", "privacy"]
Parts = dict[str, float]
Severity = Callable[[float, float], float]  # of the real and the synthetic mean; above 1, the gap is large


@dataclass(frozen=True)
class Metric:
    """A figure that the report shows beside its floor."""

    name: str
    title: str
    about: str
    compute: Callable[[Pair], float | Parts]  # one number, or one for each variable
    area: Area = "fidelity"
    better: Literal["lower", "higher"] | None = "lower"
    combine: Callable[[list[float]], Any] = np.mean  # the parts into one number
    bounds: tuple[float, float] = (0.0, np.inf)
    everyone: bool = False  # cheap enough, or important enough, to be computed on the whole cohorts
    costly: bool = False  # resampled half as often
    limit: float | None = None  # makes it a loss, 0 by chance, that fails its verdict above this

    def __call__(self, pair: Pair) -> tuple[float, Parts]:
        result = self.compute(pair)
        if not isinstance(result, dict):
            return float(result), {}
        require(result, "no variable of the kind that it needs has enough readings")
        return float(self.combine(list(result.values()))), result


@dataclass(frozen=True)
class Check:
    """Features of each stay that join the permutation test behind the verdicts."""

    name: str
    title: str
    fault: str  # what a failure means, for a reader who knows no statistics
    about: str
    contrast: Callable[[Pair], Contrast]
    area: Area
    severity: Severity
    wording: Callable[[float, float], str]


METRICS: dict[str, Metric] = {}
CHECKS: dict[str, Check] = {}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise HealthGymError(f"There is no metric named {name!r}. There are: {', '.join(METRICS)}.")
    return METRICS[name]


def about(function: Callable[..., object]) -> str:
    return " ".join((inspect.getdoc(function) or "").split())


def metric(title: str, **options: Any) -> Callable[[Callable[[Pair], Any]], Metric]:
    """Register `f(pair)`; the options are the fields of `Metric`."""

    def register(function: Callable[[Pair], Any]) -> Metric:
        METRICS[function.__name__] = Metric(function.__name__, title, about(function), function, **options)
        return METRICS[function.__name__]

    return register


def as_numbers(real: float, synthetic: float) -> str:
    return f"{real:z.2f} in the real data, {synthetic:z.2f} in the synthetic"


def as_shares(real: float, synthetic: float) -> str:
    return f"{real:.1%} in the real data, {synthetic:.1%} in the synthetic"


def check(
    title: str,
    fault: str,
    severity: Severity,
    wording: Callable[[float, float], str] = as_numbers,
    area: Area = "fidelity",
    figure: bool = True,
) -> Callable[[Callable[[Pair], Contrast]], Check]:
    """Register `f(pair) -> Contrast` for the verdict and, with `figure`, its mean gap as a metric."""

    def register(function: Callable[[Pair], Contrast]) -> Check:
        name, text = function.__name__, about(function)

        @shared
        def contrast(pair: Pair) -> Contrast:
            found = function(pair)
            require(
                found.labels and np.isfinite(np.add(*found.means())).any(), "too few stays have anything to compare"
            )
            return found

        if figure:
            METRICS[name] = Metric(name, f"{title}: mean gap", text, lambda pair: mean_gap(contrast(pair)), area)
        CHECKS[name] = Check(name, title, fault, text, contrast, area, severity, wording)
        return CHECKS[name]

    return register


def mean_gap(contrast: Contrast) -> float:
    return float(np.nanmean(np.abs(np.subtract(*contrast.means()))))


def of_stays(function: Callable[[Encoded], Features]) -> Callable[[Pair], Contrast]:
    """Contrast features that depend on nothing but their own stay. They are computed once for each cohort."""
    features = shared(function)

    @wraps(function)
    def contrast(pair: Pair) -> Contrast:
        labels = features(pair.real.encoded).labels
        require(labels, "no variable of the kind that it needs has enough readings")
        real, other = (features(side.encoded).values[side.stays] for side in pair.sides)
        return Contrast(labels, real, other)

    return contrast


def differs_by(gap: float) -> Severity:
    return lambda real, synthetic: abs(synthetic - real) / gap


def rises_by(gap: float) -> Severity:
    return lambda real, synthetic: (synthetic - real) / gap


def loses(share: float, of_at_least: float = 1e-9) -> Severity:
    return lambda real, synthetic: (1 - synthetic / real) / share if abs(real) >= of_at_least else 0.0


def either(first: Severity, second: Severity) -> Severity:
    return lambda real, synthetic: max(first(real, synthetic), second(real, synthetic))
