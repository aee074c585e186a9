"""Where a task's variables lie in long or linked tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from healthgym_env.tasks.durations import unit_seconds

if TYPE_CHECKING:
    from healthgym_env.tasks.task import Task


class LinkedTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table, and the jobs of its columns. One without `time` has a row for each value of `by`."""

    name: str  # of its file, without the ending
    stays: bool = False  # it lists the stays, one a row
    by: dict[str, str] = {}  # its own column = the stays' column that this matches; by default the task's id
    time: str | None = None  # when a row was recorded, or when its stay or drug starts
    stop: str | None = None  # when its stay or drug stops; a stay with no `time` starts at 0
    item: str | None = None  # what a row measures or gives
    unit: str | None = None
    skip: dict[str, tuple[str, ...]] = {}  # rows that hold one of these values in that column are left out

    @property
    def has_events(self) -> bool:
        return self.time is not None and not self.stays


class Origin(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The cells of one variable."""

    table: str
    column: str
    items: tuple[str, ...] = ()  # only the rows of these
    per: str | None = None  # the cells are rates for this unit of time, and the variable is the amount given
    factors: tuple[tuple[str, float], ...] = ()  # (another unit, what to multiply by)
    age: bool = False  # the cells are dates of birth, and the variable is the age at a stay's start


def link_problems(task: Task) -> Iterator[str]:
    tables = {table.name: table for table in task.tables}
    if len(tables) < len(task.tables) or sum(table.stays for table in task.tables) > 1:
        yield "`tables` must differ in name, and only one can have `stays = true`"
    if tables and (task.id is None or (task.time is None and any(table.has_events for table in task.tables))):
        yield "a task with `tables` needs an `id`, and a `time` if one of them has events"
    if tables and not any(table.stays or table.has_events for table in task.tables):
        yield "one of the `tables` needs `stays = true` or a `time`"
    if task.stay_gap is not None and not (task.stay_gap > 0 and task.person and tables):
        yield "`stay_gap` lies above 0, and needs `tables` and a `person`"
    for table in task.tables:
        if table.stop and table.time is None and not table.stays:
            yield f"table {table.name!r}: `stop` needs a `time`"
        if table.stop and table.has_events and task.step_hours is None:
            yield f'table {table.name!r}: doses need a step such as "1h", not {task.step!r}'
    for variable in task.declared:
        if origin := variable.origin:
            if problem := _origin_problem(origin, tables.get(origin.table), variable.is_numeric):
                yield f"variable {variable.name!r}: {problem}"
        elif tables and variable.total_of is None and variable.if_absent is None:
            yield f"variable {variable.name!r}: in a task with `tables`, it needs an `origin`"


def _origin_problem(origin: Origin, table: LinkedTable | None, is_numeric: bool) -> str | None:
    if table is None:
        return f"its `origin` names {origin.table!r}, which is not one of the task's `tables`"
    if origin.items and not (table.item and table.has_events):
        return f"`items` needs table {table.name!r} to have a `time` and an `item` column"
    if origin.per is not None and not (unit_seconds(origin.per) and table.stop and table.has_events):
        return '`per` is a unit such as "hour", for a table with a `time` and a `stop`'
    if not is_numeric and (origin.per or origin.factors or origin.age):
        return "`per`, `factors` and `age` are for a numeric variable"
    return None
