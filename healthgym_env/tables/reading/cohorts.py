"""A table and its task, to a cohort."""

import numpy as np
from msgspec.structs import replace

from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.disclosure.summaries import safe_horizon
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.filling import fill_gaps, reordered
from healthgym_env.tables.reading.binning import Steps
from healthgym_env.tables.reading.completing import with_bins, with_levels, with_range
from healthgym_env.tables.reading.source import Source, TableLike, open_source
from healthgym_env.tables.reading.table import Table
from healthgym_env.tasks import Task, TaskLike, Variable, load_task
from healthgym_env.tasks.layouts import fit_layout


def read_cohort(data: TableLike, task: TaskLike) -> Cohort:
    """Read a CSV file, a Parquet file or a DataFrame, with one row for each stay and time, in any order.

    What the task leaves out (levels, ranges, dose bins, the horizon) is filled in from the table, and `cohort.task`
    has the result: read related tables with that.
    """
    task = load_task(task)
    return to_cohort(read_table(open_for(data, task), task), task)


def open_for(data: TableLike, task: Task) -> Source:
    return open_source(data, [*task.keys, *task.time_aliases, *(variable.name for variable in task.declared)])


def read_table(source: Source, task: Task) -> Table:
    """The task's columns, and no others. Only some of them may be absent."""
    found = {name: source.find(name, *(task.time_aliases if name == task.time else ())) for name in task.keys}
    found |= {variable.name: source.find(variable.name) for variable in task.declared}
    absent = [name for name, place in found.items() if place is None]
    assumed = {v.name for v in task.declared if v.if_absent is not None} | set(task.flag_of.values())
    spared = {v.name for v in task.declared if v.optional or v.total_of is not None} | {task.person}
    if missing := [name for name in absent if name not in assumed | spared]:
        raise source.lacks(missing)
    if task.person in absent:
        notify(f"{source.label}: has no column {task.person!r}, so each stay counts as a person of its own.")
    if flags := [repr(name) for name in absent if name in assumed]:
        notify(f"{source.label}: has no column {' or '.join(flags)}, so every value that it holds counts as measured.")
    return Table(source, {name: place for name, place in found.items() if place is not None}, task)


def to_cohort(table: Table, task: Task) -> Cohort:
    task = fit_layout(task, table.names, lambda name: table[name].numbers())
    steps = Steps(table, task)
    if task.step == "index" and steps.empty and not task.omit_empty_steps:
        notify(f"{table.label}: {steps.empty:,} skipped steps are read as rows in which nothing was recorded.")

    values = np.full((steps.count, len(task.columns)), np.nan, order="F")
    completed = {}
    for place, variable in enumerate(task.declared):
        if variable.name in table.names:
            completed[variable.name], values[:, place] = _read_variable(variable, task, table, steps)
        elif variable.if_absent is not None:
            values[:, place] = variable.if_absent
    if task.gap:
        values[:, task.index[task.gap.name]] = steps.visit_gaps()
    if task.start_hour:
        values[:, task.index[task.start_hour.name]] = steps.start_hours()
    task = _with_variables(task, completed, horizon=task.horizon or safe_horizon(steps.lengths, steps.people))
    fill_gaps(task, values, steps.lengths)
    totals = {
        v.name: with_range(v, values[:, task.index[v.name]], steps.person_of_step) for v in task.declared if v.total_of
    }
    task = _with_variables(task, totals, task.horizon)
    values = reordered(values, "C")
    return Cohort(task, values, steps.lengths, steps.ids, f"read from {table.label}", steps.persons)


def _with_variables(task: Task, variables: dict[str, Variable], horizon: int) -> Task:
    filled = replace(task, horizon=horizon, variables=tuple(variables.get(v.name, v) for v in task.variables))
    if filled == task:
        return task
    filled.__post_init__()  # older versions of msgspec leave it out
    return filled


def _read_variable(variable: Variable, task: Task, table: Table, steps: Steps) -> tuple[Variable, np.ndarray]:
    """The variable with what it left out filled in, and its value at each step, NaN where there is none."""
    column = table[variable.name]
    variable = with_levels(variable, column, steps.person_of_row)
    cells = column.numbers() if variable.is_numeric else column.codes(variable)
    is_flag = variable.name in task.flag_of.values()
    if variable.role in ("static", "outcome"):
        values = np.repeat(_one_a_stay(cells, variable, table, steps), steps.lengths)
    else:
        values = steps.by_step(cells, variable.aggregate or ("max" if is_flag else variable.usual_aggregate))
    if "" in variable.labels and variable.blank != "previous":
        values = np.where(np.isnan(values), variable.levels[variable.labels.index("")], values)
    must_say = variable.is_treatment and variable.blank is None and not (is_flag or variable.total_of)
    if must_say and (blank := np.isnan(values)).any():
        raise HealthGymError(
            f"{table.label}: treatment {variable.name!r} has a blank for patient "
            f"{np.repeat(steps.ids, steps.lengths)[blank.argmax()]}, and the task does not say what that means. "
            'Give the variable `blank = "default"` (none was given) or `blank = "previous"` (unchanged).'
        )
    variable = with_bins(with_range(variable, values, steps.person_of_step), values, steps.person_of_step)
    if variable.role == "action" and not len(variable.levels):
        raise HealthGymError(
            f"{table.label}: action {variable.name!r} has no two doses that {MIN_PEOPLE} people share, so no bins "
            "can be proposed. Give the variable `edges` and `doses`."
        )
    return variable, values


def _one_a_stay(cells: np.ndarray, variable: Variable, table: Table, steps: Steps) -> np.ndarray:
    aggregate = variable.aggregate or variable.usual_aggregate
    values = steps.by_stay(cells, aggregate)
    if not variable.aggregate and (differs := np.abs(cells - values[steps.stay_of_row]) > 0).any():
        notify(
            f"{table.label}: column {variable.name!r} is {variable.role}, yet changes for "
            f"{table.locate(int(differs.argmax()))}. Each stay keeps its {aggregate} value."
        )
    return values
