"""Excel workbooks, streamed row by row: a reader that lays a sheet out whole can be sunk by one far-off cell."""

from __future__ import annotations

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats.source import (
    TITLE_ROWS,
    WholeSource,
    check_unpacking,
    choose_header,
    header_merit,
    whole_if_possible,
)
from healthgym_env.tables.reading.spelling import fold_name

ENDINGS = (".xlsx", ".xlsm")
_EXCEL_ROWS = 2**20
_PADDED = re.compile(r"00+(\.0+)?")  # a number format that shows 7 as 007


class Workbook(WholeSource):
    def __init__(self, path: Path, expected: Sequence[str], sheet: str | None) -> None:
        self.label, self._path = str(path), path
        with self._open() as book:
            tops = {page.title: _top(page) for page in book.worksheets}
        if not (tops := {title: rows for title, rows in tops.items() if any(map(any, rows))}):
            raise HealthGymError(f"{path}: is empty.")
        starts = {title: choose_header(rows, expected) for title, rows in tops.items()}
        headers = {title: tops[title][start] for title, start in starts.items()}
        self._sheet = self._choose_sheet(headers, expected, sheet)
        self.names, self._start = headers[self._sheet], starts[self._sheet] + 1
        if len(tops) > 1:
            self.label = f"{path}, sheet {self._sheet!r}"

    def _read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        columns: list[list[Any]] = [[] for _ in places]
        visited, characters, packed, previous = 0, 0, self._path.stat().st_size, None
        with self._open() as book:
            for row in _rows(book[self._sheet], min_row=self._start + 1, max_col=max(places) + 1):
                if row is previous:  # how openpyxl fills a stretch without rows
                    continue
                for cells, place in zip(columns, places, strict=True):
                    cells.append(value := _value(row[place]))
                    characters += len(value) if isinstance(value, str) else 0
                visited, previous = visited + len(row), row
                if visited > limits.MAX_WORKBOOK_CELLS:
                    most = limits.MAX_WORKBOOK_CELLS
                    raise HealthGymError(f"{self.label}: is past the limit of {most:,} cells. Save it as CSV.")
                check_unpacking(self.label, characters, packed)  # any number of cells can share one long text
        return [_typed(cells) for cells in columns]

    def _choose_sheet(self, headers: dict[str, list[str]], expected: Sequence[str], sheet: str | None) -> str:
        wanted = set(map(fold_name, expected))
        merits = {title: header_merit(names, wanted) for title, names in headers.items()}
        if sheet is None:
            found = [title for title, merit in merits.items() if merit == max(merits.values())]
        else:
            found = [title for title in headers if title.casefold() == sheet.casefold()]
        if len(found) != 1:
            problem = "could hold the table on several sheets" if found else f"has no filled sheet {sheet!r}"
            raise HealthGymError(
                f"{self.label}: {problem}. Choose one of {', '.join(map(repr, found or headers))} with `sheet` in the "
                "task (`--sheet` for init)."
            )
        return found[0]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import openpyxl

        try:
            with zipfile.ZipFile(self._path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())  # zipfile never gives more
            check_unpacking(self.label, unpacked, self._path.stat().st_size)
            if unpacked > limits.MAX_WORKBOOK_BYTES:
                most = limits.MAX_WORKBOOK_BYTES >> 20
                raise HealthGymError(f"{self.label}: unpacks past the limit of {most} MB. Save it as CSV.")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
                with closing(openpyxl.load_workbook(self._path, read_only=True, data_only=True)) as book:
                    yield book
        except HealthGymError:
            raise
        except (zipfile.BadZipFile, zlib.error, OSError, SyntaxError, LookupError, TypeError, ValueError) as error:
            raise HealthGymError(f"{self.label}: is damaged, has a password or is no workbook ({error}).") from None


def _rows(page: Any, **bounds: int) -> Iterator[tuple[Any, ...]]:
    page.reset_dimensions()  # some programs state them wrongly
    return itertools.islice(page.iter_rows(**bounds), _EXCEL_ROWS)


def _top(page: Any) -> list[list[str]]:
    rows = [["" if cell.value is None else str(cell.value) for cell in row] for row in _rows(page, max_row=TITLE_ROWS)]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def _value(cell: Any) -> Any:
    if type(cell.value) in (int, float) and (shown := _PADDED.fullmatch(cell.number_format)):
        return f"{cell.value:0{len(shown[0])}.{len(shown[1] or '.') - 1}f}"
    return cell.value


def _typed(cells: list[Any]) -> pa.ChunkedArray:
    """Numbers, dates or truth values if all cells are alike, or else text."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return whole_if_possible(pa.chunked_array([cells]))
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
