"""Refusing an id or a time column that does not tell the rows apart as the user thinks."""

from collections.abc import Sequence

import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.drafting.naming import ranked, suggests, time_unit
from healthgym_env.tables.drafting.shapes import count_levels, is_fixed, is_plain, levels_of
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import Times
from healthgym_env.tasks import Task

_CYCLES = {"hour": ("day", 24), "day": ("month", 31), "week": ("year", 53), "month": ("year", 12)}
_MAX_CENTRES = 500


def check_rows_are_patients(table: Table) -> None:
    """For a table without an id."""
    for name in table.names:
        is_id = suggests(name, "person") or name.lower() == "id" or (suggests(name, "stay") and ranked([name], "key"))
        if is_id and is_plain(table[name]) and 3 < count_levels(table, [name]) < 0.9 * len(table):
            raise HealthGymError(
                f"{table.label}: without `--id`, each row counts as a person, but column {name!r} repeats. Give "
                "`--id` and `--time`, or `--person`."
            )


def check_id(table: Table, task: Task, moment: Sequence[str]) -> None:
    """Refuse ids that several patients share, as where each centre counts its own from 1.

    Within a stay, the columns `moment` should tell the rows apart.
    """
    keys = task.id_columns
    untimed, moment = sum(table[name].cells.null_count for name in moment), [*keys, *moment]
    others = [name for name in table.names if name not in moment and is_plain(table[name])]
    repeats = len(table) - count_levels(table, moment) - untimed
    has_moves = any(suggests(name, "centre") and not _is_mostly_fixed(table, name, keys) for name in others)
    traits = [
        name for name in (others if has_moves else ranked(others, "trait")) if not _is_mostly_fixed(table, name, keys)
    ]
    if repeats < 0.02 * len(table) and not traits:
        return
    sizes = {name: count_levels(table, [name]) for name in others}
    centres = [name for name in others if 1 < sizes[name] <= min(_MAX_CENTRES, len(table) / 4)]
    for name in sorted(centres, key=lambda name: (not suggests(name, "centre"), sizes[name])):
        is_named = suggests(name, "centre")
        is_coarse = count_levels(table, [*keys, name]) < 0.7 * len(table)  # or it would fix everything
        fixes_trait = is_coarse and any(
            is_fixed(table, trait, [*keys, name]) and not is_fixed(table, trait, [name]) for trait in traits
        )
        resolves = repeats >= 0.02 * len(table) and len(table) - count_levels(table, [*moment, name]) <= 0.02 * repeats
        if is_named + fixes_trait + resolves > 1:
            ids, stays = count_levels(table, keys), count_levels(table, [*keys, name])
            raise HealthGymError(
                f"{table.label}: the ids in column {task.id!r} seem to start again in each {name!r}: {stays:,} "
                f"patients would become {ids:,}. Give `--id {name} {' '.join(keys)}`, or if they are the same "
                f"patients, `--ignore {name}`."
            )


def check_time(table: Table, task: Task, times: Times, stays: np.ndarray) -> None:
    """Refuse a month that starts again each year, or an hour each day."""
    longer, most = _CYCLES.get(time_unit(str(task.time)) or "", ("", 0))
    if times.kind != "numbers" or not longer or np.nanmax(times.values) > most:
        return
    order = np.lexsort((times.values, stays))
    for name in table.names:
        if name != task.time and name.lower().endswith(longer):
            counts = table[name].parsed.values[order]
            steps = np.diff(counts)[np.diff(stays[order]) == 0]
            if (steps < 0).sum() > 0.02 * (stays.max() + 1):
                raise HealthGymError(
                    f"{table.label}: column {task.time!r} seems to start again in each {name!r}, so it does not put "
                    "the rows in order. Join the two into one column of dates or elapsed times."
                )


def _is_mostly_fixed(table: Table, name: str, keys: Sequence[str]) -> bool:
    filled = table[name].cells.is_valid().to_numpy()
    pairs, stays = (len(np.unique(levels_of(table, names)[filled])) for names in ([*keys, name], keys))
    return pairs <= 1.05 * stays
