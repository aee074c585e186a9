"""A table's rows, sorted by stay and time."""

import numpy as np

from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.identities import read_stays
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import Times, read_times
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, unit_seconds


class Timeline:
    """A row without a time is put beside its stay's first, to give statics and outcomes only."""

    def __init__(self, table: Table, task: Task, times: Times | None = None) -> None:
        self.ids, self.stay_of_row = read_stays(table)
        if task.time is None:
            times = Times("numbers", np.zeros(len(table)))
        times = times or read_times(table[str(task.time)], task, self.stay_of_row)
        self.untimed = int(np.isnan(times.values).sum())
        if self.untimed:
            table, times = self._drop_untimed_stays(table, times, str(task.time))
        self.table, self.times, self.is_timed = table, times, ~np.isnan(times.values)
        moments = times.in_units(task)
        if not self.is_timed.all():
            earliest = np.full(len(self.ids), np.inf)
            np.fmin.at(earliest, self.stay_of_row, moments)
            moments = np.where(self.is_timed, moments, earliest[self.stay_of_row])
        ahead = np.diff(self.stay_of_row)
        self.is_sorted = bool(((ahead > 0) | ((ahead == 0) & (np.diff(moments) >= 0))).all())
        self.order = np.arange(len(moments)) if self.is_sorted else np.lexsort((moments, self.stay_of_row))

        # From here on, everything is in sorted order.
        self.stays, self.moments = self.stay_of_row[self.order], moments[self.order]
        self.is_first = np.diff(self.stays, prepend=-1) > 0
        self.firsts = np.flatnonzero(self.is_first)
        self.elapsed = self.moments - self.moments[self.firsts][self.stays]
        self.gaps = np.where(self.is_first, 0, np.diff(self.elapsed, prepend=0))

    def error(self, name: str | None, wrong: np.ndarray, problem: str) -> HealthGymError:
        """About the first of the sorted rows that is `wrong`, in a column or else in the id."""
        return self.table[name or self.table.id_columns[-1]].error(self.order[wrong.argmax()], problem)

    def check_times(self, task: Task) -> None:
        name, kind = str(task.time), self.times.kind
        if task.step == "index":
            if kind != "numbers":
                raise self.error(name, self.is_first, 'a step index is a number. Use a step such as "1d" or "visit".')
            if (wrong := self.moments % 1 != 0).any():
                raise self.error(name, wrong, 'a step index is a whole number. Use a step such as "1h" or "visit".')
        latest = task.time_of_day * SECONDS["day"] / task.unit_seconds
        is_late = (self.moments < 0) | (self.moments > latest)
        if task.dated and kind == "numbers" and (wrong := self.is_first & is_late).any():
            raise self.error(name, wrong, "the task expects dates, or times that count from 0 in each stay.")
        if (wrong := self.gaps > (self._longest_believable_gap(task) if task.max_gap is None else task.max_gap)).any():
            earlier = self.table[name].cells[int(self.order[int(wrong.argmax()) - 1])].as_py()
            raise self.error(
                name,
                wrong,
                f"that is too long after the row before it, at {str(earlier)!r}. Is one of them mistyped, or are these "
                f"two stays? If all is well, set `max_gap` to {10 ** np.ceil(np.log10(self.gaps.max())):g} in the task "
                "(`--max-gap` for init).",
            )

    def _longest_believable_gap(self, task: Task) -> float:
        """A mistyped year leaves a gap of half a year or more that stands far apart from those of all other stays."""
        has_unit = self.times.kind != "numbers" or unit_seconds(task.time_unit)
        floor = 180 * SECONDS["day"] / task.unit_seconds if has_unit else 1_000
        if self.gaps.max() <= floor or task.tables:
            return np.inf
        longest = np.maximum.reduceat(self.gaps, self.firsts)
        longest = np.sort(longest[longest > 0])
        usual = longest[int(0.9 * (len(longest) - 1))]
        apart = (longest[1:] > 4 * longest[:-1]) & (longest[1:] > max(floor, 10 * usual))
        return float(longest[apart.argmax()]) if apart.any() else np.inf

    def _drop_untimed_stays(self, table: Table, times: Times, name: str) -> tuple[Table, Times]:
        has_time = np.bincount(self.stay_of_row, ~np.isnan(times.values)) > 0
        if not has_time.any():
            raise HealthGymError(f"{table.label}: column {name!r} holds no time.")
        lost = f" {(~has_time).sum():,} stays have no other row, and are left out." * (not has_time.all())
        notify(f"{table.label}: {self.untimed:,} rows have no {name!r}, so they give statics and outcomes only.{lost}")
        rows = np.flatnonzero(has_time[self.stay_of_row])
        self.ids, self.stay_of_row = self.ids[has_time], (np.cumsum(has_time) - 1)[self.stay_of_row[rows]]
        return table.take(rows), times.take(rows)
