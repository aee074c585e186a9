"""A batch of episodes: what the single and the vector environment both step."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from healthgym_env.envs.options import Options
from healthgym_env.errors import HealthGymError
from healthgym_env.history import check_history, stacked_names
from healthgym_env.observations import Observer
from healthgym_env.rewards import Reward, RewardLike
from healthgym_env.tasks import Task

Info = dict[str, Any]


class Episodes(ABC):
    """Every array that it hands out is the caller's own. Actions have been checked."""

    def __init__(self, count: int, task: Task, reward: RewardLike, history: int) -> None:
        if not task.actions or task.time is None or task.horizon < 2:
            raise HealthGymError(
                f"Task {task.name!r} cannot be an environment: that takes a time column, a horizon of at least 2 and "
                "a variable with the role 'action'."
            )
        self.count, self.task = count, task
        self.reward, self.history, self.observer = Reward(task, reward), check_history(history), Observer(task)
        self.names = stacked_names(self.observer.names, history)

    @abstractmethod
    def plan(self, options: Options) -> Any:
        """Check and read the options of `reset`, once, into what `begin` takes."""

    @abstractmethod
    def begin(self, places: np.ndarray, keys: np.ndarray, plan: Any) -> None:
        """Start new episodes at the given places, which ascend. The first call starts all of them."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, terminated and truncated, (count,) each. An episode that is over must begin anew after this."""

    @abstractmethod
    def observe(self) -> tuple[np.ndarray, Info]:
        """Observations (count, names), and arrays with one row an episode."""

    @abstractmethod
    def charts(self, place: int) -> tuple[np.ndarray, bool]:
        """One episode's charts so far (steps, columns), and whether the last of them ends the stay."""

    def observe_one(self) -> tuple[np.ndarray, Info]:
        """`observe` for a batch of one, without the batch."""
        observations, info = self.observe()
        return observations[0], {name: array[0] for name, array in info.items()}

    def step_one(self, action: int) -> tuple[float, bool, bool]:
        """`step` for a batch of one, without the batch."""
        rewards, terminated, truncated = self.step(np.array([action]))
        return rewards.item(), terminated.item(), truncated.item()
