"""The Sequential Organ Failure Assessment, as Komorowski et al. (2018) score it on four-hour steps."""

from collections.abc import Mapping

import numpy as np

_ROOM_AIR = 0.21


def sofa(row: Mapping[str, np.ndarray], vasopressor: np.ndarray) -> np.ndarray:
    """0 to 24, from the sepsis task's variables and a dose in mcg/kg/min of norepinephrine. (patients,)"""
    # Rounded, since 120 / 0.4 and its like must fall on the edge and not a hair below it.
    oxygenation = np.round(row["PaO2"] / np.maximum(row["FiO2"], _ROOM_AIR), 6)
    urine = row["Output4H"]
    return (
        _below(oxygenation, 100, 200, 300, 400)
        + _below(row["PlateletsCount"], 20, 50, 100, 150)
        + _reaches(row["TotalBili"], 1.2, 2, 6, 12)
        + np.where(vasopressor > 0, 3 + (vasopressor > 0.1), _below(row["MeanBP"], 65, 70))
        + _below(row["GCS"], 6, 10, 13, 15)
        + np.maximum(_reaches(row["Creatinine"], 1.2, 2, 3.5, 5), 3 * (urine < 84) + (urine < 34))
    )


def _reaches(values: np.ndarray, *edges: float) -> np.ndarray:
    """How many of the rising edges each value reaches."""
    return np.array(edges).searchsorted(values, side="right")


def _below(values: np.ndarray, *edges: float) -> np.ndarray:
    return len(edges) - _reaches(values, *edges)
