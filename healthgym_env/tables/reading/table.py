"""The columns that were read from a source, less its empty rows."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.reading.cells import Column, decimal_marks, is_text
from healthgym_env.tables.reading.source import Source
from healthgym_env.tasks import Task

_SAMPLE_ROWS = 1_000


class Table:
    def __init__(self, source: Source, places: Mapping[str, int], task: Task) -> None:
        """`places` gives the source's column for each name, among them the task's id."""
        self.label, self.check_size, self._task = source.label, source.check_size, task
        if len(set(places.values())) < len(places):
            twice = [name for name, place in places.items() if list(places.values()).count(place) > 1]
            raise HealthGymError(f"{self.label}: one of its columns answers to each of {twice}.")
        self.names = tuple(places)
        self._cells = dict(zip(places, source.read(list(places.values())), strict=True))
        self.rows = np.arange(len(self._cells[task.id]))  # each row's place in the source
        if pc.any(_is_empty(self._cells[task.id])).as_py():
            self.rows = self.rows[~reduce(pc.and_, map(_is_empty, self._cells.values())).to_numpy()]
            self._cells = {name: cells.take(self.rows) for name, cells in self._cells.items()}
        if not len(self.rows):
            raise HealthGymError(f"{self.label}: has a header but no rows.")
        heads = [cells.slice(0, _SAMPLE_ROWS) for cells in self._cells.values() if is_text(cells)]
        self._marks = frozenset().union(*map(decimal_marks, heads))
        if source.separator == ",":  # there, "1,2" in one column is more likely a list than a sign of the locale
            self._marks -= {","}

    def __getitem__(self, name: str) -> Column:
        return Column(name, self._cells[name], self.label, self.locate, self._task.blanks, self._marks)

    def locate(self, row: int) -> str:
        patient, place = self._cells[self._task.id][row].as_py(), f"row {self.rows[row] + 1} below the header"
        return place if patient is None else f"patient {str(patient).strip()[:60]} ({place})"


def _is_empty(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(cells).fill_null(True) if is_text(cells) else cells.is_null(nan_is_null=True)
