"""One task, several files: columns that a file may lack, or may hold as class numbers."""

from collections.abc import Callable, Collection

import numpy as np
from msgspec.structs import replace

from healthgym_env.errors import notify
from healthgym_env.tasks.task import Task
from healthgym_env.tasks.variable import Variable


def fit_layout(task: Task, present: Collection[str], numbers: Callable[[str], np.ndarray]) -> Task:
    """The task as a table with the columns `present` records it. `numbers` gives a column, with NaN for blanks."""
    absent = {variable.name for variable in task.declared if variable.optional and variable.name not in present}
    classed = _class_columns([v for v in task.declared if v.classes and v.name in present], numbers)
    if not absent and not classed:
        return task
    if classed:
        notify(f"{', '.join(classed)} hold class numbers, so they are read as ordered levels and not as measurements.")
    lost = absent | set(classed)
    return replace(
        task,
        variables=tuple(classed.get(v.name, v) for v in task.variables if v.name not in absent),
        effects=tuple(e for e in task.effects if lost.isdisjoint((e.cause, e.target, *e.moves_with))),
    )


def _class_columns(candidates: list[Variable], numbers: Callable[[str], np.ndarray]) -> dict[str, Variable]:
    """Small whole numbers can be true readings, as an INR of 1 is, unless a column shows that the file has classes."""
    found, certain = {}, False
    for variable in candidates:
        column = numbers(variable.name)
        values = np.unique(column[~np.isnan(column)])
        count = variable.classes or 0
        codes = tuple(map(float, range(count + 1)))  # files count from 0 or from 1
        if len(values) and np.isin(values, codes).all():
            found[variable.name] = Variable(
                variable.name, "categorical", variable.role, codes=codes, ordered=True, default=float(count // 2)
            )
            certain |= values[0] < variable.bounds[0]
    return found if certain else {}
