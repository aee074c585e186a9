"""MIMIC-III, with both of its charting systems: MetaVision and CareVue."""

from collections.abc import Collection

from healthgym_env.sources import events, mimic
from healthgym_env.sources.database import Database
from healthgym_env.sources.mimic import diagnoses, infections

__all__ = ["diagnoses", "infections", "readings", "stays", "treatments"]

_INPUTS = "icustay_id BIGINT, itemid INT, amount DOUBLE, amountuom TEXT, rate DOUBLE, rateuom TEXT"
_MILLILITRES = "amount * CASE lower(amountuom) WHEN 'l' THEN 1000 WHEN 'ul' THEN 0.001 ELSE 1 END"
# Each table's columns, and how its rows find their stay.
_READINGS = {
    "chartevents": ("icustay_id BIGINT, valuenum DOUBLE, error? INT", "stay = icustay_id"),
    "outputevents": ("icustay_id BIGINT, valuenum|value DOUBLE, error|iserror? INT", "stay = icustay_id"),
    "labevents": ("subject_id BIGINT, valuenum DOUBLE, error? INT", "person = subject_id"),
}


def stays(db: Database) -> None:
    db.load("icustays", f"stay_id|icustay_id BIGINT, dbsource TEXT, {mimic.ICUSTAYS}")
    db.load("patients", "subject_id BIGINT, gender TEXT, dob TIMESTAMP")
    mimic.make_stays(db, age="date_sub('year', dob, intime)", carevue="dbsource <> 'metavision'")


def treatments(db: Database) -> None:
    db.lookup("drugs", mimic.ITEMS["vasopressors"])
    db.lookup("fluids", mimic.ITEMS["fluids"])
    _metavision_inputs(db)
    if db.count("stays WHERE carevue"):
        _carevue_inputs(db)


def readings(db: Database, names: Collection[str]) -> None:
    for table, items in mimic.reading_items(names).items():
        columns, own_stay = _READINGS[table]
        db.lookup("items", items)
        with db.table(table, f"itemid INT, charttime TIMESTAMP, {columns}"):
            events.add_readings(
                db,
                f"""SELECT stay, minutes_between(intime, charttime) AS minute, name, valuenum AS value
                FROM {table} JOIN items ON item = itemid JOIN stays ON {own_stay} WHERE error IS DISTINCT FROM 1""",
            )


def _metavision_inputs(db: Database) -> None:
    """Each row is an order with a start and an end. A rewritten one was never given."""
    with db.table("inputevents_mv", f"{_INPUTS}, starttime TIMESTAMP, endtime TIMESTAMP, statusdescription TEXT"):
        db.sql(f"""
            CREATE TABLE inputs AS
            SELECT stay, minutes_between(intime, starttime) AS minute, minutes_between(intime, endtime) AS until,
                itemid AS item, rate, rateuom AS unit, {_MILLILITRES} AS value
            FROM inputevents_mv JOIN stays ON stay = icustay_id WHERE statusdescription IS DISTINCT FROM 'Rewritten'
        """)
    # A row without a rate is a single push, which is no infusion.
    events.add_vasopressors(db, "SELECT *, name AS drug FROM inputs JOIN drugs USING (item) WHERE rate IS NOT NULL")
    events.add_fluids(db, "FROM inputs JOIN fluids USING (item)")


def _carevue_inputs(db: Database) -> None:
    """Each row notes a rate that runs from now, or a volume that ran until now."""
    with db.table("inputevents_cv", f"{_INPUTS}, charttime TIMESTAMP, linkorderid BIGINT, stopped TEXT"):
        db.sql(f"""
            CREATE OR REPLACE TABLE inputs AS
            SELECT stay, minutes_between(intime, charttime) AS minute, itemid AS item, linkorderid,
                if(stopped IN ('Stopped', 'D/C''d'), 0, rate) AS rate, rateuom AS unit, {_MILLILITRES} AS value
            FROM inputevents_cv JOIN stays ON stay = icustay_id
            WHERE itemid IN (SELECT item FROM drugs UNION SELECT item FROM fluids)
        """)
    rates = "SELECT *, name AS drug FROM inputs JOIN drugs USING (item) WHERE rate IS NOT NULL"
    events.add_vasopressors(db, events.held(rates))
    events.add_charted_fluids(
        db,
        """SELECT *, lag(minute) OVER (PARTITION BY stay, linkorderid ORDER BY minute, value) AS since
        FROM inputs JOIN fluids USING (item) WHERE value IS NOT NULL""",
    )
