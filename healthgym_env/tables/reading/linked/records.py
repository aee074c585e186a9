"""What a task takes from each of its tables, read in batches and held as plain arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.linked.batches import Items, Vocabulary, unskipped
from healthgym_env.tables.reading.linked.folders import columns_of, links
from healthgym_env.tables.reading.linked.units import SAME, conversion
from healthgym_env.tables.reading.spelling import fold, tidy
from healthgym_env.tables.reading.table import Table, load_batches, load_table
from healthgym_env.tables.reading.times import Kind, Times, read_birth_times, read_times
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.durations import SECONDS
from healthgym_env.tasks.links import LinkedTable, Origin

_SKIPPED = "are named under `skip`"


@dataclass
class Events:
    """One variable's cells."""

    keys: np.ndarray  # (events,) whose each is, as a place among its table's keys
    times: Times  # NaN for a cell that holds for the whole stay
    stops: Times | None
    values: np.ndarray  # (events,) numbers, or places among `texts`
    texts: Column | None = None


@dataclass
class Records:
    """One table: whole, or if it has events, as those of the task's variables."""

    table: LinkedTable
    label: str
    whole: Table | None = None
    keys: Vocabulary = field(default_factory=Vocabulary)
    events: dict[str, Events] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)  # how many cells or rows, for each reason
    day_first: bool | None = None


def read_records(sources: Mapping[str, Source], task: Task) -> dict[str, Records]:
    records, needs_person = {}, task.person and not task.stay_gap and not any(table.stays for table in task.tables)
    for table in sorted(task.tables, key=lambda table: not table.has_events):
        source = sources[table.name]
        places, keys = source.places(columns_of(table, task)), list(links(table, task))
        variables = [v for v in task.declared if v.origin and v.origin.table == table.name]
        if task.person and (table.stays or needs_person) and (place := source.find(task.person)) is not None:
            places[task.person] = place
            variables.append(Variable(task.person, "categorical", "static", origin=Origin(table.name, task.person)))
        if table.has_events:
            reader = _EventReader(source, table, variables, task)
            for batch, skipped in unskipped(load_batches(source, places, task, keys), table):
                reader.add(batch, skipped)
            records[table.name] = reader.finish()
            task = replace(task, day_first=records[table.name].day_first)  # a short table may not show it
        else:
            whole, skipped = next(unskipped([load_table(source, places, task, keys)], table))
            records[table.name] = Records(table, source.label, whole, left_out=Counter({_SKIPPED: skipped}))
    return records


