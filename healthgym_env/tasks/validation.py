"""What must hold of every task, whether it comes from a file, a model or a program."""

from __future__ import annotations

import zoneinfo
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, get_args

from healthgym_env import limits
from healthgym_env.tasks.durations import step_seconds
from healthgym_env.tasks.links import link_problems
from healthgym_env.tasks.variable import Role, Variable

if TYPE_CHECKING:
    from healthgym_env.tasks.task import Task

_LARGEST = 1e30  # networks compute in float32


def problems(task: Task) -> Iterator[str]:
    """Each check relies on those before it, so take only the first problem."""
    yield from _size_problems(task)
    yield from _time_problems(task)
    for variable in task.declared:
        yield from (f"variable {variable.name!r}: {problem}" for problem in _variable_problems(variable))
    yield from _name_problems(task)
    by_name = {variable.name: variable for variable in task.declared}
    for variable in task.declared:
        yield from (f"variable {variable.name!r}: {problem}" for problem in _link_problems(variable, by_name))
    yield from link_problems(task)
    if task.action_count > limits.MAX_ACTIONS:
        names = [variable.name for variable in task.actions]
        yield f"the levels of {names} combine to more than the limit of {limits.MAX_ACTIONS:,} actions"
    ranges = [by_name[name].range for name in task.rising if name in by_name and by_name[name].range]
    if any(list(ends) != sorted(ends) for ends in zip(*ranges, strict=True)):
        yield "the ranges of the `rising` variables must not fall from one to the next"
    for effect in task.effects:
        if problem := effect.problem(task):
            yield f"the effect of {effect.cause!r} on {effect.target!r}: {problem}"


def omissions(task: Task) -> Iterator[str]:
    """What the task leaves to be filled in from a table, and cannot run without."""
    if not task.horizon:
        yield "the task has no horizon"
    for variable in task.declared:
        if not len(variable.levels) and (variable.role == "action" or not variable.is_numeric):
            yield f"variable {variable.name!r} has no {'dose bins' if variable.is_numeric else 'levels'}"


def _size_problems(task: Task) -> Iterator[str]:
    if len(task.declared) > limits.MAX_VARIABLES or len(task.variables) > limits.MAX_COLUMNS:
        yield f"the task is past the limit of {limits.MAX_VARIABLES} variables"
    if max(len(task.effects), len(task.tables)) > limits.MAX_VARIABLES:
        yield f"the task is past the limit of {limits.MAX_VARIABLES} effects or tables"
    if not 0 <= task.horizon <= limits.MAX_STAY_ROWS:
        yield f"`horizon` must lie from 1 to the limit of {limits.MAX_STAY_ROWS:,} rows"
    if task.max_rows is not None and not max(task.horizon, 1) <= task.max_rows <= limits.MAX_STAY_ROWS:
        yield f"`max_rows` must lie from the horizon to the limit of {limits.MAX_STAY_ROWS:,} rows"


def _time_problems(task: Task) -> Iterator[str]:
    if task.step not in ("index", "visit") and step_seconds(task.step) is None:
        yield f'the step is "index", "visit", or a duration such as "30min", "4h", "1d" or "1mo", not {task.step!r}'
    if task.time is None and (task.step != "index" or task.longest_stay > 1):
        yield "a task without a time column has one row a patient, so it takes no `step` and no `horizon` above 1"
    if task.id is None and (task.time is not None or task.id_within):
        yield "a task with a time column needs an `id`"
    if task.time_zone is not None and task.time_zone not in zoneinfo.available_timezones():
        yield f'`time_zone` is a name such as "Europe/Berlin", not {task.time_zone!r}'
    if task.time_of_day and not (task.step_hours or 24) < 24:
        yield f"`time_of_day` needs a step shorter than a day, not {task.step!r}; remove it"
    if task.first_time and (task.time is None or task.dated or task.time_of_day):
        yield "`first_time` is for a time column of numbers, without `dated` or `time_of_day`"
    if not abs(first := task.first_time or 0) < 2**53 or (task.step == "index" and first % 1):
        yield "`first_time` must be finite, and with a step index a whole number"
    if not 0 <= task.gap_range[0] <= task.gap_range[1] < _LARGEST or not task.gap_range[1]:
        yield "`gap_range` must be [low, high], from 0 or more"
    if task.max_gap is not None and not task.max_gap > 0:
        yield "`max_gap` must lie above 0"


def _variable_problems(variable: Variable) -> Iterator[str]:
    if variable.type not in ("numeric", "binary", "categorical") or variable.role not in get_args(Role):
        yield f"there is no type {variable.type!r} with role {variable.role!r}"
    if max(map(len, (variable.codes, variable.labels, variable.aliases, variable.doses))) > limits.MAX_LEVELS:
        yield f"it is past the limit of {limits.MAX_LEVELS:,} levels"
    numbers = (*(variable.range or ()), *variable.codes, *variable.edges, *variable.doses)
    if not all(abs(number or 0) < _LARGEST for number in (*numbers, variable.default, variable.if_absent)):
        yield f"its numbers must be finite, and below {_LARGEST:g}"
    if variable.range is not None and variable.range[0] > variable.range[1]:
        yield "`range` must be [low, high]"
    if variable.classes is not None and not (variable.is_numeric and 2 <= variable.classes <= limits.MAX_LEVELS):
        yield f"`classes` is for a numeric variable, and lies from 2 to {limits.MAX_LEVELS:,}"
    if (variable.edges or variable.doses) and not (variable.is_numeric and variable.role == "action"):
        yield "`edges` and `doses` are for a numeric action"
    yield from _number_problems(variable) if variable.is_numeric else _level_problems(variable)


