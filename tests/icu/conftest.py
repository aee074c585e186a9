"""Made-up databases, small enough to work out by hand. Times are minutes from ICU admission."""

import pandas as pd
import pytest

from healthgym_env.sources import extract

ADMITTED = pd.Timestamp("2100-01-01 10:00")
_TIMES = {"intime", "outtime", "deathtime", "charttime", "chartdate", "starttime", "endtime", "startdate", "time"}
_BESIDE_MEDS = {
    "icustays": [
        "subject_id hadm_id stay_id first_careunit intime outtime",
        (1, 10, 100, "Medical Intensive Care Unit (MICU)", 0, 1830),
    ],
    "patients": ["subject_id gender anchor_age anchor_year", (1, "M", 57, 2097)],
    "admissions": ["hadm_id deathtime hospital_expire_flag", (10, None, 0)],
    "prescriptions": ["subject_id starttime drug route", (1, 120, "CefePIME", "IV")],
    "microbiologyevents": ["subject_id chartdate charttime", (1, -600, 60)],
}


class Folder:
    """Each table is its header, then its rows."""

    def __init__(self, path, source, **tables):
        self.path, self.source = path, source
        self.tables = {name: (header.split(), list(rows)) for name, (header, *rows) in tables.items()}

    def add(self, table, *rows):
        self.tables[table][1].extend(rows)

    def set(self, table, **cells):
        """Change the table's first row."""
        header, rows = self.tables[table]
        rows[0] = tuple((dict(zip(header, rows[0], strict=True)) | cells).values())

    def widen(self, table, *columns):
        """Add columns, empty in the rows so far."""
        header, rows = self.tables[table]
        header += columns
        rows[:] = [(*row, *[None] * len(columns)) for row in rows]

    def write(self, ending=".csv", case=str.lower):
        self.path.mkdir(exist_ok=True, parents=True)
        for name, (header, rows) in self.tables.items():
            frame = pd.DataFrame(rows, columns=header)
            for column in _TIMES & set(header) if self.source != "eicu" else ():
                frame[column] = ADMITTED + pd.to_timedelta(frame[column].astype(float), unit="min")
            frame, path = frame.rename(columns=case), self.path / (case(name) + ending)
            frame.to_parquet(path) if ending == ".parquet" else frame.to_csv(path, index=False)
        return self.path

    def extract(self, task, **options):
        return extract(task, self.source, self.write(), **options)

    def column(self, task, name, **options):
        return self.extract(task, **options).cohort.column(name).tolist()


@pytest.fixture
def mimic3(tmp_path):
    """Stay 100: a man of 60 who spent 30.5 hours in the MICU, with seven low pressures, a culture and an antibiotic."""
    return Folder(
        tmp_path / "mimic3",
        "mimic3",
        icustays=[
            "subject_id hadm_id icustay_id dbsource first_careunit intime outtime",
            (1, 10, 100, "metavision", "MICU", 0, 1830),
        ],
        patients=["subject_id gender dob", (1, "M", "2039-06-01 00:00:00")],
        admissions=["hadm_id deathtime hospital_expire_flag", (10, None, 0)],
        chartevents=[
            "icustay_id itemid charttime valuenum error",
            *((100, 220052, 60 * hour, 60, 0) for hour in range(7)),
        ],
        outputevents=["icustay_id itemid charttime value"],
        labevents=["subject_id itemid charttime valuenum"],
        inputevents_mv=["icustay_id itemid starttime endtime amount amountuom rate rateuom statusdescription"],
        inputevents_cv=["icustay_id itemid charttime amount amountuom rate rateuom linkorderid stopped"],
        prescriptions=["subject_id startdate drug route", (1, 120, "Vancomycin", "IV")],
        microbiologyevents=["subject_id chartdate charttime", (1, -600, 60)],
        diagnoses_icd=["hadm_id icd9_code"],
    )


@pytest.fixture
def mimic4(tmp_path):
    """The same stay in MIMIC-IV."""
    return Folder(
        tmp_path / "mimic4",
        "mimic4",
        chartevents=[
            "stay_id itemid charttime value valuenum",
            *((100, 220052, 60 * hour, "60", 60) for hour in range(7)),
        ],
        outputevents=["stay_id itemid charttime value"],
        labevents=["subject_id itemid charttime value valuenum"],
        inputevents=["stay_id itemid starttime endtime amount amountuom rate rateuom statusdescription"],
        **_BESIDE_MEDS,
    )


@pytest.fixture
def meds(tmp_path):
    """The same stay in MEDS form."""
    events = ["subject_id time code numeric_value", *((1, 60 * hour, "LAB//220052//mmHg", 60) for hour in range(7))]
    return Folder(tmp_path / "meds", "mimic4-meds", events=events, **_BESIDE_MEDS)


@pytest.fixture
def eicu(tmp_path):
    """The same stay in a hospital that reports infusions and fluids, but no ventilator settings."""
    return Folder(
        tmp_path / "eicu",
        "eicu",
        patient=[
            "patientunitstayid uniquepid hospitalid gender age unittype unitvisitnumber unitdischargeoffset "
            "hospitaldischargestatus apacheadmissiondx",
            (100, "002-1", 7, "Male", "60", "MICU", 1, 1830, "Alive", "Pneumonia, viral"),
        ],
        vitalaperiodic=[
            "patientunitstayid observationoffset noninvasivemean noninvasivesystolic noninvasivediastolic",
            *((100, 60 * hour, 60, 90, 45) for hour in range(7)),
        ],
        vitalperiodic=[
            "patientunitstayid observationoffset systemicmean systemicsystolic systemicdiastolic heartrate respiration "
            "sao2 temperature"
        ],
        lab=["patientunitstayid labresultoffset labname labresult"],
        nursecharting=["patientunitstayid nursingchartoffset nursingchartcelltypevalname nursingchartvalue"],
        respiratorycharting=["patientunitstayid respchartoffset respchartvaluelabel respchartvalue"],
        physicalexam=["patientunitstayid physicalexamoffset physicalexampath"],
        infusiondrug=["patientunitstayid infusionoffset drugname drugrate", (100, 0, "Propofol (ml/hr)", "10")],
        intakeoutput=[
            "patientunitstayid intakeoutputoffset cellpath cellvaluenumeric",
            (100, 0, "flowsheet|I&O|Intake (ml)|Crystalloids (ml)|NS", 0),
        ],
        treatment=[
            "patientunitstayid treatmentoffset treatmentstring",
            (100, 60, "infectious diseases|cultures / immuno-assays|cultures|blood"),
            (100, 120, "infectious diseases|medications|therapeutic antibacterials|vancomycin"),
        ],
        diagnosis=["patientunitstayid diagnosisoffset diagnosisstring"],
    )
