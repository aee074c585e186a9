"""Placing events and spans in the steps of their stays."""

from collections.abc import Mapping

import numpy as np

from healthgym_env.binning import HAIR, Alignment, choose_alignment, combine, cut_spans, head_starts, whole_hours
from healthgym_env.tables.reading.formats.source import check_size
from healthgym_env.tables.reading.linked.records import Events, Records
from healthgym_env.tables.reading.linked.stays import Locator, Stays, timed_events
from healthgym_env.tables.reading.steps import check_lengths
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.durations import SECONDS, unit_seconds


class Grid:
    """Every stay's steps, laid end to end."""

    def __init__(self, records: Mapping[str, Records], stays: Stays, task: Task, label: str) -> None:
        self._stays, self._task = stays, task
        self._locators = {name: Locator(stays, own, task) for name, own in records.items() if own.table.has_events}
        timed = list(timed_events(records, task))
        if task.step == "visit":
            marks = [np.unique(self._marks(events, own)) for own, events in timed]
            unvisited = np.setdiff1d(np.arange(len(stays)), np.concatenate([[], *(own.real for own in marks)]))
            self._visits = np.unique(np.concatenate([unvisited + 0j, *marks]))
            lengths = np.bincount(self._visits.real.astype(np.int64))
        else:
            self._alignment = self._choose_alignment(timed)
            self._origins = stays.starts - task.step_size * head_starts(self._alignment, stays.starts / task.step_size)
            lengths = np.floor((stays.stops - self._origins) / task.step_size + HAIR) + 1
        rows = len(stays) + sum(len(events.keys) for _, events in timed)
        check_lengths(label, task, lengths, stays.ids, rows)
        check_size(label, int(lengths.sum()), len(task.columns))
        self.lengths = lengths.astype(np.int64)
        self.firsts, self.count = np.cumsum(self.lengths) - self.lengths, int(self.lengths.sum())

    def times(self) -> np.ndarray:
        """Numbers go on from each stay's start, and dates count as in samples. (steps,)"""
        task = self._task
        starts = np.zeros(len(self.firsts)) if task.dated else self._stays.starts
        if task.step == "visit":
            return self._visits.imag - np.repeat(self._visits.imag[self.firsts] * task.dated, self.lengths)
        if task.time_of_day:
            starts = whole_hours(self._alignment, self._stays.hours) * SECONDS["hour"] / task.unit_seconds
        steps = np.arange(self.count) - np.repeat(self.firsts, self.lengths)
        return steps * task.step_size + np.repeat(starts, self.lengths)

    def by_step(self, events: Events, variable: Variable, records: Records) -> np.ndarray:
        """(steps,), NaN where a step has no event."""
        moments = events.times.in_units(self._task)
        records.left_out[f"have no {records.table.time!r}"] += np.isnan(moments).sum()
        if events.stops:
            rows, slots, values = self._pieces(events, moments, variable, records)
        else:
            rows, stays = self._placed(events, moments, records, is_counted=True)
            slots, values = self._slots(stays, moments[rows]), events.values[rows]
        is_flag, is_rate = variable.name in self._task.flag_of.values(), variable.origin and variable.origin.per
        aggregate = variable.aggregate or ("max" if is_flag else "sum" if is_rate else variable.usual_aggregate)
        order = moments[rows].argsort(kind="stable") if aggregate in ("first", "last") else slice(None)
        return combine(values[order], slots[order], self.count, aggregate)

    def by_stay(self, events: Events, variable: Variable, records: Records) -> np.ndarray:
        """(stays,) from the events within each stay, or else from those of its key that have no time."""
        moments, aggregate = events.times.in_units(self._task), variable.aggregate or variable.usual_aggregate
        rows, stays = self._placed(events, moments, records, is_counted=True)
        order = moments[rows].argsort(kind="stable")
        timed = combine(events.values[rows[order]], stays[order], len(self._stays), aggregate)
        rows = np.flatnonzero(np.isnan(moments))
        by_key = combine(events.values[rows], events.keys[rows], len(records.keys) + 1, aggregate)
        return np.where(np.isnan(timed), by_key[self._locators[records.table.name].key_of_stay], timed)

    def _placed(
        self, events: Events, moments: np.ndarray, records: Records, is_counted: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The events that lie within a stay, and those stays."""
        stays = self._locators[records.table.name](events.keys, moments)
        inside = (stays >= 0) & (moments >= self._stays.starts[stays]) & (moments <= self._stays.stops[stays])
        records.left_out["lie outside every stay"] += is_counted * (~inside & ~np.isnan(moments)).sum()
        return np.flatnonzero(inside), stays[inside]

    def _marks(self, events: Events, records: Records) -> np.ndarray:
        """Stay and time in one complex number, which sorts by both."""
        rows, stays = self._placed(events, moments := events.times.in_units(self._task), records)
        return stays + 1j * moments[rows]

    def _slots(self, stays: np.ndarray, moments: np.ndarray) -> np.ndarray:
        if self._task.step == "visit":
            return np.searchsorted(self._visits, stays + 1j * moments)
        steps = np.floor((moments - self._origins[stays]) / self._task.step_size + HAIR)
        return self.firsts[stays] + steps.astype(np.int64)

    def _pieces(
        self, events: Events, starts: np.ndarray, variable: Variable, records: Records
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Spans cut at the steps: each piece's event, slot, and share of the amount, rate times length, or value."""
        assert events.stops is not None and variable.origin is not None
        task, per, locate = self._task, variable.origin.per, self._locators[records.table.name]
        stops = events.stops.in_units(task)
        stops = stops if per else np.where(np.isnan(stops), starts, stops)  # an amount without a stop is given at once
        is_sound = stops >= starts
        records.left_out["have no stop, or one before their start"] += (~is_sound & ~np.isnan(starts)).sum()
        early, late = locate(events.keys, starts), locate(events.keys, stops)  # a drug can run on into the next stay
        parts = np.flatnonzero(is_sound & (early >= 0)), np.flatnonzero(is_sound & (late != early))
        rows, stays = np.concatenate(parts), np.concatenate([early[parts[0]], late[parts[1]]])
        begun, ended, ends = (
            (times - self._origins[stays]) / task.step_size
            for times in (starts[rows], stops[rows], self._stays.stops[stays])
        )
        ends = np.minimum(ends + 2 * HAIR, self.lengths[stays]).round(9)
        spans, steps, lengths = cut_spans(begun, ended, ends)
        records.left_out["lie outside every stay"] += is_sound.sum() - len(np.unique(rows[spans]))
        values, whole = events.values[rows[spans]], (ended - begun)[spans]
        if per:
            values = values * lengths * task.step_size * task.unit_seconds / (unit_seconds(per) or np.nan)
        elif variable.aggregate == "sum":
            values = values * np.divide(lengths, whole, out=np.ones(len(spans)), where=whole > 0)
        slots = self.firsts[stays[spans]] + np.minimum(steps, self.lengths[stays[spans]] - 1)
        return rows[spans], slots, values

    def _choose_alignment(self, timed: list[tuple[Records, Events]]) -> Alignment:
        """Stays that begin with their first reading may keep a schedule, which their densest variable shows."""
        task, firsts = self._task, self._stays.starts / self._task.step_size
        if self._stays.is_listed or not timed or any(events.stops for _, events in timed):
            return "first"
        if task.align:
            return task.align
        own, events = max(timed, key=lambda pair: len(pair[1].keys))
        marks = np.sort(self._marks(events, own))
        stays = marks.real.astype(np.int64)
        return choose_alignment(stays, marks.imag / task.step_size - firsts[stays], firsts)
