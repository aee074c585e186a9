"""Episodes of patients who respond to the agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from healthgym_env.arguments import check_switches
from healthgym_env.envs.episodes import Episodes, Info
from healthgym_env.envs.masks import action_mask
from healthgym_env.envs.options import LoggedStart, Options, as_cohort, check_names, in_columns_of, logged_start
from healthgym_env.errors import HealthGymError
from healthgym_env.history import first_stacks, push, stack_rows
from healthgym_env.models import ModelLike, load_model
from healthgym_env.registration import REFERENCE
from healthgym_env.rewards import RewardLike
from healthgym_env.simulation.noise import derive
from healthgym_env.simulation.patients import Patients, Simulator
from healthgym_env.simulation.starting import StaticFilter, open_charts, start_episodes, start_from

Plan = LoggedStart | Mapping[str, Any]  # logged rows, or the static values that a patient must have


class SimulatedEpisodes(Episodes):
    _patients: Patients
    _observations: np.ndarray
    _values: np.ndarray

    def __init__(
        self,
        count: int,
        keep_charts: bool,
        *,
        model: ModelLike | None = None,
        reward: RewardLike = None,
        history: int = 1,
        effects: bool = True,
    ) -> None:
        check_switches(effects=effects)
        self.simulator = _open_simulator(model, effects)
        task = self.simulator.task
        super().__init__(count, task, reward, history)
        self._terminates = task.is_terminal(np.arange(task.horizon) + 1)  # for a stay that ends at each step
        # One more row than a stay has, since a vector environment steps its finished episodes too.
        self._charts = np.zeros((count, task.longest_stay + 1, len(task.columns))) if keep_charts else None

    def plan(self, options: Options) -> Plan:
        if "history" in options:
            check_names(options, ("history", "patient", "static"))
        elif "data" in options:
            check_names(options, ("data", "patient", "step", "static"))
        else:
            check_names(options, ("static", "history", "data"))
            return StaticFilter(self.task, options.get("static")).static
        cohort = in_columns_of(self.task, as_cohort(options.get("history", options.get("data")), self.task))
        return logged_start(cohort, options, self.count, at_end="history" in options)

    def begin(self, places: np.ndarray, keys: np.ndarray, plan: Plan) -> None:
        if isinstance(plan, LoggedStart):
            histories = plan.histories(places, keys)
            patients, charts = start_from(self.simulator, keys, histories), open_charts(histories)
            stays, steps = histories.stays, histories.steps
            observations, values = (
                stack_rows(frames, steps, self.history, histories.ends) for frames in self.observer(charts, steps)
            )
        else:
            patients = start_episodes(self.simulator, keys, plan)
            charts, stays, steps = patients.charts, np.arange(len(places)), patients.steps
            observations, values = (first_stacks(frames, self.history) for frames in self.observer(charts, steps))

        if len(places) == self.count:
            self._patients, self._observations, self._values = patients, observations, values
        else:
            self._patients.put(places, patients)
            self._observations[places], self._values[places] = observations, values
        if self._charts is not None:
            self._charts[places[stays], steps] = charts

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        before = self._patients
        after = self.simulator.advance(before, actions)
        terminated = after.last & self._terminates.take(after.steps, mode="clip")
        rewards = self.reward(before.charts, actions, after.charts, terminated.copy())
        observations, values = self.observer(after.charts, after.steps)
        self._patients = after
        self._observations, self._values = push(self._observations, observations), push(self._values, values)
        if self._charts is not None:
            self._charts[np.arange(self.count), after.steps] = after.charts
        return rewards.copy(), terminated, after.last ^ terminated

    def observe(self) -> tuple[np.ndarray, Info]:
        probs = self._patients.clinician_probs
        return self._observations.copy(), {
            "action_mask": action_mask(probs).view(np.int8),
            "clinician_probs": probs.astype(np.float64),
            "values": self._values.copy(),
        }

    def charts(self, place: int) -> tuple[np.ndarray, bool]:
        assert self._charts is not None
        return self._charts[place, : self._patients.steps[place] + 1], bool(self._patients.last[place])

    def renew_noise(self, salts: np.ndarray) -> None:
        """Give the same patients, hidden state included, another future. (count,) uint64"""
        self._patients.keys = derive(self._patients.keys, salts)


def _open_simulator(model: ModelLike | None, effects: bool) -> Simulator:
    if model is None:
        raise HealthGymError('This environment needs model="FILE.hgym", as `healthgym train` writes it.')
    if model == REFERENCE:
        from healthgym_env.simulation.hiv_reference import ReferenceSimulator

        return ReferenceSimulator()
    return load_model(model).simulator(effects=effects)
