"""From rows in any order, at any times, to stays laid end to end in steps."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from healthgym_env import limits
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.identities import read_ids
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import Times, read_times
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, unit_seconds
from healthgym_env.tasks.variable import Aggregate

_HAIR = 1e-6  # of a step or a unit: 0.3 / 0.1 must land in step 3
_REDUCERS = {"min": np.minimum, "max": np.maximum, "sum": np.add, "mean": np.add}


def combine(values: np.ndarray, slots: np.ndarray, count: int, aggregate: Aggregate) -> np.ndarray:
    """Aggregate values into `count` slots, NaN where a slot gets none. They come sorted by slot, then by time."""
    if not (known := ~np.isnan(values)).all():
        values, slots = values[known], slots[known]
    combined = np.full(count, np.nan)
    if len(values):
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        sizes = np.diff(firsts, append=len(slots))
        if aggregate in ("first", "last"):
            parts = values[firsts if aggregate == "first" else firsts + sizes - 1]
        else:
            parts = _REDUCERS[aggregate].reduceat(values, firsts) / (sizes if aggregate == "mean" else 1)
        combined[slots[firsts]] = parts
    return combined


class Timeline:
    """A table's rows, sorted by stay and time."""

    def __init__(self, table: Table, task: Task, times: Times | None = None) -> None:
        self.table = table
        self.ids, self.stay_of_row = read_ids(table[task.id])
        if task.time is not None:
            times = times or read_times(table[task.time], task.day_first)
        self.times = times
        self.kind = times.kind if times else "numbers"
        moments = times.in_units(task) if times else np.zeros(len(self.stay_of_row))
        ahead = np.diff(self.stay_of_row)
        self.is_sorted = bool(((ahead > 0) | ((ahead == 0) & (np.diff(moments) >= 0))).all())
        self.order = np.arange(len(moments)) if self.is_sorted else np.lexsort((moments, self.stay_of_row))

        # From here on, everything is in sorted order.
        self.stays, self.moments = self.stay_of_row[self.order], moments[self.order]
        self.is_first = np.diff(self.stays, prepend=-1) > 0
        self.firsts = np.flatnonzero(self.is_first)
        self.elapsed = self.moments - self.moments[self.firsts][self.stays]
        self.gaps = np.where(self.is_first, 0, np.diff(self.elapsed, prepend=0))


