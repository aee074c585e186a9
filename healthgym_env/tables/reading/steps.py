"""From rows in any order, at any times, to stays laid end to end in steps."""

from functools import cached_property

import numpy as np

from healthgym_env import limits
from healthgym_env.binning import HAIR, choose_alignment, combine, head_starts, whole_hours
from healthgym_env.disclosure import common_values
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.formats.source import check_size
from healthgym_env.tables.reading.identities import read_ids
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.timeline import Timeline
from healthgym_env.tables.reading.times import EARLIEST_SERIAL_DATE, Times
from healthgym_env.tasks import Task
from healthgym_env.tasks.variable import Aggregate

_SHARED_ID = 'If ids are unique only within a centre, name both columns: id = ["centre", "id"].'


class Steps:
    """Where each row of a table lands in a cohort. A stay's steps are counted from its first row."""

    def __init__(self, table: Table, task: Task, times: Times | None = None, columns: int = 0) -> None:
        """`columns` is the width to check the size limit with, where the task has no variables yet."""
        self._task, self.line = task, Timeline(table, task, times)
        line = self.line
        self.table, self.ids, self.stay_of_row = line.table, line.ids, line.stay_of_row
        self.persons, self.people = self._read_persons()
        if task.time is not None:
            line.check_times(task)
        self.alignment = task.align or "first"
        steps = self._number_visits() if task.step == "visit" else self._number_steps()
        lengths = np.maximum.reduceat(steps, line.firsts) + 1
        check_lengths(table.label, task, lengths, self.ids, rows=len(steps))
        check_size(table.label, int(lengths.sum()), columns or len(task.columns))
        self.lengths = lengths.astype(np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.count = int(self.lengths.sum())
        self.slots = self.starts[line.stays] + steps.astype(np.int64)  # of the sorted rows
        timed = line.is_timed[line.order]
        self.is_merged = np.zeros(len(steps), dtype=bool)  # whether a sorted row shares a step with the one before
        self.is_merged[timed] = np.diff(self.slots[timed], prepend=-1) == 0
        self.merged = int(self.is_merged.sum())
        self.empty = self.count - int(timed.sum()) + self.merged  # steps without a row
        if self.merged and task.time is None:
            raise line.error(None, self.is_merged, f"the id is repeated, and no time column is named. {_SHARED_ID}")
        if self.merged and task.step == "index":
            advice = f'To merge rows, use a step such as "1h". {_SHARED_ID}'
            raise line.error(task.time, self.is_merged, f"the step is repeated. {advice}")

    @cached_property
    def person_of_row(self) -> np.ndarray:
        return self.people[self.stay_of_row]

    @cached_property
    def person_of_step(self) -> np.ndarray:
        return np.repeat(self.people, self.lengths)

    def by_step(self, values: np.ndarray, aggregate: Aggregate) -> np.ndarray:
        """One value for each step, NaN where it has none. (table rows,) -> (steps,)"""
        values = self._sorted(np.where(self.line.is_timed, values, np.nan) if self.line.untimed else values)
        if not self.merged and not self.empty and self.count == len(values):
            return values
        return combine(values, self.slots, self.count, aggregate)

    def by_stay(self, values: np.ndarray, aggregate: Aggregate) -> np.ndarray:
        """(table rows,) -> (stays,)"""
        return combine(self._sorted(values), self.line.stays, len(self.ids), aggregate)

    def visit_gaps(self) -> np.ndarray:
        """The time since the previous step, 0 on a stay's first. (steps,)"""
        return self.line.gaps[np.diff(self.slots, prepend=-1) > 0].round(6)

    def first_time(self) -> float | None:
        """The task's, or else the commonest of the starts that enough people share; None for 0, and for dates."""
        task, starts = self._task, self.line.moments[self.line.firsts].round(6)
        if task.first_time is not None or task.dated or task.time_of_day or self.line.times.kind == "dates":
            return task.first_time
        shared = np.isin(starts, common_values(starts, self.people)) & (starts < EARLIEST_SERIAL_DATE)
        values, stays = np.unique(starts[shared], return_counts=True)
        return (float(values[stays.argmax()]) or None) if shared.any() else None

    def start_hours(self) -> np.ndarray:
        """The hour of the day at which each step's stay starts. (steps,)"""
        hours = self.by_stay(self.line.times.hours_of_day(self._task), "first")
        return np.repeat(whole_hours(self.alignment, hours), self.lengths)

    def _sorted(self, values: np.ndarray) -> np.ndarray:
        return values if self.line.is_sorted else values[self.line.order]

    def _number_visits(self) -> np.ndarray:
        visits = np.cumsum(self.line.gaps > HAIR)
        return visits - visits[self.line.firsts][self.line.stays]

    def _number_steps(self) -> np.ndarray:
        line, size = self.line, self._task.step_size
        elapsed, firsts = line.elapsed / size, line.moments[line.firsts] / size
        self.alignment = self._task.align or choose_alignment(line.stays, elapsed, firsts)
        return np.floor(elapsed + head_starts(self.alignment, firsts)[line.stays] + HAIR)

    def _read_persons(self) -> tuple[np.ndarray | None, np.ndarray]:
        """Each stay's person, by id and by number."""
        line, name = self.line, self._task.person
        if name is None or name not in line.table.names:
            return None, np.arange(len(line.ids))
        known, owners = read_ids(line.table[name], required=False)
        owners = owners[line.order]
        people = np.maximum.reduceat(owners, line.firsts)
        if (wrong := (owners >= 0) & (owners != people[line.stays])).any():
            raise line.error(name, wrong, "another row of this stay names another person.")
        if (unknown := people < 0).any():
            notify(f"{line.table.label}: {unknown.sum():,} stays have no {name!r}; each counts as a person of its own.")
            people[unknown] = len(known) + np.arange(unknown.sum())
            known = np.concatenate([known.astype(str), np.char.add("stay ", line.ids[unknown].astype(str))])
        return known[people], people


def check_lengths(label: str, task: Task, lengths: np.ndarray, ids: np.ndarray, rows: int) -> None:
    """Refuse stays of these many steps, from so many rows, before their steps are laid out."""
    most = task.max_rows or limits.MAX_STAY_ROWS
    if lengths.max() > most:
        limit = "the task's `max_rows`" if task.max_rows else "the limit"
        raise HealthGymError(
            f"{label}: by column {task.time!r}, patient {ids[lengths.argmax()]} has "
            f"{lengths.max():,.0f} steps, and {limit} is {most:,}. Check that stay's times, or use a longer step."
        )
    if lengths.sum() > max(1_000_000, 100 * rows):
        raise HealthGymError(
            f"{label}: a step of {task.step!r} would leave over 99% of {lengths.sum():,.0f} steps "
            'empty. Use a longer step or "visit", and check the unit of the time column.'
        )
