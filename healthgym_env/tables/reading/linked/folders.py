"""Finding a task's tables in a folder."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats import Source, TableLike, list_tables, open_source, table_name
from healthgym_env.tables.reading.formats.columnar import find_parts
from healthgym_env.tasks import Task
from healthgym_env.tasks.links import LinkedTable

Data: TypeAlias = "TableLike | Mapping[str, TableLike]"


def named_tables(data: Data) -> list[tuple[str, TableLike]] | None:
    """The tables of a folder or a dictionary; None for one table."""
    if isinstance(data, Mapping):
        return [(str(name), table) for name, table in data.items()]
    if isinstance(data, str | os.PathLike) and Path(data).is_dir():
        return [(table_name(path), path) for path in list_tables(Path(data))]
    return None


def is_parts(data: Data) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).is_dir() and bool(find_parts(Path(data)))


def describe(data: Data) -> str:
    return str(data) if isinstance(data, str | os.PathLike) else "the tables"


def pick(tables: list[tuple[str, TableLike]], name: str, label: str) -> TableLike:
    found = [table for own, table in tables if own.casefold() == name.casefold()]
    if len(found) != 1:
        problem = "more than one table" if found else "no table"
        raise HealthGymError(f"{label}: has {problem} named {name!r}. It has: {', '.join(own for own, _ in tables)}.")
    return found[0]


def open_named(name: str, table: TableLike, expected: Sequence[str]) -> Source:
    source = open_source(table, expected)
    source.label = source.label if isinstance(table, str | os.PathLike) else f"table {name!r}"
    return source


def open_tables(data: Data, task: Task) -> dict[str, Source] | Source:
    """The task's tables by name, or else the one table that has a column for each variable."""
    flat = [*task.keys, *task.id_within, *task.time_aliases, *(variable.name for variable in task.declared)]
    tables = named_tables(data) if task.tables else None
    if tables is not None:
        has_all = {table.name.casefold() for table in task.tables} <= {name.casefold() for name, _ in tables}
        if not is_parts(data) or (has_all and len(task.tables) > 1):
            picked = {table.name: pick(tables, table.name, describe(data)) for table in task.tables}
            return {own.name: open_named(own.name, picked[own.name], columns_of(own, task)) for own in task.tables}
    if isinstance(data, Mapping):
        raise HealthGymError(f"Task {task.name!r} lists no `tables`, so it takes one table and not a dictionary.")
    long = columns_of(task.tables[0], task) if len(task.tables) == 1 else []
    source = open_source(data, [*flat, *long], task.sheet)
    is_flat = all(source.find(variable.name) is not None for variable in task.declared if variable.origin)
    if not is_flat and len(task.tables) > 1:
        raise HealthGymError(
            f"{source.label}: has no column for each variable, as a sample has. The task reads the tables "
            f"{', '.join(table.name for table in task.tables)}: name the folder that holds them."
        )
    return source if is_flat else {task.tables[0].name: source}


def links(table: LinkedTable, task: Task) -> dict[str, str]:
    """The columns that say whose a row is, each with the stays' column that it matches."""
    default = (task.person,) if task.stay_gap and task.person else task.id_columns
    return table.by if table.by and not table.stays else {name: name for name in default}


def columns_of(table: LinkedTable, task: Task) -> list[str]:
    """All that are read, but for the person's."""
    names = [*links(table, task), table.time, table.stop, table.item, table.unit, *table.skip]
    names += [v.origin.column for v in task.declared if v.origin and v.origin.table == table.name]
    if table.stays:
        names += [name for other in task.tables for name in links(other, task).values()]
    return list(dict.fromkeys(name for name in names if name is not None))
