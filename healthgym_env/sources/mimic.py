"""What MIMIC-III and MIMIC-IV have in common."""

from collections.abc import Collection

from healthgym_env.sources import events, oxygen
from healthgym_env.sources.database import Database, read_items
from healthgym_env.sources.doses import DRUGS, is_antibiotic

ITEMS = read_items("mimic")
ICUSTAYS = "subject_id BIGINT, hadm_id BIGINT, first_careunit TEXT, intime TIMESTAMP, outtime TIMESTAMP"
INPUT_ITEMS = "SELECT item FROM drugs UNION SELECT item FROM fluids"
MILLILITRES = "amount * CASE lower(amountuom) WHEN 'l' THEN 1000 WHEN 'ul' THEN 0.001 ELSE 1 END"
# A reading's value, from its `name`, its `valuenum` and its `text`.
READING = f"""CASE name
    WHEN 'Device' THEN {oxygen.device("text")}
    WHEN 'Mech' THEN if(text = 'Other/Remarks' OR (text IS NULL AND valuenum IS NULL), NULL, 1)
    ELSE valuenum
END"""

_SEPSIS_CODES = "^(038|99591|99592|78552|a40|a41|r652)"  # ICD-9 and ICD-10


def make_stays(db: Database, age: str, carevue: str) -> None:
    """From the loaded `icustays` and `patients`, with SQL for what the two versions record differently."""
    db.load("admissions", "hadm_id BIGINT, deathtime? TIMESTAMP, hospital_expire_flag INT")
    db.sql(f"""
        CREATE TABLE stays AS
        SELECT stay_id AS stay, subject_id AS person, hadm_id, intime, if({age} > 90, 90, {age}) AS age,
            CASE gender WHEN 'F' THEN 1 WHEN 'M' THEN 0 END AS female,
            row_number() OVER (PARTITION BY subject_id ORDER BY intime) > 1 AS readmitted,
            hospital_expire_flag AS died,
            minutes_between(intime, if(deathtime < outtime, deathtime, outtime)) AS minutes,
            row_number() OVER (PARTITION BY hadm_id ORDER BY intime) = 1 AS first_of_admission,
            first_careunit IN ('MICU', 'Medical Intensive Care Unit (MICU)') AS medical, {carevue} AS carevue,
            true AS infusions_recorded, true AS fluids_recorded, true AS urine_recorded, true AS ventilation_recorded
        FROM icustays LEFT JOIN patients USING (subject_id) LEFT JOIN admissions USING (hadm_id)
    """)


def infections(db: Database) -> None:
    with db.table("prescriptions", "subject_id BIGINT, starttime|startdate TIMESTAMP, drug TEXT, route TEXT"):
        is_local = events.matches("coalesce(route, '')", DRUGS["local_routes"])
        _mark(db, "Antibiotic", "starttime", f"prescriptions WHERE {is_antibiotic('drug')} AND NOT {is_local}")
    with db.table("microbiologyevents", "subject_id BIGINT, chartdate TIMESTAMP, charttime TIMESTAMP"):
        _mark(db, "Culture", "coalesce(charttime, chartdate)", "microbiologyevents")


def diagnoses(db: Database) -> None:
    """A code belongs to a whole admission and has no time, so it is dated to the start of the ICU stay."""
    with db.table("diagnoses_icd", "hadm_id BIGINT, icd_code|icd9_code TEXT"):
        events.add_marks(
            db,
            f"""SELECT stay, 0 AS minute, 'SepsisDiagnosis' AS name FROM diagnoses_icd JOIN stays USING (hadm_id)
            WHERE {events.matches("icd_code", _SEPSIS_CODES)}""",
        )


def input_items(db: Database) -> None:
    """Make the tables `drugs` (item, name) and `fluids` (item, name, tonicity)."""
    db.lookup("drugs", ITEMS["vasopressors"])
    db.lookup("kinds", ITEMS["fluids"])
    db.lookup("tonicities", ITEMS["tonicity"])
    db.sql("""
        CREATE TABLE fluids AS
        SELECT item, k.name, coalesce(t.name::DOUBLE, 1) AS tonicity FROM kinds k LEFT JOIN tonicities t USING (item)
    """)


def reading_items(names: Collection[str]) -> dict[str, dict[str, list]]:
    """The items of each table that holds a wanted reading. The laboratory is read only if the chart lacks one."""
    tables = {table: events.wanted(ITEMS[table], names) for table in ("chartevents", "outputevents", "labevents")}
    if tables["labevents"].keys() <= tables["chartevents"].keys():
        del tables["labevents"]
    return tables


def _mark(db: Database, name: str, time: str, rows: str) -> None:
    events.add_marks(
        db,
        f"""SELECT stay, minutes_between(intime, time) AS minute, '{name}' AS name
        FROM (SELECT subject_id AS person, {time} AS time FROM {rows}) JOIN stays USING (person)""",
    )
