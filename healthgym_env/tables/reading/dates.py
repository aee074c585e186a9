"""Dates, time zones and calendar periods in text, as seconds from 1970."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.spelling import NUMBER_BLANKS, matches

_YEAR = r"(?:19|20|21|22)\d\d"
_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-](?P<year>\d{4}|\d\d)(?P<rest>[ T,].*|)$"
_YEAR_FIRST = r"^(\d{4})[./-](\d\d?)[./-](\d\d?)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d\d?(st|nd|rd|th)?"
_WORDED = rf"(?i)^([a-z]+,? )?({_DAY}[ ./-]*{_MONTH}[ .,/-]*\d\d|{_MONTH}[ .-]+({_DAY},? )?\d{{4}})"
_COMPACT = rf"^({_YEAR})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT_TIME = r"[ T]?([01]\d|2[0-3]):?([0-5]\d)"
_SAS = r"^(\d\d?[A-Za-z]{3}\d{2,4}):"
_DOTTED_TIME = r"^(\S{8,11})[ -](\d\d?)\.([0-5]\d)"  # as Oracle and Db2 write it
_ZONE = r"(?i):\d\d(?:\.\d+)?(?: ?[ap]m)?(?P<zone> ?(?:z|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?| [a-z]{3,4}))$"
# Only the differences within one table matter, so CST may as well be China's.
_ZONE_HOURS = {"Z": 0.0, "UTC": 0, "GMT": 0, "BST": 1, "IST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_ZONE_HOURS |= {"MESZ": 2, "EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_ZONE_HOURS |= {"PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "AST": -4, "ADT": -3, "AWST": 8, "ACST": 9.5}
_ZONE_HOURS |= {"ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
DATE = rf"{_YEAR_LAST}|{_YEAR_FIRST}|{_COMPACT}({_COMPACT_TIME}(:?[0-5]\d)?)?$|{_WORDED}"
CLOCK = r"^\d\d?:[0-5]\d(:|$| )"
_PERIODS = (
    rf"(?P<year>{_YEAR})(?P<mark>[ ./-]?[qwm]?)(?P<part>\d\d?)",
    rf"(?P<mark>[qw]?)(?P<part>\d\d?)[ ./-](?P<year>{_YEAR})",
)
LIKE_PERIOD = rf"(?i)^({_YEAR}[ ./-]?[qwm]?\d\d?|[qw]?\d\d?[ ./-]{_YEAR})$"
PERIOD = rf"(?i)^({_YEAR}([/-]\d\d?|[ ./-]?[qwm]\d\d?)|[qw]?\d\d?[ /-]{_YEAR})$"  # those that no number looks like


def to_seconds(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def parse_dates(column: Column, day_first: bool | None) -> tuple[np.ndarray, np.ndarray | None, bool | None]:
    """For each row, the local time and the seconds by which that is ahead of UTC (None without zones); `day_first`."""
    with suppress(pa.ArrowInvalid):  # the fast path, for ISO dates without a time zone
        return to_seconds(column.cells.cast(pa.string()).cast(pa.timestamp("us")).to_numpy()), None, day_first
    is_date = matches(column.trimmed, DATE)
    texts, offsets = _split_zones(column, is_date)
    if matches(texts, _YEAR_LAST).any():
        texts, day_first = _put_year_first(column, texts, day_first)
    for pattern, plain in (
        (f"{_COMPACT}{_COMPACT_TIME}:?([0-5]\\d)$", r"\1-\2-\3 \4:\5:\6"),
        (f"{_COMPACT}{_COMPACT_TIME}$", r"\1-\2-\3 \4:\5"),
        (f"{_COMPACT}$|{_YEAR_FIRST}", r"\1\4-\2\5-\3\6"),
        (_SAS, r"\1 "),
        (_DOTTED_TIME + r"\.([0-5]\d)", r"\1 \2:\3:\4"),
        (_DOTTED_TIME + "( ?[AaPp][Mm])?$", r"\1 \2:\3\4"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    is_late = matches(texts, r"[ T]24:00(:00)?$")  # the end of that day
    texts = pc.if_else(is_late, pc.replace_substring(texts, "24:00", "00:00"), texts)
    cells = pc.if_else(is_date, texts, None).to_numpy(zero_copy_only=False)
    seconds = _parse(cells, "ISO8601")
    # The lenient parser would swap day and month to make an impossible date fit, so it never sees one.
    impossible = matches(texts, r"^\d{4}-(0?0|1[3-9]|[2-9]\d)-")
    if (left := np.isnan(seconds) & is_date & ~impossible).any():
        seconds[left] = _parse(cells[left], "mixed")
    return column.spread(seconds + 86_400 * is_late), None if offsets is None else column.spread(offsets), day_first


def parse_periods(column: Column, named_unit: str | None) -> np.ndarray | None:
    """The start of each row's month, quarter or ISO week, if all are such as 202312, 2023.12, 2023Q4 or 2023-W52."""
    texts = [text.lower() for text in column.trimmed.to_pylist()]
    filled = [place for place, text in enumerate(texts) if not column.is_blank(text, NUMBER_BLANKS)]
    found = [re.fullmatch(_PERIODS[0], texts[place]) or re.fullmatch(_PERIODS[1], texts[place]) for place in filled]
    fields = [match.groupdict() for match in found if match]
    if len(fields) < len(found) or len(marks := {own["mark"] for own in fields}) > 1:
        return None
    mark, parts = marks.pop(), [own["part"] for own in fields]
    if mark == "." and any(part.startswith("0") for part in parts):  # as a number, October is 2023.1
        parts = [part.ljust(2, "0") for part in parts]
    years, numbers = np.array([int(own["year"]) for own in fields]), np.array(list(map(int, parts)))
    if (unit := _period_unit(mark, parts, years, named_unit)) is None:
        return None
    firsts = (years - 1970).astype("datetime64[Y]")
    if unit == "week":
        fourths = firsts.astype("datetime64[D]") + 3
        starts = fourths - (fourths.astype(int) + 3) % 7 + 7 * (numbers - 1)
    else:
        starts = firsts.astype("datetime64[M]") + (numbers - 1) * (3 if unit == "quarter" else 1)
    seconds = np.full(len(texts), np.nan)
    seconds[filled] = to_seconds(starts)
    return column.spread(seconds)


