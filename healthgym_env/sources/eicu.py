"""eICU. Its hospitals differ in what they report, so a missing record does not show that nothing was given."""

from collections.abc import Collection

from healthgym_env.sources import events
from healthgym_env.sources.database import Database, read_items

ITEMS = read_items("eicu")
_STAY = "stay|patientunitstayid BIGINT"
# The long tables' columns for the time, the label and the value.
_LABELLED = {
    "respiratorycharting": ("respchartoffset", "respchartvaluelabel", "respchartvalue"),
    "lab": ("labresultoffset", "labname", "labresult"),
    "nursecharting": ("nursingchartoffset", "nursingchartcelltypevalname", "nursingchartvalue"),
}
_CALCIUM_MG_PER_MMOL = 4.008  # mg/dL in one mmol/L


def stays(db: Database) -> None:
    db.load(
        "patient",
        f"""{_STAY}, uniquepid TEXT, hospitalid INT, gender TEXT, age TEXT, unittype TEXT, unitvisitnumber INT,
        unitdischargeoffset DOUBLE, hospitaldischargestatus TEXT, apacheadmissiondx? TEXT""",
    )
    db.sql("""
        CREATE TABLE stays AS
        SELECT stay, uniquepid AS person, hospitalid, if(age LIKE '>%', 90, try_cast(age AS INT)) AS age,
            CASE gender WHEN 'Female' THEN 1 WHEN 'Male' THEN 0 END AS female, unitvisitnumber > 1 AS readmitted,
            CASE hospitaldischargestatus WHEN 'Expired' THEN 1 WHEN 'Alive' THEN 0 END AS died,
            unitdischargeoffset AS minutes, unitvisitnumber = 1 AS first_of_admission, unittype = 'MICU' AS medical,
            false AS carevue, false AS infusions_recorded, false AS fluids_recorded, false AS ventilation_recorded
        FROM patient
    """)


def infections(db: Database) -> None:
    """From the treatment notes, and from the tables of orders and cultures where the folder has them."""
    _load_treatment(db)
    events.add_marks(db, f"SELECT *, {events.named_by('text', ITEMS['treatment'])} AS name FROM treatment")
    if db.find("medication"):
        with db.table("medication", f"{_STAY}, minute|drugstartoffset DOUBLE, drugname TEXT, drugordercancelled TEXT"):
            events.add_marks(
                db,
                f"""SELECT *, 'Antibiotic' AS name FROM medication WHERE drugordercancelled IS DISTINCT FROM 'Yes'
                AND {events.matches("drugname", events.DRUGS["antibiotics"])}""",
            )
    if db.find("microlab"):
        with db.table("microlab", f"{_STAY}, minute|culturetakenoffset DOUBLE"):
            events.add_marks(db, "SELECT *, 'Culture' AS name FROM microlab")


def diagnoses(db: Database) -> None:
    name = events.named_by("text", ITEMS["diagnosis"])
    with db.table("diagnosis", f"{_STAY}, minute|diagnosisoffset DOUBLE, text|diagnosisstring TEXT"):
        events.add_marks(db, f"SELECT *, {name} AS name FROM diagnosis")
    events.add_marks(db, f"SELECT stay, 0 AS minute, apacheadmissiondx AS text, {name} AS name FROM patient")


def treatments(db: Database) -> None:
    columns = f"{_STAY}, minute|intakeoutputoffset DOUBLE, text|cellpath TEXT, value|cellvaluenumeric DOUBLE"
    with db.table("intakeoutput", columns):
        # Some rows are stored twice.
        db.sql("CREATE TABLE flows AS SELECT DISTINCT * FROM intakeoutput SEMI JOIN stays USING (stay)")
    _vasopressors(db)
    _fluids(db)


def readings(db: Database, names: Collection[str]) -> None:
    urine = events.named_by("text", ITEMS["output"])
    events.add_readings(db, f"SELECT *, {urine} AS name FROM flows WHERE text LIKE '%|Output (ml)|%' AND name NOTNULL")
    with db.table("physicalexam", f"{_STAY}, minute|physicalexamoffset DOUBLE, text|physicalexampath TEXT"):
        events.add_readings(
            db,
            f"""SELECT *, {events.named_by("text", ITEMS["physicalexam"])} AS name,
                try_cast(split_part(text, '/', -1) AS DOUBLE) AS value
            FROM physicalexam WHERE name IS NOT NULL""",
        )
    _labelled(db, "respiratorycharting", names)
    _wide(db, "vitalaperiodic", names)
    if db.find("yaib_hourly") and not db.find("lab"):
        _hourly_stand_in(db, names)
    else:
        _wide(db, "vitalperiodic", names)
        _labelled(db, "lab", names)
        _labelled(db, "nursecharting", names)


