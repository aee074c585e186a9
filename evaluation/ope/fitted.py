"""Fitted Q evaluation: one ridge regression a step, from the last step back to the first.

Going backwards cannot diverge and needs no training loop. The estimate is linear in the rewards, so the weight of each
logged transition in it is known exactly, and with it an interval and an effective sample size.
"""

from collections.abc import Sequence

import numpy as np

from evaluation.ope.features import features
from healthgym_env.cohort import Cohort
from healthgym_env.offline import Transitions, transitions
from healthgym_env.rewards import RewardLike

RIDGE = 10.0  # in rows: how many it takes for an action's own slopes to count as much as those of all actions
INTERCEPT_RIDGE = 1.0


def long_stays(cohort: Cohort, reward: RewardLike, history: int = 1) -> Transitions:
    """The transitions, over a cohort without its stays of one row, so that every stay has a first one."""
    log, long = transitions(cohort, reward, history), cohort.lengths > 1
    return log if long.all() else Transitions(cohort.take(long), log.reward, history)


class FittedQ:
    """A policy is its action (transitions,) or its probabilities (transitions, actions) on the logged rows."""

    def __init__(self, log: Transitions, discount: float) -> None:
        self.log, self.discount = log, discount
        self.features = features(log)
        self.by_step = _groups(log.steps)
        self._continues = ~(log.terminated | log.truncated)

    def values(self, policies: Sequence[np.ndarray]) -> np.ndarray:
        """Each policy's estimated mean return. (policies,)"""
        return self.backward(policies)[0].mean(axis=0)

    def backward(
        self, policies: Sequence[np.ndarray], training: np.ndarray | None = None, ridge: float = RIDGE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit on all transitions, or where `training` is true.

        Returns each stay's first value (stays, policies), and each transition's error (transitions, policies):
        its reward and the next value, less its own Q-value.
        """
        errors = np.empty((len(self.log), len(policies)))
        values = np.empty((0, len(policies)))
        for rows in reversed(self.by_step):
            targets = np.repeat(self.log.rewards[rows, None], len(policies), axis=1)
            targets[self._continues[rows]] += self.discount * values
            design, actions = self._design(rows), self.log.actions[rows]
            used = slice(None) if training is None else training[rows]
            regression = _Ridge(design[used], actions[used], self.log.cohort.task.action_count, ridge)
            coefficients = regression.solve(regression.moments(targets[used]))
            values = np.empty_like(targets)
            for place, policy in enumerate(policies):
                q = design @ coefficients[:, :, place].T
                values[:, place] = _expected(q, policy[rows])
                errors[rows, place] = targets[:, place] - _expected(q, actions)
        return values, errors

    def weights(self, probs: np.ndarray) -> np.ndarray:
        """How much each transition's reward counts in a policy's undiscounted estimate. (transitions,)"""
        weights = np.empty(len(self.log))
        arriving = np.full(len(self.by_step[0]), 1 / len(self.by_step[0]))
        for rows in self.by_step:
            design, actions = self._design(rows), self.log.actions[rows]
            wanted = (probs[rows] * arriving[:, None]).T @ design
            coefficients = _Ridge(design, actions, probs.shape[1], RIDGE).solve(wanted[:, :, None])[:, :, 0]
            weights[rows] = _expected(design @ coefficients.T, actions)
            arriving = weights[rows[self._continues[rows]]]
        return weights

    def _design(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(rows)), self.features[rows]])


class _Ridge:
    """A linear model for each action, drawn towards one that all actions share. A never-logged action gets that one."""

    def __init__(self, design: np.ndarray, actions: np.ndarray, action_count: int, ridge: float) -> None:
        self._shape = (action_count, design.shape[1])
        self._seen, self._groups = np.unique(actions), _groups(actions)
        self._blocks = [design[group] for group in self._groups]
        self._penalty = np.diag(np.r_[INTERCEPT_RIDGE, np.full(design.shape[1] - 1, ridge)])
        grams = np.array([block.T @ block for block in self._blocks]).reshape(-1, *self._penalty.shape)
        self._inverses = np.linalg.inv(grams + self._penalty)
        self._pull = self._inverses * self._penalty.diagonal()  # how the shared model enters an action's
        self._shared_gram = self._penalty @ (np.eye(design.shape[1]) - self._pull).sum(axis=0) + self._penalty
        self._shared_gram[0, 0] -= INTERCEPT_RIDGE * (1 - 1e-9)  # the shared intercept is all but free

    def moments(self, targets: np.ndarray) -> np.ndarray:
        """(rows, targets) -> (actions, features, targets)"""
        moments = np.zeros((*self._shape, targets.shape[1]))
        for action, group, block in zip(self._seen, self._groups, self._blocks, strict=True):
            moments[action] = block.T @ targets[group]
        return moments

    def solve(self, moments: np.ndarray) -> np.ndarray:
        """The coefficients for given moments, both (actions, features, targets). The map is symmetric."""
        own = np.linalg.inv(self._penalty) @ moments
        own[self._seen] = self._inverses @ moments[self._seen]
        shared = np.linalg.solve(self._shared_gram, self._penalty @ own.sum(axis=0))
        coefficients = own + shared
        coefficients[self._seen] = own[self._seen] + self._pull @ shared
        return coefficients


def _expected(q: np.ndarray, policy: np.ndarray) -> np.ndarray:
    return q[np.arange(len(q)), policy] if policy.ndim == 1 else (q * policy).sum(axis=1)


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each label that occurs, in order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []
