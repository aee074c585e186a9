"""eICU by hand, above all that what was not recorded never passes for no treatment."""

import pandas as pd
import pytest
from pytest import approx

from healthgym_env import HealthGymError
from healthgym_env.sources.eicu import ITEMS

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")

INTAKE, OUTPUT = "flowsheet|I&O|Intake (ml)|", "flowsheet|I&O|Output (ml)|"
SALINE = INTAKE + "Crystalloids (ml)|NS"


def test_rates_hold_until_the_next_entry_and_are_converted(eicu):
    eicu.add(
        "infusiondrug",
        (100, 45, "Norepinephrine (mcg/min)", "8"),
        (100, 45, "Norepinephrine (ml/hr)", "30"),  # the same pump
        (100, 90, "Norepinephrine (mcg/kg/min)", "0.2"),
        (100, 135, "Norepinephrine (ml/hr)", "0"),
        (100, 240, "Vasopressin (units/min)", "0.04"),
        (100, 330, "Phenylephrine (mcg/min)", "80"),
    )
    cohort = eicu.extract("hypotension").cohort
    assert cohort.column("vasopressors")[:8] == approx([1.5, 9, 3, 0, 12, 13.5, 13.5, 0])
    assert cohort.lengths.tolist() == [31]


def test_volumes_cover_the_time_since_the_last_entry(eicu):
    eicu.add(
        "intakeoutput",
        (100, 50, SALINE, 500),
        (100, 50, SALINE, 500),  # stored twice
        (100, 50, INTAKE + "Generic Intake (ml)|P.O.", 300),
        (100, 350, SALINE, 600),  # 2 mL a minute
        (100, 600, INTAKE + "Crystalloids (ml)|Volume (mL)-sodium chloride 0.9 % bolus 1,000 mL", 1000),
        (100, 70, OUTPUT + "Urine", 45),
        (100, 80, OUTPUT + "Urine Count", 1),
    )
    cohort = eicu.extract("hypotension").cohort
    assert cohort.column("fluid_boluses")[:11].tolist() == [500, *[0] * 9, 1000]
    assert cohort.column("urine")[1] == 45
    assert eicu.column("sepsis", "Input4H")[:4] == approx([500 + 380, 220, 1000, 0])


@pytest.mark.parametrize(
    ("table", "row", "reason"),
    [
        ("infusiondrug", (100, 60, "Norepinephrine (ml/hr)", "12"), "unknown dose"),
        ("infusiondrug", (100, 60, "Dopamine ()", "5"), "unknown dose"),
        ("infusiondrug", (100, 60, "Epinephrine (mcg/kg/min)", "10"), "unknown dose"),
        ("infusiondrug", (100, 60, "Vasopressin (units/min)", "running"), "unknown dose"),
        ("infusiondrug", (100, 60, "NSS with LEVO (ml/hr)", "12"), "unknown dose"),
        ("infusiondrug", (100, 60, "NSS w/ levo/vaso (ml/hr)", "12"), "unknown dose"),
        ("infusiondrug", (100, 60, "neosynsprine", "12"), "unknown dose"),
        ("treatment", (100, 60, "cardiovascular|shock|vasopressors"), "unknown dose"),
        ("intakeoutput", (100, 60, INTAKE + "Crystalloids (ml)|norepinephrine", 15), "unknown dose"),
        ("intakeoutput", (100, 480, SALINE, 3000), "too seldom"),
    ],
)
def test_a_treatment_that_cannot_be_dosed_drops_the_stay(eicu, table, row, reason):
    eicu.add(table, row)
    with pytest.raises(HealthGymError, match=f"-1  .*{reason}"):
        eicu.extract("hypotension")


def test_silence_counts_as_no_vasopressor_only_where_the_hospital_reports_infusions(eicu):
    eicu.add("patient", (101, "002-2", 7, "Male", "15", "SICU", 1, 60, "Alive", None))
    eicu.set("infusiondrug", patientunitstayid=101)
    assert not any(eicu.column("hypotension", "vasopressors"))
    eicu.set("patient", hospitalid=8)
    with pytest.raises(HealthGymError, match="-1  the hospital reports no infusions"):
        eicu.extract("hypotension")


def test_blood_alone_does_not_show_that_fluids_are_charted(eicu):
    eicu.set("intakeoutput", cellpath=INTAKE + "Blood Products (ml)|pRBCs", cellvaluenumeric=300)
    with pytest.raises(HealthGymError, match="-1  intravenous fluids not charted"):
        eicu.extract("sepsis")


def test_ventilation_is_unknown_where_the_hospital_does_not_chart_it(eicu):
    assert not eicu.extract("sepsis").cohort.measured("Mech").any()
    eicu.add("respiratorycharting", (100, 250, "PEEP", "5"), (100, 250, "FiO2", "60%"))
    cohort = eicu.extract("sepsis").cohort
    assert cohort.column("Mech")[:3].tolist() == [0, 1, 0]
    assert cohort.column("FiO2")[:2].tolist() == [0.21, 0.6]


def test_the_full_database_s_tables(eicu):
    eicu.set("patient", age="> 89", gender="Female", hospitaldischargestatus="Expired")
    eicu.add("lab", (100, 10, "ionized calcium", 4.008), (100, 20, "PT - INR", 1.7))
    eicu.add("vitalperiodic", (100, 5, 70, None, None, 100, 20, 95, None), (100, 10, None, None, None, 110, 20, 95, 38))
    eicu.add("nursecharting", (100, 10, "GCS Total", "13"), (100, 20, "GCS Total", "Unable to score"))
    eicu.add("physicalexam", (100, 30, "notes/Neurologic/GCS/10"))
    cohort = eicu.extract("sepsis").cohort
    expected = {"IonisedCa": 1, "INR": 1.7, "HR": 105, "MeanBP": 62, "GCS": 12, "Age": 90, "Gender": 1, "Died": 1}
    assert {name: cohort.column(name)[0] for name in expected} == expected


@pytest.mark.parametrize(
    ("drug", "rate", "hourly"),
    [
        ("neosynsprine (mcg/kg/hr)", 60, 27),
        ("Norepinephrine (mcg/hr)", 480, 6),
        ("Dopamine (nanograms/kg/min)", 10_000, 6),
        ("Epinephrine (mg/kg/min)", 0.0001, 6),
        ("Levofloxacin (ml/hr)", 100, 0),
    ],
)
def test_rare_spellings_and_units_of_vasopressors(eicu, drug, rate, hourly):
    eicu.add("infusiondrug", (100, 60, drug, str(rate)))
    assert eicu.column("hypotension", "vasopressors")[:3] == approx([0, hourly, 0])


def test_urine_is_known_by_every_kind_of_catheter(eicu):
    urine = [
        "Straight Cath",
        "Straight  cath",
        "straightcath",
        "Condom Catheter",
        "Urethal Catheter",
        "Incontinent UOP",
    ]
    others = ["Urine Occurrence", "Mixed Urine/Stool Volume", "Foley PACU", "TOTAL OUT", "Chest Tube"]
    eicu.add("intakeoutput", *((100, 60 * hour, OUTPUT + label, 70) for hour, label in enumerate(urine + others)))
    assert eicu.column("hypotension", "urine")[:11] == [70] * 6 + [0] * 5


def test_no_urine_means_none_only_where_the_hospital_charts_it(eicu):
    assert not eicu.extract("sepsis").cohort.measured("Output4H").any()
    eicu.add("intakeoutput", (100, 300, OUTPUT + "Urine", 45))
    assert eicu.column("sepsis", "Output4H")[:3] == [0, 45, 0]


@pytest.mark.parametrize(
    ("label", "worth"),
    [
        ("Crystalloids (ml)|D5 0.45 NS  w/20 mEq KCL", 50),
        ("Crystalloids (ml)|1/2 NS", 50),
        ("Crystalloids (ml)|D5 0.2 NS", 25),
        ("Crystalloids (ml)|Hypertonic saline 3%", 300),
        ("Colloids (ml)|25% Albumin 50 ml", 500),
        ("Colloids (ml)|5% Albumin", 100),
        ("Crystalloids (ml)|D5W", 0),
        ("Crystalloids (ml)|D5W  w/150 mEq NaHCO3", 100),
        ("Crystalloids (ml)|D5NS", 100),
        ("Crystalloids (ml)|propofol", 100),
    ],
)
def test_sepsis_fluids_count_for_their_worth_in_normal_saline(eicu, label, worth):
    eicu.add("intakeoutput", (100, 50, INTAKE + label, 100))
    assert eicu.column("sepsis", "Input4H")[0] == worth


def test_the_nurses_chart(eicu):
    eicu.widen("nursecharting", "nursingchartcelltypevallabel")
    eicu.add(
        "nursecharting",
        (100, 10, "Value", "9", "Score (Glasgow Coma Scale)"),
        (100, 20, "Value", "3", "Pain Score"),
        *((100, 70, part, "4", "Glasgow coma score") for part in ("Eyes", "Verbal", "Motor")),
        (100, 10, "Non-Invasive BP Mean", "40", "Non-Invasive BP"),  # the monitor has this hour
        (100, 430, "Value", "52", "Arterial Line MAP (mmHg)"),
        (100, 10, "O2 Admin Device", "nasal cannula", "O2 Admin Device"),
        (100, 10, "O2 L/%", "3", "O2 L/%"),
        (100, 70, "O2 L/%", "50", "O2 L/%"),
    )
    cohort = eicu.extract("hypotension").cohort
    assert cohort.column("GCS_total")[:2].tolist() == [9, 12]
    assert cohort.column("MAP")[[0, 7]].tolist() == [60, 52]
    assert cohort.column("FiO2")[:2].tolist() == [0.3, 0.5]


def test_base_deficits_revised_results_and_both_units_of_calcium(eicu):
    eicu.widen("lab", "labresultrevisedoffset")
    eicu.add(
        "lab",
        (100, 10, "Base Deficit", 6, 10),
        (100, 250, "Base Excess", 2, 250),
        (100, 10, "potassium", 7, 20),
        (100, 10, "potassium", 4.2, 90),
        (100, 10, "ionized calcium", 1.25, 10),
    )
    cohort = eicu.extract("sepsis").cohort
    assert cohort.column("BE")[:2].tolist() == [-6, 2]
    assert (cohort.column("K")[0], cohort.column("IonisedCa")[0]) == (4.2, 1.25)


def test_oxygen_in_the_respiratory_chart(eicu):
    eicu.add(
        "respiratorycharting",
        *((100, 10, "O2 Device", "Ventilator"), (100, 10, "O2 Percentage", "60")),
        *((100, 250, "O2 Device", "Nasal cannula"), (100, 250, "LPM O2", "2")),
        (100, 500, "O2 Device", "None (Room air)"),
    )
    cohort = eicu.extract("sepsis").cohort
    assert cohort.column("FiO2")[:3].tolist() == [0.6, 0.28, 0.21]
    assert cohort.column("Mech")[:3].tolist() == [1, 0, 0]


def test_the_hourly_stand_in_yields_to_the_cuff(eicu):
    for table in ("lab", "vitalperiodic", "nursecharting"):
        del eicu.tables[table]
    hourly = pd.DataFrame({"stay_id": 100, "time": [0, 7 * 3600, 30 * 3600], "map": [50.0, 52, 54], "lact": 3.0})
    others = {column: float("nan") for (column,) in ITEMS["yaib_hourly"].values() if column not in hourly}
    hourly.assign(**others).to_parquet(eicu.write() / "yaib_hourly.parquet")
    cohort = eicu.extract("hypotension").cohort
    assert cohort.column("MAP")[[0, 6, 7, 29, 30]].tolist() == [60, 60, 52, 52, 54]
    assert cohort.column("lactic_acid")[0] == 3


def test_a_diagnosis_stands_in_for_a_culture_only_if_relaxed(eicu):
    del eicu.tables["treatment"][1][0]
    eicu.set("patient", apacheadmissiondx="Sepsis, pulmonary")
    with pytest.raises(HealthGymError, match="--relaxed"):
        eicu.extract("sepsis")
    assert len(eicu.extract("sepsis", relaxed=True).cohort) == 1


@pytest.mark.parametrize(
    ("eye", "verbal", "motor", "total"),
    [
        ("3-->(E3) to speech", "4-->(V4) confused", "5-->(M5) localizes pain", 12),
        ("2", "Incomprehensible sounds", "Abnormal flexion", 7),
        ("1", "None", "Flaccid", 3),
        ("4", "Trached or intubated", "Obeys simple commands", None),
    ],
)
def test_a_gcs_is_summed_from_the_best_responses(eicu, eye, verbal, motor, total):
    eicu.widen("nursecharting", "nursingchartcelltypevallabel")
    for part, text in {"Eye": eye, "Verbal": verbal, "Motor": motor}.items():
        eicu.add("nursecharting", (100, 10, "Value", text, f"Best {part} Response"))
    cohort = eicu.extract("hypotension").cohort
    assert (cohort.column("GCS_total")[0] if cohort.measured("GCS_total")[0] else None) == total
