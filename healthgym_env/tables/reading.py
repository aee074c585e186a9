"""A table and its task, to a cohort."""

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.filling import fill_gaps
from healthgym_env.tables.binning import Steps
from healthgym_env.tables.source import Source, TableLike, open_source
from healthgym_env.tables.table import Table
from healthgym_env.tasks import Task, TaskLike, Variable, load_task


def read_cohort(data: TableLike, task: TaskLike) -> Cohort:
    """Read a CSV file, a Parquet file or a DataFrame, with one row for each stay and time, in any order.

    What the task leaves out (levels, ranges, dose bins, the horizon) is filled in from the table, and `cohort.task`
    has the result: read related tables with that.
    """
    task = load_task(task)
    source = open_source(data, [*task.keys, *(variable.name for variable in task.declared)])
    table = Table(source, find_columns(source, task), task)
    steps = Steps(table, task)
    if task.step == "index" and steps.empty:
        notify(f"{table.label}: {steps.empty:,} skipped steps are read as rows in which nothing was recorded.")

    values = np.full((steps.count, len(task.columns)), np.nan, order="F")
    for place, variable in enumerate(task.declared):
        if variable.name in table.names:
            column = table[variable.name]
            cells = column.numbers() if variable.is_numeric else column.codes(variable)
            values[:, place] = _arrange(cells, variable, task, steps, table)
        elif variable.if_absent is not None:
            values[:, place] = variable.if_absent
    if task.gap:
        values[:, task.index[task.gap.name]] = steps.visit_gaps()
    values = np.ascontiguousarray(fill_gaps(task, values, steps.lengths))
    return Cohort(task, values, steps.lengths, steps.ids, f"read from {table.label}", steps.persons)


def find_columns(source: Source, task: Task) -> dict[str, int]:
    """The place in the source of each of the task's columns that it has. Only some may be absent."""
    found = {name: source.find(name, *(task.time_aliases if name == task.time else ())) for name in task.keys}
    found |= {variable.name: source.find(variable.name) for variable in task.declared}
    absent = [name for name, place in found.items() if place is None]
    assumed = {v.name for v in task.declared if v.if_absent is not None} | set(task.flag_of.values())
    computed = {variable.name for variable in task.declared if variable.total_of is not None}
    optional = {variable.name for variable in task.declared if variable.optional} | {task.person}
    if missing := [name for name in absent if name not in assumed | computed | optional]:
        raise source.lacks(missing)
    if task.person in absent:
        notify(f"{source.label}: has no column {task.person!r}, so each stay counts as a person of its own.")
    if flags := [repr(name) for name in absent if name in assumed]:
        notify(f"{source.label}: has no column {' or '.join(flags)}, so every value that it holds counts as measured.")
    return {name: place for name, place in found.items() if place is not None}


def _arrange(cells: np.ndarray, variable: Variable, task: Task, steps: Steps, table: Table) -> np.ndarray:
    """A variable's value at each step. (table rows,) -> (steps,)"""
    if variable.role in ("static", "outcome"):
        aggregate = variable.aggregate or ("first" if variable.role == "static" else "last")
        per_stay = steps.by_stay(cells, aggregate)
        if not variable.aggregate and (differs := np.abs(cells - per_stay[steps.stay_of_row]) > 0).any():
            notify(
                f"{table.label}: column {variable.name!r} is {variable.role}, yet changes for "
                f"{table.locate(int(differs.argmax()))}. Each stay keeps its {aggregate} value."
            )
        values = np.repeat(per_stay, steps.lengths)
    else:
        is_flag = variable.name in task.flag_of.values()
        usual = "max" if is_flag else "mean" if variable.is_numeric and not variable.total_of else "last"
        values = steps.by_step(cells, variable.aggregate or usual)
        must_say = variable.is_treatment and variable.blank is None and not (is_flag or variable.total_of)
        if must_say and "" not in variable.labels and np.isnan(values).any():
            raise HealthGymError(
                f"{table.label}: treatment {variable.name!r} has a blank for patient "
                f"{steps.ids[steps.stay_of_step[np.isnan(values).argmax()]]}, and the task does not say what that "
                'means. Give the variable `blank = "default"` (none was given) or `blank = "previous"` (unchanged).'
            )
    return np.where(np.isnan(values), task.code(variable.name, ""), values) if "" in variable.labels else values
