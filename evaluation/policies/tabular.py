"""Tabular batch-constrained Q-learning (Fujimoto et al. 2019), on the states that Kuo et al. use."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from evaluation.policies.experience import Experience
from evaluation.policies.states import States, fit_states
from healthgym_env.errors import HealthGymError


@dataclass(frozen=True)
class TabularConfig:
    """The paper's step is 0.01, which leaves rare actions near their first value. With 1, all values settle."""

    states: int = 100
    components: int = 5
    min_count: int = 10  # an action is allowed in a state if it was logged there this often...
    threshold: float = 0.0  # ...and at least this share as often as the state's commonest action, which always is
    discount: float = 0.9
    step: float = 1.0
    passes: int = 100

    def __post_init__(self) -> None:
        if min(self.states, self.components, self.min_count, self.passes) < 1:
            raise HealthGymError(f"{self}: states, components, min_count and passes must be at least 1.")
        if not (0 <= self.threshold <= 1 and 0 <= self.discount <= 1 and 0 < self.step <= 1):
            raise HealthGymError(f"{self}: threshold and discount must lie in [0, 1], and step in (0, 1].")


@dataclass(frozen=True, eq=False)
class TabularAgent:
    states: States
    q: np.ndarray  # (states, actions); -inf where an action is not allowed

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """The best allowed action. (rows, features) -> (rows,)"""
        return self.q.argmax(axis=1)[self.states(observations)]


def fit_tabular(experience: Experience, config: TabularConfig, seed: int) -> TabularAgent:
    frames, rows = experience.log.row_observations, experience.rows
    states = fit_states(frames, rows, experience.actions, config.states, config.components, seed)
    needed = np.zeros(len(frames), dtype=bool)
    needed[rows] = needed[rows + 1] = True
    state_of = np.zeros(len(frames), dtype=np.int64)
    state_of[needed] = states(frames.compress(needed, axis=0))
    shape = (len(states), experience.log.cohort.task.action_count)
    return TabularAgent(states, _learn(experience, state_of[rows], state_of[rows + 1], shape, config))


def _learn(
    experience: Experience, states: np.ndarray, next_states: np.ndarray, shape: tuple[int, int], config: TabularConfig
) -> np.ndarray:
    """Q-values, (states, actions). A pass moves each pair as far as its n rows would in n updates, on average."""
    pairs, size = states * shape[1] + experience.actions, shape[0] * shape[1]
    counts = np.bincount(pairs, minlength=size).reshape(shape)
    allowed = np.flatnonzero(_allowed(counts, config))
    logged = counts.ravel()[allowed]
    share = 1 / np.maximum(logged, 1)
    rewards = np.bincount(pairs, experience.rewards - experience.baseline, size)[allowed] * share
    moves = csr_array(((~experience.terminated).astype(float), (pairs, next_states)), shape=(size, shape[0]))[allowed]
    rates, firsts = 1 - (1 - config.step) ** logged, np.searchsorted(allowed, np.arange(0, size, shape[1]))

    values = np.zeros(len(allowed))
    for _ in range(config.passes):
        values += rates * (rewards + config.discount * share * (moves @ np.maximum.reduceat(values, firsts)) - values)
    q = np.full(shape, -np.inf)
    q.flat[allowed] = values
    return q


def _allowed(counts: np.ndarray, config: TabularConfig) -> np.ndarray:
    """At least one action in every state: in a state without rows, the commonest of all. (states, actions) bool"""
    allowed = (counts >= config.min_count) & (counts >= config.threshold * counts.max(axis=1, keepdims=True))
    commonest = np.where(counts.any(axis=1), counts.argmax(axis=1), counts.sum(axis=0).argmax())
    allowed[np.arange(len(counts)), commonest] = True
    return allowed
