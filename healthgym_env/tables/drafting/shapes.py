"""The jobs of a table's columns, from its first rows: is it long, and which column says when, what and how much?"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from healthgym_env.tables.drafting.naming import ranked, suggests
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.dates import DATE, PERIOD
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.spelling import fold, tidy
from healthgym_env.tables.reading.table import Table, load_batches
from healthgym_env.tasks import Task

_SAMPLE_ROWS = 100_000
_MAX_CHANGING = 6  # numeric columns of a long table: its value, and what goes with each item
_NEVER_HAPPENED = ("rewritten", "cancelled", "canceled", "entered-in-error", "enteredinerror", "notgiven", "not-done")


@dataclass(frozen=True)
class Shape:
    time: str | None = None
    stop: str | None = None
    item: str | None = None
    value: str | None = None
    text: str | None = None  # holds the values that are no numbers
    unit: str | None = None
    is_dose: bool = False
    is_rate: bool = False


def read_sample(source: Source, task: Task, ignore: Collection[str] = ()) -> Table | None:
    names = [name for name in map(tidy, source.names) if name and name not in ignore]
    sample = next(load_batches(source, source.places(names), task, ()), None) if names else None
    return sample and (sample if len(sample) <= _SAMPLE_ROWS else sample.take(np.arange(_SAMPLE_ROWS)))


def levels_of(table: Table, names: Sequence[str]) -> np.ndarray:
    """A number for each combination of these columns' cells. (rows,)"""
    levels = np.zeros(len(table), dtype=np.int64)
    for name in names:
        texts, places = table[name].distinct
        levels = np.unique(levels * (len(texts) + 1) + places, return_inverse=True)[1]
    return levels


def count_levels(table: Table, names: Sequence[str]) -> int:
    return int(levels_of(table, names).max()) + 1


def is_fixed(table: Table, name: str, keys: Sequence[str]) -> bool:
    """Whether the rows of each key agree in a column."""
    return count_levels(table, [*keys, name]) == count_levels(table, keys)


def is_plain(column: Column) -> bool:
    kind = column.cells.type
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType))


def holds_dates(column: Column) -> bool:
    kind = column.cells.type
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or column.head().mostly(f"{DATE}|{PERIOD}")


def holds_numbers(column: Column) -> bool:
    parsed = column.head().parsed
    return bool(np.isfinite(parsed.values).sum() > parsed.unread.sum())


def find_times(sample: Table, job: str) -> list[str]:
    """The columns that could say when, the likeliest first. `job` is "when", "start" or "stop"."""
    names = [name for name in sample.names if is_plain(sample[name]) and not suggests(name, "birth")]
    dates = [name for name in names if holds_dates(sample[name])]
    stems = {re.sub("(date)?_?time", "date", name.lower()): name for name in dates if "time" in name.lower()}
    names = [name for name in names if name.lower() not in stems]  # a bare date, beside the same with its time
    dates = [name for name in dates if name in names]
    counts = [name for name in ranked(names, "count of time") if name not in dates and holds_numbers(sample[name])]
    durations = [name for name in names if pa.types.is_duration(sample[name].cells.type)]
    candidates = list(dict.fromkeys([*dates, *durations, *counts]))
    if job == "stop":
        return ranked(candidates, job)
    candidates = [name for name in candidates if not ranked([name], "stop")]
    return list(dict.fromkeys([*ranked(candidates, job), *(candidates if job == "when" else ())]))


def find_shape(sample: Table, keys: Sequence[str], given: Shape) -> Shape:
    """By the columns' names, or else by their contents. What is `given` holds, if the table has that column."""

    def own(name: str | None) -> list[str]:
        return [found for found in sample.names if name and fold(found) == fold(name)]

    time = next(iter(own(given.time) + [name for name in find_times(sample, "when") if name not in keys]), None)
    names = [name for name in sample.names if name not in (*keys, time) and is_plain(sample[name])]
    shared = [name for name in names if len(sample[name].distinct[0]) <= max(len(sample) / 3, 1)]
    numeric = [name for name in names if holds_numbers(sample[name])]
    doses = ranked(numeric, "amount") + ranked(numeric, "rate")
    item = next(iter(own(given.item) + ranked(shared, "item")), None)
    value = next(iter(own(given.value) + [name for name in ranked(names, "value") + doses if name != item]), None)
    if time and not (item and value):
        item, value = _by_contents(sample, [*keys, time], [item] if item else shared, [value] if value else numeric)
    stops = find_times(sample, "stop")
    value = value or (doses[0] if stops and doses else None)  # a table may hold one drug, and not name it
    if not (time and value and (item or (stops and value in doses))):
        return Shape(time)
    is_dose = value in doses or bool(item and ranked([item], "drug"))
    stop = stops[0] if is_dose and stops else None
    units = [name for name in ranked(names, "unit") if name not in (item, value)]
    is_rate = bool(ranked([value], "rate"))
    units.sort(key=lambda name: ("rate" in name.lower()) != is_rate)
    text = next((name for name in ranked(names, "text") if name != item), value)
    return Shape(time, stop, item, value, text, next(iter(units), None), is_dose and bool(stop or not is_rate), is_rate)


