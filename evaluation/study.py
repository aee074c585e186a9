"""A real cohort, encoded once, and the samples through which a synthetic one is compared with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
from threadpoolctl import threadpool_limits

from evaluation.encoding import Encoded, compared_variables
from evaluation.errors import Unavailable
from evaluation.metrics import Metric, find_metric
from evaluation.samples import Pair, Sample
from healthgym_env.arguments import checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError

MAX_PEOPLE, MAX_CELLS, PEOPLE_REGARDLESS = 10_000, 25_000_000, 200
MAX_HALF = 2_000  # stays
MIN_TEST_PEOPLE = 100
ROUNDS = 10

Cohorts = Cohort | list[Cohort] | tuple[Cohort, ...]


def one_thread() -> threadpool_limits:
    """scikit-learn's threads gain little on tables this small, and stall badly when the machine is busy."""
    return threadpool_limits(1, user_api="openmp")


class Study:
    def __init__(
        self, real: Cohort, synthetic: Cohorts, holdout: Cohort | None = None, target: str | None = None, seed: int = 0
    ) -> None:
        self.synthetic = list(synthetic) if isinstance(synthetic, list | tuple) else [synthetic]
        self.target, self.seed = target, checked_seed(seed)
        if not self.synthetic:
            raise HealthGymError("Pass at least one synthetic cohort.")
        cohorts = [real, *self.synthetic, *([] if holdout is None else [holdout])]
        for cohort in cohorts:
            _check_comparable(cohort, real)
        self.real = Encoded(real, compared_variables(cohorts))
        if target is not None and target not in self.real.places:
            raise HealthGymError(
                f"There is no variable {target!r} to predict. There are: {', '.join(self.real.places)}."
            )
        self.holdout = None if holdout is None else self.real.like(holdout)

    def capped(self, encoded: Encoded) -> Sample:
        """Random people, few enough for the metrics that are too slow to run on everyone."""
        everyone = Sample(encoded)
        cells = encoded.values.shape[1] * len(encoded.owners) / everyone.size
        count = int(np.clip(MAX_CELLS / cells, PEOPLE_REGARDLESS, MAX_PEOPLE))
        if everyone.size <= count:
            return everyone
        chosen = everyone.with_people(count, np.random.default_rng([self.seed, count]))
        return Sample(encoded.like(encoded.cohort.take(chosen.stays)))

    @cached_property
    def capped_real(self) -> tuple[Sample, Sample | None]:
        """The real people, and the holdout if it is large enough to test models on."""
        holdout = self.holdout and self.capped(self.holdout)
        return self.capped(self.real), holdout if holdout and holdout.size >= MIN_TEST_PEOPLE else None

    @cached_property
    def all_real(self) -> tuple[Sample, Sample | None]:
        return Sample(self.real), None if self.holdout is None else Sample(self.holdout)

    def comparisons(self) -> Iterator["Comparison"]:
        """One at a time, so that many synthetic cohorts need no more working memory than one."""
        return (Comparison(self, cohort) for cohort in self.synthetic)


def _check_comparable(cohort: Cohort, real: Cohort) -> None:
    if not isinstance(cohort, Cohort):
        raise HealthGymError(
            f"Expected a cohort, not {type(cohort).__name__}: read a table with read_cohort(data, task)."
        )
    ours, theirs = ([(v.name, v.type, v.level_names) for v in each.task.columns] for each in (real, cohort))
    if differing := next(((a or b)[0] for a, b in zip_longest(ours, theirs) if a != b), None):
        raise HealthGymError(
            f"{cohort.source}: variable {differing!r} is missing or differs from the real cohort's. "
            "Both need the same columns, read with the same task: read_cohort(data, task=real.task)."
        )


class Comparison:
    """The real cohort and one synthetic one."""

    def __init__(self, study: Study, synthetic: Cohort) -> None:
        self.study = study
        real, holdout = study.all_real
        self.everyone = Pair(real, Sample(study.real.like(synthetic)), holdout, study.target, (study.seed,))

    @cached_property
    def capped(self) -> Pair:
        real, holdout = self.study.capped_real
        return Pair(
            real, self.study.capped(self.everyone.other.encoded), holdout, self.study.target, self.everyone.seed
        )

    @cached_property
    def matched(self) -> Pair:
        """Equally many people a side, which keeps the permutation test valid where people differ in their stays."""
        count, rng = min(side.size for side in self.capped.sides), self.everyone.rng("matched")
        real, other = (side.with_people(count, rng) for side in self.capped.sides)
        return replace(self.capped, real=real, other=other, cache={})

    @property
    def half(self) -> int:
        """The stays on each side of a round."""
        return min(len(self.capped.real) // 2, len(self.capped.other) // 2, MAX_HALF)

    def round(self, number: int) -> tuple[Pair, Pair]:
        """Half the real people against as many synthetic stays, and against the other real people."""
        (real, holdout), rng = self.study.capped_real, self.everyone.rng(f"round {number}")
        first, rest = real.split(self.half, rng)
        test = holdout.split(min(len(holdout) // 2, MAX_HALF), rng)[0] if holdout else None
        second, synthetic = (side.split(len(first), rng)[0] for side in (rest, self.capped.other))
        seed = (self.study.seed, 1 + number)
        return Pair(first, synthetic, test, self.study.target, seed), Pair(first, second, test, self.study.target, seed)

    def value(self, metric: Metric) -> tuple[float, dict[str, float]]:
        return metric(self.everyone if metric.everyone else self.matched)


def measure_all(
    names: Iterable[str],
    real: Cohort,
    synthetic: Cohorts,
    holdout: Cohort | None = None,
    target: str | None = None,
    seed: int = 0,
) -> dict[str, float | None]:
    """Several metrics, without floors, each averaged over the synthetic cohorts; None where one is unavailable."""
    found = _measured(names, Study(real, synthetic, holdout, target, seed))
    return {name: None if isinstance(value, Unavailable) else value for name, value in found.items()}


def measure(
    name: str, real: Cohort, synthetic: Cohorts, holdout: Cohort | None = None, target: str | None = None, seed: int = 0
) -> float:
    """One metric, without its floor, averaged over the synthetic cohorts. Raises Unavailable with the reason."""
    value = _measured([name], Study(real, synthetic, holdout, target, seed))[name]
    if isinstance(value, Unavailable):
        raise type(value)(f"Metric {name!r} is unavailable: {value}.")
    return value


def _measured(names: Iterable[str], study: Study) -> dict[str, float | Unavailable]:
    metrics = [find_metric(name) for name in names]
    values: dict[str, list[float]] = {metric.name: [] for metric in metrics}
    failures: dict[str, Unavailable] = {}
    with one_thread():
        for comparison in study.comparisons():
            for metric in metrics:
                try:
                    values[metric.name].append(comparison.value(metric)[0])
                except Unavailable as reason:
                    failures[metric.name] = reason
    return {name: failures[name] if name in failures else float(np.mean(found)) for name, found in values.items()}
