"""When two pieces of text mean the same, and how text stays text in a spreadsheet."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = frozenset({"", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n"})
NUMBER_BLANKS = BLANKS | {"none", "-", "--", "\u2013", "\u2014", "?"}  # these can be levels, but never numbers

_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*[+-][0-9.,]*([eE][+-]?[0-9]+)?\s*$"
_GUARD = re.compile("^'(?=[=+\\-@])")


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def matches(texts: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def tidy(text: str) -> str:
    """Without surrounding spaces or the guard that `guard` adds, and with accents composed."""
    return _GUARD.sub("", unicodedata.normalize("NFC", text).strip().strip("\0"))


def fold(text: str) -> str:
    """What is left of a cell when letter case, spacing and a final full stop do not count."""
    return "".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split()).removesuffix(".")


def fold_name(name: str) -> str:
    return fold(name).replace("_", "")


def spell_number(number: float) -> str:
    """Whole numbers without a point."""
    return repr(float(number)).removesuffix(".0")


def guard(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    texts = texts.cast(pa.string())
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", pc.utf8_ltrim_whitespace(texts), ""), texts)
