"""MIMIC-III, with both of its charting systems: MetaVision and CareVue."""

from healthgym_env.sources import doses, metavision, mimic
from healthgym_env.sources.database import Database
from healthgym_env.sources.metavision import readings
from healthgym_env.sources.mimic import diagnoses, infections

__all__ = ["diagnoses", "infections", "readings", "stays", "treatments"]


def stays(db: Database) -> None:
    db.load("icustays", f"stay_id|icustay_id BIGINT, dbsource TEXT, {mimic.ICUSTAYS}")
    db.load("patients", "subject_id BIGINT, gender TEXT, dob TIMESTAMP")
    mimic.make_stays(db, age="date_sub('year', dob, intime)", carevue="dbsource <> 'metavision'")


def treatments(db: Database) -> None:
    mimic.input_items(db)
    metavision.read_orders(db, "inputevents_mv")
    if db.count("stays WHERE carevue"):
        _carevue_inputs(db)


def _carevue_inputs(db: Database) -> None:
    """Each row notes a rate that runs from now, or a volume that ran until now."""
    with db.table("inputevents_cv", f"{metavision.INPUTS}, charttime TIMESTAMP, linkorderid BIGINT, stopped TEXT"):
        db.sql(f"""
            CREATE TABLE inputs AS
            SELECT stay, minutes_between(intime, charttime) AS minute, itemid AS item, linkorderid,
                if(stopped IN ('Stopped', 'D/C''d'), 0, rate) AS rate, rateuom AS unit, {mimic.MILLILITRES} AS value
            FROM inputevents_cv JOIN stays ON stay = stay_id WHERE itemid IN ({mimic.INPUT_ITEMS})
        """)
    rates = "SELECT *, name AS drug FROM inputs JOIN drugs USING (item) WHERE rate IS NOT NULL"
    doses.add_vasopressors(db, doses.held(rates))
    doses.add_charted_fluids(
        db,
        """SELECT *, lag(minute) OVER (PARTITION BY stay, linkorderid, item ORDER BY minute, value) AS since
        FROM inputs JOIN fluids USING (item) WHERE value IS NOT NULL""",
    )