def _number_problems(variable: Variable) -> Iterator[str]:
    if variable.codes or variable.labels or variable.aliases or variable.other is not None:
        yield 'a numeric variable has no codes or labels; give it type = "categorical"'
    if variable.dtype not in (None, "integer"):
        yield f'dtype = "{variable.dtype}" is not for a numeric variable'
    if variable.edges or variable.doses:
        if len(variable.doses) != len(variable.edges) + 1:
            yield "it needs one dose for each bin, which is one more than its `edges`"
        if any(low >= high for low, high in pairwise(variable.edges)):
            yield "`edges` must rise"
        if variable.level_of(variable.levels).tolist() != list(range(len(variable.doses))):
            yield "each of its `doses` must lie in its own bin"


def _level_problems(variable: Variable) -> Iterator[str]:
    codes, labels = variable.levels.tolist(), variable.labels
    if labels and len(codes) != len(labels):
        yield "it needs as many `codes` as `labels`"
    if variable.type == "binary" and len(codes) != 2:
        yield 'a binary variable has two levels; give it type = "categorical"'
    spellings = [text.strip() for text in (*labels, *(alias for alias, _ in variable.aliases))]
    if repeated := _repeated(codes) + _repeated(spellings):
        yield f"level {repeated[0]!r} is listed twice"
    spelled = {f"{code:.12g}": code for code in variable.codes}
    if confused := [label for label, code in zip(labels, codes, strict=False) if spelled.get(label, code) != code]:
        yield f"label {confused[0]!r} is another level's code"
    if unknown := {variable.other, *(label for _, label in variable.aliases)} - {None, *labels}:
        yield f"{min(map(str, unknown))!r} is not one of its `labels`"
    if not {variable.default, variable.if_absent} <= {None, *codes}:
        yield "`default` and `if_absent` must be among its codes"
    if variable.dtype == "boolean" and sorted(codes) not in ([0, 1], [-1, 0, 1]):
        yield 'dtype = "boolean" needs the codes 0 and 1'
    if variable.aggregate in ("mean", "sum"):
        yield f'levels have no {variable.aggregate}; aggregate by "first", "last", "min" or "max"'


def _name_problems(task: Task) -> Iterator[str]:
    if not all(name.strip() for name in (task.name, *task.keys, *(variable.name for variable in task.declared))):
        yield "a name is empty"
    if repeated := _repeated(variable.name for variable in task.variables if variable.name.strip()):
        yield f"variable {repeated[0]!r} is listed twice"
    declared = [variable.name for variable in task.declared]
    if repeated := _repeated([*task.keys, *declared]):
        yield f'column {repeated[0]!r} has two jobs; an id, time or person column can be listed only as "ignored"'
    lists = {
        "quasi_identifiers": (task.quasi_identifiers, declared),
        "observe_blanks": (task.observe_blanks or (), declared),
        "count_readings": (task.count_readings, list(task.flag_of)),
        "rising": (task.rising, [v.name for v in task.declared if v.is_reading]),
    }
    for field, (names, allowed) in lists.items():
        if unknown := sorted(set(names) - set(allowed)) or _repeated(names):
            yield f"`{field}` must name variables that are read, each once, and cannot name {unknown[0]!r}"
    shown = [f"previous {variable.name}" for variable in task.columns if variable.is_lagged]
    if repeated := _repeated(["step", *shown, *(variable.name for variable in task.columns)]):
        yield f"variable {repeated[0]!r} has a name that Health Gym gives to something else; rename or ignore it"


def _link_problems(variable: Variable, by_name: dict[str, Variable]) -> Iterator[str]:
    if variable.flag is not None:
        flag, role = by_name.get(variable.flag), "co-treatment" if variable.is_treatment else variable.role
        if flag is None or flag.type != "binary" or flag.levels.tolist() != [0, 1] or flag.flag or flag.optional:
            yield f"its flag {variable.flag!r} must be a binary variable with codes 0 and 1, and no flag of its own"
        elif flag.role != role:
            yield f"its flag {variable.flag!r} must have the role {role!r}"
    if variable.total_of is not None:
        part = by_name.get(variable.total_of)
        if part is None or part.total_of is not None or part.optional or part.role in ("static", "outcome"):
            yield f"`total_of` must name a variable that changes over time and is no total, not {variable.total_of!r}"
        if not variable.is_numeric or variable.flag or variable.role not in ("observed", "co-treatment"):
            yield "a running total is numeric, observed or a co-treatment, and has no flag"


def _repeated(items: Iterable[str | float]) -> list[str | float]:
    return [item for item, count in Counter(items).items() if count > 1]
