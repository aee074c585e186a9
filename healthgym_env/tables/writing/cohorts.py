"""Cohorts back to tables, in the source's columns, codes and blanks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike, atomic_path
from healthgym_env.filling import reordered, running_total
from healthgym_env.tables.reading.formats.columnar import PARQUET
from healthgym_env.tables.writing.files import write_tables
from healthgym_env.tasks import Variable
from healthgym_env.tasks.durations import SECONDS

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def to_frame(cohort: Cohort, labels: bool = False) -> pd.DataFrame:
    """One row for each stay and step. Time starts at the task's `first_time`; with `labels`, levels go by name."""
    import pandas as pd

    table = to_arrow(cohort, labels)
    frame, nullable = table.to_pandas(), {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for name in (variable.name for variable in cohort.task.declared if variable.dtype):
        if table[name].null_count:
            frame[name] = table[name].to_pandas(types_mapper=nullable.get)
    return frame


def write_cohorts(cohorts: Iterable[Cohort], path: PathLike, labels: bool = False) -> None:
    """Write cohorts of one task as one CSV or Parquet file, holding only a couple of them at a time."""
    ending = Path(path).suffix.lower()
    if ending not in (*_SEPARATORS, *PARQUET):
        raise HealthGymError(f"{path}: name a file that ends in .csv, .tsv or .parquet.")
    cohorts = iter(cohorts)
    first = list(itertools.islice(cohorts, 1))
    has_accents = not all(label.isascii() for own in first for v in own.task.declared for label in v.labels)
    tables = (to_arrow(cohort, labels) for cohort in itertools.chain(first, cohorts))
    with atomic_path(path) as unfinished:
        write_tables(tables, unfinished, _SEPARATORS.get(ending), has_accents)


def to_arrow(cohort: Cohort, labels: bool = False) -> pa.Table:
    task = cohort.task
    stored = reordered(cohort.values, "F")
    columns = {task.id: pa.array(cohort.ids).take(cohort.stays)} if task.id else {}
    if task.person:  # synthetic people have one stay each
        columns[task.person] = pa.array(cohort.ids if cohort.persons is None else cohort.persons).take(cohort.stays)
    if task.time:
        columns[task.time] = pa.array(_times(cohort))
    for place, variable in enumerate(task.declared):
        blank = None
        if flag := task.derived_flags.get(variable.name):
            blank = _blanks(variable, stored[:, place], stored[:, task.index[flag.name]], cohort.starts)
        if variable.once and variable.role in ("static", "outcome"):
            elsewhere = cohort.steps != (0 if variable.role == "static" else cohort.lengths[cohort.stays] - 1)
            blank = elsewhere if blank is None else blank | elsewhere
        columns[variable.name] = _cells(variable, stored[:, place], blank, labels)

    # The keys lead, unless the task gives them a place by listing them as ignored variables.
    listed = [variable.name for variable in task.variables if variable.name in columns]
    table = pa.table({name: columns[name] for name in [*(key for key in task.keys if key not in listed), *listed]})
    if task.omit_empty_steps:
        keep = np.zeros(len(table), dtype=bool)
        keep[cohort.starts] = keep[cohort.ends] = True
        for variable in task.declared:
            if variable.role not in ("static", "outcome"):
                keep |= table[variable.name].is_valid().to_numpy()
        table = table.filter(keep)
    return table


def _times(cohort: Cohort) -> np.ndarray:
    task, first = cohort.task, float(cohort.task.first_time or 0)
    if task.gap:
        gaps = cohort.column(task.gap.name)
        gaps = np.where(gaps > 0, gaps, task.gap_range[0] or 1)  # whatever a generator drew, no time is repeated
        gaps[cohort.starts] = 0
        return (first + running_total(gaps, cohort.lengths)).round(6)
    size = round(task.step_size, 12)
    hour = round(SECONDS["hour"] / task.unit_seconds, 12) if task.start_hour else 0.0
    hours = np.floor(cohort.column(task.start_hour.name)) % 24 if task.start_hour else 0
    times = first + hours * hour + cohort.steps * size
    return times.astype(np.int64) if all(part.is_integer() for part in (first, hour, size)) else times.round(9)


def _blanks(variable: Variable, values: np.ndarray, flags: np.ndarray, starts: np.ndarray) -> np.ndarray:
    blank = flags == 0
    if variable.is_treatment and blank.any():  # an agent's choice must not be lost to a flag that was drawn after it
        meant = np.roll(values, 1) if variable.carries else np.full(len(values), variable.initial)
        meant[starts] = variable.initial
        blank &= values == meant
    return blank


def _cells(variable: Variable, values: np.ndarray, blank: np.ndarray | None, labels: bool) -> pa.Array:
    if "" in variable.labels:
        is_unnamed = variable.level_of(values) == variable.labels.index("")
        blank = is_unnamed if blank is None else blank | is_unnamed
    mask = blank if blank is not None and blank.any() else None
    if variable.is_numeric:
        is_whole = variable.dtype == "integer" and not (variable.levels % 1).any()
        return pa.array(np.rint(values).astype(np.int64) if is_whole else values, mask=mask)
    if variable.dtype == "boolean":
        return pa.array(values == 1, mask=mask)
    by_label = variable.labels and (labels or not variable.codes)
    kind = float if (variable.levels % 1).any() else np.int64
    if not by_label and variable.dtype != "category":
        return pa.array(values.astype(kind), mask=mask)
    levels = pa.array(variable.labels if by_label else variable.levels.astype(kind))
    cells = levels.take(pa.array(variable.level_of(values), mask=mask))
    if variable.dtype != "category":
        return cells
    named = levels.filter(np.array(variable.level_names) != "")
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, named), named)
