"""A CSV file, a Parquet file or a DataFrame, opened as Arrow columns."""

from __future__ import annotations

import csv
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.tables.reading.spelling import fold_name, tidy

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "pd.DataFrame | PathLike"
PARQUET_ENDINGS = (".parquet", ".pq")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".zip", ".json", ".hgym")
_HEAD_BYTES = 2**20
_TITLE_LINES = 50


class Source:
    """A table's column names, and a way to read some of the columns."""

    label: str  # for messages
    names: list[str]
    separator: str | None = None  # of a CSV file

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        raise NotImplementedError

    def find(self, *spellings: str) -> int | None:
        """The place of the column with one of these names: as it is written, or else in any case and spacing."""
        for same, names in self._spellings:
            for spelling in map(same, spellings):
                if names.count(spelling) > 1:
                    raise HealthGymError(f"{self.label}: has more than one column named {spellings[0]!r}.")
                if spelling in names:
                    return names.index(spelling)
        return None

    @cached_property
    def _spellings(self) -> list[tuple[Callable[[str], str], list[str]]]:
        return [(same, list(map(same, self.names))) for same in (tidy, fold_name)]

    def lacks(self, names: Sequence[str]) -> HealthGymError:
        present = ", ".join(repr(name[:40]) for name in self.names[:40]) + ", ..." * (len(self.names) > 40)
        return HealthGymError(f"{self.label}: has no column {' or '.join(map(repr, names))}. It has: {present}.")

    def check_size(self, rows: int, columns: int) -> None:
        if rows > limits.MAX_ROWS or rows * columns > limits.MAX_CELLS:
            raise HealthGymError(
                f"{self.label}: is past the limit of {limits.MAX_ROWS:,} rows or {limits.MAX_CELLS:,} cells. "
                "Use fewer patients or columns, or a longer step."
            )


def open_source(data: TableLike, expected: Sequence[str]) -> Source:
    """Open a table. In a CSV file, the header is the line that holds the most of the `expected` names."""
    source: Source
    if not isinstance(data, str | os.PathLike):
        source = _Frame(data)
    elif not Path(data).is_file():
        raise HealthGymError(f"{data}: there is no such file.")
    elif (ending := Path(data).suffix.lower()) in _OTHER_FORMATS:
        raise HealthGymError(f"{data}: a {ending} file cannot be read as a table. Save it as CSV (UTF-8) or Parquet.")
    else:
        source = _Parquet(data) if ending in PARQUET_ENDINGS else _Csv(data, expected)
    if len(source.names) > limits.MAX_COLUMNS:
        raise HealthGymError(f"{source.label}: is past the limit of {limits.MAX_COLUMNS:,} columns.")
    return source


def open_file(path: PathLike, mode: str = "r") -> pa.NativeFile:
    """Arrow would encode a text path as UTF-8, whatever the locale."""
    return pa.OSFile(os.fsencode(path), mode)


class _Frame(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise HealthGymError(f"A table is a path or a pandas DataFrame, not a {type(frame).__name__}.")
        indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(indexes) if indexes else frame
        self.label, self.names = "a DataFrame", [str(name) for name in self._frame.columns]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        self.check_size(len(self._frame), len(places))
        return [self._column(self._frame.iloc[:, place]) for place in places]

    @staticmethod
    def _column(cells: pd.Series) -> pa.ChunkedArray:
        with suppress(pa.ArrowException, OverflowError):
            column = _plain(pa.table({"cells": pa.array(cells, from_pandas=True)})["cells"])
            if not isinstance(column.type, pa.BaseExtensionType):
                return column
        return pa.table({"cells": pa.array(cells.astype("string"))})["cells"]  # text beside numbers, periods, intervals


class _Parquet(Source):
    def __init__(self, path: PathLike) -> None:
        self.label, self._path = str(path), path
        with self._open() as file:
            self.names = file.schema_arrow.names

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        with self._open() as file:
            self.check_size(file.metadata.num_rows, len(places))
            table = file.read([self.names[place] for place in places])
            return [_plain(table[self.names[place]]) for place in places]

    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with open_file(self._path) as stream:
                yield pyarrow.parquet.ParquetFile(stream)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise HealthGymError(f"{self.label}: is empty, damaged or not a Parquet file ({error}).") from None


class _Csv(Source):
    """Every cell is read as text, since only the task knows what it means."""

    def __init__(self, path: PathLike, expected: Sequence[str]) -> None:
        self.label, self._path = str(path), path
        with self._open() as stream:
            head = stream.read(_HEAD_BYTES)
            lines = head.splitlines(keepends=True)[:_TITLE_LINES]
            texts = [line.decode("utf-8-sig", errors="surrogateescape") for line in lines]
            if not any(text.strip() for text in texts):
                raise HealthGymError(f"{path}: is empty.")
            wanted = set(map(fold_name, expected))
            _, self.separator, self.names, end = max(_headers(texts, wanted), key=lambda header: header[0])
            b"".join(lines[:end]).decode()
        self._start = sum(map(len, lines[:end]))
        if self._start == _HEAD_BYTES:
            raise HealthGymError(f"{path}: has a header past the limit of {limits.MAX_COLUMNS:,} columns or 1 MB.")

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        with self._open() as stream:  # counted first, so that an oversized file is refused before it fills the memory
            lines = 0
            while block := stream.read(2**22):
                lines += block.count(b"\n") or block.count(b"\r")
                self.check_size(lines - _TITLE_LINES, len(places))
        names = [str(place) for place in range(len(self.names))]
        chosen = [names[place] for place in places]
        with self._open() as stream:
            stream.read(self._start)
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=_skip_if_empty
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=chosen,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        return table.columns

    @contextmanager
    def _open(self) -> Iterator[pa.NativeFile]:
        compression = "gzip" if self.label.lower().endswith(".gz") else None
        try:
            with pa.input_stream(open_file(self._path), compression=compression) as stream:
                yield stream
        except (pa.ArrowException, OSError, UnicodeDecodeError, csv.Error) as error:
            if re.search("UTF8|utf-8", str(error)):
                cause = 'is not UTF-8 text. Save it as "CSV UTF-8"'
            elif "Empty CSV" in str(error):
                cause = "has a header but no rows"
            else:
                cause = f"cannot be read as a table ({error})"
            raise HealthGymError(f"{self.label}: {cause}.") from None


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        return cells.cast(cells.type.value_type)
    return cells.cast(pa.string()) if cells.type in (pa.null(), pa.string_view()) else cells


def _headers(lines: list[str], wanted: set[str]) -> Iterator[tuple[tuple[int, int], str, list[str], int]]:
    """Each line as a header: its merit, separator, names, and the number of lines up to its end."""
    for start, separator in itertools.product(range(len(lines)), ",;\t|"):
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        try:
            names = next(reader)
        except csv.Error:
            continue
        found = len(wanted.intersection(map(fold_name, names[: limits.MAX_COLUMNS])))
        # Where no name is found, the top line is shown in the message, and not a patient's row.
        yield (found, len(names) if found or not start else 0), separator, names, start + reader.line_num
        if found == len(wanted) > 1:
            return
    yield (-1, 0), ",", [], 0


def _skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(' \t,;|"') else "skip"
