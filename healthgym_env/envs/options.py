"""`reset(options=...)`: which patients the episodes start with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.simulation.starting import StaticFilter
from healthgym_env.tasks import Task, TaskLike

Options = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class LoggedStart:
    """The rows of a cohort that episodes may start on."""

    cohort: Cohort
    rows: np.ndarray
    in_order: bool  # one row for each place in the batch, instead of a pool to draw from

    def pick(self, places: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.rows[places if self.in_order else keys % np.uint64(len(self.rows))]

    def histories(self, places: np.ndarray, keys: np.ndarray) -> Cohort:
        """The picked stays, each up to its starting row."""
        rows = self.pick(places, keys)
        stays, lengths = self.cohort.take(self.cohort.stays[rows]), self.cohort.steps[rows] + 1
        values = stays.values[stays.steps < lengths[stays.stays]]
        return replace(stays, values=values, lengths=lengths, action_probs=None)


def checked_options(options: Any, name: str = "options") -> Options:
    if not isinstance(options, Mapping | None):
        raise HealthGymError(f"{name} is a dict that chooses patients, not {options!r}.")
    return {} if options is None else options


def check_names(options: Options, allowed: tuple[str, ...]) -> None:
    if not set(options) <= set(allowed):
        raise HealthGymError(f"Here, the options of reset are a dict with any of {list(allowed)}, not {list(options)}.")


def logged_start(cohort: Cohort, options: Options, count: int, at_end: bool = False) -> LoggedStart:
    """For a batch of `count`: the stays that "patient" and "static" select, at "step" or at their last row."""
    stays = _places_of(cohort, options["patient"]) if "patient" in options else np.arange(len(cohort))
    if options.get("static") is not None:
        stays = stays[StaticFilter(cohort.task, options["static"]).matches(cohort.values[cohort.starts[stays]])]
        if not len(stays):
            raise HealthGymError(f"{cohort.source}: no patient has the static values {options['static']}.")
    if at_end:
        return LoggedStart(cohort, cohort.ends[stays], in_order=len(stays) == count)

    step = options.get("step", 0)
    if isinstance(step, bool) or not isinstance(step, Integral) or int(step) < 0:
        raise HealthGymError(f"'step' is a whole number from 0, not {step!r}.")
    short = cohort.lengths[stays] <= int(step) + 1
    if short.all() or (short.any() and "patient" in options):
        who = f"patient {cohort.ids[stays[short][0]]} has no" if "patient" in options else "no patient has a"
        raise HealthGymError(f"{cohort.source}: {who} row after step {step}.")
    in_order = "patient" in options and len(stays) == count
    return LoggedStart(cohort, cohort.starts[stays[~short]] + int(step), in_order)


def as_cohort(data: Any, task: TaskLike) -> Cohort:
    """A cohort as it is, or a path or DataFrame read by the task."""
    if isinstance(data, Cohort):
        return data
    from healthgym_env.tables import read_cohort  # brings in pandas

    return read_cohort(data, task=task)


def in_columns_of(task: Task, cohort: Cohort) -> Cohort:
    """The cohort in a simulator's columns. It may lack the outcomes, which lie ahead."""
    values = np.tile(task.initial_chart, (len(cohort.values), 1))
    for place, variable in enumerate(task.columns):
        if variable.role == "outcome":
            continue
        if variable.name not in cohort.task.index or not np.array_equal(
            variable.levels, cohort.task.variable(variable.name).levels
        ):
            raise HealthGymError(f"{cohort.source}: has no column {variable.name!r} as task {task.name!r} declares it.")
        values[:, place] = cohort.column(variable.name)
    return replace(cohort, task=task, values=values)


def _places_of(cohort: Cohort, patients: Any) -> np.ndarray:
    """An id is found as it is or as text, since a file's reader decides which of the two a cohort holds."""
    places = {form: place for place, name in enumerate(cohort.ids.tolist()) for form in (name, str(name))}
    wanted = np.ravel(patients).tolist()
    if any(isinstance(name, bool) for name in wanted):
        raise HealthGymError("'patient' is an id or a list of ids, not a mask.")
    found = [places.get(name, places.get(str(name))) for name in wanted]
    if not found or None in found:
        raise HealthGymError(f"{cohort.source}: has no patient {wanted[found.index(None)] if found else patients}.")
    return np.array(found)
