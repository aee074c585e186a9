"""Running a policy on a batch of patients, step after step."""

from typing import Any

import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.history import first_stacks, push
from healthgym_env.observations import Observer
from healthgym_env.policies.policy import Policy, View, decide
from healthgym_env.tasks import Task


class Actor:
    """Keeps the stacked observations and the policy's memory for one batch, from which patients only ever leave."""

    def __init__(self, policy: Policy, task: Task, history: int) -> None:
        self._policy, self._task, self._history, self._observer = policy, task, history, Observer(task)
        self._places: np.ndarray | None = None
        self._stacks = np.empty(0)
        self._memory: Any = None

    def __call__(
        self, places: np.ndarray, charts: np.ndarray, steps: np.ndarray, clinician_probs: np.ndarray | None
    ) -> np.ndarray:
        """The next probabilities for the patients at `places`, which ascend. (patients, actions)"""
        frames, values = self._observer(charts, steps)
        if self._places is None:
            self._stacks = first_stacks(frames, self._history)
        else:
            if len(places) < len(self._places):
                staying = np.searchsorted(self._places, places)
                self._stacks, self._memory = self._stacks[staying], _take(self._memory, staying)
            self._stacks = push(self._stacks, frames)
        self._places = places

        # Copies, so that a policy that works in place changes neither the patients nor its own history.
        previous = self._task.actions_of(charts)
        view = View(
            self._task, self._stacks.copy(), self._observer.names, values, steps.copy(), previous, clinician_probs
        )
        probs, self._memory = decide(self._policy, view, self._memory)
        _check(self._memory, len(places))
        return probs


def _take(memory: Any, places: np.ndarray) -> Any:
    if isinstance(memory, tuple):
        return tuple(_take(part, places) for part in memory)
    return None if memory is None else memory[places]


def _check(memory: Any, patients: int) -> None:
    if isinstance(memory, tuple):
        for part in memory:
            _check(part, patients)
    elif memory is not None and tuple(getattr(memory, "shape", ()))[:1] != (patients,):
        raise HealthGymError("A policy's memory must be None, an array with one row a patient, or a tuple of these.")
