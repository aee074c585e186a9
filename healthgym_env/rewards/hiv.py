"""The HIV reward of Parbhoo et al. (2017), less its term for mutations, which the task does not record."""

from collections.abc import Mapping

import numpy as np


def hiv(
    row: Mapping[str, np.ndarray],
    action: np.ndarray,
    next_row: Mapping[str, np.ndarray],
    done: np.ndarray,
    *,
    detection_limit: float = 40.0,
    log_base: float = np.e,
) -> np.ndarray:
    """On next month's viral load (copies/mL) and CD4 count (cells/µL)."""
    load, per_unit = next_row["VL"], 1 / np.log(log_base)
    virus = np.where(load > detection_limit, -0.7 * per_unit * np.log(np.maximum(load, detection_limit)), 5.0)
    return virus + 0.6 * per_unit * np.log(np.maximum(next_row["CD4"], 1.0))