class Steps:
    """Where each row of a table lands in a cohort. A stay's steps are counted from its first row."""

    def __init__(self, table: Table, task: Task, times: Times | None = None, columns: int = 0) -> None:
        """`columns` is the width to check the size limit with, where the task has no variables yet."""
        self._task, self._line = task, Timeline(table, task, times)
        line = self._line
        self.ids = line.ids
        self.persons, self.people = self._read_persons()
        if task.time is not None:
            self._check_times(task.time)
        if task.step == "visit":
            visits = np.cumsum(line.gaps > _HAIR)
            steps = visits - visits[line.firsts][line.stays]
        else:
            steps = np.floor(line.elapsed / task.step_size + _HAIR)
        lengths = np.maximum.reduceat(steps, line.firsts) + 1
        self._check_lengths(lengths)
        table.check_size(int(lengths.sum()), columns or len(task.columns))
        self.lengths = lengths.astype(np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.count = int(self.lengths.sum())
        self._slots = self.starts[line.stays] + steps.astype(np.int64)
        repeats = np.diff(self._slots, prepend=-1) == 0
        self.merged = int(repeats.sum())  # rows that share a step with the one before
        self.empty = self.count - len(steps) + self.merged  # steps without a row
        if self.merged and task.time is None:
            raise self._error(task.id, repeats, "the id is repeated, and no time column is named.")
        if self.merged and task.step == "index":
            raise self._error(task.time, repeats, 'the step is repeated. To merge rows, use a step such as "1h".')

    @property
    def stay_of_row(self) -> np.ndarray:
        """The stay of each of the table's rows."""
        return self._line.stay_of_row

    @cached_property
    def person_of_row(self) -> np.ndarray:
        return self.people[self.stay_of_row]

    @cached_property
    def person_of_step(self) -> np.ndarray:
        return np.repeat(self.people, self.lengths)

    def by_step(self, values: np.ndarray, aggregate: Aggregate) -> np.ndarray:
        """One value for each step, NaN where it has none. (table rows,) -> (steps,)"""
        return self._combine(values, self._slots, self.count, aggregate, is_unique=not self.merged)

    def by_stay(self, values: np.ndarray, aggregate: Aggregate) -> np.ndarray:
        """(table rows,) -> (stays,)"""
        return self._combine(values, self._line.stays, len(self.ids), aggregate, is_unique=False)

    def visit_gaps(self) -> np.ndarray:
        """The time since the previous step, 0 on a stay's first. (steps,)"""
        return self._line.gaps[np.diff(self._slots, prepend=-1) > 0].round(6)

    def start_hours(self) -> np.ndarray:
        """The hour of the day at which each step's stay starts. (steps,)"""
        assert self._line.times is not None
        return np.repeat(self.by_stay(self._line.times.hours_of_day(self._task), "first"), self.lengths)

    def _combine(
        self, values: np.ndarray, slots: np.ndarray, count: int, aggregate: Aggregate, is_unique: bool
    ) -> np.ndarray:
        values = values if self._line.is_sorted else values[self._line.order]
        if is_unique and count == len(values):
            return values
        return combine(values, slots, count, aggregate)

    def _read_persons(self) -> tuple[np.ndarray | None, np.ndarray]:
        """Each stay's person, by id and by number."""
        line, name = self._line, self._task.person
        if name is None or name not in line.table.names:
            return None, np.arange(len(line.ids))
        known, owners = read_ids(line.table[name], required=False)
        owners = owners[line.order]
        people = np.maximum.reduceat(owners, line.firsts)
        if (wrong := (owners >= 0) & (owners != people[line.stays])).any():
            raise self._error(name, wrong, "another row of this stay names another person.")
        if (unknown := people < 0).any():
            notify(f"{line.table.label}: {unknown.sum():,} stays have no {name!r}; each counts as a person of its own.")
            people[unknown] = len(known) + np.arange(unknown.sum())
            known = np.concatenate([known.astype(str), np.char.add("stay ", line.ids[unknown].astype(str))])
        return known[people], people

    def _check_times(self, name: str) -> None:
        line, task = self._line, self._task
        if task.step == "index":
            if line.kind != "numbers":
                raise self._error(name, line.is_first, 'a step index is a number. Use a step such as "1d" or "visit".')
            if (wrong := line.moments % 1 != 0).any():
                raise self._error(name, wrong, 'a step index is a whole number. Use a step such as "1h" or "visit".')
        latest = task.time_of_day * SECONDS["day"] / task.unit_seconds
        is_late = (line.moments < 0) | (line.moments > latest)
        if task.dated and line.kind == "numbers" and (wrong := line.is_first & is_late).any():
            raise self._error(name, wrong, "the task expects dates, or times that count from 0 in each stay.")
        if (wrong := line.gaps > (_longest_believable_gap(line, task) if task.max_gap is None else task.max_gap)).any():
            later = int(wrong.argmax())
            earlier = line.table[name].cells[int(line.order[later - 1])].as_py()
            raise self._error(
                name,
                wrong,
                f"that is too long after the row before it, at {str(earlier)!r}. Is one of them mistyped, or are these "
                f"two stays? If all is well, set `max_gap` to {10 ** np.ceil(np.log10(line.gaps.max())):g} in the task "
                "(`--max-gap` for init).",
            )

    def _check_lengths(self, lengths: np.ndarray) -> None:
        line, task = self._line, self._task
        most = task.max_rows or limits.MAX_STAY_ROWS
        if lengths.max() > most:
            limit = "the task's `max_rows`" if task.max_rows else "the limit"
            raise HealthGymError(
                f"{line.table.label}: by column {task.time!r}, patient {line.ids[lengths.argmax()]} has "
                f"{lengths.max():,.0f} steps, and {limit} is {most:,}. Check that stay's times, or use a longer step."
            )
        if lengths.sum() > max(1_000_000, 100 * len(line.order)):
            raise HealthGymError(
                f"{line.table.label}: a step of {task.step!r} would leave over 99% of {lengths.sum():,.0f} steps "
                'empty. Use a longer step or "visit", and check the unit of the time column.'
            )

    def _error(self, name: str | None, wrong: np.ndarray, problem: str) -> HealthGymError:
        return self._line.table[name or self._task.id].error(self._line.order[wrong.argmax()], problem)


def _longest_believable_gap(line: Timeline, task: Task) -> float:
    """A mistyped year leaves a gap of half a year or more that stands far apart from those of all other stays."""
    has_unit = line.kind != "numbers" or unit_seconds(task.time_unit)
    floor = 180 * SECONDS["day"] / task.unit_seconds if has_unit else 1_000
    if line.gaps.max() <= floor:
        return np.inf
    longest = np.maximum.reduceat(line.gaps, line.firsts)
    longest = np.sort(longest[longest > 0])
    usual = longest[int(0.9 * (len(longest) - 1))]
    apart = (longest[1:] > 4 * longest[:-1]) & (longest[1:] > max(floor, 10 * usual))
    return float(longest[apart.argmax()]) if apart.any() else np.inf
