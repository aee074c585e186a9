"""The two tables that every source fills, and the conversions that all share.

`stays` has one row for each ICU stay: stay, person, age, female, readmitted, died (in hospital), minutes (its length),
first_of_admission, medical (the unit), carevue, and whether its infusions, fluids and ventilation are `..._recorded`.
The cohort's rules narrow it down, and set each stay's window from `opens` to `closes`.

`stream` has one row for each event: stay, minute (from ICU admission), until (where it lasts), name and value.
Readings bear the names of the sepsis task's variables. A Vasopressor is a rate in mcg/kg/min of norepinephrine, or
NULL where one was given in an unknown dose. Fluids are volumes in mL.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

from healthgym_env.sources.database import Database, read_items

DRUGS = read_items("drugs")
LOOK_BACK = 24 * 60  # minutes before a window from which readings are kept
GCS_PARTS = ("GCSEyes", "GCSVerbal", "GCSMotor")

_MAX_RATE = 5  # mcg/kg/min; a higher one has the wrong unit
_MAX_PLASMA = 3000  # mL
_MAX_HOLD = 12 * 60  # minutes for which a charted rate is taken to run on to the next entry
_MAX_COVER = 24 * 60  # minutes that one charted volume can cover
_MAINTENANCE = 150 / 60  # mL/min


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
        INSERT INTO stream BY NAME SELECT DISTINCT stay, minute, name FROM ({query}) SEMI JOIN stays USING (stay)
        WHERE name IS NOT NULL AND minute IS NOT NULL
    """)


def add_readings(db: Database, query: str) -> None:
    """From (stay, minute, name, value). A unit that changes within one item is told by the size of the value."""
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT stay, minute, name, CASE
            WHEN name = 'Mech' THEN 1
            WHEN name = 'FiO2' AND value > 1 THEN value / 100
            WHEN name = 'Temp' AND value > 50 THEN (value - 32) / 1.8
            ELSE value
        END AS value
        FROM ({query}) JOIN stays USING (stay)
        WHERE minute >= opens - {LOOK_BACK} AND minute < closes AND (isfinite(value) OR name = 'Mech')
    """)


def total_gcs(db: Database) -> None:
    """Add a score wherever its three parts were charted at one time."""
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT stay, minute, 'GCS' AS name, sum(part) AS value
        FROM (SELECT stay, minute, name, avg(value) AS part FROM stream WHERE name IN {GCS_PARTS} GROUP BY ALL)
        GROUP BY stay, minute HAVING count(*) = 3
    """)


def add_vasopressors(db: Database, query: str) -> None:
    """From (stay, minute, until, drug, rate, unit)."""
    db.sql(f"""
        INSERT INTO stream
        SELECT stay, minute, until, 'Vasopressor', equivalent
        FROM ({with_equivalents(query)}) SEMI JOIN stays USING (stay)
        WHERE until > minute AND equivalent IS DISTINCT FROM 0
    """)


def with_equivalents(query: str) -> str:
    """Add `equivalent` to rows with (drug, rate, unit). It is NULL where the dose cannot be told."""
    unit = "regexp_replace(lower(unit), '[^a-z]', '', 'g')"
    per_minute = f"rate * {_value_of(unit, DRUGS['vasopressin_units'])}"
    return f"""
        SELECT * EXCLUDE (converted), CASE WHEN rate = 0 THEN 0 WHEN converted BETWEEN 0 AND {_MAX_RATE} THEN converted
            END AS equivalent
        FROM (
            SELECT *, {_value_of("drug", DRUGS["equivalents"])} * CASE
                WHEN drug <> 'vasopressin' THEN rate * {_value_of(unit, DRUGS["mass_units"])}
                WHEN {per_minute} > 0.2 THEN {per_minute} / 60 -- so high a rate is one per hour
                ELSE {per_minute}
            END AS converted
            FROM ({query})
        )
    """


def held(query: str) -> str:
    """Add `until` to charted rates (stay, minute, drug, rate): each runs to the drug's next entry, or for an hour."""
    return f"""
        SELECT * EXCLUDE (next), if(next - minute <= {_MAX_HOLD}, next, minute + 60) AS until
        FROM (SELECT *, lead(minute) OVER (PARTITION BY stay, drug ORDER BY minute, rate) AS next FROM ({query}))
    """


def add_fluids(db: Database, query: str) -> None:
    """From (stay, minute, until, name, value). What is given at once lasts an instant, so that all have a rate."""
    db.sql(f"""
        INSERT INTO stream
        SELECT stay, minute, greatest(until, minute + 1 / 64), if(name = 'Plasma', 'BolusFluid', name),
            round(value, 2) -- MetaVision stores many a 250 as 249.99999
        FROM ({query}) SEMI JOIN stays USING (stay)
        WHERE value > 0 AND isfinite(value) AND NOT (name = 'Plasma' AND value > {_MAX_PLASMA})
    """)


def add_charted_fluids(db: Database, query: str) -> None:
    """From (stay, minute, since, name, value): volumes written down afterwards, for the time since an earlier entry.

    One that covers an hour or less counts as given at once. A longer one is spread over its time, and where it holds
    a bolus's worth more than a maintenance drip would give, it is also marked as an UntimedBolus.
    """
    db.sql(f"""
        CREATE OR REPLACE TABLE charted AS
        SELECT stay, if(minute - since > 60, greatest(since, minute - {_MAX_COVER}), minute) AS minute,
            minute AS until, name, value
        FROM ({query})
    """)
    add_fluids(db, "FROM charted")
    db.sql(f"""
        INSERT INTO stream SELECT stay, minute, until, 'UntimedBolus', value FROM charted SEMI JOIN stays USING (stay)
        WHERE name <> 'OtherFluid' AND until > minute AND value >= 250 + {_MAINTENANCE} * (until - minute)
    """)


def wanted(items: Mapping[str, list], names: Collection[str]) -> dict[str, list]:
    return {name: listed for name, listed in items.items() if name in names}


def matches(column: str, pattern: str) -> str:
    """SQL that searches a column for one of our own patterns."""
    quoted = pattern.replace("'", "''")
    return f"regexp_matches(lower({column}), '{quoted}')"


def named_by(column: str, patterns: Mapping[str, str]) -> str:
    """SQL for the name of the first pattern that matches; NULL for none, and for `ignored`."""
    cases = " ".join(f"WHEN {matches(column, pattern)} THEN '{name}'" for name, pattern in patterns.items())
    return f"nullif(CASE {cases} END, 'ignored')"


def _value_of(key: str, values: Mapping[str, float]) -> str:
    cases = " ".join(f"WHEN '{name}' THEN {value}::DOUBLE" for name, value in values.items())
    return f"CASE {key} {cases} END"
