"""Arrow tables to CSV and Parquet files."""

import codecs
import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats.source import open_file
from healthgym_env.tables.reading.spelling import guard, is_text, matches


def write_tables(tables: Iterator[pa.Table], path: Path, separator: str | None, has_accents: bool = False) -> None:
    """Write as CSV, or without a separator as Parquet. A thread encodes each table while the next is being made.

    Excel reads accents right only after a byte-order mark. One is written if the first table has any, or `has_accents`.
    """
    if (first := next(tables, None)) is None:
        raise HealthGymError("There are no patients to write.")
    with ExitStack() as stack:
        file = stack.enter_context(open_file(path, "w"))
        if separator is None:
            write = stack.enter_context(pyarrow.parquet.ParquetWriter(file, first.schema)).write_table
        else:
            file.write(codecs.BOM_UTF8 * (has_accents or not _is_ascii(first)))
            file.write(_header(first.column_names, separator))
            write = partial(_write_rows, file, separator)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        writing = pool.submit(write, first)
        for table in tables:
            writing.result()
            writing = pool.submit(write, table)
        writing.result()


def _is_ascii(table: pa.Table) -> bool:
    texts = [pa.array(table.column_names), *filter(is_text, table.columns)]
    return all(pc.all(pc.string_is_ascii(cells), min_count=0).as_py() for cells in texts)


def _header(names: list[str], separator: str) -> bytes:
    """Arrow would put every name in quotes."""
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(guard(pa.array(names)).to_pylist())
    return header.getvalue().removesuffix("\r\n").encode() + b"\n"


def _write_rows(file: pa.NativeFile, separator: str, table: pa.Table) -> None:
    columns, quoting = table.columns, "none"
    for place, cells in enumerate(columns):
        if pa.types.is_dictionary(cells.type):
            columns[place] = cells = cells.cast(cells.type.value_type)
        if is_text(cells):
            encoded = cells.combine_chunks().dictionary_encode()
            columns[place] = guard(encoded.dictionary).take(encoded.indices)
            if matches(encoded.dictionary, f'[{separator}"\r\n]').any():
                quoting = "needed"  # by which Arrow means every text
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)
