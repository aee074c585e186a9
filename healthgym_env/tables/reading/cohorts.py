"""A table and its task, to a cohort."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.disclosure.summaries import safe_horizon
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.filling import assemble
from healthgym_env.tables.reading.advice import explain_binning
from healthgym_env.tables.reading.completing import with_bins, with_levels, with_range, with_rising_ranges
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.levels import read_codes
from healthgym_env.tables.reading.linked import Data, bin_records, find_stays, open_tables, read_records
from healthgym_env.tables.reading.linked.folders import describe
from healthgym_env.tables.reading.numbers import unlisted_code
from healthgym_env.tables.reading.steps import Steps
from healthgym_env.tables.reading.table import Table, load_table
from healthgym_env.tasks import Task, TaskLike, Variable, load_task
from healthgym_env.tasks.layouts import fit_layout


def read_cohort(data: Data, task: TaskLike) -> Cohort:
    """Read a file or a DataFrame, with rows in any order; or a folder or dictionary of the task's `tables`.

    What the task leaves out (levels, ranges, dose bins, the horizon) is filled in from the data, and `cohort.task`
    has the result: read related tables with that.
    """
    task = load_task(task)
    return read_columns(_read(data, task), task).to_cohort()  # by then, the table's memory is free


def _read(data: Data, task: Task) -> Table:
    if isinstance(opened := open_tables(data, task), Source):
        return read_table(opened, task)
    records = read_records(opened, task)
    return bin_records(records, find_stays(records, task), task, label_of(data, opened))


def label_of(data: Data, sources: dict[str, Source]) -> str:
    return describe(data) if len(sources) > 1 else next(iter(sources.values())).label


def read_table(source: Source, task: Task) -> Table:
    """The task's columns, and no others. Only some of them may be absent."""
    found = {name: source.find(name, *(task.time_aliases if name == task.time else ())) for name in task.keys}
    found |= {name: source.find(name) for name in (*task.id_within, *(variable.name for variable in task.declared))}
    absent = [name for name, place in found.items() if place is None]
    assumed = {v.name for v in task.declared if v.if_absent is not None} | set(task.flag_of.values())
    spared = {v.name for v in task.declared if v.optional or v.total_of is not None} | {task.person}
    spared |= set(task.id_within) - set(task.index)  # samples lack them, and have ids that need none
    source.places([name for name in absent if name not in assumed | spared])
    if task.person in absent:
        notify(f"{source.label}: has no column {task.person!r}, so each stay counts as a person of its own.")
    if parts := [repr(name) for name in task.id_within if name in absent]:
        notify(f"{source.label}: has no column {' or '.join(parts)}, so {task.id!r} alone names each stay.")
    if flags := [repr(name) for name in absent if name in assumed]:
        notify(f"{source.label}: has no column {' or '.join(flags)}, so every value that it holds counts as measured.")
    places = {name: place for name, place in found.items() if place is not None}
    return load_table(source, places, task, [name for name in task.id_columns if name in places])


@dataclass(frozen=True)
class Columns:
    """A cohort before its gaps are filled."""

    task: Task
    values: dict[str, np.ndarray]  # (steps,) each, NaN where there is none
    lengths: np.ndarray
    ids: np.ndarray
    persons: np.ndarray | None
    people: np.ndarray
    label: str

    def to_cohort(self) -> Cohort:
        task, values = self.task, assemble(self.task, self.values, self.lengths)
        people = np.repeat(self.people, self.lengths)
        totals = {v.name: with_range(v, values[:, task.index[v.name]], people) for v in task.declared if v.total_of}
        task = _with_variables(task, totals)
        return Cohort(task, values, self.lengths, self.ids, f"read from {self.label}", self.persons)


def read_columns(table: Table, task: Task) -> Columns:
    task = fit_layout(task, table.names, lambda name: table[name].numbers())
    steps = Steps(table, task)
    if task.step == "index" and steps.empty and not task.omit_empty_steps:
        notify(f"{table.label}: {steps.empty:,} skipped steps are read as rows in which nothing was recorded.")
    if explanation := explain_binning(steps, task):
        notify(f"{table.label}: {explanation}")

    values, completed = {}, {}
    for variable in task.declared:
        if variable.name in table.names:
            completed[variable.name], values[variable.name] = _read_variable(variable, task, steps)
        elif variable.if_absent is not None:
            values[variable.name] = np.full(steps.count, variable.if_absent)
    rising = [completed[name] for name in task.rising if name in completed and completed[name].range]
    completed |= {v.name: v for v in with_rising_ranges([task.variable(v.name) for v in rising], rising)}
    if task.gap:
        values[task.gap.name] = steps.visit_gaps()
    if task.start_hour:
        values[task.start_hour.name] = steps.start_hours()
    horizon = task.horizon or safe_horizon(steps.lengths, steps.people)
    task = _with_variables(task, completed, horizon=horizon, first_time=steps.first_time())
    return Columns(task, values, steps.lengths, steps.ids, steps.persons, steps.people, table.label)


def _with_variables(task: Task, variables: dict[str, Variable], **fields: object) -> Task:
    filled = replace(task, variables=tuple(variables.get(v.name, v) for v in task.variables), **fields)
    if filled == task:
        return task
    filled.__post_init__()  # older versions of msgspec leave it out
    return filled


def _read_variable(variable: Variable, task: Task, steps: Steps) -> tuple[Variable, np.ndarray]:
    """The variable with what it left out filled in, and its value at each step, NaN where there is none."""
    column = steps.table[variable.name]
    variable = with_levels(variable, column, steps.person_of_row)
    cells = column.numbers(variable) if variable.is_numeric else read_codes(column, variable)
    if variable.is_numeric and (problem := unlisted_code(cells, variable)):
        raise column.error((cells == problem[0]).argmax(), problem[1])
    is_flag = variable.name in task.flag_of.values()
    if variable.role in ("static", "outcome"):
        aggregate = variable.aggregate or variable.usual_aggregate
        values = steps.by_stay(cells, "first" if steps.table.is_binned else aggregate)
        if not variable.aggregate and (differs := np.abs(cells - values[steps.stay_of_row]) > 0).any():
            notify(
                f"{column.table}: column {variable.name!r} is {variable.role}, yet changes for "
                f"{column.locate(int(differs.argmax()))}. Each stay keeps its {aggregate} value."
            )
        values = np.repeat(values, steps.lengths)
    else:
        values = steps.by_step(cells, variable.aggregate or ("max" if is_flag else variable.usual_aggregate))
    if "" in variable.labels and variable.blank != "previous":
        values = np.where(np.isnan(values), variable.levels[variable.labels.index("")], values)
    must_say = variable.is_treatment and variable.blank is None and not (is_flag or variable.total_of)
    if must_say and (blank := np.isnan(values)).any():
        raise HealthGymError(
            f"{column.table}: treatment {variable.name!r} has a blank for patient "
            f"{np.repeat(steps.ids, steps.lengths)[blank.argmax()]}, and the task does not say what that means. "
            'Give the variable `blank = "default"` (none was given) or `blank = "previous"` (unchanged).'
        )
    variable = with_bins(with_range(variable, values, steps.person_of_step), values, steps.person_of_step)
    if variable.role == "action" and not len(variable.levels):
        raise HealthGymError(
            f"{column.table}: action {variable.name!r} has no two doses that {MIN_PEOPLE} people share, so no bins "
            "can be proposed. Give the variable `edges` and `doses`."
        )
    return variable, values
