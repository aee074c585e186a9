"""What a table holds in the cells that its flags call unrecorded."""

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import common_values
from healthgym_env.tasks import Variable

_TOLERANCE = 0.01  # share of unrecorded cells that may change all the same


def previous_rows(rows: np.ndarray, starts: np.ndarray, initial: np.ndarray | float) -> np.ndarray:
    """The row before each, and `initial` before a stay's first."""
    previous = np.roll(rows, 1, axis=0)
    previous[starts] = initial
    return previous


def find_placeholder(cohort: Cohort, variable: Variable) -> float:
    """The value before the first record. A table with flags of its own may use another than the task's default."""
    rows = cohort.starts[~cohort.measured(variable.name)[cohort.starts]]
    values = cohort.column(variable.name)[rows]
    for value in common_values(values, cohort.people[cohort.stays[rows]]):
        if np.mean(values != value) <= _TOLERANCE:
            return float(value)
    return variable.initial


def find_gate(cohort: Cohort, variable: Variable, initial: float) -> str | None:
    """The variable's flag, unless the table changes values in spite of it, as the official HIV files do."""
    unrecorded, values = ~cohort.measured(variable.name), cohort.column(variable.name)
    if not unrecorded.any():
        return None
    expected = previous_rows(values, cohort.starts, initial) if variable.carries else initial
    return cohort.task.flag_of[variable.name] if (values != expected)[unrecorded].mean() <= _TOLERANCE else None
