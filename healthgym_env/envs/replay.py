"""Episodes that walk logged stays, whatever the agent does."""

from typing import Any

import numpy as np

from healthgym_env.arguments import checked_count
from healthgym_env.cohort import Cohort
from healthgym_env.envs.episodes import Episodes, Info
from healthgym_env.envs.masks import action_mask
from healthgym_env.envs.options import LoggedStart, Options, as_cohort, check_names, logged_start
from healthgym_env.errors import HealthGymError
from healthgym_env.history import stack_rows
from healthgym_env.models import ModelLike, load_cohort, load_model
from healthgym_env.offline.arrays import transitions
from healthgym_env.registration import REFERENCE
from healthgym_env.rewards import RewardLike
from healthgym_env.tasks import BUILT_IN, TaskLike, load_task

NO_ACTION = -1
_SAMPLED = 300  # stays, where no data is given


class ReplayEpisodes(Episodes):
    """Everything is worked out beforehand for each row of the log, so a step only looks it up."""

    def __init__(
        self,
        count: int,
        keep_charts: bool,
        *,
        model: ModelLike | None = None,
        data: Any = None,
        task: TaskLike | None = None,
        patients: int | None = None,
        reward: RewardLike = None,
        history: int = 1,
    ) -> None:
        if patients is not None and data is not None:
            raise HealthGymError("patients= says how many stays to sample, and data= brings its own.")
        patients = _SAMPLED if patients is None else checked_count("patients", patients)
        self.cohort = cohort = _open_log(model, data, task, patients)
        super().__init__(count, cohort.task, reward, history)
        self._frames, self._values = self.observer(cohort.charts(), cohort.steps)
        logged = transitions(cohort, reward)

        def on_arrival(entries: np.ndarray, first: float) -> np.ndarray:
            table = np.full(len(cohort.values), first, dtype=entries.dtype)
            table[logged.rows + 1] = entries
            return table

        self._rewards, self._logged = on_arrival(logged.rewards, 0), on_arrival(logged.actions, NO_ACTION)
        self._terminated, self._truncated = on_arrival(logged.terminated, False), on_arrival(logged.truncated, False)
        self._probs, self._situations = _logging_policy(cohort, self._logged)
        self._masks = action_mask(self._probs).view(np.int8)
        self._rows, self._matched = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=bool)

    def plan(self, options: Options) -> LoggedStart:
        check_names(options, ("patient", "step", "static"))
        return logged_start(self.cohort, options, self.count)

    def begin(self, places: np.ndarray, keys: np.ndarray, plan: LoggedStart) -> None:
        self._rows[places], self._matched[places] = plan.pick(places, keys), False

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._rows = rows = (self._rows + 1) % len(self._logged)
        self._matched = actions == self._logged[rows]
        return self._rewards[rows], self._terminated[rows], self._truncated[rows]

    def step_one(self, action: int) -> tuple[float, bool, bool]:
        # Python numbers instead of arrays of one make this several times faster.
        self._rows[0] = row = self._rows.item() + 1
        self._matched[0] = action == self._logged.item(row)
        return self._rewards.item(row), self._terminated.item(row), self._truncated.item(row)

    def observe(self) -> tuple[np.ndarray, Info]:
        return self._show(self._rows, self._matched.copy())

    def observe_one(self) -> tuple[np.ndarray, Info]:
        return self._show(self._rows.item(), self._matched.item())

    def _show(self, rows: np.ndarray | int, matched: np.ndarray | bool) -> tuple[np.ndarray, Info]:
        steps, situations = self.cohort.steps, self._situations[rows]
        return stack_rows(self._frames, steps, self.history, rows), {
            "action_mask": self._masks[situations].copy(),
            "clinician_probs": self._probs[situations].copy(),
            "values": stack_rows(self._values, steps, self.history, rows),
            "logged_action": self._logged[rows],
            "matched": matched,
        }

    def charts(self, place: int) -> tuple[np.ndarray, bool]:
        row = self._rows[place]
        stay = self.cohort.take(self.cohort.stays[[row]])
        return stay.charts()[: self.cohort.steps[row] + 1], bool(self._terminated[row] | self._truncated[row])


def _open_log(model: ModelLike | None, data: Any, task: TaskLike | None, patients: int) -> Cohort:
    if isinstance(data, Cohort) and task is not None and load_task(task).name != data.task.name:
        raise HealthGymError(f"{data.source}: is a cohort of task {data.task.name!r} already, so leave task= out.")
    if isinstance(data, Cohort) or (data is not None and task is not None):
        return as_cohort(data, data.task if task is None else task)
    if task is not None:
        raise HealthGymError("task= says how to read data=, and none was given. A model brings its own task.")
    if model is None:
        raise HealthGymError("This environment needs data= (a cohort, or a table with its task=) or model=.")
    if model == REFERENCE:
        from healthgym_env.simulation.hiv_reference import reference_cohort

        return reference_cohort(patients) if data is None else as_cohort(data, "hiv")
    if data is None:
        return load_cohort(model, patients)
    return as_cohort(data, str(model) if model in BUILT_IN else load_model(model).task)


def _logging_policy(cohort: Cohort, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A table of action probabilities (situations, actions), and each row's place in it (rows,).

    Where the log holds none, they are the shares of the actions that followed the same previous action.
    """
    if cohort.action_probs is not None:
        probs, situations = cohort.action_probs.astype(np.float64), np.arange(len(previous))
    else:
        seen, situations = np.unique(previous, return_inverse=True)
        probs = np.zeros((len(seen), cohort.task.action_count))
        np.add.at(probs, (situations, cohort.actions), 1)
    return probs / probs.sum(axis=1, keepdims=True), situations
