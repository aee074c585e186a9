"""A folder of tables, as views in a DuckDB database that spills to disk."""

import glob
import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
import pyarrow as pa

from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike

_ENDINGS = (".parquet", ".csv", ".csv.gz")  # in order of preference
_BLANKS = ["", "NA", "NULL"]  # the last two as R and database clients write them
_NOT_RAW = "pre_MEDS"  # where MIMIC_IV_MEDS keeps altered copies of the tables, under their own names
_SETTINGS: dict[str, Any] = {
    "memory_limit": "900MB",
    "threads": min(os.cpu_count() or 1, 4),  # each needs its own buffers
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
}


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.sql, self.register, self.folder = connection.execute, connection.register, folder
        self.files: set[Path] = set()  # that were read
        self._connection = connection
        # MIMIC-IV keeps its tables in hosp/ and icu/, and unpacking its archive adds a folder.
        self._levels = [self.glob(pattern) for pattern in ("*", "*/*", "*/*/*")]

    def glob(self, pattern: str) -> list[Path]:
        """The files that match, but for hidden ones, such as those that macOS adds to an archive."""
        return [
            path
            for path in sorted(filter(Path.is_file, self.folder.glob(pattern)))
            if not any(part.startswith(".") or part == _NOT_RAW for part in path.relative_to(self.folder).parts)
        ]

    def find(self, table: str) -> Path | None:
        """A table's file, in either letter case."""
        for paths in self._levels:
            found = [path for ending in _ENDINGS for path in paths if path.name.lower() == table + ending]
            if len({path.parent for path in found}) > 1:
                raise HealthGymError(f"{self.folder}: several folders in it have a table {table}; name one of them.")
            if found:
                return found[0]
        return None

    @contextmanager
    def table(self, name: str, columns: str, paths: Sequence[Path] = ()) -> Iterator[None]:
        """Make a view of `columns`, such as "a INT, b|c TEXT, d? INT": either of b and c will do, and d may be absent.

        Rows are read only when the view is used, so the block's errors are blamed on its file.
        """
        if not paths:
            if (found := self.find(name)) is None:
                raise HealthGymError(
                    f"{self.folder}: has no table {name}, in it or up to two levels below "
                    f"(as {', '.join(_ENDINGS)}, in either case)."
                )
            paths = [found]
        self.files.update(paths)
        label = paths[0] if len(paths) == 1 else os.path.commonpath(paths)
        try:
            relation = self._read(paths)
            present = {column.lower() for column in relation.columns}
            selected = [_column(wanted, present, label) for wanted in columns.split(",")]
            relation.project(", ".join(selected)).create_view(name)
            yield
        except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IOException) as error:
            reason = " ".join(line for line in str(error).splitlines()[:3] if not line.startswith(("Original", "LINE")))
            raise HealthGymError(f"{label}: cannot be read. {reason.strip()}") from None

    def load(self, name: str, columns: str) -> None:
        """Read a small table at once, so that it can be joined with others. Empty rows are skipped."""
        with self.table(name, columns):
            self.sql(f"CREATE OR REPLACE TABLE loaded_{name} AS FROM {name} WHERE concat(*COLUMNS(*)) <> ''")
            self.sql(f"CREATE OR REPLACE VIEW {name} AS FROM loaded_{name}")

    def lookup(self, name: str, items: Mapping[str, Sequence[int | str]]) -> None:
        """Make a table (item, name) of the items that give each event."""
        pairs = [(item, event) for event, listed in items.items() for item in listed]
        columns = [list(column) for column in zip(*pairs, strict=True)]
        self.sql(f"CREATE OR REPLACE TABLE {name} AS SELECT unnest(?) AS item, unnest(?) AS name", columns)

    def view(self, name: str, columns: dict[str, np.ndarray]) -> None:
        self._connection.register(name, pa.table(columns))

    def count(self, rows: str) -> int:
        return self.sql(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    def _read(self, paths: Sequence[Path]) -> duckdb.DuckDBPyRelation:
        files = [glob.escape(str(path.absolute())) for path in paths]
        name = paths[0].name.lower()
        if name.endswith(".parquet"):
            return self._connection.read_parquet(files, hive_partitioning=False, union_by_name=True)
        # Types and quoting are stated, since a guess from the first rows fails on later ones.
        compression: Literal["gzip", "none"] = "gzip" if name.endswith(".gz") else "none"
        return self._connection.read_csv(
            files[0],
            header=True,
            all_varchar=True,
            quotechar='"',
            escapechar='"',
            compression=compression,
            na_values=_BLANKS,
        )


@contextmanager
def open_database(folder: PathLike) -> Iterator[Database]:
    """The work files hold patient data: they lie in a private temporary folder, which is removed afterwards."""
    if not Path(folder).is_dir():
        raise HealthGymError(f"{folder}: is not a folder.")
    with (
        tempfile.TemporaryDirectory(prefix="healthgym-") as work,
        duckdb.connect(Path(work) / "work.duckdb", config=_SETTINGS) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        try:
            yield Database(connection, Path(folder))
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise


def read_items(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "items" / f"{name}.toml").read_text(encoding="utf-8"))


def _column(wanted: str, present: set[str], label: PathLike) -> str:
    names, kind = wanted.split()
    choices = names.removesuffix("?").split("|")
    found = next((f'"{choice}"' for choice in choices if choice in present), None)
    if found is None and not names.endswith("?"):
        raise HealthGymError(f"{label}: has no column {' or '.join(map(repr, choices))}.")
    return f'CAST({found or "NULL"} AS {kind}) AS "{choices[0]}"'
