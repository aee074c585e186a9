"""The rewards of the intensive care tasks."""

from collections.abc import Callable, Mapping

import numpy as np

from healthgym_env.rewards.sofa import sofa

Columns = Mapping[str, np.ndarray]


def hypotension(row: Columns, action: np.ndarray, next_row: Columns, done: np.ndarray) -> np.ndarray:
    """On next hour's MAP (mmHg), waived where urine (mL) shows that the kidneys are perfused."""
    pressure = next_row["MAP"]
    penalty = np.interp(pressure, (40, 55, 60, 65), (-1, -0.15, -0.05, 0))
    perfused = (next_row["urine"] >= 30) & (pressure >= 55)
    if "urine (readings)" in next_row:  # before the first reading, the chart holds a default and not evidence
        perfused &= next_row["urine (readings)"] + next_row["urine_m"] > 0
    return np.where(perfused, 0.0, penalty)


def hypotension_dose_penalty(
    row: Columns,
    action: np.ndarray,
    next_row: Columns,
    done: np.ndarray,
    *,
    vasopressor_cost: float = 0.001,
    fluid_cost: float = 0.00005,
) -> np.ndarray:
    """The published reward, less a cost per mcg/kg of vasopressor and per mL of fluid.

    By default 50 mcg/kg, or a litre, costs as much as an hour at a MAP of 60.
    """
    cost = vasopressor_cost * row["vasopressors"] + fluid_cost * row["fluid_boluses"]
    return hypotension(row, action, next_row, done) - cost


def sepsis(row: Columns, action: np.ndarray, next_row: Columns, done: np.ndarray, *, outcome: float = 15) -> np.ndarray:
    """Raghu et al. (2017): on the change in SOFA and lactate (mmol/L), and on survival where the data records it."""
    score, next_score = sofa(row, row["previous MaxVaso"]), sofa(next_row, next_row["previous MaxVaso"])
    stalled = (next_score == score) & (next_score > 0)
    reward = -0.025 * stalled - 0.125 * (next_score - score) - 2 * np.tanh(next_row["Lactate"] - row["Lactate"])
    if "Died" in next_row:
        reward += done * np.where(next_row["Died"] == 1, -outcome, outcome)
    return reward


ICU_REWARDS: dict[str, Callable[..., np.ndarray]] = {
    reward.__name__: reward for reward in (hypotension, hypotension_dose_penalty, sepsis)
}
