"""From rows with gaps to a cohort's values. Nothing is ever filled from the future."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from healthgym_env.tasks import Task

_BLOCK_CELLS = 2**21


def fill_gaps(task: Task, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Fill every NaN in `values` (rows, task.columns), in place.

    A missing flag says whether its variables are there. A missing value is carried forward or takes the task's
    default, as its variable asks. A running total with any gap is computed afresh.
    """
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    rows = np.arange(len(values))
    for flag in dict.fromkeys(task.flag_of.values()):
        flagged = [task.index[name] for name, own in task.flag_of.items() if own == flag]
        column = values[:, task.index[flag]]
        np.copyto(column, ~np.isnan(values[:, flagged]).all(axis=1), where=np.isnan(column))

    for variable in sorted(task.columns, key=lambda variable: variable.total_of is not None):
        column = values[:, task.index[variable.name]]
        missing = np.isnan(column)
        if not missing.any():
            continue
        if variable.total_of is not None:
            column[:] = running_total(_recorded(task, values, variable.total_of), lengths)
        elif variable.carries:
            latest = np.maximum.accumulate(np.where(missing, -1, rows))
            column[:] = np.where(latest >= starts, column[latest], variable.initial)
        else:
            column[missing] = variable.initial
    return values


def assemble(task: Task, columns: Mapping[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """A cohort's values from some of its columns, with every gap filled. A few stays at a time, to spare memory."""
    columns = {
        name: column
        for name, column in columns.items()
        if task.variable(name).total_of is None or not np.isnan(column).any()
    }
    ends = np.cumsum(lengths)
    values = np.empty((ends[-1], len(task.columns)))
    cuts = np.flatnonzero(np.diff(ends * len(task.columns) // _BLOCK_CELLS)) + 1
    for stays in np.split(np.arange(len(lengths)), cuts):
        rows = slice(ends[stays[0]] - lengths[stays[0]], ends[stays[-1]])
        block = np.full(values[rows].shape, np.nan, order="F")
        for name, column in columns.items():
            block[:, task.index[name]] = column[rows]
        values[rows] = reordered(fill_gaps(task, block, lengths[stays]), "C")
    return values


def _recorded(task: Task, values: np.ndarray, name: str) -> np.ndarray:
    """A variable's amounts, with 0 where a reading was only carried forward."""
    amounts = values[:, task.index[name]]
    flag = task.flag_of.get(name)
    return amounts if flag is None or task.variable(name).is_treatment else amounts * values[:, task.index[flag]]


def running_total(amounts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Summed step by step, since one cumulative sum over all stays would leave rounding errors in each."""
    totals, starts = amounts.copy(), np.cumsum(lengths) - lengths
    for step in range(1, lengths.max()):
        rows = starts[lengths > step] + step
        totals[rows] += totals[rows - 1]
    return totals


def reordered(values: np.ndarray, order: Literal["C", "F"]) -> np.ndarray:
    """A copy stored by row or by column. In blocks that fit the cache, this is several times faster than NumPy's."""
    copy = np.empty(values.shape, order=order)
    for start in range(0, len(values), 1_024):
        copy[start : start + 1_024] = values[start : start + 1_024]
    return copy
