"""The two tables that every source fills, and the conversions that all share.

`stays` has one row for each ICU stay: stay, person, age, female, readmitted, died (in hospital), minutes (its length),
first_of_admission, medical (the unit), carevue, and whether its infusions, fluids, urine and ventilation are
`..._recorded`. The cohort's rules narrow it down, and set each stay's window from `opens` to `closes`.

`stream` has one row for each event: stay, minute (from ICU admission), until (where it lasts), name and value.
Readings bear the names of the sepsis task's variables. A Vasopressor is a rate in mcg/kg/min of norepinephrine, or
NULL where one was given in an unknown dose. A Fluid is in mL of normal saline's worth, and a BolusFluid in plain mL.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

from healthgym_env.sources.database import Database

LOOK_BACK = 24 * 60  # minutes before a window from which readings are kept
GCS_PARTS = ("GCSEyes", "GCSVerbal", "GCSMotor")
URINES = ("Urine", "VoidedUrine", "TheatreUrine")


class Source(Protocol):
    """A module that maps one database. All but `stays` add events, and only for the stays that are left."""

    def stays(self, db: Database) -> None: ...
    def infections(self, db: Database) -> None: ...
    def diagnoses(self, db: Database) -> None: ...
    def treatments(self, db: Database) -> None: ...
    def readings(self, db: Database, names: Collection[str]) -> None: ...


def start_stream(db: Database) -> None:
    db.sql("""
        CREATE TABLE stream (stay BIGINT, minute DOUBLE, until DOUBLE, name TEXT, value DOUBLE);
        CREATE MACRO minutes_between(early, late) AS date_diff('second', early::TIMESTAMP, late::TIMESTAMP) / 60;
    """)


def add_marks(db: Database, query: str) -> None:
    """From (stay, minute, name): things that happened."""
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT DISTINCT stay, minute, name, 1 AS value FROM ({query}) SEMI JOIN stays USING (stay)
        WHERE name IS NOT NULL AND minute IS NOT NULL
    """)


def add_readings(db: Database, query: str) -> None:
    """From (stay, minute, name, value). A unit that changes within one item is told by the size of the value."""
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT stay, minute, name, CASE
            WHEN name = 'Irrigant' THEN -abs(value) -- it runs out again, and is then charted as urine
            WHEN name = 'FiO2' AND value > 1 THEN value / 100
            WHEN name = 'Temp' AND value > 50 THEN (value - 32) / 1.8
            ELSE value
        END AS value
        FROM ({query}) JOIN stays USING (stay)
        WHERE minute >= opens - {LOOK_BACK} AND minute < closes;

        -- Apart, or DuckDB would work out each value several times, inside the source's joins.
        DELETE FROM stream WHERE until IS NULL AND (isfinite(value) IS NOT TRUE OR (name IN {URINES} AND value < 0));
    """)


def total_gcs(db: Database) -> None:
    """Add a score wherever its three parts were charted at one time."""
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT stay, minute, 'GCS' AS name, sum(part) AS value
        FROM (SELECT stay, minute, name, avg(value) AS part FROM stream WHERE name IN {GCS_PARTS} GROUP BY ALL)
        GROUP BY stay, minute HAVING count(*) = 3
    """)


def wanted(items: Mapping[str, list], names: Collection[str]) -> dict[str, list]:
    return {name: listed for name, listed in items.items() if name in names}


def matches(column: str, pattern: str) -> str:
    """SQL that searches a column for one of our own patterns."""
    quoted = pattern.replace("'", "''")
    return f"regexp_matches(lower({column}), '{quoted}')"


def named_by(column: str, patterns: Mapping[str, str]) -> str:
    """SQL for the name of the first pattern that matches; NULL for none, and for `ignored`."""
    results = {name: "NULL" if name == "ignored" else f"'{name}'" for name in patterns}
    cases = " ".join(f"WHEN {matches(column, pattern)} THEN {results[name]}" for name, pattern in patterns.items())
    return f"(CASE {cases} END)"
