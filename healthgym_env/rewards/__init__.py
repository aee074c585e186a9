"""Rewards: the named ones that a task can choose, and the way that any reward is called."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.rewards.hiv import hiv
from healthgym_env.rewards.icu import ICU_REWARDS
from healthgym_env.tasks import Task

Columns = Mapping[str, np.ndarray]
RewardFunction = Callable[[Columns, np.ndarray, Columns, np.ndarray], np.ndarray]
RewardLike = RewardFunction | str | None

NAMED: dict[str, Callable[..., np.ndarray]] = {"hiv": hiv, **ICU_REWARDS}


class Reward:
    """Calls `f(row, action, next_row, done)` on batches of charts.

    In both rows a treatment is the one that `action` gave, and "previous <name>" is the one before that row.
    `action` holds flat ids. `done` is true where the stay terminated; only there does `next_row` hold outcomes.
    """

    def __init__(self, task: Task, reward: RewardLike = None) -> None:
        self._function = reward if callable(reward) else _named(task, reward)
        self.name = _name_of(self._function)
        self._places = {variable.name: (variable.is_lagged, task.index[variable.name]) for variable in task.columns}
        self._places |= {f"previous {task.columns[place].name}": (False, place) for place in task.lagged}

    def __call__(
        self, charts: np.ndarray, actions: np.ndarray, next_charts: np.ndarray, done: np.ndarray
    ) -> np.ndarray:
        """(patients, columns), (patients,), (patients, columns), (patients,) -> (patients,)"""
        row, next_row = _Row(self._places, charts, next_charts), _Row(self._places, next_charts, next_charts)
        rewards = np.asarray(self._function(row, actions, next_row, done), dtype=float)
        if rewards.ndim == 0:
            rewards = np.full(len(actions), rewards)
        if rewards.shape != actions.shape or not np.isfinite(rewards).all():
            raise HealthGymError(f"The reward must give one finite number for each of the {len(actions)} patients.")
        return rewards


class _Row(Columns):
    def __init__(self, places: dict[str, tuple[bool, int]], charts: np.ndarray, treated: np.ndarray) -> None:
        self._places, self._charts, self._treated = places, charts, treated

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._places:
            raise HealthGymError(f"The reward asks for {name!r}, but the task has only: {', '.join(self)}.")
        is_lagged, place = self._places[name]
        # A copy, so that a reward that works in place cannot change the patient.
        return (self._treated if is_lagged else self._charts)[:, place].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _name_of(function: Callable[..., np.ndarray]) -> str:
    """A function's name, with any arguments that are bound to it."""
    if not isinstance(function, partial):
        return getattr(function, "__qualname__", type(function).__qualname__)
    bound = [*map(repr, function.args), *(f"{key}={value!r}" for key, value in sorted(function.keywords.items()))]
    return _name_of(function.func) + (f"({', '.join(bound)})" if bound else "")


def _named(task: Task, name: str | None) -> RewardFunction:
    if name is None:
        if task.reward is None:
            raise HealthGymError(f"Task {task.name!r} names no reward: pass reward=f(row, action, next_row, done).")
        name = task.reward.name
    if not isinstance(name, str) or name not in NAMED:
        raise HealthGymError(f"There is no reward named {name!r}. There are: {', '.join(NAMED)}.")
    function = NAMED[name]
    parameters = task.reward.parameters if task.reward and task.reward.name == name else {}
    if unknown := set(parameters) - set(function.__kwdefaults__ or ()):
        raise HealthGymError(f"Reward {name!r} has no parameter {sorted(unknown)}.")
    return partial(function, **parameters)
