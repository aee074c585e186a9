"""MIMIC-IV in MEDS form. Stays, prescriptions and cultures come from the raw tables beside the events."""

from collections.abc import Collection
from contextlib import AbstractContextManager

import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.sources import events, metavision, mimic
from healthgym_env.sources.database import Database
from healthgym_env.sources.mimic import diagnoses, infections
from healthgym_env.sources.mimic4 import stays
from healthgym_env.sources.pairing import pair

__all__ = ["diagnoses", "infections", "readings", "stays", "treatments"]

# MEDS requires only the first four.
_COLUMNS = """subject_id BIGINT, time TIMESTAMP, code TEXT, numeric_value|value FLOAT,
    text_value? TEXT, icustay_id? BIGINT, order_id? BIGINT, unit? TEXT, statusdescription? TEXT"""
# Codes read KIND//item or KIND//item//unit. MIMIC_IV_MEDS 0.1.0 and later put RESULT before a laboratory's item.
_EVENTS = """(
    SELECT * EXCLUDE (subject_id), subject_id AS person, text_value AS text, split_part(code, '//', 1) AS kind,
        try_cast(split_part(replace(code, '//RESULT//', '//'), '//', 2) AS INT) AS item
    FROM events
)"""
_OWN_STAY = "JOIN stays USING (person) WHERE coalesce(icustay_id = stay, true)"
_NUMBER = "numeric_value::TEXT::DOUBLE"  # through text, so that a float32 0.1 stays 0.1


def treatments(db: Database) -> None:
    """An order is split into a start, which holds its rate, and an end, which holds its amount."""
    mimic.input_items(db)
    with _events(db):
        db.sql(f"""
            CREATE TABLE inputs AS
            SELECT row_number() OVER () AS id, stay, minutes_between(intime, time) AS minute, item, order_id,
                kind = 'INFUSION_START' AS is_start, {_NUMBER} AS value, unit, statusdescription
            FROM {_EVENTS} {_OWN_STAY} AND kind LIKE 'INFUSION%' AND item IN ({mimic.INPUT_ITEMS})
                AND (order_id IS NOT NULL OR minute BETWEEN -{events.LOOK_BACK} AND minutes + {events.LOOK_BACK})
        """)
    _add_missing_order_ids(db)
    metavision.add_orders(
        db,
        """SELECT s.stay, s.item, s.minute, coalesce(e.minute, 'infinity'::DOUBLE) AS until, s.value AS rate,
            coalesce(s.unit, if(name = 'vasopressin', 'U/min', 'mcg/kg/min')) AS rateuom, -- else a drug's usual unit
            e.value AS amount, e.unit AS amountuom, e.statusdescription
        FROM (FROM inputs LEFT JOIN drugs USING (item) WHERE is_start) s
        LEFT JOIN (FROM inputs WHERE NOT is_start) e ON s.stay = e.stay AND s.item = e.item
            AND s.order_id = e.order_id""",
    )


def readings(db: Database, names: Collection[str]) -> None:
    items: dict[str, list] = {}
    for table in mimic.reading_items(names).values():
        for name, listed in table.items():
            # Low ids that CareVue used can mean other things here.
            items.setdefault(name, []).extend(item for item in listed if item >= 50000)
    db.lookup("items", items)
    with _events(db):
        events.add_readings(
            db,
            f"""SELECT stay, minutes_between(intime, time) AS minute, name, {_NUMBER} AS valuenum,
                {mimic.READING} AS value
            FROM {_EVENTS} JOIN items USING (item) {_OWN_STAY} AND kind IN ('LAB', 'SUBJECT_FLUID_OUTPUT')""",
        )


def _add_missing_order_ids(db: Database) -> None:
    """Each start and its end get the start's own id, negated so that it is no real order's."""
    rows = db.sql("""
        SELECT dense_rank() OVER (ORDER BY stay, item) AS series, id, minute, coalesce(value, 'nan'::DOUBLE) AS value,
            is_start, item IN (SELECT item FROM fluids) AS is_volume
        FROM inputs WHERE order_id IS NULL ORDER BY series, minute, value
    """).fetchnumpy()
    if not len(ids := rows["id"]):
        return
    entries, order_ids = np.column_stack([rows["minute"], rows["value"]]), -ids
    for series in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(rows["series"])) + 1):
        starts, ends = series[rows["is_start"][series]], series[~rows["is_start"][series]]
        firsts, lasts = pair(entries[starts], entries[ends], rows["is_volume"][series[0]])
        order_ids[ends[lasts]] = order_ids[starts[firsts]]
    db.view("paired", {"id": ids, "order_id": order_ids})
    db.sql("UPDATE inputs SET order_id = paired.order_id FROM paired WHERE inputs.id = paired.id")


def _events(db: Database) -> AbstractContextManager[None]:
    """One `events` table, or the shards under data/ of a whole MEDS dataset, which may have a folder of its own."""
    if db.find("events"):
        return db.table("events", _COLUMNS)
    shards = db.glob("data/**/*.parquet")
    if not shards:
        shards = db.glob("*/data/**/*.parquet")
        if len({shard.relative_to(db.folder).parts[0] for shard in shards}) != 1:
            raise HealthGymError(
                f"{db.folder}: needs a table events, or just one MEDS dataset: Parquet files under data/, there or "
                "one level below. For MIMIC-IV as it is downloaded, the source is mimic4."
            )
    return db.table("events", _COLUMNS, shards)