def _period_unit(mark: str, parts: list[str], years: np.ndarray, named_unit: str | None) -> str | None:
    low, high, is_short = min(map(int, parts)), max(map(int, parts)), max(map(len, parts)) == 1
    unit = {"q": "quarter", "w": "week", "m": "month"}.get(mark[-1:])
    if unit is None and mark in ("", ".") and is_short:  # 20234 can also count days, and 2023.4 years
        unit = "quarter" if len(set(years)) > 1 and len(parts) > 4 else None
    elif unit is None:
        unit = "week" if mark != "." and (high > 12 or named_unit == "week") else "month"
    return unit if unit and 1 <= low <= high <= {"quarter": 4, "month": 12, "week": 53}[unit] else None


def _split_zones(column: Column, is_date: np.ndarray) -> tuple[pa.Array, np.ndarray | None]:
    """The distinct cells without their time zones, and each zone's seconds ahead of UTC."""
    texts = column.trimmed
    zones = pc.struct_field(pc.extract_regex(texts, _ZONE), 0)
    if zones.null_count == len(zones):
        return texts, None
    if (bare := column.spread(is_date & ~zones.is_valid().to_numpy(zero_copy_only=False), blank=False)).any():
        raise column.error(bare.argmax(), "it has no time zone, though other rows have one.")
    offsets, names = np.zeros(len(texts)), zones.drop_null().unique().to_pylist()
    for name in names:
        has_it = pc.equal(zones, name).fill_null(False)
        texts = pc.if_else(has_it, pc.utf8_slice_codeunits(texts, 0, -len(name)), texts)
        if (hours := _zone_hours(name)) is None and len(names) > 1:
            row = column.spread(has_it.to_numpy(zero_copy_only=False), blank=False).argmax()
            raise column.error(row, "its time zone is unknown. Write it as an offset, such as +02:00.")
        offsets[has_it.to_numpy(zero_copy_only=False)] = 3_600 * (hours or 0)
    return texts, offsets


def _zone_hours(name: str) -> float | None:
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", name):
        return int(f"{match[1]}1") * (int(match[2]) + int(match[3] or 0) / 60)
    return _ZONE_HOURS.get(name.strip().upper())


def _parse(cells: np.ndarray, format: str) -> np.ndarray:
    import pandas as pd

    return to_seconds(pd.to_datetime(cells, format=format, utc=True, errors="coerce").tz_localize(None).to_numpy())


def _put_year_first(column: Column, texts: pa.Array, day_first: bool | None) -> tuple[pa.Array, bool]:
    """Rewrite 31/01/2024 or 1/31/24 as 2024-01-31, in the order that the task gives or the column proves."""
    parts = pc.extract_regex(texts, _YEAR_LAST)
    first, mark, second, year, rest = (pc.struct_field(parts, place) for place in range(5))
    firsts, seconds, years = (part.cast(pa.int64()).fill_null(-1).to_numpy() for part in (first, second, year))
    is_short = (years >= 0) & matches(year, r"^\d\d$")
    if (unclear := column.spread(is_short & matches(mark, "-"), blank=False)).any():
        raise column.error(unclear.argmax(), "its year could be first or last. Write years with four digits.")
    converted, high_day = matches(texts, _YEAR_FIRST), matches(texts, r"^\d{4}-\d\d-(1[3-9]|[23]\d)")
    if converted.any() and not high_day.any() and (np.maximum(firsts, seconds)[years >= 0] > 12).all():
        raise column.error(
            column.spread(converted, blank=False).argmax(),
            "only the dates whose day and month could be swapped are written like this, so a spreadsheet has probably "
            "swapped them. Export the dates again.",
        )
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
