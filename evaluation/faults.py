"""Faults to plant in a cohort, to see what a report can find on a table of that kind and size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from healthgym_env.cohort import Cohort


def renumbered(cohort: Cohort, first: int = 0) -> Cohort:
    """As a generator would write it: ids that count up, and one stay a person."""
    return replace(cohort, ids=first + np.arange(len(cohort)), persons=None, source="planted")


def with_noise(cohort: Cohort, rng: np.random.Generator, size: float = 0.05) -> Cohort:
    """Normal noise on every cell of every number, of `size` standard deviations; what is fixed for a stay stays so."""
    values = cohort.values.copy()
    for place, variable in enumerate(cohort.task.declared):
        if variable.is_numeric:
            noise = rng.normal(0, size * values[:, place].std(), len(values))
            values[:, place] += noise[cohort.starts][cohort.stays] if variable.role in ("static", "outcome") else noise
    return replace(cohort, values=values)


def with_leak(clean: Cohort, real: Cohort, rng: np.random.Generator, share: float = 0.05) -> Cohort:
    """That share of the real stays, in the place of as many clean ones."""
    count = round(share * len(real))
    leaked = real.take(rng.permutation(len(real))[:count])
    return Cohort.concat([renumbered(leaked), renumbered(clean.take(np.arange(count, len(clean))), count)])


def shuffled_across(cohort: Cohort, names: Sequence[str], rng: np.random.Generator) -> Cohort:
    """Each stay gets the whole series of those variables, with their flags, from a random stay of the same length."""
    task, donors = cohort.task, np.empty(len(cohort), dtype=np.intp)
    donors[np.argsort(cohort.lengths)] = np.lexsort((rng.random(len(cohort)), cohort.lengths))
    places = [task.index[each] for name in names for each in (name, task.flag_of.get(name, name))]
    values = cohort.values.copy()
    values[:, places] = cohort.values[:, places][cohort.rows_of(donors)]
    return replace(cohort, values=values)


def shuffled_in_time(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Each stay's rows in random order."""
    return replace(cohort, values=cohort.values[np.lexsort((rng.random(len(cohort.values)), cohort.stays))])


def without_group(cohort: Cohort, name: str, low: float, high: float | None = None) -> Cohort:
    """Without the stays whose static variable has that code, or lies in that span."""
    values = cohort.column(name)[cohort.starts]
    return cohort.take((values < low) | (values > (low if high is None else high)))
