"""Treatment that works as the task declares, on patients who were learned from confounded records.

Sicker patients get more treatment, so a learned model sees a vasopressor and expects a lower pressure. Here the model
never hears of the agent: it plays out a *natural* patient under a hidden clinician. The agent is shown that patient,
shifted by effect(agent's dose) - effect(hidden dose).
"""

from dataclasses import dataclass

import numpy as np

from healthgym_env.simulation.noise import choose, uniform
from healthgym_env.simulation.order import Order
from healthgym_env.simulation.patients import Patients, Simulator
from healthgym_env.simulation.totals import Totals
from healthgym_env.tasks import Task

_CLINICIAN_STREAM = 32
_NATURAL, _SHOWN = "natural ", "shown "


class DeclaredEffects:
    """A simulator around another. `reader` is given the shown charts alone, and gives `clinician_probs`.

    It is the inner one by default. Where that one's clinician knows whether a stay is ending, pass a copy in which
    none ends, since the end is the natural patient's to decide.
    """

    def __init__(self, inner: Simulator, reader: Simulator | None = None) -> None:
        self.inner, self._reader, self.task = inner, reader or inner, inner.task
        task, effects = self.task, self.task.effects
        self._doses = task.places("action")
        self._dose_flags = [task.index[task.flag_of[variable.name]] for variable in task.actions]
        self._order, self._totals = Order(task), Totals(task)

        rows = np.tile(task.initial_chart, (task.action_count, 1))
        rows[:, self._doses] = task.action_values
        self._by_action = np.column_stack([effect.shift(rows[:, task.index[effect.cause]]) for effect in effects])
        self._by_reading = [
            (index, task.index[effect.cause])
            for index, effect in enumerate(effects)
            if task.variable(effect.cause).role != "action"
        ]
        on_outcome = [task.variable(effect.target).role == "outcome" for effect in effects]
        self._carryover = np.where(on_outcome, 1, [effect.carryover for effect in effects])
        targets = {name: _Target.of(task, name) for name in dict.fromkeys(effect.target for effect in effects)}
        self._outcomes = [target for name, target in targets.items() if task.variable(name).role == "outcome"]
        self._readings = [target for name, target in targets.items() if task.variable(name).role != "outcome"]

    def start(self, keys: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        natural = self.inner.start(keys, charts)
        shifts = np.zeros((len(keys), len(self.task.effects)))
        return _joined(natural, self._reader.start(keys, natural.charts), shifts)

    def advance(self, patients: Patients, actions: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        natural, shown, shifts = _part(patients, _NATURAL), _part(patients, _SHOWN), patients.hidden["shifts"]
        if charts is not None:  # a given row is what happened, whoever chose its treatment
            natural = self.inner.advance(natural, actions, charts)
            return _joined(natural, self._reader.advance(shown, actions, charts), shifts * self._carryover)

        usual = choose(natural.clinician_probs, uniform(patients.keys, patients.steps, 1, _CLINICIAN_STREAM)[:, 0])
        gaps = self._by_action[actions] - self._by_action[usual]
        for index, place in self._by_reading:
            effect = self.task.effects[index]
            gaps[:, index] = effect.shift(shown.charts[:, place]) - effect.shift(natural.charts[:, place])
        shifts = shifts * self._carryover + gaps
        if self._outcomes:
            log_odds = natural.hidden["log_odds"] = natural.hidden["log_odds"].copy()
            for outcome in self._outcomes:
                log_odds[:, outcome.places[0]] = shifts @ outcome.effects
        natural = self.inner.advance(natural, usual)

        charts = natural.charts.copy()
        charts[:, self._doses] = self.task.action_values[actions]
        charts[:, self._dose_flags] = 1
        for reading in self._readings:
            reading.move(charts, shown.charts, shifts)
        self._order.sort(charts)
        self._totals.carry(shown.charts, charts)
        return _joined(natural, self._reader.advance(shown, actions, charts), shifts)


@dataclass(frozen=True, eq=False)
class _Target:
    """A variable that effects shift, followed by those that move with it."""

    effects: np.ndarray  # (task.effects,) 1 for each that acts on it
    places: np.ndarray  # (variables,)
    flags: np.ndarray  # (variables,)
    carries: np.ndarray  # (variables,)
    bounds: np.ndarray  # (2, variables)
    resolution: float

    @staticmethod
    def of(task: Task, name: str) -> "_Target":
        own = [effect for effect in task.effects if effect.target == name]
        names = dict.fromkeys([name, *(other for effect in own for other in effect.moves_with)])
        variables = [task.variable(name) for name in names]
        return _Target(
            effects=np.array([effect.target == name for effect in task.effects], dtype=float),
            places=np.array([task.index[name] for name in names]),
            flags=np.array([task.index[task.flag_of[name]] for name in names]),
            carries=np.array([variable.carries for variable in variables]),
            bounds=np.array([variable.range or (-np.inf, np.inf) for variable in variables]).T,
            resolution=max(effect.resolution or 0 for effect in own),
        )

    def move(self, charts: np.ndarray, previous: np.ndarray, shifts: np.ndarray) -> None:
        """Shift what was measured in `charts`; the rest repeats what was shown before."""
        values = charts.take(self.places, axis=1)
        change = (shifts @ self.effects)[:, None]
        if len(self.places) > 1:  # in proportion, which keeps systolic above mean above diastolic
            change = change * (values / np.maximum(values[:, :1], self.bounds[0, 0]))
        if self.resolution:
            change = np.rint(change / self.resolution) * self.resolution
        moved = np.minimum(np.maximum((values + change).round(9), self.bounds[0]), self.bounds[1])
        unmeasured = np.where(self.carries, previous.take(self.places, axis=1), values)
        charts[:, self.places] = np.where(charts.take(self.flags, axis=1) == 1, moved, unmeasured)


def _joined(natural: Patients, shown: Patients, shifts: np.ndarray) -> Patients:
    hidden = {"shifts": shifts, "charts": natural.charts, "clinician_probs": natural.clinician_probs}
    for prefix, part in ((_NATURAL, natural), (_SHOWN, shown)):
        hidden |= {prefix + name: array for name, array in part.hidden.items()}
    return Patients(natural.keys, natural.steps, shown.charts, natural.last, shown.clinician_probs, hidden)


def _part(patients: Patients, prefix: str) -> Patients:
    hidden = {name.removeprefix(prefix): array for name, array in patients.hidden.items() if name.startswith(prefix)}
    if prefix == _SHOWN:
        charts, probs = patients.charts, patients.clinician_probs
    else:
        charts, probs = patients.hidden["charts"], patients.hidden["clinician_probs"]
    return Patients(patients.keys, patients.steps, charts, patients.last, probs, hidden)
