"""The tables of MetaVision, the charting system of MIMIC-IV and of MIMIC-III's later stays."""

from collections.abc import Collection

from healthgym_env.sources import doses, events, mimic
from healthgym_env.sources.database import Database

STAY = "stay_id|icustay_id BIGINT"
INPUTS = f"{STAY}, itemid INT, amount DOUBLE, amountuom TEXT, rate DOUBLE, rateuom TEXT"

# Each table's columns, and how its rows find their stay.
_READINGS = {
    "chartevents": (f"{STAY}, valuenum DOUBLE, text|value? TEXT, error? INT", "stay = stay_id"),
    "outputevents": (f"{STAY}, valuenum|value DOUBLE, text? TEXT, error|iserror? INT", "stay = stay_id"),
    "labevents": ("subject_id BIGINT, valuenum DOUBLE, text? TEXT, error? INT", "person = subject_id"),
}


def readings(db: Database, names: Collection[str]) -> None:
    """MIMIC-III keeps CareVue's readings in the same tables."""
    for table, items in mimic.reading_items(names).items():
        columns, own_stay = _READINGS[table]
        db.lookup("items", items)
        with db.table(table, f"itemid INT, charttime TIMESTAMP, {columns}"):
            events.add_readings(
                db,
                f"""SELECT stay, minutes_between(intime, charttime) AS minute, name, {mimic.READING} AS value
                FROM {table} JOIN items ON item = itemid JOIN stays ON {own_stay} WHERE error IS DISTINCT FROM 1""",
            )


def read_orders(db: Database, table: str) -> None:
    with db.table(table, f"{INPUTS}, starttime TIMESTAMP, endtime TIMESTAMP, statusdescription TEXT"):
        add_orders(
            db,
            f"""SELECT *, minutes_between(intime, starttime) AS minute, minutes_between(intime, endtime) AS until,
                itemid AS item
            FROM {table} JOIN stays ON stay = stay_id""",
        )


def add_orders(db: Database, query: str) -> None:
    """From (stay, minute, until, item, rate, rateuom, amount, amountuom, statusdescription), a row for each order."""
    db.sql(f"""
        CREATE TABLE orders AS
        SELECT stay, minute, until, item, rate, rateuom AS unit, {mimic.MILLILITRES} AS value FROM ({query})
        WHERE item IN ({mimic.INPUT_ITEMS}) AND statusdescription IS DISTINCT FROM 'Rewritten' -- never given
    """)
    # A row without a rate is a single push, which is no infusion.
    doses.add_vasopressors(db, "SELECT *, name AS drug FROM orders JOIN drugs USING (item) WHERE rate IS NOT NULL")
    doses.add_fluids(db, "FROM orders JOIN fluids USING (item)")
