"""Dividing a table's own rows, or those of a folder's tables, between training and held-out people."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from healthgym_env.cohort import Cohort
from healthgym_env.files import PathLike, atomic_path, check_writable
from healthgym_env.tables.reading.cohorts import label_of, read_columns, read_table
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.formats.columnar import VALUE_LABELS
from healthgym_env.tables.reading.identities import key_texts, read_stays
from healthgym_env.tables.reading.linked import bin_records, find_stays, open_tables, read_records
from healthgym_env.tables.reading.linked.folders import links
from healthgym_env.tables.reading.table import make_table
from healthgym_env.tables.writing.files import write_tables
from healthgym_env.tasks import Task, TaskLike, load_task

_SIDES = ("train", "holdout")
Parts = dict[tuple[str, str], Iterator[pa.Table]]  # the rows of each side and table


def split_table(data: PathLike, task: TaskLike, folder: PathLike, holdout: float, seed: int) -> dict[Path, Cohort]:
    """Write the rows of each side of `Cohort.split`, with all their columns, as `train` and `holdout` in a folder.

    For several tables, each of the two is a folder.
    """
    task, folder = load_task(task), Path(folder)
    opened = open_tables(data, task)
    sources = {"": opened} if isinstance(opened, Source) else opened
    paths = {
        (side, name): folder / (f"{side}/{name}.{_ending(source)}" if len(sources) > 1 else f"{side}.{_ending(source)}")
        for side in _SIDES
        for name, source in sources.items()
    }
    inputs = [Path(data), *(Path(data).rglob("*") if Path(data).is_dir() else ())]
    for path in paths.values():
        check_writable(path, inputs=inputs)
    if isinstance(opened, Source):
        sides, parts = _split_one(opened, task, holdout, seed)
    else:
        sides, parts = _split_linked(opened, task, label_of(data, opened), holdout, seed)

    # All are written before any is replaced, since halves of two different splits would overlap.
    with ExitStack() as stack:
        for (side, name), path in paths.items():
            unfinished = stack.enter_context(atomic_path(path))
            write_tables(parts[side, name], unfinished, sources[name].separator, has_accents=not sources[name].is_ascii)
    names = [folder / side if len(sources) > 1 else paths[side, next(iter(sources))] for side in _SIDES]
    return dict(zip(names, sides, strict=True))


def _split_one(source: Source, task: Task, holdout: float, seed: int) -> tuple[Sequence[Cohort], Parts]:
    table = read_table(source, task)
    sides = read_columns(table, task).to_cohort().split(holdout, seed)
    ids, stay_of_row = read_stays(table)
    whole = _with_names(source, source.read(range(len(source.names))))
    rows = (table.rows[np.isin(ids, side.ids)[stay_of_row]] for side in sides)
    return sides, {(side, ""): iter([whole.take(own)]) for side, own in zip(_SIDES, rows, strict=True)}


def _split_linked(
    sources: dict[str, Source], task: Task, label: str, holdout: float, seed: int
) -> tuple[Sequence[Cohort], Parts]:
    records = read_records(sources, task)
    stays = find_stays(records, task)
    sides = read_columns(bin_records(records, stays, task, label), task).to_cohort().split(holdout, seed)
    parts = {}
    for side, cohort in zip(_SIDES, sides, strict=True):
        is_own = pc.is_in(stays.ids, pa.array(cohort.ids).cast(pa.string()))
        for name, own in records.items():
            keys = stays.keys(own, task).filter(is_own).drop_null()
            parts[side, name] = _rows_with(sources[name], list(links(own.table, task)), keys, task)
    return sides, parts


def _rows_with(source: Source, names: list[str], keys: pa.Array, task: Task) -> Iterator[pa.Table]:
    places = source.places(names)
    for cells in source.batches(range(len(source.names))):
        batch = make_table(source, places, [cells[place] for place in places.values()], task, names)
        is_own = pc.is_in(key_texts(batch, names), keys).to_numpy(zero_copy_only=False)
        yield _with_names(source, cells).take(batch.rows[is_own])


def _with_names(source: Source, cells: list[pa.ChunkedArray]) -> pa.Table:
    labels = {place: {VALUE_LABELS: json.dumps(own)} for place, own in source.value_labels.items()}
    fields = [pa.field(name, cells[place].type, metadata=labels.get(place)) for place, name in enumerate(source.names)]
    return pa.Table.from_arrays(cells, schema=pa.schema(fields))


def _ending(source: Source) -> str:
    return {None: "parquet", "\t": "tsv"}.get(source.separator, "csv")
