"""From records and their stays to a table with a row for each stay and step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.identities import key_column, key_texts
from healthgym_env.tables.reading.levels import read_codes
from healthgym_env.tables.reading.linked.grid import Grid
from healthgym_env.tables.reading.linked.records import Events, Records
from healthgym_env.tables.reading.linked.stays import Stays, match_keys, with_date_order
from healthgym_env.tables.reading.numbers import unlisted_code
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import read_birth_times
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.durations import SECONDS

_OLDEST = 90  # years; higher ages single people out, and databases mask them


def bin_records(records: Mapping[str, Records], stays: Stays, task: Task, label: str) -> Table:
    """The events are used up, so that their memory is free for the cohort."""
    grid = Grid(records, stays, task, label)
    by_step: dict[str, np.ndarray] = {}
    by_stay: dict[str, Column] = {}
    texts: dict[str, Column] = {}
    for own in records.values():
        variables = [v for v in task.declared if v.origin and v.origin.table == own.table.name]
        if own.whole is not None:
            by_stay |= _joined(own, own.whole, variables, stays, with_date_order(task, records))
        for variable in variables if own.table.has_events else ():
            events = _prepared(own.events.pop(variable.name), variable, own, task)
            if variable.role in ("static", "outcome"):
                values = grid.by_stay(events, variable, own)
                values = _ages(values, stays, task) if variable.origin and variable.origin.age else values
                by_stay[variable.name] = _column(variable.name, values, events.texts, own.label, stays.ids)
            else:
                by_step[variable.name] = grid.by_step(events, variable, own)
                texts |= {variable.name: events.texts} if events.texts else {}
        if reasons := [f"{count:,} {reason}" for reason, count in own.left_out.items() if count]:
            notify(f"{own.label}: of the rows that the task would use, these are left out: {'; '.join(reasons)}.")

    pa.default_memory_pool().release_unused()
    stay_of_row = np.repeat(np.arange(len(stays)), grid.lengths)
    by_stay[str(task.id)] = Column.of(str(task.id), stays.ids, label)
    if task.person in stays.owners.names:
        by_stay[str(task.person)] = stays.owners[str(task.person)]
    elif task.person:
        notify(f"{label}: gives the stays no {task.person!r}, so each counts as a person of its own.")
    columns: dict[str, Callable[[], Column]] = {name: partial(own.take, stay_of_row) for name, own in by_stay.items()}
    by_step |= {task.time: grid.times()} if task.time else {}
    for name, values in by_step.items():
        columns[name] = partial(_column, name, values, texts.get(name), label, stays.ids, stay_of_row)
    return Table(label, columns, np.arange(len(stay_of_row)), (str(task.id),), is_binned=True)


def _prepared(events: Events, variable: Variable, records: Records, task: Task) -> Events:
    """Without blanks, and with text in the order of its codes where the lowest or highest is wanted."""
    values, texts = events.values, events.texts
    if not len(values):
        notify(f"{records.label}: has no value for {variable.name!r}, which is read as never recorded.")
    elif texts is None:
        values = np.where(np.isin(values, variable.blanks), np.nan, values) if variable.blanks else values
        if not variable.is_treatment and (problem := unlisted_code(values, variable)):
            patient = records.keys.texts[int(events.keys[(values == problem[0]).argmax()])]
            raise HealthGymError(
                f"{records.label}: {variable.name!r} is {problem[0]:g} for patient {patient}: {problem[1]}"
            )
    else:
        is_blank = np.array([texts.is_blank(text) and text not in variable.labels for text in texts.cells.to_pylist()])
        is_ranked = variable.aggregate in ("min", "max") or variable.name in task.flag_of.values()
        codes = read_codes(texts, variable) if is_ranked and len(variable.levels) else np.arange(len(is_blank))
        order = np.argsort(codes)
        values, texts = np.where(is_blank, np.nan, np.argsort(order))[values.astype(np.int64)], texts.take(order)
    return replace(events, values=values, texts=texts)


def _joined(records: Records, table: Table, variables: list[Variable], stays: Stays, task: Task) -> dict[str, Column]:
    """The variables of a table with one row for each key, for each stay."""
    keys = key_texts(table, table.id_columns)
    places = pc.index_in(keys, keys, skip_nulls=True).fill_null(-1).to_numpy()
    if (is_repeated := (places >= 0) & (places != np.arange(len(keys)))).any():
        problem = "another row has the same, though a table without `time` has one row for each."
        raise key_column(table, table.id_columns).error(is_repeated.argmax(), problem)
    rows = match_keys(records, keys, stays, task)
    if rows.min() < 0:
        notify(f"{records.label}: has no row for {(rows < 0).sum():,} stays, whose values are blank.")
    columns = {}
    for variable in variables:
        assert variable.origin is not None
        column = table[variable.origin.column].take(rows)
        if variable.origin.age:
            column = column.holding(pa.array(_ages(read_birth_times(column, task), stays, task)))
        columns[variable.name] = replace(column, name=variable.name)
    return columns


def _ages(births: np.ndarray, stays: Stays, task: Task) -> np.ndarray:
    """Whole years at each stay's start. A year of birth with two digits can be read as a century too late."""
    years = (stays.starts * task.unit_seconds - births + SECONDS["day"] / 2) / SECONDS["year"]
    return np.floor(np.where(years < -1, years + 100, years)).clip(0, _OLDEST)


def _column(
    name: str, values: np.ndarray, texts: Column | None, label: str, ids: pa.Array, stays: np.ndarray | None = None
) -> Column:
    def locate(row: int) -> str:
        return f"patient {ids[row if stays is None else int(stays[row])]}"

    if texts is None:
        return Column(name, pa.chunked_array([values]), label, locate)
    return replace(texts.take(np.nan_to_num(values, nan=-1).astype(np.int64)), name=name, locate=locate)
