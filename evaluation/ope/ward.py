"""A made-up ward of four states, in which every policy's value is known exactly. It is for testing estimators.

A policy here is its chance of treating in each of the three states that precede going home.
"""

from collections.abc import Sequence

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.filling import fill_gaps
from healthgym_env.policies import Policy, Rule
from healthgym_env.rewards import Columns
from healthgym_env.simulation.noise import choose
from healthgym_env.tasks import Task, Variable

STATES = ("stable", "ill", "critical", "home")
HOME = STATES.index("home")
TASK = Task(
    name="ward",
    id="id",
    time="day",
    horizon=6,
    early_end="outcome",
    observe_blanks=(),
    variables=(
        Variable("state", type="categorical", labels=STATES),
        Variable("care", type="categorical", role="action", labels=("wait", "treat")),
    ),
)
CLINICIAN = (0.3, 0.5, 0.7)
START = np.array([0.3, 0.5, 0.2, 0.0])
MOVES = np.array(  # (action, state, next state)
    [
        [[0.5, 0.1, 0.0, 0.4], [0.1, 0.5, 0.4, 0.0], [0.0, 0.1, 0.9, 0.0], [0.0, 0.0, 0.0, 1.0]],
        [[0.5, 0.3, 0.0, 0.2], [0.5, 0.4, 0.1, 0.0], [0.0, 0.2, 0.8, 0.0], [0.0, 0.0, 0.0, 1.0]],
    ]
)
PAYOFFS = np.array([0.0, -1.0, -2.0, 0.0])  # of arriving in each state
COSTS = np.array([0.0, 1.0])  # of each action


def reward(row: Columns, action: np.ndarray, next_row: Columns, done: np.ndarray) -> np.ndarray:
    return PAYOFFS[next_row["state"].astype(int)] - COSTS[action]


def policy(chances: Sequence[float]) -> Policy:
    return Rule(lambda view: np.column_stack([view[f"state={state}"] for state in STATES]) @ _probs(chances))


def exact_value(chances: Sequence[float], discount: float = 1.0) -> float:
    values = np.zeros(len(STATES))
    for _ in range(TASK.horizon - 1):
        values = (_probs(chances) * q_values(values, discount)).sum(axis=1)
    return float(START @ values)


def q_values(next_values: np.ndarray, discount: float) -> np.ndarray:
    """(states,) -> (states, actions)"""
    q = (MOVES @ (PAYOFFS + discount * next_values)).T - COSTS
    q[HOME] = 0
    return q


def log(patients: int, seed: int = 0, chances: Sequence[float] = CLINICIAN) -> Cohort:
    """Stays under a policy, with its probabilities."""
    rng, probs = np.random.default_rng(seed), _probs(chances)
    states, actions = np.empty((2, patients, TASK.horizon), dtype=int)
    following = np.tile(START, (patients, 1))
    for step in range(TASK.horizon):
        states[:, step] = choose(following, rng.random(patients))
        actions[:, step] = choose(probs[states[:, step]], rng.random(patients))
        following = MOVES[actions[:, step], states[:, step]]
    kept = np.cumsum(states == HOME, axis=1) <= 1
    values, lengths = np.full((kept.sum(), len(TASK.columns)), np.nan), kept.sum(axis=1)
    values[:, 0], values[:, 1] = states[kept], actions[kept]
    fill_gaps(TASK, values, lengths)
    return Cohort(TASK, values, lengths, np.arange(patients), "simulated, a ward", action_probs=probs[states[kept]])


def _probs(chances: Sequence[float]) -> np.ndarray:
    treat = np.array([*chances, 0.0])
    return np.column_stack([1 - treat, treat])
