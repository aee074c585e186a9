"""MIMIC-IV in MEDS form. Stays, prescriptions and cultures come from the raw tables beside the events."""

from collections.abc import Collection
from contextlib import AbstractContextManager

from healthgym_env.sources import events, mimic
from healthgym_env.sources.database import Database
from healthgym_env.sources.mimic import diagnoses, infections

__all__ = ["diagnoses", "infections", "readings", "stays", "treatments"]

# Codes read KIND//item or KIND//item//unit.
_EVENTS = """(
    SELECT subject_id AS person, time, split_part(code, '//', 1) AS kind,
        try_cast(split_part(code, '//', 2) AS INT) AS item, numeric_value
    FROM events
)"""
_VALUE = "numeric_value::TEXT::DOUBLE AS value"  # through text, so that a float32 0.1 stays 0.1
_TOLERANCE = 0.02  # the share by which rate times duration may miss an infusion's amount


def stays(db: Database) -> None:
    db.load("icustays", f"stay_id BIGINT, {mimic.ICUSTAYS}")
    db.load("patients", "subject_id BIGINT, gender TEXT, anchor_age INT, anchor_year INT")
    mimic.make_stays(db, age="anchor_age + year(intime) - anchor_year", carevue="false")


def treatments(db: Database) -> None:
    """A start holds the rate and an end the amount, with no order id to pair them."""
    db.lookup("drugs", mimic.ITEMS["vasopressors"])
    db.lookup("fluids", mimic.ITEMS["fluids"])
    with _events(db):
        db.sql(f"""
            CREATE TABLE inputs AS
            SELECT row_number() OVER () AS id, stay, minutes_between(intime, time) AS minute, kind, item, {_VALUE}
            FROM {_EVENTS} JOIN stays USING (person)
            WHERE kind LIKE 'INFUSION%' AND item IN (SELECT item FROM drugs UNION SELECT item FROM fluids)
                AND minute BETWEEN -{events.LOOK_BACK} AND minutes + {events.LOOK_BACK}
        """)
    db.sql("""
        CREATE VIEW starts AS SELECT stay, item, minute, value AS rate FROM inputs WHERE kind = 'INFUSION_START';
        CREATE VIEW ends AS SELECT id, stay, item, minute AS until, value FROM inputs WHERE kind = 'INFUSION_END';
    """)
    # One drug runs at one rate at a time, so it stops at its next end. Rates have MetaVision's usual units.
    events.add_vasopressors(
        db,
        """SELECT s.stay, minute, coalesce(until, 'infinity'::DOUBLE) AS until, name AS drug, rate,
            if(name = 'vasopressin', 'U/min', 'mcg/kg/min') AS unit
        FROM (FROM starts JOIN drugs USING (item) WHERE rate IS NOT NULL) s
        ASOF LEFT JOIN ends e ON s.stay = e.stay AND s.item = e.item AND minute < until""",
    )
    # Several bags run at once, so an end belongs to the start whose rate explains its amount. A push has no rate.
    misfit = f"""if(rate IS NULL, {_TOLERANCE} * greatest(until - minute, 1),
        abs(rate * (until - minute) / 60 - value) / value)"""
    events.add_fluids(
        db,
        f"""SELECT id, stay, arg_min(minute, ({misfit}, -minute)) AS minute, until, name, value
        FROM ends JOIN fluids USING (item) JOIN starts USING (stay, item)
        WHERE minute <= until AND value > 0 GROUP BY ALL""",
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
            f"""SELECT stay, minutes_between(intime, time) AS minute, name, {_VALUE}
            FROM {_EVENTS} JOIN items USING (item) JOIN stays USING (person)
            WHERE kind IN ('LAB', 'SUBJECT_FLUID_OUTPUT')""",
        )


def _events(db: Database) -> AbstractContextManager[None]:
    """One `events` table, or the shards under data/ of a whole MEDS dataset."""
    shards = [] if db.find("events") else sorted((db.folder / "data").rglob("*.parquet"))
    return db.table("events", "subject_id BIGINT, time TIMESTAMP, code TEXT, numeric_value|value FLOAT", shards)
