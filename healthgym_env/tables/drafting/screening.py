"""Finding the columns that could identify someone, by name and by content."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from healthgym_env.disclosure import is_enough, people_by_level
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.shapes import is_plain
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.completing import is_padded
from healthgym_env.tables.reading.dates import CLOCK, DATE, PERIOD
from healthgym_env.tables.reading.spelling import is_text, matches
from healthgym_env.tables.reading.table import Table
from healthgym_env.tasks import Variable

IDENTIFIER, DATES, FREE_TEXT, NAMES = "an identifier", "dates or times", "free text", "names or addresses"
_ANY_TIME = rf"{DATE}|{CLOCK}|{PERIOD}"
_YEAR_AND_MONTH = r"^(19|20)\d\d(0[1-9]|1[0-2])$"
COMMON_CODES = 0.2  # the share that common codes must cover; lists of codes have a long tail
_CODE = r"^[\w-]*([A-Za-z][\w-]*\d|\d[A-Za-z-])[\w-]*$"
_FEW = 20  # distinct values, up to which a column can be a list of levels whatever it is called


def screen(
    column: Column, stay_of_row: np.ndarray, stays_are_people: bool = False, hint: Variable | None = None
) -> str | None:
    """What the column seems to be, if it is nothing that a model may hold. `hint` is what linked tables say of it."""
    origin = hint.origin if hint else None
    if not is_plain(column):
        return "neither text nor numbers"
    if hint and origin and (origin.age or (hint.is_numeric and (hint.unit or hint.is_treatment))):
        return None
    column = replace(column, name=origin.column) if origin and not origin.items else column
    name = column.name
    if pa.types.is_temporal(column.cells.type) or suggests(name, "birth") or _holds_times(column):
        return DATES
    if suggests(name, "identifier"):
        return IDENTIFIER
    numbers, unread, _ = column.parsed
    known = np.isfinite(numbers)
    is_category = (stays_are_people or suggests(name, "code")) and not suggests(name, "person")
    if unread.sum() > known.sum():
        if suggests(name, "numbering") and len(column.distinct[0]) > _FEW:
            return None if is_category and _is_shared(column, stay_of_row) else IDENTIFIER
        return next((verdict for verdict in (NAMES, FREE_TEXT) if suggests(name, verdict)), None)
    if known.any() and (suggests(name, "date") or suggests(name, "time")) and not suggests(name, "numbering"):
        return DATES if _are_dates(numbers[known], suggests(name, "date")) else None
    if not _is_numbering(column, numbers[known], stay_of_row[known]):
        return None
    return None if is_category and is_code(column) and _is_shared(column, stay_of_row) else IDENTIFIER


def is_code(column: Column) -> bool:
    """Whether a column of numbers names things, as diagnoses and sites do, by its name or its spelling."""
    named = suggests(column.name, "code") or suggests(column.name, "numbering")
    if named or column.is_category or not is_text(column.cells):
        return named or column.is_category
    has_letters = matches(column.trimmed, r"^[A-Z]\d\d").sum() > 1  # as ICD-9 has V and E codes
    return bool(has_letters) or is_padded(column)


def _holds_times(column: Column) -> bool:
    head = column.head()
    return head.mostly(_ANY_TIME) or (len(head.distinct[0]) > _FEW and head.mostly(_YEAR_AND_MONTH))


def _is_shared(column: Column, stay_of_row: np.ndarray) -> bool:
    """Whether a good part of the stays hold a value that is common."""
    texts, places = column.distinct
    counts = people_by_level(places, stay_of_row, len(texts) + 1)[:-1]
    return bool(counts[is_enough(counts)].sum() > COMMON_CODES * counts.sum())


def _are_dates(numbers: np.ndarray, is_called_date: bool) -> bool:
    """Days or seconds since 1900, 1960 or 1970 lie far from 0 for their spread. A time to an event starts near it."""
    low, high = np.quantile(numbers, [0.1, 0.9])
    if 1_850 < low <= high < 2_250:  # years, which single nobody out
        return False
    return bool(low > (1_000 if is_called_date else 7_000) and low > high / (5 if is_called_date else 2))


def _is_numbering(column: Column, numbers: np.ndarray, stays: np.ndarray) -> bool:
    """Whether these numbers name something instead of measuring it."""
    distinct = np.unique(numbers)
    if len(distinct) <= _FEW or (distinct % 1).any():
        return False
    pairs = len(np.unique(stays * len(distinct) + np.searchsorted(distinct, numbers)))
    is_fixed = pairs == np.count_nonzero(np.bincount(stays))  # one value a stay
    is_own = len(distinct) > 0.9 * pairs  # stays do not share values
    if suggests(column.name, "numbering") and (is_fixed or is_own):
        return True
    if is_own and column.name.lower().endswith("id") and np.median(distinct) > 10_000:  # "labid", but not "fluid"
        return True
    if is_text(column.cells) and column.mostly(r"^0\d+$"):
        return True
    if is_own and distinct[-1] - distinct[0] < 1.5 * len(distinct):  # counted up
        return True
    digits = np.log10(np.maximum(distinct, 1)).astype(int) + 1
    width = np.median(digits)
    is_even = (digits == width).mean() > 0.7 and (distinct % 10 > 0).mean() > 0.5
    return bool(is_even and (width >= 8 or (width >= 5 and is_fixed and len(distinct) > pairs / 4)))


def find_person(table: Table, id: str, verdicts: Mapping[str, str | None], stay_of_row: np.ndarray) -> str | None:
    """The column that joins several stays into one person, if there seems to be one."""
    candidates = []
    for name, verdict in verdicts.items():
        if verdict not in (None, IDENTIFIER):
            continue
        column, is_named = table[name], suggests(name, "person")
        is_code = not suggests(id, "person") and (verdict or (is_text(column.cells) and column.mostly(_CODE)))
        if (is_named or is_code) and len(sizes := _stays_by_value(column, stay_of_row)) and sizes.max() > 1:
            is_personal = sizes.max() <= _FEW and sizes.mean() < 4 and len(sizes) > _FEW
            if is_personal or (is_named and len(sizes) > 3):  # "patient" can also hold "in" and "out"
                candidates.append((not is_named, len(sizes), name))
    return min(candidates)[2] if candidates else None


def _stays_by_value(column: Column, stay_of_row: np.ndarray) -> np.ndarray:
    """How many stays have each value; empty if some stay has two."""
    texts, places = column.distinct
    filled = ~column.spread([column.is_blank(text) for text in texts.to_pylist()], blank=True)
    owners = np.full(stay_of_row.max() + 1, -1)
    owners[stay_of_row[filled]] = places[filled]
    is_fixed = (owners[stay_of_row] == places)[filled].all()
    return np.unique(owners[(owners >= 0) & is_fixed], return_counts=True)[1]
