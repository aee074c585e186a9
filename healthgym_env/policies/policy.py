"""The one policy interface: batched, with action probabilities, and a memory for those that are recurrent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from healthgym_env.envs.masks import action_mask
from healthgym_env.errors import HealthGymError
from healthgym_env.tasks import Task


@dataclass(frozen=True, eq=False)
class View:
    """What an environment shows of a batch of patients. `view["MAP"]` is an observed value in its clinical unit."""

    task: Task
    observations: np.ndarray  # (patients, history * names) float32
    names: tuple[str, ...]
    values: np.ndarray  # (patients, names): the newest observation in clinical units
    steps: np.ndarray  # (patients,)
    previous_actions: np.ndarray  # (patients,); at step 0, the task's default treatment
    _clinician_probs: np.ndarray | None

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise HealthGymError(f"The policy asks for {name!r}, but an observation has only: {', '.join(self.names)}.")
        return self.values[:, self.names.index(name)].copy()

    @property
    def clinician_probs(self) -> np.ndarray:
        """(patients, actions)"""
        if self._clinician_probs is None:
            raise HealthGymError("This policy asks what the clinician would do. Pass env= to say which clinician.")
        return self._clinician_probs.copy()

    @property
    def action_mask(self) -> np.ndarray:
        """(patients, actions) bool"""
        return action_mask(self.clinician_probs)


class Policy(ABC):
    """Subclass this for a recurrent policy; `Rule` and `as_policy` make the others."""

    @abstractmethod
    def act(self, view: View, memory: Any) -> tuple[np.ndarray, Any]:
        """Action ids (patients,) or probabilities (patients, actions), and the memory for the next step.

        The memory is None at step 0. It is an array with one row a patient, a tuple of memories, or None. Patients who
        leave are dropped from it between steps. Leave the drawing of actions to the caller, who does it by the seed.
        """


@dataclass(frozen=True)
class Rule(Policy):
    """A policy without memory, from a function of a `View` to action ids or probabilities."""

    function: Callable[[View], np.ndarray]

    def act(self, view: View, memory: None) -> tuple[np.ndarray, None]:
        return self.function(view), None


@dataclass(frozen=True)
class Mixture(Policy):
    """At each step, follows `other` with probability `share`, and `usual` otherwise."""

    usual: Policy
    other: Policy
    share: float

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise HealthGymError(f"A mixture's share must lie between 0 and 1, not {self.share}.")

    def act(self, view: View, memory: tuple[Any, Any] | None) -> tuple[np.ndarray, tuple[Any, Any]]:
        first, second = memory or (None, None)
        usual, first = decide(self.usual, view, first)
        other, second = decide(self.other, view, second)
        return (1 - self.share) * usual + self.share * other, (first, second)


def decide(policy: Policy, view: View, memory: Any) -> tuple[np.ndarray, Any]:
    """A policy's answer, checked, as probabilities (patients, actions); and its memory."""
    answer, memory = policy.act(view, memory)
    answer, count = np.asarray(answer), view.task.action_count
    if answer.dtype.kind not in "biuf" or answer.shape not in ((len(view),), (len(view), count)):
        raise HealthGymError(
            f"For {len(view)} patients a policy must give action ids of shape ({len(view)},) or probabilities of shape "
            f"({len(view)}, {count}); this one gave {answer.dtype} of shape {answer.shape}."
        )
    if answer.ndim == 1:
        probs = answer[:, None] == np.arange(count)
        if len(wrong := answer[~probs.any(axis=1)]):
            raise HealthGymError(f"The policy chose action {wrong[0]}; task {view.task.name!r} has 0 to {count - 1}.")
        return probs.astype(float), memory
    totals = answer.sum(axis=1, keepdims=True, dtype=float)
    if not (answer.min() >= 0 and np.abs(totals - 1).max() < 1e-3):
        raise HealthGymError("A policy's probabilities must be 0 or more and sum to 1 for each patient.")
    return answer / totals, memory
