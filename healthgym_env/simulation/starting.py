"""Starting any simulator's patients: in a subgroup, with a step ahead of them, or from a logged history."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.simulation.noise import derive
from healthgym_env.simulation.patients import Patients, Simulator
from healthgym_env.tasks import Task

RAREST = 20_000  # draws for each patient found, beyond which we give up
NEAR = 0.02  # an exact number matches patients within this share of its variable's range
_LARGEST_ROUND = 4096


class StaticFilter:
    """For each named static variable: a code, a label, a number, or a (low, high) span that includes both ends."""

    def __init__(self, task: Task, static: Mapping[str, object] | None) -> None:
        if not isinstance(static, Mapping | None):
            raise HealthGymError(f"static maps the names of static variables to values; it cannot be {static!r}.")
        self.static = dict(static or {})
        self.numbers: dict[int, float] = {}  # the numeric columns that were given an exact value
        self._spans: list[tuple[int, float, float]] = []
        for name, wanted in self.static.items():
            variable, place = task.variable(name), task.index[name]
            if variable.role != "static":
                statics = [v.name for v in task.declared if v.role == "static"]
                raise HealthGymError(f"{name!r} is not static. The static variables of {task.name!r} are {statics}.")
            if isinstance(wanted, tuple | list) and len(wanted) == 2 and all(isinstance(end, Real) for end in wanted):
                low, high = wanted
                if not low <= high:
                    raise HealthGymError(f"A span of {name!r} has its lower end first, unlike {wanted!r}.")
            elif isinstance(wanted, str | float | Real):
                low = high = task.code(name, wanted if isinstance(wanted, str) else float(wanted))
                if variable.is_numeric:
                    self.numbers[place] = low
            else:
                raise HealthGymError(f"{name!r} takes a code, a label, a number or (low, high), not {wanted!r}.")
            self._spans.append((place, low, high))
            if name in task.flag_of:  # a blank holds the default, and is no match for it
                self._spans.append((task.index[task.flag_of[name]], 1, 1))
        self._near = {place: NEAR * np.ptp(task.columns[place].bounds) for place in self.numbers}

    def matches(self, charts: np.ndarray, nearly: bool = False) -> np.ndarray:
        """(patients, columns) -> (patients,) bool"""
        matched = np.ones(len(charts), dtype=bool)
        for place, low, high in self._spans:
            slack = self._near.get(place, 0) if nearly else 0
            matched &= (charts[:, place] >= low - slack) & (charts[:, place] <= high + slack)
        return matched


def start_subgroup(
    simulator: Simulator, keys: np.ndarray, static: Mapping[str, object] | None, going_on: bool = False
) -> Patients:
    """Patients at step 0 with the given static values, and the rest of the chart as it is among such patients.

    With `going_on`, none of them has a stay of one row.
    """
    wanted = StaticFilter(simulator.task, static)
    if not wanted.static and not going_on:
        return simulator.start(keys)

    def draw(keys: np.ndarray, places: np.ndarray) -> tuple[Patients, np.ndarray]:
        patients = simulator.start(keys)
        matched = wanted.matches(patients.charts, nearly=True)
        if wanted.numbers:
            charts = patients.charts.copy()
            charts[:, list(wanted.numbers)] = list(wanted.numbers.values())
            near, patients = patients, simulator.start(keys, charts)
            matched &= patients.last == near.last  # a chart holds outcomes only if its stay ends there
        return patients, matched & ~(patients.last & going_on)

    described = f"has the static values {wanted.static}" if static else "stays for more than one row"
    return _redraw(draw, keys, described)


def start_episodes(simulator: Simulator, keys: np.ndarray, static: Mapping[str, object] | None = None) -> Patients:
    """The patients that environments and rollouts begin with: each has at least one step to take."""
    return start_subgroup(simulator, keys, static, going_on=True)


def start_from(simulator: Simulator, keys: np.ndarray, histories: Cohort) -> Patients:
    """For each key, a patient who lived through that stay, and whose treatment on its last row is still to choose."""
    task, lengths = simulator.task, histories.lengths
    if lengths.max() >= task.horizon:
        raise HealthGymError(
            f"{histories.source}: patient {histories.ids[lengths.argmax()]} has no step left after "
            f"{lengths.max()} rows; the horizon is {task.horizon}."
        )
    charts = open_charts(histories)

    def draw(keys: np.ndarray, places: np.ndarray) -> tuple[Patients, np.ndarray]:
        firsts = histories.starts[places]
        patients = simulator.start(keys, charts[firsts])
        for step in range(1, lengths[places].max()):
            behind = np.flatnonzero(lengths[places] > step)
            rows = firsts[behind] + step
            patients.put(behind, simulator.advance(patients.take(behind), histories.actions[rows - 1], charts[rows]))
        return patients, ~patients.last

    return _redraw(draw, keys, "stays on after such a history")


def open_charts(histories: Cohort) -> np.ndarray:
    """The charts of stays that go on, and so have no outcome yet. (rows, columns)"""
    charts, outcomes = histories.charts(), histories.task.places("outcome")
    charts[:, outcomes] = histories.task.initial_chart[outcomes]
    return charts


def _redraw(
    draw: Callable[[np.ndarray, np.ndarray], tuple[Patients, np.ndarray]], keys: np.ndarray, described: str
) -> Patients:
    """For each key, the first patient that `draw(keys, places)` accepts, from the key or those derived from it."""
    patients, accepted = draw(keys.copy(), np.arange(len(keys)))
    pending, attempts, drawn = np.flatnonzero(~accepted), 1, len(keys)
    while len(pending):
        if drawn > RAREST * (len(keys) - len(pending) + 5):
            raise HealthGymError(f"Hardly any patient of this model {described}: fewer than 1 in {RAREST:,}.")
        tries = min(3 * attempts, max(1, _LARGEST_ROUND // len(pending)))
        places = np.repeat(pending, tries)
        candidates, accepted = draw(derive(keys[places], attempts + np.arange(len(places)) % tries), places)
        found, first = np.unique(places[accepted], return_index=True)
        patients.put(found, candidates.take(np.flatnonzero(accepted)[first]))
        pending, attempts, drawn = np.setdiff1d(pending, found), attempts + tries, drawn + len(places)
    return patients
