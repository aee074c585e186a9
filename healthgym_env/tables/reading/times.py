"""A time column, whether it holds numbers, durations or dates."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.dates import CLOCK, DATE, LIKE_PERIOD, parse_dates, parse_periods, to_seconds
from healthgym_env.tables.reading.spelling import NUMBER_BLANKS, matches
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, step_unit, unit_name, unit_seconds

Kind = Literal["numbers", "durations", "dates"]
_DURATION = r"^-?\d+ days?(,? \+?\d\d?:\d\d:[\d.]+)?$"
_NAMED = r"^(?P<word>\pL+)[ _]?(?P<number>-?\d+(?:\.\d+)?)$"
_DAY = SECONDS["day"]
EARLIEST_SERIAL_DATE = 1e4
# Dates as numbers: (lowest, highest, seconds in one, its unit, days from its origin to 1970). Origins differ between
# programs, which matters only for calendar months.
_COUNTS = (
    (EARLIEST_SERIAL_DATE, 3e4, _DAY, "day", 0),
    (EARLIEST_SERIAL_DATE, 1.2e5, _DAY, "day", 25_569),
    (3e8, 1e11, 1, "second", 0),
    (1e11, 1e14, 1e-3, "millisecond", 0),
    (1e14, 1e17, 1e-6, None, 0),
    (1e17, 1e20, 1e-9, None, 0),
)


@dataclass(frozen=True)
class Times:
    kind: Kind
    values: np.ndarray  # (rows,) the numbers as they stand, or else seconds; NaN for a blank
    offsets: np.ndarray | None = None  # (rows,) seconds by which the local clock is ahead, where zones are known
    day_first: bool | None = None  # where the dates are written with the year last
    unit: str | None = None  # where the times were written as a count of it

    def take(self, rows: np.ndarray) -> Times:
        return replace(self, values=self.values[rows], offsets=None if self.offsets is None else self.offsets[rows])

    @property
    def local(self) -> np.ndarray:
        return self.values if self.offsets is None else self.values + self.offsets

    @property
    def are_days(self) -> bool:
        """Whether these are dates without a time of day."""
        return self.kind == "dates" and not np.nansum(self.local % _DAY)

    def later(self, seconds: float) -> Times:
        return replace(self, values=self.values + seconds)

    def in_units(self, task: Task) -> np.ndarray:
        """Days and longer steps follow the local calendar, in which a day can have 23 hours."""
        if self.kind == "numbers":
            return self.values
        if self.kind == "dates" and step_unit(task.step) in ("month", "year"):
            return _calendar_months(self.local) * SECONDS["month"] / task.unit_seconds
        return (self.local if (task.step_hours or 0) >= 24 else self.values) / task.unit_seconds

    def hours_of_day(self, task: Task) -> np.ndarray:
        """Hours since midnight on the local clock. Numbers count from a midnight. (rows,)"""
        seconds = self.values * task.unit_seconds if self.kind == "numbers" else self.local
        return np.round(seconds) / SECONDS["hour"] % 24  # a spreadsheet's 08:00 is 0.3333333 days


def read_times(column: Column, task: Task, stays: np.ndarray | None = None) -> Times:
    """Given each row's stay, a time that a stay has twice in the hour that autumn repeats is the later one at last."""
    times = _read(column, task)
    if (is_unread := ~np.isfinite(times.values)).any():
        places = np.unique(column.distinct[1][is_unread])
        texts = column.distinct[0].take(pa.array(places, mask=places == len(column.distinct[0]))).to_pylist()
        for place, text in zip(places, texts, strict=True):
            if text is not None and not column.is_blank(text, NUMBER_BLANKS):
                problem = "that is no time. All must be numbers, or all be whole dates such as 2024-01-31 14:30."
                problem += ' If another column has the day, name both: "date + time".' * bool(re.match(CLOCK, text))
                raise column.error((column.distinct[1] == place).argmax(), problem)
    if times.kind == "dates" and times.offsets is None and task.time_zone:
        return _localized(times, task.time_zone, stays)
    return times


