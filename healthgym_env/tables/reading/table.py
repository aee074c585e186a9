"""The columns that were read from a source, less its empty rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.cells import SAMPLE, Column, Conventions
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.numbers import decimal_marks
from healthgym_env.tables.reading.spelling import is_text
from healthgym_env.tasks import Task


@dataclass(frozen=True)
class Table:
    label: str  # for messages
    columns: Mapping[str, Callable[[], Column]]  # each is made when asked for, since its parsed forms are large
    rows: np.ndarray  # each row's place in the source
    id_columns: tuple[str, ...]  # none, where each row is a patient
    is_binned: bool = False  # it was gathered from long tables, and has one row for each step

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def take(self, rows: np.ndarray) -> Table:
        columns = {name: partial(_taken, make, rows) for name, make in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])


def load_table(source: Source, places: Mapping[str, int], task: Task, id_columns: Sequence[str]) -> Table:
    """`places` gives the source's column for each name, among them the `id_columns`."""
    _check_distinct(source, places)
    table = make_table(source, places, source.read(list(places.values())), task, id_columns)
    if not len(table):
        raise HealthGymError(f"{source.label}: has a header but no rows.")
    return table


def load_batches(source: Source, places: Mapping[str, int], task: Task, id_columns: Sequence[str]) -> Iterator[Table]:
    _check_distinct(source, places)
    first = 0
    for cells in source.batches(list(places.values())):
        if len(table := make_table(source, places, cells, task, id_columns, first)):
            yield table
        first += len(cells[0])


def _check_distinct(source: Source, places: Mapping[str, int]) -> None:
    if len(set(places.values())) < len(places):
        twice = [name for name, place in places.items() if list(places.values()).count(place) > 1]
        raise HealthGymError(f"{source.label}: one of its columns answers to each of {twice}.")


def make_table(
    source: Source,
    places: Mapping[str, int],
    read: Sequence[pa.ChunkedArray],
    task: Task,
    id_columns: Sequence[str],
    first: int = 0,
) -> Table:
    cells = dict(zip(places, read, strict=True))
    marks = frozenset().union(*(decimal_marks(column[:SAMPLE]) for column in read if is_text(column)))
    if source.separator == ",":  # there, "1,2" in one column is more likely a list than a sign of the locale
        marks -= {","}
    conventions = Conventions(task.blanks, marks, task.decimal, source.separator)

    def locate(row: int) -> str:
        place, parts = f"row {first + row + 1} below the header", [cells[name][row].as_py() for name in id_columns]
        patient = "/".join(str(part).strip()[:60] for part in parts if part is not None)
        return f"patient {patient} ({place})" if patient else place

    def column(name: str) -> Column:
        labels, is_category = source.value_labels.get(places[name], {}), places[name] in source.categories
        return Column(name, cells[name], source.label, locate, conventions, labels, is_category)

    columns = {name: partial(column, name) for name in places}
    table = Table(source.label, columns, np.arange(first, first + len(read[0])), tuple(id_columns))
    if pc.any(_is_empty(read[0])).as_py() and (is_empty := reduce(pc.and_, map(_is_empty, read)).to_numpy()).any():
        return table.take(np.flatnonzero(~is_empty))
    return table


def _taken(make: Callable[[], Column], rows: np.ndarray) -> Column:
    return make().take(rows)


def _is_empty(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(cells).fill_null(True) if is_text(cells) else cells.is_null(nan_is_null=True)
