"""A table's cells, as people type them, turned into numbers and codes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.spelling import BLANKS, NUMBER_BLANKS, fold, tidy
from healthgym_env.tasks import Variable

TRUTH = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LIMIT = re.compile("^(?:[<>]=?|[\u2264\u2265])\\s*")


def _proof(mark: str, thousands: str) -> str:
    """Numbers that can be read only with this decimal mark."""
    forms = [rf"\d+[{mark}](\d\d?|\d{{4,}})", rf"(0?|\d{{4,}})[{mark}]\d+", rf"\d+([{thousands}]\d{{3}})+[{mark}]\d+"]
    return rf"^\s*[<>+-]?\s*({'|'.join(forms)}|\d{{1,3}}([{thousands}]\d{{3}}){{2}})\s*$"


_PROOFS = {".": _proof(".", ","), ",": _proof(",", ".")}


def matches(texts: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def decimal_marks(texts: pa.Array | pa.ChunkedArray) -> set[str]:
    """The decimal marks that some of these texts prove."""
    return {mark for mark, proof in _PROOFS.items() if matches(texts, proof).any()}


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


@dataclass(eq=False)
class Column:
    name: str
    cells: pa.ChunkedArray
    table: str  # for messages
    locate: Callable[[int], str]  # a row's patient, for messages
    blanks: Sequence[str] = ()  # the task's own spellings of an empty cell
    marks: frozenset[str] = frozenset()  # the decimal marks that the table as a whole shows

    def error(self, row: int | np.integer, problem: str) -> HealthGymError:
        cell = self.cells[int(row)].as_py()
        shown = "a blank" if cell is None else repr(str(cell)[:60])
        return HealthGymError(f"{self.table}: column {self.name!r} has {shown} for {self.locate(int(row))}: {problem}")

    @cached_property
    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct cells as text, and each row's place among them; one past the end for a null."""
        try:
            encoded = self.cells.combine_chunks().dictionary_encode()
            texts = encoded.dictionary.cast(pa.string())
        except pa.ArrowException:
            raise HealthGymError(f"{self.table}: column {self.name!r} holds {self.cells.type}, not text.") from None
        return texts, encoded.indices.fill_null(len(texts)).to_numpy()

    def spread(self, values: np.ndarray | Sequence[float], blank: float = np.nan) -> np.ndarray:
        """From one value for each distinct cell to one for each row."""
        return np.append(values, blank)[self.distinct[1]]

    @cached_property
    def trimmed(self) -> pa.Array:
        """The distinct cells, without surrounding spaces or a spreadsheet's apostrophe."""
        return pc.utf8_ltrim(pc.utf8_trim_whitespace(self.distinct[0]), "'")

    def mostly(self, pattern: str) -> bool:
        """Whether over half of a sample of the distinct cells match."""
        found = matches(self.trimmed[:1_000], pattern)
        return bool(found.sum() > len(found) / 2)

    def is_blank(self, folded: str, usual: frozenset[str] = BLANKS) -> bool:
        return folded in usual or folded in self._own_blanks

    @cached_property
    def _own_blanks(self) -> set[str]:
        return set(map(fold, self.blanks))

    def numbers(self) -> np.ndarray:
        """Each row's number, or NaN for a blank. (rows,)"""
        values, unread, limits = self.parsed
        if (wrong := unread | np.isinf(values)).any():
            if re.fullmatch(r"\s*[+-]?\d+,\d{3}\s*", str(self.cells[int(wrong.argmax())])):
                raise self.error(wrong.argmax(), "its comma could mark decimals or thousands. Write it without one.")
            raise self.error(
                wrong.argmax(),
                "not a finite number. Correct it, or if it means that nothing was recorded, list it under `blanks` in "
                "the task (`--blanks` for init).",
            )
        if limits:
            notify(f"{self.table}: in column {self.name!r}, values such as {limits[0]!r} are read as the limit itself.")
        return values

    @cached_property
    def parsed(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Each row's number, whether its cell is neither number nor blank, and the cells that give a limit ("<40")."""
        unread = np.zeros(len(self.cells), dtype=bool)
        limits: list[str] = []
        if (values := self._cast()) is None:
            distinct, is_unread, limits = self._parse_distinct()
            values, unread = self.spread(distinct), self.spread(is_unread, blank=False)
        if sentinels := [float(text) for text in self.blanks if re.match(_PLAIN, text)]:
            values = np.where(np.isin(values, sentinels), np.nan, values)
        return values, unread, limits

    def _cast(self) -> np.ndarray | None:
        """The fast path, for a column of clean numbers."""
        if pa.types.is_temporal(self.cells.type) or (is_text(self.cells) and "," in self.marks):
            return None
        # By way of text, a float32 becomes the decimal that was meant: 0.3, not 0.30000001192.
        by_text = self.cells.type == pa.float32() or pa.types.is_decimal(self.cells.type)
        try:
            return (self.cells.cast(pa.string()) if by_text else self.cells).cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException:
            return None

    def _parse_distinct(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        texts = self.trimmed
        marks = decimal_marks(texts) or self.marks
        mark = next(iter(marks)) if len(marks) == 1 else None
        plain = texts
        if mark == ",":
            plain = pc.replace_substring(pc.replace_substring(texts, ".", " "), ",", ".")
        is_plain = pc.match_substring_regex(plain, _PLAIN)
        values = pc.if_else(is_plain, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        unread, limits = np.zeros(len(texts), dtype=bool), []
        places = np.flatnonzero(np.isnan(values))
        for place, text in zip(places, texts.take(places).to_pylist(), strict=True):
            if self.is_blank(fold(text), NUMBER_BLANKS):
                continue
            bare, is_limit = _LIMIT.subn("", unicodedata.normalize("NFKC", tidy(text)).replace("\u2212", "-"))
            values[place] = _number(bare, mark)
            unread[place] = np.isnan(values[place])
            if is_limit:
                limits.append(text)
        return values, unread, limits

    def codes(self, variable: Variable) -> np.ndarray:
        """Each row's code, from a code or a label, or NaN for a blank. (rows,)"""
        texts = self.distinct[0].to_pylist()
        named = dict(zip(variable.labels, variable.levels.tolist(), strict=False))
        named |= {alias: named[label] for alias, label in variable.aliases}
        exact = {tidy(label): code for label, code in named.items() if label}
        loose = _unambiguous(exact)
        # Without declared codes, a number is no code: 1 need not mean the second label.
        levels = variable.levels if variable.codes or not variable.labels else np.empty(0)
        truth = TRUTH if variable.type == "binary" and set(levels) == {0, 1} else {}

        def code_of(place: int, text: str) -> float:
            folded = fold(text)
            if (code := exact.get(tidy(text), loose.get(folded))) is not None:
                return code
            if self.is_blank(folded, NUMBER_BLANKS if len(levels) else BLANKS):
                return np.nan
            number = truth.get(folded, _number(folded.replace(",", "."), "."))
            if (np.abs(levels - number) <= 1e-6 * np.abs(levels)).any():  # 0.3 may have been through float32
                return levels[np.abs(levels - number).argmin()]
            if variable.other is not None:
                return np.inf
            known = ", ".join([*(f"{code:.12g}" for code in levels[:30]), *map(repr, variable.labels[:30])])
            problem = f"not one of the task's levels ({known}). Correct it, or add it to the task."
            raise self.error((self.distinct[1] == place).argmax(), problem)

        codes = self.spread([code_of(place, text) for place, text in enumerate(texts)])
        if variable.other is not None and (unknown := np.isinf(codes)).any():
            notify(f"{self.table}: {unknown.sum():,} cells of column {self.name!r} are read as {variable.other!r}.")
            codes[unknown] = named[variable.other]
        return codes


def _unambiguous(codes: Mapping[str, float]) -> dict[str, float]:
    """By folded label, leaving out those that only letter case or spacing tell apart."""
    folded = {fold(label): code for label, code in codes.items()}
    clashes = {fold(label) for label, code in codes.items() if folded[fold(label)] != code}
    return {label: code for label, code in folded.items() if label not in clashes}


def _number(text: str, mark: str | None) -> float:
    """A number that may have thousands separators, or NaN. With no known decimal mark, 1,234 could be two numbers."""
    mark = mark or next((mark for mark, proof in _PROOFS.items() if "," not in text or re.match(proof, text)), None)
    if mark is None:
        return np.nan
    thousands = "[ '.]" if mark == "," else "[ ',]"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{mark}]\d*)?", text):
        text = re.sub(thousands, "", text)
    elif mark == "," and "." in text:
        return np.nan
    text = text.replace(mark, ".")
    return float(text) if re.match(_PLAIN, text) else np.nan
