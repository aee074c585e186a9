"""Parquet, Feather and DataFrames, whose columns come with their types."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats.source import Source, check_size, check_unpacking, open_file

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow.dataset

PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow")
VALUE_LABELS = b"healthgym.value_labels"  # a field's metadata, by which `split` hands them on
_BATCH_ROWS = 2**20
_USUAL_CELL_BYTES = 4  # a column of repeated text packs to nothing, so each of its cells counts as this much


class Frame(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise HealthGymError(f"A table is a path or a pandas DataFrame, not a {type(frame).__name__}.")
        indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(indexes) if indexes else frame
        self.label, self.names = "a DataFrame", [str(name) for name in self._frame.columns]
        self.categories = {place for place, kind in enumerate(self._frame.dtypes) if kind == "category"}

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        check_size(self.label, len(self._frame), len(places))
        return [from_series(self._frame.iloc[:, place]) for place in places]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        for start in range(0, len(self._frame), _BATCH_ROWS):
            yield [from_series(self._frame.iloc[start : start + _BATCH_ROWS, place]) for place in places]


class _ArrowFile(Source):
    _packed: int  # bytes

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        check_size(self.label, self._count_rows(), len(places))
        with self._blamed():
            parts = list(self._plain_tables(places))
            return pa.concat_tables(parts, promote_options="permissive").columns if parts else self._no_rows(places)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        check_size(self.label, self._count_rows(), len(places), in_batches=True)
        with self._blamed():
            yield from (table.columns for table in self._plain_tables(places))

    def _count_rows(self) -> int:
        raise NotImplementedError

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _describe(self, schema: pa.Schema) -> None:
        self.names = schema.names
        self.categories = {place for place, field in enumerate(schema) if pa.types.is_dictionary(field.type)}
        labels = {place: (field.metadata or {}).get(VALUE_LABELS) for place, field in enumerate(schema)}
        self.value_labels = {place: json.loads(text) for place, text in labels.items() if text}

    def _plain_tables(self, places: Sequence[int]) -> Iterator[pa.Table]:
        names, unpacked, cells = [self.names[place] for place in places], 0, 0
        for table in self._tables(names):
            unpacked, cells = unpacked + sum(map(_unpacked_bytes, table.columns)), cells + len(table) * len(names)
            check_unpacking(self.label, unpacked, max(self._packed, _USUAL_CELL_BYTES * cells))
            yield pa.table([_plain(table[name]) for name in names], names=list(map(str, places)))

    @staticmethod
    def _no_rows(places: Sequence[int]) -> list[pa.ChunkedArray]:
        return [pa.chunked_array([], pa.string())] * len(places)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError) as error:
            raise HealthGymError(f"{self.label}: is damaged or not a {type(self).__name__} file ({error}).") from None


class Parquet(_ArrowFile):
    """One file, or a folder's parts. A subfolder such as `site=A` gives its parts that column."""

    def __init__(self, path: Path, parts: Sequence[Path]) -> None:
        self.label, self._packed = str(path), sum(part.stat().st_size for part in parts)
        self._parts = {part: _partition(part.relative_to(path)) for part in parts}
        with self._blamed():
            self._footers = {part: _footer(part) for part in parts}
            schema = self._footers[parts[0]].schema.to_arrow_schema()
            self._describe(schema)
        self.names += [name for name in self._parts[parts[0]] if name not in schema.names]

    def _count_rows(self) -> int:
        groups = [footer.row_group(i) for footer in self._footers.values() for i in range(footer.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        check_unpacking(self.label, sum(group.total_byte_size for group in groups), max(self._packed, rows))
        return rows

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        for part, partition in self._parts.items():
            schema = self._footers[part].schema.to_arrow_schema()
            own = [name for name in names if name in schema.names]
            texts = [name for name in own if schema.field(name).type in (pa.string(), pa.large_string())]
            with open_file(part) as stream:
                file = pyarrow.parquet.ParquetFile(stream, read_dictionary=texts, pre_buffer=False)
                for batch in file.iter_batches(_BATCH_ROWS, columns=own):
                    added = {name: pa.repeat(partition[name], len(batch)) for name in names if name not in own}
                    yield pa.table({name: batch[name] for name in own} | added)


class Feather(_ArrowFile):
    def __init__(self, path: Path) -> None:
        self.label, self._path, self._packed = str(path), path, path.stat().st_size
        with self._open() as file:
            self._describe(file.physical_schema)

    def _count_rows(self) -> int:
        with self._open() as file:
            return file.count_rows()

    def _tables(self, names: list[str]) -> Iterator[pa.Table]:
        with self._open() as file:
            yield from (pa.table(batch) for batch in file.to_batches(columns=names, batch_readahead=1))

    @contextmanager
    def _open(self) -> Iterator[pyarrow.dataset.Fragment]:
        import pyarrow.dataset

        with self._blamed(), open_file(self._path) as stream:
            yield pyarrow.dataset.IpcFileFormat().make_fragment(stream)


def find_parts(folder: Path) -> list[Path]:
    """The folder's files, if all are Parquet files with the same columns. Hidden files and `_SUCCESS` do not count."""
    parts: list[Path] = []
    for path in folder.rglob("*"):
        if path.is_file() and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts):
            if path.suffix.lower() not in PARQUET:
                return []
            parts.append(path)
    try:
        return sorted(parts) if len({frozenset(_footer(part).schema.names) for part in parts}) == 1 else []
    except (pa.ArrowException, OSError) as error:
        raise HealthGymError(f"{folder}: holds a damaged Parquet file ({error}).") from None


def from_series(cells: pd.Series) -> pa.ChunkedArray:
    with suppress(pa.ArrowException, OverflowError):
        column = _plain(pa.table({"cells": pa.array(cells, from_pandas=True)})["cells"])
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
    return pa.table({"cells": pa.array(cells.astype("string"))})["cells"]  # text beside numbers, periods, intervals


def _footer(path: Path) -> pyarrow.parquet.FileMetaData:
    with open_file(path) as stream:
        return pyarrow.parquet.read_metadata(stream)


def _partition(part: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in part.parts[:-1] if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        return cells.cast(cells.type.value_type)
    return cells.cast(pa.string()) if cells.type == pa.string_view() else cells


def _unpacked_bytes(cells: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(cells.type) or cells.type.value_type not in (pa.string(), pa.large_string()):
        return cells.nbytes
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in cells.chunks)
