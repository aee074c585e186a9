"""Drugs and fluids, from any source's names and units to events."""

from collections.abc import Mapping

from healthgym_env.sources.database import Database, read_items
from healthgym_env.sources.events import matches

DRUGS = read_items("drugs")

_MAX_RATE = 5  # mcg/kg/min; a higher one has the wrong unit
_MAX_PLASMA = 3000  # mL
_MAX_HOLD = 12 * 60  # minutes for which a charted rate is taken to run on to the next entry
_MAX_COVER = 24 * 60  # minutes that one charted volume can cover
_MAINTENANCE = 150 / 60  # mL/min


def is_antibiotic(column: str) -> str:
    """SQL for whether a drug's name is that of an antibiotic that acts on the whole body."""
    return f"{matches(column, DRUGS['antibiotics'])} AND NOT {matches(column, DRUGS['local_forms'])}"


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
    """From (stay, minute, until, name, value, tonicity), named BolusFluid, Plasma or OtherFluid.

    What is given at once lasts an instant, so that all have a rate.
    """
    db.sql(f"""
        CREATE OR REPLACE TABLE given AS
        SELECT stay, minute, greatest(until, minute + 1 / 64) AS until, name, tonicity,
            round(value, 2) AS volume -- MetaVision stores many a 250 as 249.99999
        FROM ({query}) SEMI JOIN stays USING (stay) WHERE value > 0 AND isfinite(value);

        INSERT INTO stream SELECT stay, minute, until, 'Fluid', volume * tonicity FROM given;
        INSERT INTO stream SELECT stay, minute, until, 'BolusFluid', volume FROM given
        WHERE name = 'BolusFluid' OR (name = 'Plasma' AND volume <= {_MAX_PLASMA});
    """)


def add_charted_fluids(db: Database, query: str) -> None:
    """From (stay, minute, since, name, value, tonicity): volumes written down for the time since an earlier entry.

    One that covers an hour or less counts as given at once. A longer one is spread over its time, and where it holds
    a bolus's worth more than a maintenance drip would give, it is also marked as an UntimedBolus.
    """
    db.sql(f"""
        CREATE OR REPLACE TABLE charted AS
        SELECT stay, if(minute - since > 60, greatest(since, minute - {_MAX_COVER}), minute) AS minute,
            minute AS until, name, value, tonicity
        FROM ({query})
    """)
    add_fluids(db, "FROM charted")
    db.sql(f"""
        INSERT INTO stream SELECT stay, minute, until, 'UntimedBolus', value FROM charted SEMI JOIN stays USING (stay)
        WHERE name <> 'OtherFluid' AND until > minute AND value >= 250 + {_MAINTENANCE} * (until - minute)
    """)


def _value_of(key: str, values: Mapping[str, float]) -> str:
    cases = " ".join(f"WHEN '{name}' THEN {value}::DOUBLE" for name, value in values.items())
    return f"CASE {key} {cases} END"
