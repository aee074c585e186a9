"""Whose row it is."""

import itertools
import re

import numpy as np
import pyarrow as pa

from healthgym_env.errors import notify
from healthgym_env.tables.cells import Column
from healthgym_env.tables.spelling import BLANKS, tidy

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0*)?")
_TOTALS = ("total", "totals", "sum", "grand total")


def read_ids(column: Column, required: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, as integers or else as text, and each row's place among them; -1 for a blank."""
    if pa.types.is_signed_integer(column.cells.type) and not column.cells.null_count:
        encoded = column.cells.combine_chunks().dictionary_encode()
        ids, places = np.unique(encoded.dictionary.to_numpy().astype(np.int64), return_inverse=True)
        return ids, places[encoded.indices.to_numpy()]

    distinct = column.distinct[0]
    if pa.types.is_floating(column.cells.type):  # Arrow spells a long id as 1.234567e+12
        texts = [repr(float(text)) for text in distinct.to_pylist()]
    else:
        texts = [tidy(text) for text in distinct.to_pylist()]
    lowered = [text.lower() for text in texts]
    is_blank = np.array([text in BLANKS for text in lowered], dtype=bool)
    if required and (blank := column.spread(is_blank, blank=True)).any():
        raise column.error(blank.argmax(), "every row needs an id.")
    if (total := column.spread([text in _TOTALS for text in lowered], blank=False)).any():
        raise column.error(total.argmax(), "this looks like a row of totals. Remove it.")
    if (rounded := column.spread([bool(re.fullmatch(r"\d\.\d+e\+\d\d", text)) for text in lowered], False)).any():
        raise column.error(rounded.argmax(), "a spreadsheet has rounded this id. Export the column as text.")
    if len(set(lowered)) < len(set(texts)):
        notify(f"{column.table}: some ids in column {column.name!r} differ only in letter case; they are kept apart.")
    texts = list(itertools.compress(texts, ~is_blank))
    is_whole = all(map(_WHOLE.fullmatch, texts))
    ids, places = np.unique([int(text.partition(".")[0]) for text in texts] if is_whole else texts, return_inverse=True)
    place_of_text = np.full(len(is_blank), -1)
    place_of_text[~is_blank] = places
    return ids, column.spread(place_of_text, blank=-1)
