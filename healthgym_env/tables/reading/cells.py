"""One column of a table, as numbers or as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import HealthGymError, notify
from healthgym_env.tables.reading.formats.source import whole_if_possible
from healthgym_env.tables.reading.numbers import PLAIN, Parsed, decimal_marks, parse_numbers, split_unit
from healthgym_env.tables.reading.spelling import BLANKS, NUMBER_BLANKS, fold, is_text, matches
from healthgym_env.tasks import Variable

SAMPLE = 1_000  # cells that stand for a column
_GROUPED = r"^[<>+-]?\s*[1-9]\d{0,2}[.,]\d{3}$"
_SETTLE = 'Set `decimal` to "." or "," in the task (`--decimal` for init).'


@dataclass(frozen=True)
class Conventions:
    """What holds for all of a table's columns."""

    blanks: Sequence[str] = ()  # the task's own spellings of an empty cell
    marks: frozenset[str] = frozenset()  # the decimal marks that the table shows
    decimal: str | None = None  # the task's, for where it shows none
    separator: str | None = None


@dataclass(eq=False)
class Column:
    name: str
    cells: pa.ChunkedArray
    table: str  # for messages
    locate: Callable[[int], str]  # a row's patient, for messages
    conventions: Conventions = field(default_factory=Conventions)
    value_labels: Mapping[str, str] = field(default_factory=dict)
    is_category: bool = False

    @classmethod
    def of(cls, name: str, ids: pa.Array, table: str) -> Column:
        return cls(name, pa.chunked_array([ids]), table, lambda row: f"patient {ids[row]}")

    def holding(self, cells: pa.Array) -> Column:
        """The same column with other cells, which have no row in the file."""
        return replace(self, cells=pa.chunked_array([cells]), locate=lambda row: "a patient")

    def error(self, row: int | np.integer, problem: str) -> HealthGymError:
        cell = self.cells[int(row)].as_py()
        shown = "a blank" if cell is None else repr(str(cell)[:60])
        return HealthGymError(f"{self.table}: column {self.name!r} has {shown} for {self.locate(int(row))}: {problem}")

    def head(self) -> Column:
        """The first cells that are not null, which show what kind of column it is."""
        return self.holding(self.cells.drop_null()[: 5 * SAMPLE].combine_chunks())

    def take(self, rows: np.ndarray) -> Column:
        """These rows, with a blank for -1. Messages still name the row in the file."""
        locate = self.locate
        return replace(self, cells=self.cells.take(pa.array(rows, mask=rows < 0)), locate=lambda row: locate(rows[row]))

    @cached_property
    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct cells as text, and each row's place among them; one past the end for a null."""
        try:
            cells = self.cells.cast(pa.string()) if self.cells.type == pa.null() else self.cells
            encoded = cells.combine_chunks().dictionary_encode()
            texts = whole_if_possible(encoded.dictionary).cast(pa.string())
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
        """Whether over half of a sample of the distinct cells that are not blank match."""
        sample = self.trimmed[:SAMPLE]
        blanks = sum(self.is_blank(text, NUMBER_BLANKS) for text in sample.to_pylist()) if len(sample) < 20 else 0
        return bool(matches(sample, pattern).sum() > (len(sample) - blanks) / 2)

    def is_blank(self, text: str, usual: frozenset[str] = BLANKS) -> bool:
        return (folded := fold(text)) in usual or folded in self._own_blanks

    @cached_property
    def _own_blanks(self) -> set[str]:
        return set(map(fold, self.conventions.blanks))

    def numbers(self, variable: Variable | None = None, skip_words: bool = False) -> np.ndarray:
        """Each row's number, or NaN for a blank, and with `skip_words` for a cell such as "clotted". (rows,)"""
        values, unread, limits = self.parsed
        if (unclear := self.unclear).any():
            raise self.error(unclear.argmax(), f"its point or comma could mark decimals or thousands. {_SETTLE}")
        if (wrong := (unread & (not skip_words)) | np.isinf(values)).any():
            raise self.error(
                wrong.argmax(),
                "not a finite number. Correct it, or if it means that nothing was recorded, list it under `blanks` in "
                "the task (`--blanks` for init).",
            )
        if limits:
            notify(f"{self.table}: in column {self.name!r}, values such as {limits[0]!r} are read as the limit itself.")
        if variable and variable.unit and self.unit and fold(variable.unit) != fold(self.unit):
            raise self.error(np.isfinite(values).argmax(), f"the task expects {variable.unit!r}.")
        return np.where(np.isin(values, variable.blanks), np.nan, values) if variable and variable.blanks else values

    @cached_property
    def parsed(self) -> Parsed:
        if self._cast is not None:
            parsed = Parsed(self._cast, np.zeros(len(self.cells), dtype=bool))
        else:
            own = parse_numbers(self._bare[0], self._mark, lambda text: self.is_blank(text, NUMBER_BLANKS))
            parsed = Parsed(self.spread(own.values), self.spread(own.unread, blank=False), own.limits)
        if codes := [float(text) for text in self.conventions.blanks if re.match(PLAIN, text)]:
            return parsed._replace(values=np.where(np.isin(parsed.values, codes), np.nan, parsed.values))
        return parsed

    @cached_property
    def unclear(self) -> np.ndarray:
        """Whether each cell could be two numbers, as 1,234 could. (rows,)"""
        if not (self._is_doubtful or self.parsed.unread.any()):
            return self.parsed.unread
        return self.spread(matches(self._bare[0], _GROUPED), blank=False) & (self.parsed.unread | self._is_doubtful)

    @property
    def unit(self) -> str:
        """What is written after the numbers, such as "%"."""
        return self._bare[1] if self._cast is None else ""

    @cached_property
    def _cast(self) -> np.ndarray | None:
        """The fast path, for a column of clean numbers."""
        if pa.types.is_temporal(self.cells.type) or (is_text(self.cells) and self._may_have_thousands()):
            return None
        # By way of text, a float32 becomes the decimal that was meant: 0.3, not 0.30000001192.
        by_text = self.cells.type == pa.float32() or pa.types.is_decimal(self.cells.type)
        try:
            return (self.cells.cast(pa.string()) if by_text else self.cells).cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException:
            return None

    def _may_have_thousands(self) -> bool:
        return not decimal_marks(self.cells[:SAMPLE]) and bool(pc.any(pc.match_substring(self.cells, ".")).as_py())

    @cached_property
    def _bare(self) -> tuple[pa.Array, str]:
        return split_unit(self.trimmed)

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, by the column's own cells, or else the table's, or else the task's word."""
        own, table, task = decimal_marks(self._bare[0]), self.conventions.marks, self.conventions.decimal
        if not own and task and self._could_be_thousands():
            return task
        if not (own or table or task) and self._has_grouped_thousands():
            return "."
        marks = own or table
        return next(iter(marks)) if len(marks) == 1 else None if own else task

    @cached_property
    def _is_doubtful(self) -> bool:
        if self._cast is not None or self.conventions.decimal:
            return False
        return not decimal_marks(self._bare[0]) and self._could_be_thousands()

    def _has_grouped_thousands(self) -> bool:
        """Whether 1,644 stands beside 569, and nothing such as 1644 or 1.644 does."""
        if self.conventions.separator == ";":  # which hints at decimal commas
            return False
        texts = self._bare[0]
        return bool(matches(texts, r"^\d{3}$").any() and not matches(texts, r"^\d{4}|\.").any())

    def _could_be_thousands(self) -> bool:
        """Whether 1.644, in a column in which every point has three digits after it, need not be below 2."""
        texts, marks = self._bare[0], self.conventions.marks
        if marks == {","} or not matches(texts, r"\.\d{3}$").any() or matches(texts, r"^[+-]?\d{4}").any():
            return False
        if marks == {"."}:
            return bool(matches(texts, r"^[+-]?\d{3}$").any())
        return self.conventions.separator == ";" or bool(matches(texts, r"^[+-]?[1-9]\d*$").any())
