"""The stays of linked tables: whose each is, and when it starts and stops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from healthgym_env.binning import HAIR
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.identities import LOOSELY, key_column, key_texts, loose_id, read_ids
from healthgym_env.tables.reading.linked.batches import Vocabulary
from healthgym_env.tables.reading.linked.folders import links
from healthgym_env.tables.reading.linked.records import Events, Records
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import Times, read_times
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS


@dataclass(frozen=True)
class Stays:
    owners: Table  # a row for each stay, with the columns that other tables are joined by
    ids: pa.Array
    starts: np.ndarray  # (stays,) in the task's unit of time
    stops: np.ndarray  # (stays,) the last moment that belongs to each
    hours: np.ndarray  # (stays,) of the day, at the start
    is_listed: bool = False  # whether a table gave the starts; if not, each is the stay's first event

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: np.ndarray) -> Stays:
        times = self.starts[rows], self.stops[rows], self.hours[rows]
        return Stays(self.owners.take(rows), self.ids.take(rows), *times, self.is_listed)

    def keys(self, records: Records, task: Task) -> pa.Array:
        """What each stay's rows hold in a table's `by` columns."""
        names = list(links(records.table, task).values())
        if names == list(task.id_columns):
            return self.ids
        if absent := [name for name in names if name not in self.owners.names]:
            raise HealthGymError(f"{records.label}: is joined by {absent[0]!r}, which no table gives for each stay.")
        return key_texts(self.owners, names)


class Locator:
    """Finds the stay of an event: of those with its key, the last to start by its time."""

    def __init__(self, stays: Stays, records: Records, task: Task) -> None:
        self.key_of_stay = match_keys(records, records.keys.texts, stays, task)
        self._order = np.lexsort((stays.starts, self.key_of_stay))
        self._marks = self.key_of_stay[self._order] + 1j * np.nan_to_num(stays.starts[self._order])
        self._firsts = np.searchsorted(self.key_of_stay[self._order], np.arange(len(records.keys) + 1))
        self.is_shared = np.diff(self._firsts) > 1  # (keys,) whether several stays have it

    def __call__(self, keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """-1 where no stay has the key; before the first of them, that one. (events,)"""
        places = self._firsts[keys]
        if (shared := self.is_shared[keys]).any():  # complex numbers sort by their real part, then by the other
            later = np.searchsorted(self._marks, keys[shared] + 1j * np.nan_to_num(moments[shared]), side="right")
            places[shared] = np.maximum(places[shared], later - 1)
        return np.where((np.diff(self._firsts) > 0)[keys], self._order[places.clip(max=len(self._order) - 1)], -1)


def match_keys(records: Records, keys: pa.Array, stays: Stays, task: Task) -> np.ndarray:
    """Each stay's place among a table's keys, or -1. (stays,)"""
    wanted = stays.keys(records, task)
    places = pc.index_in(wanted, keys, skip_nulls=True).fill_null(-1).to_numpy()
    if places.min() < 0:
        unmatched = {loose_id(key): key for key in wanted.filter(places < 0).drop_null().to_pylist()}
        for key in keys.filter(pc.invert(pc.is_in(keys, wanted))).drop_null().to_pylist():
            if twin := unmatched.get(loose_id(key)):
                raise HealthGymError(
                    f"{records.label}: its id {key!r} and {twin!r} of {stays.owners.label} differ only in {LOOSELY}. "
                    "Spell the ids alike in both."
                )
    if len(keys) and places.max() < 0:
        raise HealthGymError(
            f"{records.label}: none of its rows belongs to a stay of {stays.owners.label}. Are the ids spelled alike?"
        )
    return places


def find_stays(records: Mapping[str, Records], task: Task) -> Stays:
    listed = next((own for own in records.values() if own.table.stays), None)
    stays = _listed(listed, records, task) if listed else _implied(records, task)
    if task.time is not None:
        _check_kinds(records, listed, task)
        stays = _spanning_events(stays, records, task)
    if (is_lost := ~(stays.stops >= stays.starts)).all():
        raise HealthGymError(f"{stays.owners.label}: no stay has a time for any of the task's variables.")
    if is_lost.any():
        reason = "no start, or stop before it" if stays.is_listed else "no timed row of any variable"
        notify(f"{stays.owners.label}: {is_lost.sum():,} of {len(stays):,} stays have {reason}, and are left out.")
    return stays.take(np.flatnonzero(~is_lost))


def timed_events(records: Mapping[str, Records], task: Task) -> Iterator[tuple[Records, Events]]:
    """Those that change over time, and so show when a stay was."""
    changing = {variable.name for variable in task.declared if variable.role not in ("static", "outcome")}
    for own in records.values():
        yield from ((own, events) for name, events in own.events.items() if name in changing or _is_timed(events))


def _is_timed(events: Events) -> bool:
    return not np.isnan(events.times.values).all()


def _listed(listed: Records, records: Mapping[str, Records], task: Task) -> Stays:
    table, owners = listed.table, listed.whole
    assert owners is not None
    if not len(owners):
        raise HealthGymError(f"{listed.label}: `skip` leaves no stay.")
    column = key_column(owners, task.id_columns)
    places = read_ids(column)[1]
    if (is_repeated := np.bincount(places)[places] > 1).any():
        raise column.error(is_repeated.argmax(), "the id is repeated, though this table lists each stay once.")
    unknown = np.full(len(owners), np.nan if task.time else 0.0)
    stays = Stays(owners, key_texts(owners, task.id_columns), unknown, unknown, unknown)
    if not (table.time or table.stop) or task.time is None:
        return stays
    task = with_date_order(task, records)
    starts = read_times(owners[table.time], task) if table.time else Times("numbers", np.zeros(len(owners)))
    stays = replace(stays, starts=starts.in_units(task), hours=starts.hours_of_day(task), is_listed=True)
    if table.stop is None:
        return stays
    stops = read_times(owners[table.stop], task)
    if stops.are_days:  # a bare date lasts to its end
        stops = stops.later(SECONDS["day"])
    ends = stops.in_units(task) - 2 * HAIR * task.step_size
    return replace(stays, stops=np.where(stops.in_units(task) == stays.starts, stays.starts, ends))


def with_date_order(task: Task, records: Mapping[str, Records]) -> Task:
    """With the order of day and month that the long tables show."""
    shown = [own.day_first for own in records.values() if own.day_first is not None]
    return structs.replace(task, day_first=shown[0]) if shown else task


def _implied(records: Mapping[str, Records], task: Task) -> Stays:
    """Without a table of stays, each key in the tables of events is one, or with `stay_gap` several."""
    everyone, timed = Vocabulary(), [own for own in records.values() if own.table.has_events]
    names = [str(task.person)] if task.stay_gap else list(task.id_columns)
    for own in timed:
        if list(links(own.table, task).values()) == names:
            everyone.encode(own.keys.texts)
    if not len(everyone):
        raise HealthGymError(f"{timed[0].label}: has no row with {' and '.join(map(repr, names))}.")
    ids = everyone.texts
    columns: dict[str, Callable[[], Column]] = {names[-1]: partial(Column.of, names[-1], ids, timed[0].label)}
    if task.person and not task.stay_gap and (person := _person_column(records, everyone, task.person)):
        columns[task.person] = lambda: person
    unknown = np.full(len(ids), np.nan)
    stays = Stays(Table(timed[0].label, columns, np.arange(len(ids)), ()), ids, unknown, unknown, unknown)
    return _split_at_silences(stays, everyone, records, task) if task.stay_gap else stays


def _person_column(records: Mapping[str, Records], stays: Vocabulary, name: str) -> Column | None:
    for own in records.values():
        if (events := own.events.get(name)) and events.texts:
            places = np.full(len(stays) + 1, -1)
            places[stays.find(own.keys.texts)[events.keys]] = events.values
            return events.texts.take(places[:-1])
        if own.whole and name in own.whole.names and name not in own.whole.id_columns:
            rows = pc.index_in(stays.texts, key_texts(own.whole, own.whole.id_columns))
            return own.whole[name].take(rows.fill_null(-1).to_numpy())
    return None


def _split_at_silences(people: Stays, everyone: Vocabulary, records: Mapping[str, Records], task: Task) -> Stays:
    """A person's events are first reduced to stretches, variable by variable, to spare memory."""
    gap, parts = task.stay_gap or np.inf, [(np.empty(0, np.int32), np.empty(0), np.empty(0))]
    for own, events in timed_events(records, task):
        starts = events.times.in_units(task)
        stops = np.fmax(starts, events.stops.in_units(task)) if events.stops else starts
        known = ~np.isnan(starts)
        parts.append(_stretches(everyone.find(own.keys.texts)[events.keys[known]], starts[known], stops[known], gap))
    owners, starts, stops = map(np.concatenate, zip(*parts, strict=True))
    owners, starts, _ = _stretches(owners, starts, stops, gap)
    numbers = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
    ids = pc.binary_join_element_wise(people.ids.take(owners), pa.array(numbers).cast(pa.string()), "/")
    return replace(people.take(owners), ids=ids, starts=starts)


