"""Dividing a table's own rows between two files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from healthgym_env.cohort import Cohort
from healthgym_env.files import PathLike, atomic_path, check_writable
from healthgym_env.tables.reading.cohorts import open_for, read_table, to_cohort
from healthgym_env.tables.reading.identities import read_ids
from healthgym_env.tables.writing.cohorts import write_tables
from healthgym_env.tasks import TaskLike, load_task


def split_table(data: PathLike, task: TaskLike, folder: PathLike, holdout: float, seed: int) -> dict[Path, Cohort]:
    """Write the rows of each side of `Cohort.split`, with all their columns, as `train` and `holdout` in a folder."""
    task = load_task(task)
    source = open_for(data, task)
    separator = source.separator
    ending = {None: "parquet", "\t": "tsv"}.get(separator, "csv")
    paths = [Path(folder) / f"{side}.{ending}" for side in ("train", "holdout")]
    for path in paths:
        check_writable(path, inputs=[data])

    table = read_table(source, task)
    sides = to_cohort(table, task).split(holdout, seed)
    ids, stay_of_row = read_ids(table[task.id])
    whole = pa.Table.from_arrays(source.read(range(len(source.names))), names=source.names)
    # Both are written before either is replaced, since halves of two different splits would overlap.
    with atomic_path(paths[0]) as first, atomic_path(paths[1]) as second:
        for side, partial in zip(sides, (first, second), strict=True):
            write_tables(iter([whole.take(table.rows[np.isin(ids, side.ids)[stay_of_row]])]), partial, separator)
    return dict(zip(paths, sides, strict=True))
