"""`history=k`: the last k observations side by side, for environments, rollouts and datasets alike.

The oldest comes first, and a stay's first observation stands in for the time before it, as in Gymnasium's frame stack.
"""

import numpy as np

from healthgym_env.arguments import checked_count

MAX_HISTORY = 256


def check_history(history: int) -> int:
    return checked_count("history", history, MAX_HISTORY)


def stacked_names(names: tuple[str, ...], history: int) -> tuple[str, ...]:
    """The newest observation keeps its names; earlier ones are "VL [t-1]" and so on."""
    return (*(f"{name} [t-{lag}]" for lag in range(check_history(history) - 1, 0, -1) for name in names), *names)


def stack_rows(frames: np.ndarray, steps: np.ndarray, history: int, rows: np.ndarray | int | None = None) -> np.ndarray:
    """The stack of every row of a cohort, or of `rows`. (all rows, d), (all rows,) -> (rows, history * d)"""
    rows = np.arange(len(frames)) if rows is None else rows
    if history == 1:
        return frames.take(rows, axis=0)
    lags = np.minimum(np.arange(check_history(history) - 1, -1, -1), steps[rows, None])
    return frames.take(np.expand_dims(rows, -1) - lags, axis=0).reshape(*np.shape(rows), history * frames.shape[1])


def first_stacks(frames: np.ndarray, history: int) -> np.ndarray:
    """The stacks at the start of a stay. (patients, d) -> (patients, history * d)"""
    return np.tile(frames, check_history(history))


def push(stacks: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The stacks one step later. (patients, history * d), (patients, d) -> (patients, history * d)"""
    width = frames.shape[1]
    return frames if stacks.shape[1] == width else np.concatenate([stacks[:, width:], frames], axis=1)
