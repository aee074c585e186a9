"""A cohort's transitions as plain arrays: what every export and estimator builds on."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.history import check_history, stack_rows
from healthgym_env.observations import Observer
from healthgym_env.rewards import Reward, RewardLike


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry for each row of a cohort but the last of each stay, in the cohort's order. Built on first use."""

    cohort: Cohort
    reward: Reward
    history: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def rows(self) -> np.ndarray:
        """The cohort's row that each transition starts from; it leads to the next."""
        return np.delete(np.arange(len(self.cohort.values)), self.cohort.ends)

    @cached_property
    def stays(self) -> np.ndarray:
        """The stay's place in the cohort."""
        return self.cohort.stays[self.rows]

    @cached_property
    def steps(self) -> np.ndarray:
        return self.cohort.steps[self.rows]

    @cached_property
    def row_observations(self) -> np.ndarray:
        """The observation on every row of the cohort, last rows included. (rows, size) float32"""
        return observations(self.cohort, self.history)

    @cached_property
    def observations(self) -> np.ndarray:
        return self.row_observations[self.rows]

    @cached_property
    def next_observations(self) -> np.ndarray:
        return self.row_observations[self.rows + 1]

    @cached_property
    def actions(self) -> np.ndarray:
        return self.cohort.actions[self.rows]

    @cached_property
    def action_probs(self) -> np.ndarray | None:
        """Of the policy that made the log, where it is one. (transitions, actions)"""
        return None if self.cohort.action_probs is None else self.cohort.action_probs[self.rows]

    @cached_property
    def rewards(self) -> np.ndarray:
        """float64, as the environments pay them."""
        charts = self.cohort.charts()
        return self.reward(charts[self.rows], self.actions.copy(), charts[self.rows + 1], self.terminated.copy())

    @cached_property
    def terminated(self) -> np.ndarray:
        return self._is_last & self.cohort.task.is_terminal(self.cohort.lengths)[self.stays]

    @cached_property
    def truncated(self) -> np.ndarray:
        return self._is_last & ~self.terminated

    @cached_property
    def _is_last(self) -> np.ndarray:
        return self.rows + 1 == self.cohort.ends[self.stays]

    def returns(self, discount: float = 1.0) -> np.ndarray:
        """Each stay's discounted sum of rewards; 0 for a stay of one row. (stays,)"""
        if isinstance(discount, bool) or not isinstance(discount, Real) or not 0 <= float(discount) <= 1:
            raise HealthGymError(f"The discount must lie between 0 and 1, not {discount!r}.")
        return np.bincount(self.stays, self.rewards * discount**self.steps, minlength=len(self.cohort))


def observations(cohort: Cohort, history: int = 1) -> np.ndarray:
    """What an environment would show on every row. (rows, history * names) float32"""
    frames, _ = Observer(cohort.task)(cohort.charts(), cohort.steps)
    return stack_rows(frames, cohort.steps, history)


def transitions(cohort: Cohort, reward: Reward | RewardLike = None, history: int = 1) -> Transitions:
    """A cohort as a decision problem: a stay of T rows gives T - 1 transitions."""
    if not cohort.task.actions:
        raise HealthGymError(f"Task {cohort.task.name!r} has no variable with the role 'action', so no transitions.")
    single = int((cohort.lengths == 1).sum())
    if single == len(cohort):
        raise HealthGymError(f"{cohort.source}: every stay has one row, and a transition needs two.")
    if single:
        notify(f"{cohort.source}: {single:,} of {len(cohort):,} stays have one row, and give no transition.")
    reward = reward if isinstance(reward, Reward) else Reward(cohort.task, reward)
    return Transitions(cohort, reward, check_history(history))


def to_arrays(cohort: Cohort, reward: RewardLike = None, history: int = 1) -> dict[str, np.ndarray]:
    """The transitions under D4RL's names, with each one's `stays` and `steps`, and `action_probs` for a log."""
    found = transitions(cohort, reward, history)
    arrays = {
        "observations": found.observations,
        "actions": found.actions,
        "rewards": found.rewards.astype(np.float32),
        "next_observations": found.next_observations,
        "terminals": found.terminated,
        "timeouts": found.truncated,
        "stays": found.stays,
        "steps": found.steps,
    }
    return arrays if found.action_probs is None else arrays | {"action_probs": found.action_probs}
