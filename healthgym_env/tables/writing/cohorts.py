"""Cohorts back to tables, in the source's columns, codes and blanks."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike, atomic_path
from healthgym_env.filling import reordered, running_total
from healthgym_env.tables.reading.cells import is_text, matches
from healthgym_env.tables.reading.source import PARQUET_ENDINGS, open_file
from healthgym_env.tables.reading.spelling import guard
from healthgym_env.tasks import Variable
from healthgym_env.tasks.durations import SECONDS

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def to_frame(cohort: Cohort, labels: bool = False) -> pd.DataFrame:
    """One row for each stay and step. Time counts from each stay's start; with `labels`, levels go by name."""
    return to_arrow(cohort, labels).to_pandas()


def write_cohorts(cohorts: Iterable[Cohort], path: PathLike, labels: bool = False) -> None:
    """Write cohorts of one task as one CSV or Parquet file, holding only a couple of them at a time."""
    ending = Path(path).suffix.lower()
    if ending not in (*_SEPARATORS, *PARQUET_ENDINGS):
        raise HealthGymError(f"{path}: name a file that ends in .csv, .tsv or .parquet.")
    with atomic_path(path) as unfinished:
        write_tables((to_arrow(cohort, labels) for cohort in cohorts), unfinished, _SEPARATORS.get(ending))


def write_tables(tables: Iterator[pa.Table], path: Path, separator: str | None) -> None:
    """Write as CSV, or without a separator as Parquet. A thread encodes each table while the next is being made."""
    if (first := next(tables, None)) is None:
        raise HealthGymError("There are no patients to write.")
    with ExitStack() as stack:
        file = stack.enter_context(open_file(path, "w"))
        if separator is None:
            write = stack.enter_context(pyarrow.parquet.ParquetWriter(file, first.schema)).write_table
        else:
            file.write(_header(first.column_names, separator))
            write = partial(_write_rows, file, separator)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        writing = pool.submit(write, first)
        for table in tables:
            writing.result()
            writing = pool.submit(write, table)
        writing.result()


def to_arrow(cohort: Cohort, labels: bool = False) -> pa.Table:
    task = cohort.task
    stored = reordered(cohort.values, "F")
    columns = {task.id: pa.array(cohort.ids).take(cohort.stays)}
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
    task = cohort.task
    if task.gap:
        gaps = cohort.column(task.gap.name)
        gaps = np.where(gaps > 0, gaps, task.gap_range[0] or 1)  # whatever a generator drew, no time is repeated
        gaps[cohort.starts] = 0
        return running_total(gaps, cohort.lengths).round(6)
    size = round(task.step_size, 12)
    hour = round(SECONDS["hour"] / task.unit_seconds, 12) if task.start_hour else 0.0
    hours = np.floor(cohort.column(task.start_hour.name)) % 24 if task.start_hour else 0
    times = hours * hour + cohort.steps * size
    return times.astype(np.int64) if size.is_integer() and hour.is_integer() else times.round(9)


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
        return pa.array(values, mask=mask)
    if variable.labels and (labels or not variable.codes):
        return pa.array(variable.labels).take(pa.array(variable.level_of(values), mask=mask))
    return pa.array(values if (variable.levels % 1).any() else values.astype(np.int64), mask=mask)


def _header(names: list[str], separator: str) -> bytes:
    """Arrow would put every name in quotes."""
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(guard(pa.array(names)).to_pylist())
    return header.getvalue().removesuffix("\r\n").encode() + b"\n"


def _write_rows(file: pa.NativeFile, separator: str, table: pa.Table) -> None:
    columns, quoting = table.columns, "none"
    for place, cells in enumerate(columns):
        if is_text(cells):
            encoded = cells.combine_chunks().dictionary_encode()
            columns[place] = guard(encoded.dictionary).take(encoded.indices)
            if matches(encoded.dictionary, f'[{separator}"\r\n]').any():
                quoting = "needed"  # by which Arrow means every text
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)