def _vasopressors(db: Database) -> None:
    drug = events.named_by("text", ITEMS["vasopressors"])
    with db.table("infusiondrug", f"{_STAY}, minute|infusionoffset DOUBLE, text|drugname TEXT, drugrate TEXT"):
        _mark_hospitals(db, "infusions_recorded", "infusiondrug")
        rates = rf"""
            SELECT stay, minute, {drug} AS drug, try_cast(drugrate AS DOUBLE) AS rate,
                regexp_extract(text, '\(([^()]*)\)\s*$', 1) AS unit
            FROM infusiondrug SEMI JOIN stays USING (stay) WHERE drug IS NOT NULL"""
        db.sql(f"CREATE TABLE rates AS {events.with_equivalents(rates)}")
    # Some hospitals chart a pump's mL/h beside the dose. Such a row says nothing new.
    informative = """
        SELECT stay, minute, drug, rate, unit FROM rates r WHERE equivalent > 0 OR NOT EXISTS (
            FROM rates d WHERE d.stay = r.stay AND d.drug = r.drug AND d.equivalent > 0
                AND abs(d.minute - r.minute) <= if(r.equivalent IS NULL, 60, 0)
        )"""
    events.add_vasopressors(db, events.held(informative))
    # A vasopressor that is only mentioned could have run at any time.
    _load_treatment(db)
    events.add_vasopressors(
        db,
        f"""SELECT stay, 0 AS minute, minutes AS until, '' AS drug, NULL::DOUBLE AS rate, '' AS unit FROM stays
        WHERE stay NOT IN (SELECT stay FROM rates WHERE equivalent > 0) AND stay IN (
            SELECT stay FROM (SELECT stay, text FROM treatment UNION SELECT stay, text FROM flows WHERE value > 0)
            WHERE {drug} IS NOT NULL OR text LIKE '%|vasopressors%'
        )""",
    )


def _fluids(db: Database) -> None:
    """An entry covers the time since the last intravenous one, unless it is called a bolus."""
    db.sql(f"""
        CREATE TABLE intake AS
        SELECT *, {events.named_by("text", ITEMS["intake"])} AS name FROM flows
        WHERE text LIKE '%|Intake (ml)|%' AND name IS NOT NULL AND minute >= 0;
        -- Some hospitals chart blood or medicines but no drips.
        UPDATE stays SET fluids_recorded = stay IN (
            SELECT stay FROM intake WHERE name <> 'Medicine' AND text NOT LIKE '%|Blood Products%'
        );
    """)
    events.add_charted_fluids(
        db,
        """SELECT i.stay, minute, if(text ILIKE '%bolus%', minute, coalesce(earlier, 0)) AS since, name, value
        FROM intake i ASOF LEFT JOIN (SELECT DISTINCT stay, minute AS earlier FROM intake) e
            ON i.stay = e.stay AND minute > earlier
        WHERE name <> 'Medicine'""",
    )


def _labelled(db: Database, table: str, names: Collection[str]) -> None:
    time, label, value = _LABELLED[table]
    db.lookup("items", events.wanted(ITEMS[table], names))
    with db.table(table, f"{_STAY}, minute|{time} DOUBLE, {label} TEXT, {value} TEXT"):
        events.add_readings(
            db,
            f"""SELECT stay, minute, name,
                try_cast(rtrim({value}, '% ') AS DOUBLE) / if(name = 'IonisedCa', {_CALCIUM_MG_PER_MMOL}, 1) AS value
            FROM {table} JOIN items ON item = lower({label})""",
        )
        if table == "respiratorycharting":
            _mark_hospitals(db, "ventilation_recorded", table)


def _wide(db: Database, table: str, names: Collection[str]) -> None:
    columns, unpivoted = _unpivot(table, names)
    with db.table(table, f"{_STAY}, minute|observationoffset DOUBLE, {columns}"):
        events.add_readings(db, unpivoted)


def _hourly_stand_in(db: Database, names: Collection[str]) -> None:
    """YAIB's hourly medians, for the demo's missing tables. Each is dated to its hour's end, when it was known.

    Its pressures include the cuff's, so they are used only in hours without a cuff reading.
    """
    columns, unpivoted = _unpivot("yaib_hourly", names)
    with db.table("yaib_hourly", f"stay|stay_id BIGINT, time DOUBLE, {columns}"):
        events.add_readings(
            db,
            f"""SELECT stay, least(time / 60 + 59, greatest(time / 60, minutes - 1)) AS minute, name, value
            FROM ({unpivoted}) JOIN stays USING (stay)
            ANTI JOIN (SELECT stay, name, floor(minute / 60) * 3600 AS time FROM stream) USING (stay, name, time)""",
        )


def _unpivot(table: str, names: Collection[str]) -> tuple[str, str]:
    """A wide table's wanted columns, and a query that lists them as (name, value)."""
    own = {name: column for name, (column,) in events.wanted(ITEMS[table], names).items()}
    listed = ", ".join(f"\"{column}\" AS '{name}'" for name, column in own.items())
    return ", ".join(
        f"{column} DOUBLE" for column in own.values()
    ), f"FROM {table} UNPIVOT (value FOR name IN ({listed}))"


def _mark_hospitals(db: Database, flag: str, table: str) -> None:
    """A hospital reports a table if any of its stays, in the cohort or not, has a row there."""
    db.sql(f"UPDATE stays SET {flag} = hospitalid IN (SELECT hospitalid FROM patient SEMI JOIN {table} USING (stay))")


def _load_treatment(db: Database) -> None:
    db.load("treatment", f"{_STAY}, minute|treatmentoffset DOUBLE, text|treatmentstring TEXT")
