"""eICU. Its hospitals differ in what they report, so a missing record does not show that nothing was given."""

from collections.abc import Collection

from healthgym_env.sources import doses, events, oxygen
from healthgym_env.sources.database import Database, read_items

ITEMS = read_items("eicu")
_STAY = "stay|patientunitstayid BIGINT"
_MONITORED = ("MeanBP", "SysBP", "DiaBP", "HR", "RR", "SpO2")
_CALCIUM_MG_PER_MMOL = 4.008  # mg/dL in one mmol/L
# The value of a row of a long table, from its `name`, `label` and `text`.
_READING = f"""try_cast(rtrim(text, '% ') AS DOUBLE) AS number, CASE
    WHEN name = 'Device' THEN {oxygen.device("text")}
    WHEN name = 'Mech' THEN 1
    WHEN name IN {events.GCS_PARTS} THEN {events.named_by("text", ITEMS["gcs_part"])}::INT
    WHEN name = 'IonisedCa' AND number > 2 THEN number / {_CALCIUM_MG_PER_MMOL}
    WHEN label = 'base deficit' THEN -number
    ELSE number
END AS value"""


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
            false AS carevue, false AS infusions_recorded, false AS fluids_recorded, false AS urine_recorded,
            false AS ventilation_recorded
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
                AND {doses.is_antibiotic("drugname")}""",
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
    _urine(db)
    with db.table("physicalexam", f"{_STAY}, minute|physicalexamoffset DOUBLE, text|physicalexampath TEXT"):
        events.add_readings(
            db,
            f"""SELECT *, {events.named_by("text", ITEMS["physicalexam"])} AS name,
                try_cast(split_part(text, '/', -1) AS DOUBLE) AS value
            FROM physicalexam WHERE name IS NOT NULL""",
        )
    _respiratory_chart(db, names)
    _wide(db, "vitalaperiodic", names)
    if db.find("yaib_hourly") and not db.find("lab"):
        _hourly_stand_in(db, names)
    else:
        _wide(db, "vitalperiodic", names)
        _laboratory(db, names)
        _nurses_chart(db, names)


def _vasopressors(db: Database) -> None:
    drug = events.named_by("text", ITEMS["vasopressors"])
    with db.table("infusiondrug", f"{_STAY}, minute|infusionoffset DOUBLE, text|drugname TEXT, drugrate TEXT"):
        _mark_hospitals(db, "infusions_recorded", "infusiondrug")
        rates = rf"""
            SELECT stay, minute, {drug} AS drug, try_cast(drugrate AS DOUBLE) AS rate,
                regexp_extract(text, '\(([^()]*)\)\s*$', 1) AS unit
            FROM infusiondrug SEMI JOIN stays USING (stay) WHERE drug IS NOT NULL"""
        db.sql(f"CREATE TABLE rates AS {doses.with_equivalents(rates)}")
    # Some hospitals chart a pump's mL/h beside the dose. Such a row says nothing new.
    informative = """
        SELECT stay, minute, drug, rate, unit FROM rates r WHERE equivalent > 0 OR NOT EXISTS (
            FROM rates d WHERE d.stay = r.stay AND d.drug = r.drug AND d.equivalent > 0
                AND abs(d.minute - r.minute) <= if(r.equivalent IS NULL, 60, 0)
        )"""
    doses.add_vasopressors(db, doses.held(informative))
    # A vasopressor that is only mentioned could have run at any time.
    _load_treatment(db)
    doses.add_vasopressors(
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
    doses.add_charted_fluids(
        db,
        f"""SELECT i.stay, minute, if(text ILIKE '%bolus%', minute, coalesce(earlier, 0)) AS since, value,
            if(i.name = 'Medicine', 'OtherFluid', i.name) AS name,
            coalesce({events.named_by("text", ITEMS["tonicity"])}::DOUBLE, 1) AS tonicity
        FROM intake i ASOF LEFT JOIN (SELECT DISTINCT stay, minute AS earlier FROM intake) e
            ON i.stay = e.stay AND minute > earlier""",
    )


def _urine(db: Database) -> None:
    db.sql(f"""
        CREATE TABLE urine AS SELECT stay, minute, value, {events.named_by("text", ITEMS["output"])} AS name FROM flows
        WHERE text LIKE '%|Output (ml)|%' AND name IS NOT NULL
    """)
    events.add_readings(db, "FROM urine")
    _mark_hospitals(db, "urine_recorded", "urine")


def _respiratory_chart(db: Database, names: Collection[str]) -> None:
    table = "respiratorycharting"
    with db.table(table, f"{_STAY}, minute|respchartoffset DOUBLE, respchartvaluelabel TEXT, text|respchartvalue TEXT"):
        events.add_readings(db, _labelled(db, table, "respchartvaluelabel", names))
        _mark_hospitals(db, "ventilation_recorded", table)


def _laboratory(db: Database, names: Collection[str]) -> None:
    """A result that was revised is listed once for each version."""
    columns = "minute|labresultoffset DOUBLE, labname TEXT, text|labresult TEXT, labresultrevisedoffset? DOUBLE"
    with db.table("lab", f"{_STAY}, {columns}"):
        events.add_readings(
            db,
            f"""FROM ({_labelled(db, "lab", "labname", names)}) WHERE value IS NOT NULL
            QUALIFY rank() OVER (PARTITION BY stay, minute, label ORDER BY labresultrevisedoffset DESC) = 1""",
        )


def _nurses_chart(db: Database, names: Collection[str]) -> None:
    """Nurses copy vital signs from the monitor, so theirs are used only in hours for which it gave none."""
    columns = """minute|nursingchartoffset DOUBLE, heading|nursingchartcelltypevallabel? TEXT,
        entry|nursingchartcelltypevalname TEXT, text|nursingchartvalue TEXT"""
    with db.table("nursecharting", f"{_STAY}, {columns}"):
        charted = _labelled(db, "nursecharting", "if(entry = 'Value', heading, entry)", names)
        events.add_readings(
            db,
            f"""SELECT stay, minute, value, -- one entry, "O2 L/%", holds flows and percentages
                if(name = 'Flow' AND value > 20, 'FiO2', name) AS name
            FROM (SELECT *, floor(minute / 60) AS hour FROM ({charted}))
            ANTI JOIN (SELECT DISTINCT stay, name, floor(minute / 60) AS hour FROM stream WHERE name IN {_MONITORED})
                USING (stay, name, hour)""",
        )


def _labelled(db: Database, table: str, label: str, names: Collection[str]) -> str:
    """A query for a long table's wanted rows, with their `name` and `value`. `label` is SQL."""
    db.lookup("items", events.wanted(ITEMS[table], names))
    return f"""SELECT *, {_READING} FROM (SELECT *, lower({label}) AS label FROM {table} SEMI JOIN stays USING (stay))
        JOIN items ON item = label"""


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
