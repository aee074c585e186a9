"""The jobs of a table's columns, from its first rows: is it long, and which column says when, what and how much?"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from healthgym_env.tables.drafting.naming import ranked, suggests
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.dates import CLOCK, DATE, PERIOD
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.formats.moments import PLUS
from healthgym_env.tables.reading.spelling import fold, matches, tidy
from healthgym_env.tables.reading.table import Table, load_batches
from healthgym_env.tasks import Task

_SAMPLE_ROWS = 100_000
_FEW_ROWS = 10
_MAX_CHANGING = 6  # numeric columns of a long table: its value, and what goes with each item
_WITHDRAWN = "rewritten|cancell?ed(entry)?|entered-?in-?error|not-?(given|done)"
_NOT_GIVEN = f"{_WITHDRAWN}|notadministered|(with)?held|refused|missed|omitted"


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
    if sample is None:
        return None
    sample = sample.take(np.arange(min(len(sample), _SAMPLE_ROWS)))
    return replace(sample, columns={name: cache(make) for name, make in sample.columns.items()})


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
    parts = {part for name in dates if PLUS in name for part in name.split(PLUS)}
    names = [name for name in names if name.lower() not in stems and name not in parts]  # beside the same with its time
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
    units = [name for name in units if sample[name].cells.null_count < len(sample)] or units
    is_rate = bool(ranked([value], "rate"))
    units.sort(key=lambda name: ("rate" in name.lower()) != is_rate)
    text = next((name for name in ranked(names, "text") if name != item), value)
    return Shape(time, stop, item, value, text, next(iter(units), None), is_dose and bool(stop or not is_rate), is_rate)


def find_clocks(sample: Table) -> dict[str, str]:
    """For each column of bare dates, the next one, if that holds times of day."""
    return {
        date: clock
        for date, clock in pairwise(name for name in sample.names if is_plain(sample[name]))
        if sample[clock].head().mostly(CLOCK)
        and holds_dates(sample[date])
        and not matches(sample[date].head().trimmed, r"[1-9]\d?:\d\d").any()
    }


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


def never_happened(sample: Table, shape: Shape) -> dict[str, tuple[str, ...]]:
    """By column, the statuses of rows that were withdrawn, and of doses that were not given."""
    pattern = _NOT_GIVEN if shape.is_dose else _WITHDRAWN
    found = {
        name: tuple(text for text in sample[name].distinct[0].to_pylist() if re.fullmatch(pattern, fold(text)))
        for name in ranked(sample.names, "status")
        if is_plain(sample[name])
    }
    return {name: values for name, values in found.items() if values}


def other_specimens(sample: Table, shape: Shape) -> dict[str, tuple[str, ...]]:
    """By column, the specimens in which a test has values of another size than in its usual one, as urine and blood."""
    name = next((name for name in sample.names if suggests(name, "specimen") and name != shape.item), None)
    if not (name and shape.item and shape.value and is_plain(sample[name])):
        return {}
    values, items = sample[shape.value].parsed.values, levels_of(sample, [shape.item])
    (texts, specimens), found = sample[name].distinct, set()
    known = ~np.isnan(values) & (specimens < len(texts))
    for item in np.flatnonzero(np.bincount(items[known]) >= 2 * _FEW_ROWS):
        rows = np.flatnonzero(known & (items == item))
        counts = np.bincount(specimens[rows])
        low, high = np.quantile(values[rows[specimens[rows] == counts.argmax()]], [0.02, 0.98])
        medians = {own: np.median(values[rows[specimens[rows] == own]]) for own in np.flatnonzero(counts >= _FEW_ROWS)}
        found |= {texts[own].as_py() for own, median in medians.items() if not low <= median <= high}
    return {name: tuple(sorted(found))} if found else {}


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
