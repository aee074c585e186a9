"""A linked table a part at a time, with its keys and items as numbers that hold across the parts."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.identities import key_column, read_ids
from healthgym_env.tables.reading.spelling import fold, is_text
from healthgym_env.tables.reading.table import Table
from healthgym_env.tasks.links import LinkedTable


class Vocabulary:
    """Numbers texts in the order in which they first come."""

    def __init__(self) -> None:
        self.texts = pa.array([], pa.string())

    def __len__(self) -> int:
        return len(self.texts)

    def encode(self, texts: pa.Array) -> np.ndarray:
        if (is_new := (places := self.find(texts)) < 0).any():
            new = texts.filter(is_new).dictionary_encode()
            places[is_new] = len(self) + new.indices.to_numpy()
            self.texts = pa.concat_arrays([self.texts, new.dictionary])
        return places

    def find(self, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """-1 for a text that never came."""
        return pc.index_in(texts, self.texts).fill_null(-1).to_numpy(zero_copy_only=False).copy()

    def encode_keys(self, table: Table, names: Sequence[str]) -> np.ndarray:
        """The number of each row's key, -1 for a blank. (rows,)"""
        column = key_column(table, names)
        keys = self.find(column.cells) if is_text(column.cells) else np.full(len(table), -1, np.int32)
        if len(new := np.flatnonzero(keys < 0)):  # reading all anew in each batch would grow with the patients
            ids, places = read_ids(column.take(new), required=False)
            keys[new] = np.append(self.encode(pa.array(ids).cast(pa.string())), -1)[places]
        return keys


def fold_item(text: str) -> str:
    """An item is the same in any letter case, and as 50912 or 50912.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", fold(text))


class Items:
    """A column whose cells are looked up by their spelling."""

    def __init__(self, column: Column) -> None:
        self._column, self._places = column, dict[str, list[int]]()
        for place, text in enumerate(column.distinct[0].to_pylist()):
            self._places.setdefault(fold_item(text), []).append(place)

    def among(self, items: Iterable[str]) -> np.ndarray:
        """Whether each row holds one of these. (rows,)"""
        texts, places = self._column.distinct
        is_wanted = np.zeros(len(texts) + 1, dtype=bool)
        for item in map(fold_item, items):
            is_wanted[self._places.get(item, [])] = True
            is_wanted[-1] |= not item
        return is_wanted[places]


def unskipped(batches: Iterable[Table], table: LinkedTable) -> Iterator[tuple[Table, int]]:
    """Each batch without the rows that `skip` names, and their number."""
    for batch in batches:
        skipped = np.zeros(len(batch), dtype=bool)
        for name, values in table.skip.items():
            skipped |= Items(batch[name]).among(values)
        yield (batch.take(np.flatnonzero(~skipped)) if skipped.any() else batch), int(skipped.sum())