class _EventReader:
    def __init__(self, source: Source, table: LinkedTable, variables: Sequence[Variable], task: Task) -> None:
        self._records, self._table, self._task = Records(table, source.label), table, task
        self._origins = {variable.name: (variable, variable.origin) for variable in variables if variable.origin}
        self._parts: dict[str, list[Events]] = {name: [] for name in self._origins}
        self._texts = {name: Vocabulary() for name in self._origins}
        self._columns: dict[str, Column] = {}  # without rows, for their conventions and labels
        self._units: dict[str, str] = {}  # the first seen, for variables that declare none
        self._kind: Kind | None = None
        self._count = 0

    def add(self, batch: Table, skipped: int) -> None:
        table, column = self._table, cache(batch.__getitem__)
        self._records.left_out[_SKIPPED] += skipped
        keys = self._records.keys.encode_keys(batch, batch.id_columns)
        items = Items(column(table.item)) if table.item else None
        chosen = {
            name: items.among(origin.items) if items and origin.items else np.ones(len(batch), dtype=bool)
            for name, (_, origin) in self._origins.items()
        }
        is_wanted = np.logical_or.reduce([np.zeros(len(batch), dtype=bool), *chosen.values()])
        self._records.left_out[f"have no {' or '.join(map(repr, batch.id_columns))}"] += (is_wanted & (keys < 0)).sum()
        if not (is_wanted := is_wanted & (keys >= 0)).any():
            return
        wanted = np.where(is_wanted, np.arange(len(batch)), -1)
        times, stops = (
            self._read_times(column(name) if is_wanted.all() else column(name).take(wanted)) if name else None
            for name in (table.time, table.stop)
        )
        assert times is not None
        for name, (variable, origin) in self._origins.items():
            if not len(rows := np.flatnonzero(chosen[name] & is_wanted)):
                continue
            values = self._read_values(column(origin.column).take(rows), variable, origin)
            if table.unit and variable.is_numeric and not origin.age and (origin.items or variable.is_treatment):
                values = self._converted(values, column(table.unit), rows, variable, origin)
            rows, values = rows[known := ~np.isnan(values)], values[known]
            if origin.age or (variable.role in ("static", "outcome") and not origin.items):
                own, firsts = np.unique(keys[rows], return_index=True)
                events = Events(own, Times(times.kind, np.full(len(own), np.nan)), None, values[firsts])
            else:
                events = Events(keys[rows], times.take(rows), stops and stops.take(rows), values)
            self._parts[name].append(_joined([events]))
            self._count += len(events.keys)
        if self._count > limits.MAX_EVENTS:
            raise HealthGymError(f"{batch.label}: the task takes more than the limit of {limits.MAX_EVENTS:,} values.")

    def finish(self) -> Records:
        none = Events(np.empty(0, np.int32), Times("numbers", np.empty(0)), None, np.empty(0))
        for name in self._origins:
            self._records.events[name] = events = _joined(self._parts.pop(name) or [none], self._kind)
            events.texts = self._columns[name].holding(self._texts[name].texts) if name in self._columns else None
        spans = [events for events in self._records.events.values() if events.stops]
        if all(own.times.are_days and own.stops and own.stops.are_days for own in spans):
            for events in spans:  # from Monday to Wednesday is three days
                events.stops = events.stops and events.stops.later(SECONDS["day"])
        self._records.day_first = self._task.day_first
        return self._records

    def _read_times(self, column: Column) -> Times:
        times = read_times(column, self._task)
        if (is_timed := ~np.isnan(times.values)).any():
            if self._kind not in (None, times.kind):
                raise column.error(is_timed.argmax(), f"the table's other times are {self._kind}.")
            self._kind = times.kind
        if self._task.day_first is None and times.day_first is not None:
            self._task = replace(self._task, day_first=times.day_first)
        return times

    def _read_values(self, column: Column, variable: Variable, origin: Origin) -> np.ndarray:
        if origin.age:
            return read_birth_times(column, self._task)
        if variable.is_numeric:
            self._records.left_out["are words in place of a number"] += column.parsed.unread.sum()
            return column.numbers(variable, skip_words=True)
        self._columns.setdefault(variable.name, column.holding(column.distinct[0][:0]))
        return column.spread(self._texts[variable.name].encode(column.distinct[0]))

    def _converted(
        self, values: np.ndarray, units: Column, rows: np.ndarray, variable: Variable, origin: Origin
    ) -> np.ndarray:
        """In the variable's unit; NaN where nothing leads there. A row without a unit has that one."""
        texts, places = units.distinct[0], units.distinct[1][rows]
        counts = np.bincount(places[~np.isnan(values)], minlength=len(texts) + 1)
        factors, shifts = np.ones(len(counts)), np.zeros(len(counts))
        declared = {fold(unit): (number, 0.0) for unit, number in origin.factors}
        for place in np.flatnonzero(counts[:-1]):
            if units.is_blank(unit := tidy(texts[place].as_py())):
                continue
            target = variable.unit or self._units.setdefault(variable.name, unit)
            found = declared.get(fold(unit)) or conversion(unit, f"{target}/{origin.per}") or conversion(unit, target)
            if not variable.unit and found != SAME:
                problem = f"other rows of {variable.name!r} are in {target!r}. Give the variable a `unit`."
                raise units.error(rows[(places == place).argmax()], problem)
            if found is None:
                reason = f"of {variable.name!r} are in {unit[:30]!r}, not {target!r} (give its `origin` `factors`)"
                self._records.left_out[reason] += counts[place]
            factors[place], shifts[place] = found or (np.nan, 0.0)
        return values * factors[places] + shifts[places]


def _joined(parts: Sequence[Events], kind: Kind | None = None) -> Events:
    stops = [part.stops for part in parts if part.stops]
    return Events(
        _concatenated([part.keys for part in parts]),
        _joined_times([part.times for part in parts], kind),
        _joined_times(stops, kind) if stops else None,
        _concatenated([part.values for part in parts]),
    )


def _joined_times(parts: Sequence[Times], kind: Kind | None) -> Times:
    offsets = None
    if any(part.offsets is not None for part in parts):
        offsets = _concatenated([(part.local - part.values).astype(np.float32) for part in parts])
    return Times(kind or parts[0].kind, _concatenated([part.values for part in parts]), offsets)


def _concatenated(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A copy in Arrow's memory, which goes back to the system when freed. Gigabytes of NumPy's small arrays do not."""
    return pa.concat_arrays([pa.array(part) for part in parts]).to_numpy()
