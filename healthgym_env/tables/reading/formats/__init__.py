"""Opening any supported file, folder of Parquet parts or DataFrame as a `Source`."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.formats import columnar, statistical, text, workbook
from healthgym_env.tables.reading.formats.moments import PLUS, with_moments
from healthgym_env.tables.reading.formats.source import Source, TableLike

_FORMATS = (*columnar.PARQUET, *columnar.FEATHER, *statistical.READERS, *workbook.ENDINGS, *text.ENDINGS)
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".rds", ".rda", ".rdata", ".json", ".hgym", ".7z", ".tar", ".tgz")


def open_source(data: TableLike, expected: Sequence[str] = (), sheet: str | None = None) -> Source:
    """In text and workbooks, the header is the row that holds the most of the `expected` names."""
    pairs = [name.split(PLUS) for name in dict.fromkeys(expected) if name.count(PLUS) == 1]
    expected = [*expected, *itertools.chain(*pairs)]
    source = _open_path(Path(data), expected, sheet) if isinstance(data, str | os.PathLike) else columnar.Frame(data)
    if len(source.names) > limits.MAX_COLUMNS:
        raise HealthGymError(f"{source.label}: is past the limit of {limits.MAX_COLUMNS:,} columns.")
    return with_moments(source, pairs)


def _open_path(path: Path, expected: Sequence[str], sheet: str | None) -> Source:
    ending = path.suffix.lower()
    if path.is_dir():
        if not (parts := columnar.find_parts(path)):
            raise HealthGymError(
                f"{path}: is a folder, but not one of Parquet parts with the same columns. Name a file in it, or "
                "draft a task for its tables with `healthgym init`."
            )
        return columnar.Parquet(path, parts)
    if not path.is_file():
        raise HealthGymError(f"{path}: there is no such file.")
    if not path.stat().st_size:
        raise HealthGymError(f"{path}: is empty.")
    if ending in _UNSUPPORTED or ".tar" in path.suffixes:
        raise HealthGymError(f"{path}: a {ending} file cannot be read as a table. Save it as CSV, .xlsx or Parquet.")
    if ending in columnar.PARQUET:
        return columnar.Parquet(path, [path])
    if ending in columnar.FEATHER:
        return columnar.Feather(path)
    if ending in statistical.READERS:
        return statistical.Statistical(path)
    if ending in workbook.ENDINGS:
        return workbook.Workbook(path, expected, sheet)
    return text.Text(path, expected)


def list_tables(folder: Path, depth: int = 2) -> list[Path]:
    """The files and folders of parts in a folder, and in those one level down, as MIMIC-IV and MEDS keep theirs."""
    tables = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_", "~$")):
            continue
        if not path.is_dir():
            tables += [path] * (path.suffix.lower() in _FORMATS)
        elif columnar.find_parts(path):
            tables.append(path)
        elif depth > 1:
            tables += list_tables(path, depth - 1)
    return tables


def table_name(path: Path) -> str:
    """LABEVENTS, for LABEVENTS.csv.gz."""
    while path.suffix.lower() in _FORMATS:
        path = path.with_suffix("")
    return path.name


__all__ = ["Source", "TableLike", "list_tables", "open_source", "table_name"]
