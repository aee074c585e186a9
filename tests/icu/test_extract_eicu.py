"""eICU by hand, above all that what was not recorded never passes for no treatment."""

import pandas as pd
import pytest
from pytest import approx

from healthgym_env import HealthGymError
from healthgym_env.sources.eicu import ITEMS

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
