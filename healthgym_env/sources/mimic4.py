"""MIMIC-IV as PhysioNet publishes it, in hosp/ and icu/."""

from healthgym_env.sources import metavision, mimic
from healthgym_env.sources.database import Database
from healthgym_env.sources.metavision import readings
from healthgym_env.sources.mimic import diagnoses, infections

__all__ = ["diagnoses", "infections", "readings", "stays", "treatments"]


def stays(db: Database) -> None:
    db.load("icustays", f"stay_id BIGINT, {mimic.ICUSTAYS}")
    db.load("patients", "subject_id BIGINT, gender TEXT, anchor_age INT, anchor_year INT")
    mimic.make_stays(db, age="anchor_age + year(intime) - anchor_year", carevue="false")


def treatments(db: Database) -> None:
    mimic.input_items(db)
    metavision.read_orders(db, "inputevents")
