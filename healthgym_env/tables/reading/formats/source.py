"""What every format offers: column names, and a way to read some of the columns."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.tables.reading.spelling import fold_name, tidy

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "pd.DataFrame | PathLike"
TITLE_ROWS = 50  # the header is among a file's first so many


class Source:
    label: str  # for messages
    names: list[str]
    separator: str | None = None  # of a text file
    is_ascii: bool = True  # of a text file, once it is read
    value_labels: Mapping[int, Mapping[str, str]] = {}  # by a column's place, the label of each of its codes
    categories: Collection[int] = ()  # the places of the columns that are stored as categories

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        raise NotImplementedError

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        """The same rows, a part at a time."""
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

    def places(self, names: Sequence[str]) -> dict[str, int]:
        """The place of each of these columns, all of which must be there."""
        found = {name: place for name in names if (place := self.find(name)) is not None}
        if missing := [name for name in names if name not in found]:
            present = ", ".join(repr(name[:40]) for name in self.names[:40]) + ", ..." * (len(self.names) > 40)
            raise HealthGymError(f"{self.label}: has no column {' or '.join(map(repr, missing))}. It has: {present}.")
        return found

    def spelled(self, name: str) -> str:
        """A column's name as the table spells it."""
        return tidy(self.names[self.places([name])[name]])

    @cached_property
    def _spellings(self) -> list[tuple[Callable[[str], str], list[str]]]:
        return [(same, list(map(same, self.names))) for same in (tidy, fold_name)]


class WholeSource(Source):
    """A format that cannot be read in parts. What was read is kept, since reading is slow."""

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        if new := [place for place in places if place not in self._columns]:
            self._columns.update(zip(new, self._read(new), strict=True))
        return [self._columns[place] for place in places]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        yield self.read(places)

    def _read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        raise NotImplementedError

    @cached_property
    def _columns(self) -> dict[int, pa.ChunkedArray]:
        return {}


def check_size(label: str, rows: int, columns: int, in_batches: bool = False) -> None:
    if in_batches and rows > limits.MAX_LONG_ROWS:
        raise HealthGymError(f"{label}: is past the limit of {limits.MAX_LONG_ROWS:,} rows for a long table.")
    if not in_batches and (rows > limits.MAX_ROWS or rows * columns > limits.MAX_CELLS):
        raise HealthGymError(
            f"{label}: is past the limit of {limits.MAX_ROWS:,} rows or {limits.MAX_CELLS:,} cells. "
            "Use fewer patients or columns, or a longer step."
        )


def check_unpacking(label: str, unpacked: int, packed: int) -> None:
    """Both are in bytes. Real tables shrink far less than this, so it stops a small file from filling the memory."""
    if unpacked > max(limits.FREE_UNPACKED_BYTES, limits.MAX_UNPACKING * packed):
        raise HealthGymError(
            f"{label}: unpacks past the limit of {limits.MAX_UNPACKING} times its size. If it is a true table, save "
            "it as a plain CSV file."
        )


def header_merit(names: Sequence[str], expected: Collection[str]) -> int:
    """How many of the `expected` names, which come folded, a row holds."""
    return len(set(map(fold_name, names[: limits.MAX_COLUMNS])).intersection(expected))


def choose_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """The first row with the most expected names. Without any, the first that is no mere title."""
    wanted = set(map(fold_name, expected))
    merits = [header_merit(row, wanted) for row in rows]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widest = max(width for width, merit in zip(widths, merits, strict=True) if merit == max(merits))
    return next(i for i, merit in enumerate(merits) if merit == max(merits) and 2 * widths[i] >= widest + bool(widest))


def open_file(path: PathLike, mode: str = "r") -> pa.NativeFile:
    """Arrow would encode a text path as UTF-8, whatever the locale."""
    return pa.OSFile(os.fsencode(path), mode)


def whole_if_possible(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """For formats that store every number as a float."""
    try:
        return cells.cast(pa.int64()) if pa.types.is_floating(cells.type) else cells
    except pa.ArrowInvalid:
        return cells
