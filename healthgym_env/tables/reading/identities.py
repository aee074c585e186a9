"""Whose row it is."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import notify
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.spelling import BLANKS, is_text, matches, tidy
from healthgym_env.tables.reading.table import Table

LOOSELY = "letter case or zeros in front"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0*)?")
_ROUNDED = "a spreadsheet or a floating-point type has rounded this id. Export the column as text."
_TOTAL = r"(?i)^(totals?|sum|grand total|mean|average):?$"
_REMOVE_TOTALS = "this looks like a row of totals. Remove it."
_NO_ID = "every row needs an id. Fill in merged cells, and remove any row of units, totals or notes."
_SUSPECTS = {
    _TOTAL: _REMOVE_TOTALS,
    r"^\d[.,]\d+[eE]\+\d\d$": _ROUNDED,
    r"(?s)^.{257}": "this is too long for an id.",  # every id is stored at the width of the longest
}


def read_stays(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """`read_ids` of the table's id. Without one, the rows are numbered."""
    if not table.id_columns:
        _refuse_totals(table)
        return table.rows, np.arange(len(table))
    return read_ids(key_column(table, table.id_columns))


def _refuse_totals(table: Table) -> None:
    """In the last row. A level such as "average" is on other rows too."""
    for column in (table[name] for name in table.names):
        cells = column.cells
        if is_text(cells) and matches(cells[-1:], _TOTAL)[0] and not pc.any(pc.equal(cells[:-1], cells[-1])).as_py():
            raise column.error(len(table) - 1, _REMOVE_TOTALS)


def key_texts(table: Table, names: Sequence[str]) -> pa.Array:
    """Each row's key as every table spells it, or null. (rows,)"""
    ids, places = read_ids(key_column(table, names), required=False)
    return pa.array(ids).cast(pa.string()).take(pa.array(places, mask=places < 0))


def key_column(table: Table, names: Sequence[str]) -> Column:
    """Several columns as one, such as "3/17"; blank where any of them is."""
    if len(names) == 1:
        return table[names[0]]
    joined = pa.chunked_array([pc.binary_join_element_wise(*(key_texts(table, [name]) for name in names), "/")])
    return replace(table[names[-1]], name=" / ".join(names), cells=joined)


def read_ids(column: Column, required: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, as integers or else as text, and each row's place among them; -1 for a blank."""
    cells, is_filled = _distinct_ids(column)
    ids, places = np.unique(cells, return_inverse=True)
    place_of_cell = np.full(len(is_filled), -1)
    place_of_cell[is_filled] = places
    place_of_row = column.spread(place_of_cell, blank=-1)
    if required and place_of_row.min() < 0:
        raise column.error(place_of_row.argmin(), _NO_ID)
    return ids, place_of_row


def _distinct_ids(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The id in each distinct cell that is not blank, and which those cells are."""
    if pa.types.is_floating(column.cells.type):
        values = column.cells.to_numpy()
        if (wrong := np.spacing(np.abs(values)) > 1).any():
            raise column.error(wrong.argmax(), _ROUNDED)
    distinct = column.distinct[0]
    with suppress(pa.ArrowInvalid):  # the fast path, for whole numbers without padding
        if (numbers := distinct.cast(pa.int64())).cast(pa.string()).equals(distinct):
            return numbers.to_numpy(), np.ones(len(distinct), dtype=bool)
    for pattern, problem in _SUSPECTS.items():
        if (wrong := matches(column.trimmed, pattern)).any():
            raise column.error(column.spread(wrong, blank=False).argmax(), problem)
    texts = [tidy(text) for text in distinct.to_pylist()]
    is_filled = np.array([text.lower() not in BLANKS for text in texts], dtype=bool)
    texts = list(itertools.compress(texts, is_filled))
    if all(map(_WHOLE.fullmatch, texts)):
        return np.array([int(text.partition(".")[0]) for text in texts], dtype=np.int64), is_filled
    if len(set(map(loose_id, texts))) < len(set(texts)):
        notify(f"{column.table}: some ids in column {column.name!r} differ only in {LOOSELY}; they are kept apart.")
    return np.array(texts), is_filled


def loose_id(text: str) -> str:
    return text.lower().lstrip("0")
