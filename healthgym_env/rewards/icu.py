"""The rewards of the intensive care tasks."""

from collections.abc import Callable, Mapping

import numpy as np

Columns = Mapping[str, np.ndarray]


def hypotension(row: Columns, action: np.ndarray, next_row: Columns, done: np.ndarray) -> np.ndarray:
    """On next hour's MAP (mmHg), waived where urine (mL) shows that the kidneys are perfused."""
    pressure = next_row["MAP"]
    penalty = np.interp(pressure, (40, 55, 60, 65), (-1, -0.15, -0.05, 0))
    perfused = (next_row["urine"] >= 30) & (pressure >= 55)
    if "urine (readings)" in next_row:  # before the first reading, the chart holds a default and not evidence
        perfused &= next_row["urine (readings)"] + next_row["urine_m"] > 0
    return np.where(perfused, 0.0, penalty)


ICU_REWARDS: dict[str, Callable[..., np.ndarray]] = {"hypotension": hypotension}