def _stretches(
    owners: np.ndarray, starts: np.ndarray, stops: np.ndarray, gap: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each owner's spans, joined wherever at most `gap` lies between them."""
    order = np.lexsort((starts, owners))
    owners, starts = owners[order], starts[order]
    reach = np.maximum.accumulate(owners + 1j * stops[order]).imag  # the owner's latest stop so far
    is_first = np.diff(owners, prepend=-2) != 0
    is_first[1:] |= starts[1:] - reach[:-1] > gap
    return owners[is_first], starts[is_first], reach[np.roll(is_first, -1)]


def _spanning_events(stays: Stays, records: Mapping[str, Records], task: Task) -> Stays:
    """With the starts and stops that no table states taken from each stay's first and last event."""
    if not np.isnan(stays.stops).any():
        return stays
    starts, hours = np.append(stays.starts, np.nan), np.append(stays.hours, np.nan)  # the last is for no stay
    stops, locators = starts.copy(), {name: Locator(stays, own, task) for name, own in records.items() if own.events}
    for own, events in timed_events(records, task):
        locate, moments = locators[own.table.name], events.times.in_units(task)
        found = locate(events.keys, moments)
        if not (stays.is_listed or task.stay_gap):  # a person's row cannot show when one of their stays was
            found[locate.is_shared[events.keys]] = -1
        if not stays.is_listed:
            np.fmin.at(starts, found, moments)
            firsts = np.flatnonzero(moments == starts[found])
            hours[found[firsts]] = events.times.take(firsts).hours_of_day(task)
        if events.stops:
            moments = np.fmax(moments, events.stops.in_units(task) - 2 * HAIR * task.step_size)
        np.fmax.at(stops, found, moments)
    stops = np.where(np.isnan(stays.stops), stops[:-1], stays.stops)
    return replace(stays, starts=starts[:-1], stops=stops, hours=hours[:-1])


def _check_kinds(records: Mapping[str, Records], listed: Records | None, task: Task) -> None:
    """All tables must tell time by one clock."""
    times: dict[str, Times] = {own.label: e.times for own, e in timed_events(records, task) if _is_timed(e)}
    if listed and listed.whole and (name := listed.table.time or listed.table.stop):
        times[listed.label] = read_times(listed.whole[name], with_date_order(task, records))
    clocks = {own.kind + " with a time zone" * (own.offsets is not None): label for label, own in times.items()}
    if len(clocks) > 1:
        (one, first), (other, second), *_ = clocks.items()
        advice = " Set `time_zone` in the task (`--time-zone` for init)." * (one[:5] == other[:5] == "dates")
        raise HealthGymError(f"{first}: its times are {one}, but those of {second} are {other}.{advice}")
    for label, own in times.items():
        if task.step == "index" and (own.kind != "numbers" or np.nansum(own.values % 1)):
            raise HealthGymError(f'{label}: a step index is a whole number. Use a step such as "1h" or "visit".')
