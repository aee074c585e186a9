"""From the stream of events to a task's rows, for the stays that are left."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from healthgym_env.binning import combine, cut_spans
from healthgym_env.sources.database import Database
from healthgym_env.tasks import Task

_BATCH = 2_000_000  # cells in memory at once, give or take one stay's
_SPANS = 500_000  # that are cut at once
_DECIMALS = 6  # removes the dust of sums and conversions


class Rows:
    """Collects cells (stay, minute, column, value), and bins them into steps counted from each window's opening."""

    def __init__(self, db: Database, task: Task, step: int) -> None:
        self._db, self._task, self._step = db, task, step
        db.sql("CREATE TABLE cells (stay BIGINT, minute DOUBLE, place SMALLINT, value DOUBLE)")

    def add_readings(self, events: Mapping[str, tuple[str, ...]]) -> None:
        """Fill each variable from the named events. Values outside its range are errors of charting."""
        listed = []
        for name, sources in events.items():
            variable = self._task.variable(name)
            # The parts of a sum may be corrections, so only the whole can be judged.
            low, high = (-np.inf, np.inf) if variable.aggregate == "sum" else variable.bounds
            listed += [(source, self._task.index[name], float(low), float(high)) for source in sources]
        self._db.sql("CREATE TABLE variables (name TEXT, place SMALLINT, low DOUBLE, high DOUBLE)")
        self._db.sql(f"INSERT INTO variables VALUES {', '.join(['(?, ?, ?, ?)'] * len(listed))}", sum(listed, ()))
        self._db.sql("""
            CREATE VIEW readings AS
            SELECT stay, minute - opens AS minute, place, value FROM stream JOIN variables USING (name)
            JOIN stays USING (stay) WHERE value BETWEEN low AND high;
            INSERT INTO cells FROM readings WHERE minute >= 0;
        """)

    def look_back(self, names: list[str]) -> None:
        """Where the first step has no reading, give it the latest from before the window."""
        self._db.sql(f"""
            INSERT INTO cells SELECT stay, 0, place, arg_max(value, (minute, value)) FROM readings
            WHERE minute < {self._step} AND place IN {tuple(self._task.index[name] for name in names)}
            GROUP BY stay, place HAVING max(minute) < 0
        """)

    def add_doses(self, name: str, spans: str, dose: str) -> None:
        """Cut `spans` (stay, minute, until, value) at the steps. `dose` is SQL for a piece `overlap` minutes long."""
        db, step = self._db, self._step
        db.sql(f"""
            CREATE OR REPLACE TABLE spans AS SELECT stay, minute, until, value, opens, closes
            FROM ({spans}) JOIN stays USING (stay) WHERE until > opens AND minute < closes
        """)
        for first in range(0, db.count("spans"), _SPANS):
            own = db.sql(f"""
                SELECT rowid, (minute - opens) / {step} AS starts, (until - opens) / {step} AS stops,
                    (closes - opens) / {step} AS ends
                FROM spans WHERE rowid >= {first} AND rowid < {first + _SPANS}
            """).fetchnumpy()
            rows, steps, lengths = cut_spans(own["starts"], own["stops"], own["ends"])
            db.register("pieces", pa.table({"span": own["rowid"][rows], "step": steps, "overlap": lengths * step}))
            db.sql(f"""
                INSERT INTO cells SELECT stay, step * {step}, {self._task.index[name]}, {dose}
                FROM pieces JOIN spans ON span = spans.rowid
            """)

    def binned(self) -> tuple[np.ndarray, np.ndarray]:
        """Values (rows, task.columns), NaN where there is no cell, and the lengths of the stays in order of id."""
        db, task = self._db, self._task
        db.sql(f"""
            CREATE TABLE places AS
            SELECT stay, ceil((closes - opens) / {self._step})::BIGINT AS length,
                (sum(length) OVER (ORDER BY stay) - length)::BIGINT AS start,
                sum(coalesce(size, 0)) OVER (ORDER BY stay)::BIGINT // {_BATCH} AS batch
            FROM stays LEFT JOIN (SELECT stay, count(*) AS size FROM cells GROUP BY stay) USING (stay)
        """)
        lengths = db.sql("SELECT length FROM places ORDER BY stay").fetchnumpy()["length"]
        values = np.full((lengths.sum(), len(task.columns)), np.nan)
        batches = db.sql("SELECT batch, min(start), max(start + length) FROM places GROUP BY batch").fetchall()
        for batch, first, end in batches:
            cells = db.sql(f"""
                SELECT place, start - {first} + floor(minute / {self._step})::BIGINT AS slot, value
                FROM cells JOIN places USING (stay) WHERE batch = {batch} ORDER BY place, slot, minute, value
            """).fetchnumpy()
            for place in np.unique(cells["place"]):
                own = slice(*np.searchsorted(cells["place"], [place, place + 1]))
                aggregate = task.columns[place].aggregate or "mean"
                values[first:end, place] = combine(cells["value"][own], cells["slot"][own], end - first, aggregate)
        return values.round(_DECIMALS, out=values), lengths
