"""Numbers as people type them: with either decimal mark, thousands, limits, units and codes for a missing value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.spelling import matches, spell_number, tidy
from healthgym_env.tasks import Variable

PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LIMIT = re.compile("^(?:[<>]=?|[\u2264\u2265])\\s*")
_FLAG = re.compile(r"\s*(\*+|[↑↓!]+|\(?(HH?|LL?)\)?)$")  # as laboratories mark an abnormal result
_FEW_NUMBERS = 5
# A lone letter is a unit only if it is a usual one: "3a" and "4B" are a stage and a ward.
_UNIT = r"^[<>≤≥=]*\s*[+-]?[0-9][0-9.,]*\s*(?P<unit>[%‰℃℉gLlmhsdU]|[%/°\pL]\S{1,15})$"
_MISSING_CODE = re.compile(r"-?(9{2,}[78]?|8{3,}|7{3,})(\.9+)?|-([1789]|77|88|98|9\.9+)")


def _proof(mark: str, thousands: str) -> str:
    """Numbers that can be read only with this decimal mark."""
    forms = [rf"\d+[{mark}](\d\d?|\d{{4,}})", rf"(0?|\d{{4,}})[{mark}]\d+", rf"\d+([{thousands}]\d{{3}})+[{mark}]\d+"]
    return rf"^\s*[<>+-]?\s*({'|'.join(forms)}|\d{{1,3}}([{thousands}]\d{{3}}){{2}})\s*%?$"


_PROOFS = {".": _proof(".", ","), ",": _proof(",", ".")}


class Parsed(NamedTuple):
    values: np.ndarray  # NaN for a blank or an unread cell
    unread: np.ndarray  # whether each cell is neither a number nor a blank
    limits: tuple[str, ...] = ()  # the cells that give a limit, such as "<40"


def decimal_marks(texts: pa.Array | pa.ChunkedArray) -> set[str]:
    """The decimal marks that some of these texts prove."""
    return {mark for mark, proof in _PROOFS.items() if matches(texts, proof).any()}


def split_unit(texts: pa.Array) -> tuple[pa.Array, str]:
    """The texts without the unit that most of them end in, and that unit; "" if they have none, or several."""
    units = pc.struct_field(pc.extract_regex(texts, _UNIT), 0)
    has_unit = pc.invert(pc.match_substring_regex(units, r"^[eE][+-]?\d")).fill_null(False)  # not the e3 of 1e3
    found = Counter(units.filter(has_unit).to_pylist())
    if len({unit.casefold() for unit in found}) != 1 or found.total() <= matches(texts, PLAIN).sum():
        return texts, ""
    unit = found.most_common(1)[0][0]
    return pc.if_else(has_unit, pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(texts, 0, -len(unit))), texts), unit


def parse_numbers(texts: pa.Array, mark: str | None, is_blank: Callable[[str], bool]) -> Parsed:
    plain = pc.replace_substring(pc.replace_substring(texts, ".", " "), ",", ".") if mark == "," else texts
    is_plain = pc.match_substring_regex(plain, PLAIN)
    values = pc.if_else(is_plain, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    unread, limits = np.zeros(len(texts), dtype=bool), []
    places = np.flatnonzero(np.isnan(values))
    may_be_flagged = len(texts) - len(places) > _FEW_NUMBERS  # beside a few numbers, 4L is a level
    for place, text in zip(places, texts.take(places).to_pylist(), strict=True):
        if is_blank(text):
            continue
        bare, is_limit = _LIMIT.subn("", unicodedata.normalize("NFKC", tidy(text)).replace("\u2212", "-"))
        values[place] = parse_number(_FLAG.sub("", bare) if may_be_flagged else bare, mark)
        unread[place] = np.isnan(values[place])
        if is_limit and not unread[place]:
            limits.append(text)
    return Parsed(values, unread, tuple(limits))


def parse_number(text: str, mark: str | None) -> float:
    """A number that may have thousands separators, or NaN. With no known decimal mark, 1,234 could be two numbers."""
    mark = mark or next((mark for mark, proof in _PROOFS.items() if "," not in text or re.match(proof, text)), None)
    if mark is None:
        return np.nan
    thousands = "[ '\u2019.]" if mark == "," else "[ '\u2019,]"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{mark}]\d*)?", text):
        text = re.sub(thousands, "", text)
    elif mark == "," and "." in text:
        return np.nan
    text = text.replace(mark, ".")
    return float(text) if re.match(PLAIN, text) else np.nan


def missing_codes(numbers: np.ndarray) -> tuple[float, ...]:
    """Values such as -999 or 9999 that lie apart from all the others."""
    if not len(numbers) or not (_is_code(np.fmin.reduce(numbers)) or _is_code(np.fmax.reduce(numbers))):
        return ()
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    low = next((place for place, value in enumerate(values) if value > 0 or not _is_code(value)), len(values))
    high = next((place for place in range(len(values), low, -1) if not _is_code(max(values[place - 1], 0))), low)
    if low == high:
        return ()
    span = values[high - 1] - values[low]
    while low and not _is_apart_below(values[low - 1], counts[low - 1], values[low:high], span):
        low -= 1
    while high < len(values) and values[high] <= max(values[high - 1] + span, 2 * abs(values[high - 1])):
        high += 1
    return (*values[:low].tolist(), *values[high:].tolist())


def unlisted_code(numbers: np.ndarray, variable: Variable) -> tuple[float, str] | None:
    """A value such as -999 that the variable neither lists as a blank nor has room for, and what to do about it."""
    low, high = variable.range or (0, 0)
    for code in missing_codes(numbers):
        if code < min(low, -50) or (code > max(high, 500) and (numbers == code).sum() > 2):
            return code, (
                f"that looks like a code for a missing value. Give the variable `blanks = [{spell_number(code)}]`, or "
                "if it is a true value, a `range` that holds it."
            )
    return None


def _is_code(value: float) -> bool:
    return _MISSING_CODE.fullmatch(spell_number(value)) is not None


def _is_apart_below(code: float, count: int, rest: np.ndarray, span: float) -> bool:
    if code == -1:  # on many a scale, it is a true value
        return bool(count > 2 and len(rest) > 10 and (rest[0] > 1 or (rest[0] >= 0 and (rest % 1).any())))
    return bool(code < min(rest[0] - span, 2 * rest[0]) or (rest[0] >= 0 and (count > 1 or code <= -99)))
