"""A time column, whether it holds numbers, durations or dates."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.cells import Column, matches
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, step_unit

_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-](?P<year>\d{4}|\d\d)(?P<rest>[ T,].*|)$"
_YEAR_FIRST = r"^(\d{4})[./-](\d\d?)[./-](\d\d?)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WORDED = (
    rf"(?i)^([a-z]+,? )?(\d\d?(st|nd|rd|th)?[ ./-]*{_MONTH}[ .,/-]*\d\d|{_MONTH}[ .]+\d\d?(st|nd|rd|th)?,? \d{{4}})"
)
_COMPACT = r"^((?:19|20|21)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_DURATION = r"^-?\d+ days?( \+?\d\d:\d\d:[\d.]+)?$"
_ZONED = r"(?i):\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
DATE = f"{_YEAR_LAST}|{_YEAR_FIRST}|{_COMPACT}|^\\d{{4}}-\\d\\d$|{_WORDED}"


@dataclass(frozen=True)
class Times:
    kind: Literal["numbers", "durations", "dates"]
    values: np.ndarray  # (rows,) float64: the numbers as they stand, or else seconds
    day_first: bool | None = None  # where the dates are written with the year last
    offsets: np.ndarray | float = 0.0  # (rows,) seconds by which the local clock is ahead of `values`

    def hours_of_day(self, task: Task) -> np.ndarray:
        """The whole hour on the local clock. Numbers count from a midnight. (rows,)"""
        seconds = self.values * task.unit_seconds if self.kind == "numbers" else self.values + self.offsets
        return (seconds + 0.5) // SECONDS["hour"] % 24  # a spreadsheet's 08:00 is 0.3333333 days

    def in_units(self, task: Task) -> np.ndarray:
        if self.kind == "numbers":
            return self.values
        if self.kind == "dates" and step_unit(task.step) == "month":
            return _calendar_months(self.values) * SECONDS["month"] / task.unit_seconds
        return self.values / task.unit_seconds


def read_times(column: Column, day_first: bool | None) -> Times:
    kind = column.cells.type
    if pa.types.is_duration(kind):
        times = Times("durations", column.cells.to_numpy() / np.timedelta64(1, "s"))
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        seconds = _seconds(column.cells.to_numpy())
        local = _seconds(pc.local_timestamp(column.cells).to_numpy()) if getattr(kind, "tz", None) else seconds
        times = Times("dates", seconds, offsets=local - seconds)
    elif column.mostly(DATE):
        times = _parse_dates(column, day_first)
    elif column.mostly(_DURATION):
        import pandas as pd

        durations = pd.to_timedelta(column.trimmed.to_pylist(), errors="coerce")
        times = Times("durations", column.spread(durations.total_seconds()))
    else:
        times = Times("numbers", column.parsed[0])
    if (wrong := ~np.isfinite(times.values)).any():
        raise column.error(wrong.argmax(), "every row needs a time, and all must be numbers or all be whole dates.")
    return times


def _parse_dates(column: Column, day_first: bool | None) -> Times:
    texts = column.trimmed
    with suppress(pa.ArrowInvalid):  # the fast path, for ISO dates without a time zone
        return Times("dates", column.spread(_seconds(texts.cast(pa.timestamp("us")).to_numpy())), day_first)
    zoned = column.spread(matches(texts, _ZONED), blank=False)
    is_date = matches(texts, DATE)
    if zoned.any() and (bare := column.spread(is_date, blank=False) & ~zoned).any():
        raise column.error(bare.argmax(), "it has no time zone, though other rows have one.")
    if matches(texts, _YEAR_LAST).any():
        texts, day_first = _put_year_first(column, texts, day_first)
    texts = pc.replace_substring_regex(texts, _COMPACT, r"\1-\2-\3")
    texts = pc.replace_substring_regex(texts, _YEAR_FIRST, r"\1-\2-\3")
    cells = pc.if_else(is_date, texts, None).to_numpy(zero_copy_only=False)
    seconds = _to_seconds(cells, "ISO8601")
    # The lenient parser would swap day and month to make an impossible date fit, so it never sees one.
    impossible = matches(texts, r"^\d{4}-(0?0|1[3-9]|[2-9]\d)-")
    if (left := np.isnan(seconds) & is_date & ~impossible).any():
        seconds[left] = _to_seconds(cells[left], "mixed")
    zones = pc.extract_regex(texts, r":\d\d(?:\.\d+)? ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?$").to_pylist()
    offsets = [int(z["sign"] + "60") * (60 * int(z["hours"]) + int(z["minutes"] or 0)) if z else 0 for z in zones]
    return Times("dates", column.spread(seconds), day_first, column.spread(offsets))


def _to_seconds(cells: np.ndarray, format: str) -> np.ndarray:
    import pandas as pd

    return _seconds(pd.to_datetime(cells, format=format, utc=True, errors="coerce").tz_localize(None).to_numpy())


def _put_year_first(column: Column, texts: pa.Array, day_first: bool | None) -> tuple[pa.Array, bool]:
    """Rewrite 31/01/2024 or 1/31/24 as 2024-01-31, in the order that the task gives or the column proves."""
    parts = pc.extract_regex(texts, _YEAR_LAST)
    first, mark, second, year, rest = (pc.struct_field(parts, place) for place in range(5))
    firsts, seconds, years = (part.cast(pa.int64()).fill_null(-1).to_numpy() for part in (first, second, year))
    is_short = (years >= 0) & matches(year, r"^\d\d$")
    if (unclear := column.spread(is_short & matches(mark, "-"), blank=False)).any():
        raise column.error(unclear.argmax(), "its year could be first or last. Write years with four digits.")
    days_lead, months_lead = (column.spread(part > 12, blank=False) for part in (firsts, seconds))
    if day_first is None:
        if not (days_lead.any() or months_lead.any() or matches(mark, r"\.").any()):
            raise column.error(
                column.spread(firsts != seconds, blank=False).argmax(),
                "it is ambiguous whether the day or the month comes first. Set `day_first` to true or false in the "
                "task (`--day-first` or `--month-first` for init).",
            )
        day_first = bool(days_lead.sum() >= months_lead.sum())
    if (wrong := months_lead if day_first else days_lead).any():
        raise column.error(wrong.argmax(), f"dates are read with the {'day' if day_first else 'month'} first.")
    year = pa.array(np.where(is_short, years + np.where(years < 69, 2000, 1900), years)).cast(pa.string())
    month, day = (second, first) if day_first else (first, second)
    date = pc.binary_join_element_wise(pc.utf8_lpad(year, 4, "0"), month, day, "-")
    return pc.coalesce(pc.binary_join_element_wise(date, rest, ""), texts), day_first


def _seconds(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _calendar_months(seconds: np.ndarray) -> np.ndarray:
    """Months counted so that the same day of each is a whole number apart."""
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    return months.astype(float) + (seconds - _seconds(months)) / (31 * SECONDS["day"])