def is_long(sample: Table, keys: Sequence[str], shape: Shape, has_company: bool = False) -> bool:
    """A wide table can have a drug and its dose too, but then it has one row a time, and other readings.

    A table that `has_company`, in a folder, needs no readings of its own.
    """
    if has_company and shape.stop:
        return True
    if not (shape.time and shape.item and shape.value):
        return False
    if count_levels(sample, keys) == len(sample):
        return False
    moments = count_levels(sample, [*keys, shape.time])
    if count_levels(sample, [*keys, shape.time, shape.item]) > 1.1 * moments:
        return True
    if not shape.is_dose and _explained(sample[shape.value].parsed.values, levels_of(sample, [shape.item])) > 0.5:
        return True
    used = (*keys, shape.time, shape.stop, shape.item, shape.value, shape.text, shape.unit)
    others = [name for name in sample.names if name not in used and is_plain(sample[name])]
    others = [name for name in others if not (suggests(name, "numbering") or suggests(name, "identifier"))]
    readings = [name for name in others if holds_numbers(sample[name]) and not holds_dates(sample[name])]
    is_alone = all(is_fixed(sample, name, keys) or is_fixed(sample, name, [shape.item]) for name in readings)
    return is_alone and (
        has_company or (bool(shape.stop or not shape.is_dose) and count_levels(sample, [shape.item]) > 1)
    )


def never_happened(sample: Table) -> dict[str, tuple[str, ...]]:
    """By column, the statuses of rows that were withdrawn."""
    found = {
        name: tuple(text for text in sample[name].distinct[0].to_pylist() if fold(text) in _NEVER_HAPPENED)
        for name in ranked(sample.names, "status")
        if is_plain(sample[name])
    }
    return {name: values for name, values in found.items() if values}


def _by_contents(
    sample: Table, moment: Sequence[str], items: Sequence[str], values: Sequence[str]
) -> tuple[str | None, str | None]:
    """A column on which the only changing number mostly depends, if it also tells apart the rows of one moment.

    Where each row has a moment of its own, the numbers of some two items must lie far apart instead.
    """
    shares_moments = count_levels(sample, moment) <= 0.7 * len(sample)
    keys = moment if shares_moments else moment[:-1]
    values = [name for name in values if not is_fixed(sample, name, keys) and not _counts_rows(sample[name])]
    if len(values) > _MAX_CHANGING:
        return None, None
    for item in sorted(items, key=lambda name: len(sample[name].distinct[0])):
        own = [name for name in values if not is_fixed(sample, name, [item])]
        if len(own) != 1 or count_levels(sample, [*moment, item]) <= 0.9 * len(sample) or is_fixed(sample, item, keys):
            continue
        numbers, groups = sample[own[0]].parsed.values, levels_of(sample, [item])
        if _explained(numbers, groups) > 0.5 and (shares_moments or _lie_apart(numbers, groups)):
            return item, own[0]
    return None, None


def _lie_apart(values: np.ndarray, groups: np.ndarray) -> bool:
    """As potassium and sodium do, and the classes of one measurement never."""
    known = ~np.isnan(values)
    common = np.flatnonzero(np.bincount(groups[known]) > 0.02 * known.sum())
    spans = sorted(np.quantile(values[known & (groups == group)], [0.05, 0.95]).tolist() for group in common)
    return len(spans) > 2 and any(0 < 2 * lower[1] < higher[0] for lower, higher in pairwise(spans))


def _counts_rows(column: Column) -> bool:
    return len(column.distinct[0]) == len(column.cells) and not np.nansum(column.parsed.values % 1)


def _explained(values: np.ndarray, groups: np.ndarray) -> float:
    """The share of the variance of the values' ranks that lies between the groups."""
    known = ~np.isnan(values)
    ranks, groups = np.searchsorted(np.sort(values[known]), values[known]), groups[known]
    if not len(ranks) or not ranks.var():
        return 0.0
    means = np.bincount(groups, ranks) / np.maximum(np.bincount(groups), 1)
    return float(means[groups].var() / ranks.var())