def read_birth_times(column: Column, task: Task) -> np.ndarray:
    """Seconds from 1970. A bare year stands for its middle. (rows,)"""
    times = read_times(column, task)
    if times.kind == "dates":
        return times.values
    if (wrong := (times.values < 1_800) | (times.values > 2_300)).any():
        raise column.error(wrong.argmax(), "that is no date or year of birth.")
    return (times.values + 0.5 - 1970) * SECONDS["year"]


def _read(column: Column, task: Task) -> Times:
    kind = column.cells.type
    if pa.types.is_duration(kind):
        return Times("durations", column.cells.to_numpy() / np.timedelta64(1, "s"))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        seconds = to_seconds(column.cells.to_numpy())
        local = to_seconds(pc.local_timestamp(column.cells).to_numpy()) if getattr(kind, "tz", None) else None
        return Times("dates", seconds, None if local is None else local - seconds)
    head = column.head()
    if head.mostly(DATE):
        local, offsets, day_first = parse_dates(column, task.day_first)
        return Times("dates", local if offsets is None else local - offsets, offsets, day_first)
    if head.mostly(_DURATION):
        import pandas as pd

        durations = pd.to_timedelta(column.trimmed.to_pylist(), errors="coerce")
        return Times("durations", column.spread(durations.total_seconds()))
    counts_days = not task.dated and (unit_seconds(task.time_unit) or np.inf) <= _DAY
    named = "week" if "week" in column.name.lower() else None
    if not counts_days and head.mostly(LIKE_PERIOD) and (starts := parse_periods(column, named)) is not None:
        return Times("dates", starts)
    if head.mostly(_NAMED) and (named_times := _read_named(column)):
        return named_times
    if column.unit:
        return Times("durations", column.parsed.values * (unit_seconds(column.unit) or np.nan))
    numbers = column.numbers(skip_words=True)
    return (task.dated and _as_dates(numbers)) or Times("numbers", numbers)


def _read_named(column: Column) -> Times | None:
    """Visits such as "V2" or "Week 4", if all have the same word. "Baseline" is 0, unless another cell is."""
    parts = pc.extract_regex(column.trimmed, _NAMED)
    words = pc.utf8_lower(pc.struct_field(parts, "word")).drop_null().unique().to_pylist()
    if len(words) != 1:
        return None
    numbers = pc.struct_field(parts, "number").cast(pa.float64()).to_numpy(zero_copy_only=False)
    numbers = column.spread(np.where(matches(column.trimmed, "(?i)^baseline$") & (0 not in numbers), 0, numbers))
    unit = unit_name(words[0]) if len(words[0]) > 1 else None  # M3 is as often a month as a measurement
    return Times("durations", numbers * SECONDS[unit], unit=unit) if unit else Times("numbers", numbers)


def _as_dates(numbers: np.ndarray) -> Times | None:
    """Spreadsheets and statistics packages count days or seconds from long ago."""
    if not len(known := numbers[~np.isnan(numbers)]):
        return None
    low, high = np.quantile(known, [0.01, 0.99])
    for lowest, highest, seconds, unit, origin in _COUNTS:
        if lowest < low <= high < highest and (unit != "day" or high < 3 * low):
            return Times("dates", ((numbers - origin) * seconds).round(0 if unit == "day" else 3), unit=unit)
    return None


def _localized(times: Times, zone: str, stays: np.ndarray | None) -> Times:
    import pandas as pd

    is_first = np.ones(len(times.values), dtype=bool)
    if stays is not None:
        is_first = ~pd.DataFrame({"stay": stays, "time": times.values}).duplicated().to_numpy()
    local = pd.to_datetime(times.values, unit="s").tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    seconds = to_seconds(local.tz_convert(None).to_numpy())
    return replace(times, values=seconds, offsets=times.values - seconds)


def _calendar_months(seconds: np.ndarray) -> np.ndarray:
    """Months counted so that the same day of each is a whole number apart."""
    months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]")
    return months.astype(float) + (seconds - to_seconds(months)) / (31 * _DAY)
