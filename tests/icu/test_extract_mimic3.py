"""MIMIC-III by hand, and with it the rules that all sources share."""

from contextlib import nullcontext

import numpy as np
import pytest
from pytest import approx

from healthgym_env import HealthGymError, read_cohort
from healthgym_env.rewards.sofa import sofa
from healthgym_env.tables.writing import write_cohorts

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")


def order(item, start, end, rate=None, unit=None, amount=1, amount_unit="ml", status="FinishedRunning"):
    return (100, item, start, end, amount, amount_unit, rate, unit, status)


@pytest.fixture
def septic(mimic3):
    mimic3.add("labevents", (1, 51265, 30, 90))  # platelets: 2 points of SOFA
    return mimic3


def test_vasopressors_are_split_at_the_hour_and_converted(mimic3):
    mimic3.add(
        "inputevents_mv",
        order(221906, 45, 135, 0.1, "mcg/kg/min"),  # 15, 60 and 15 minutes
        order(221749, 60, 90, 80, "mcg/min"),  # 80 / 80 kg x 0.45 x 30 minutes
        order(221662, 180, 240, 10, "mcg/kg/min"),  # 10 x 0.01 x 60
        order(222315, 240, 300, 2.4, "units/hour"),  # 0.04 x 5 x 60
        order(222315, 300, 360, 2.4, "units/min"),  # too high to be per minute
        order(222315, 360, 420, 0.02, "units/min"),
        order(221289, 420, 450, 0.2, "mcg/kg/min"),
        order(221906, 480, 540, 0.5, "mcg/kg/min", status="Rewritten"),
    )
    assert mimic3.column("hypotension", "vasopressors")[:10] == approx([1.5, 19.5, 1.5, 6, 12, 12, 6, 6, 0, 0])


def test_a_bolus_is_large_quick_and_booked_to_its_start(mimic3):
    mimic3.add(
        "inputevents_mv",
        order(225158, 10, 20, amount=249),
        order(225158, 110, 130, amount=0.5, amount_unit="L"),
        order(225828, 115, 116, amount=249.99999),
        order(225158, 180, 240, amount=1000),
        order(220970, 240, 250, amount=3500),
        order(220970, 300, 310, amount=300),
        order(225158, 360, 370, amount=500, status="Rewritten"),
        order(225823, 420, 430, amount=500),
    )
    assert mimic3.column("hypotension", "fluid_boluses")[:8] == [0, 750, 0, 0, 0, 300, 0, 0]


def test_readings_are_binned_and_never_filled_from_the_future(mimic3):
    mimic3.add(
        "chartevents",
        (100, 220181, 30, 55, 0),
        (100, 220052, 90, 20, 1),  # marked as an error
        (100, 220052, 430, 260, 0),
        (100, 225668, 130, 2, 0),
        (100, 225668, 170, 5, 0),
        (100, 223835, 60, 35, 0),
        (100, 223835, 120, 0.7, 0),
        (100, 220739, 60, 3, 0),
        (100, 223900, 60, 2, 0),
        (100, 223901, 60, 5, 0),
        (100, 220739, 120, 1, 0),  # one part alone is no score
    )
    mimic3.add("outputevents", (100, 226559, 61, 20), (100, 226559, 119, 25))
    cohort = mimic3.extract("hypotension").cohort
    expected = {
        "MAP": [55, 60, 60, 60, 60, 60, 60, 60],
        "lactic_acid": [1.5, 1.5, 3.5, 3.5],
        "lactic_acid_m": [0, 0, 1, 0],
        "FiO2": [0.2, 0.3, 0.7, 0.7],
        "GCS_total": [15, 10, 10],
        "GCS_total_m": [0, 1, 0],
        "urine": [0, 45, 0],
        "urine_m": [0, 1, 0],
    }
    assert {name: cohort.column(name)[: len(values)].tolist() for name, values in expected.items()} == expected
    assert cohort.measured("MAP").sum() == 7


@pytest.mark.parametrize(("left", "died", "rows"), [(1830, None, 31), (9000, None, 48), (9000, 1500, 25)])
def test_a_stay_ends_at_discharge_death_or_the_horizon(mimic3, left, died, rows):
    mimic3.set("icustays", outtime=left)
    mimic3.set("admissions", deathtime=died)
    assert mimic3.extract("hypotension").cohort.lengths.tolist() == [rows]


def test_each_rule_counts_what_it_drops_and_relaxing_keeps_more(mimic3):
    mimic3.add("patients", (2, "F", "2085-01-01"), (3, "F", "1800-01-01"))
    mimic3.add(
        "icustays",
        (2, 20, 101, "metavision", "MICU", 0, 3000),
        (3, 30, 102, "carevue", "MICU", 0, 3000),
        (1, 10, 103, "metavision", "MICU", 5000, 8000),
        (3, 31, 104, "metavision", "SICU", 0, 3000),
        (3, 32, 105, "metavision", "MICU", 0, 1439),
        (3, 33, 106, "metavision", "MICU", 0, 3000),
    )
    for stay, first in {101: 0, 102: 0, 103: 5000, 104: 0, 105: 0, 106: 2880 - 6}.items():
        mimic3.add("chartevents", *((stay, 220052, first + minute, 65, 0) for minute in range(7)))
    extraction = mimic3.extract("hypotension")
    cohort, attrition = extraction.cohort, extraction.attrition
    assert cohort.ids.tolist() == [100]
    assert list(attrition.dropped.values()) == [1, 1, 1, 1, 1, 0, 0, 0, 1]
    assert (attrition.stays, attrition.kept) == (7, 1)
    relaxed = mimic3.extract("hypotension", relaxed=True).cohort
    assert relaxed.ids.tolist() == [100, 102, 103, 104, 105]
    assert relaxed.persons.tolist() == ["1", "3", "1", "3", "3"]


def test_carevue_rates_hold_and_volumes_cover_the_time_since_the_last(mimic3):
    mimic3.set("icustays", dbsource="carevue")
    mimic3.add(
        "inputevents_cv",
        (100, 30120, 30, None, None, 0.1, "mcgkgmin", 1, None),
        (100, 30120, 60, 0.24, "mg", None, None, 1, None),
        (100, 30120, 150, None, None, 0.2, "mcgkgmin", 1, None),
        (100, 30120, 165, 0.1, "mg", None, None, 1, "Stopped"),
        (100, 30047, 240, None, None, 8, "mcgmin", 2, None),  # a last entry runs for an hour
        (100, 30018, 70, 500, "ml", None, None, 3, None),
        (100, 30018, 310, 400, "ml", None, None, 3, None),  # a drip, over four hours
        (100, 30066, 310, 40, "ml", None, None, 3, None),  # its carrier, under the same order
    )
    cohort = mimic3.extract("hypotension", relaxed=True).cohort
    assert cohort.column("vasopressors")[:6] == approx([3, 6, 6, 0, 6, 0])
    assert cohort.column("fluid_boluses")[:6].tolist() == [0, 500, 0, 0, 0, 0]


def test_a_dose_in_an_unknown_unit_drops_the_stay(mimic3):
    mimic3.add("inputevents_mv", order(221906, 0, 60, 5, "mL/hour"))
    with pytest.raises(HealthGymError, match="-1  a vasopressor was given in an unknown dose"):
        mimic3.extract("hypotension")
    assert mimic3.extract("hypotension", keep_undosed=True).cohort.to_frame()["vasopressors"].isna().all()


def test_sepsis_rows(septic):
    septic.set("admissions", hospital_expire_flag=1)
    septic.add(
        "inputevents_mv",
        order(225158, 120, 360, amount=1000),
        order(225823, -60, 60, amount=200),  # half of it ran before the stay, and it counts by half
        order(221906, 200, 300, 0.1, "mcg/kg/min"),
        order(221906, 300, 480, 0.25, "mcg/kg/min"),  # replaces the one before
        order(222315, 400, 500, 2.4, "units/hour"),  # worth 0.2, and not added
    )
    septic.add("chartevents", (100, 223761, 10, 98.6, 0), (100, 223762, 20, 38, 0), (100, 223849, 250, 11, 0))
    septic.add("labevents", (1, 50912, -300, 3), (1, 50912, -100, 2.5), (1, 51265, -100, 400), (1, 50885, -1500, 9))
    septic.add("outputevents", (100, 226559, 100, 200), (100, 226560, 200, 100), (100, 226559, 500, 50))
    cohort = septic.extract("sepsis").cohort
    expected = {
        "Input4H": [550, 500, 0],
        "InputTotal": [550, 1050, 1050],
        "MaxVaso": [0.1, 0.25, 0.2, 0],
        "Output4H": [300, 0, 50],
        "OutputTotal": [300, 300, 350],
        "Temp": [37.5],
        "Mech": [0, 1, 0],
        "Creatinine": [2.5],  # the latest from before the stay
        "PlateletsCount": [90],  # which does not dilute a reading of its own
        "TotalBili": [0.7],  # nor reach back over a day
        **{"Age": [60], "Gender": [0], "ReAd": [0], "Died": [1]},
    }
    assert {name: cohort.column(name)[: len(values)].tolist() for name, values in expected.items()} == expected
    assert cohort.lengths.tolist() == [8]


@pytest.mark.parametrize(
    ("item", "amount", "unit", "worth"),
    [
        (225943, 100, "ml", 100),  # what a drug is dissolved in
        (226089, 100, "ml", 100),  # a piggyback
        (225159, 100, "ml", 50),  # 0.45% saline
        (225823, 100, "ml", 50),  # the same in dextrose
        (225161, 100, "ml", 300),  # 3% saline
        (228341, 30, "ml", 240),  # 23.4% saline
        (220862, 100, "ml", 500),  # 25% albumin
        (220864, 100, "ml", 100),  # 5% albumin
        (220995, 50, "mEq", 333),  # 8.4% bicarbonate, of which 1 mEq is 1 mL
        (227533, 50, "ml", 333),
        (227531, 20, "grams", 55),  # mannitol
        (220970, 3500, "ml", 3500),  # too much plasma for a bolus
        (220949, 100, "ml", 0),  # plain dextrose
    ],
)
def test_sepsis_fluids_count_for_their_worth_in_normal_saline(septic, item, amount, unit, worth):
    septic.add("inputevents_mv", order(item, 10, 20, amount=amount, amount_unit=unit))
    assert septic.column("sepsis", "Input4H")[0] == approx(worth)


def test_carevue_fluids_are_corrected_for_tonicity_in_sepsis_alone(septic):
    septic.set("icustays", dbsource="carevue")
    given = {30009: 300, 30176: 400, 30161: 100, 30066: 20}  # 25% albumin, 0.25% and 0.3% saline, a carrier
    septic.add("inputevents_cv", *((100, item, 70, ml, "ml", None, None, item, None) for item, ml in given.items()))
    assert septic.column("sepsis", "Input4H")[0] == approx(1500 + 100 + 30 + 20)
    assert septic.column("hypotension", "fluid_boluses", relaxed=True)[:2] == [0, 300]


@pytest.mark.parametrize(("task", "name", "step"), [("sepsis", "Output4H", 240), ("hypotension", "urine", 60)])
def test_urine_is_net_of_irrigant_and_never_carried_forward_even_through_a_file(septic, tmp_path, task, name, step):
    charted = [
        *((1, 226559, 200), (1, 226559, -50)),  # a negative volume is an error
        *((3, 227488, 3000), (3, 227489, 3300), (3, 226559, 20)),
        *((4, 227488, 3000), (4, 226559, 20)),  # not yet out again
        (5, 226559, 0),
    ]
    septic.add("outputevents", *((100, item, number * step, ml) for number, item, ml in charted))
    write_cohorts([septic.extract(task).cohort], tmp_path / "cohort.csv")
    assert read_cohort(tmp_path / "cohort.csv", task).column(name)[:7].tolist() == [0, 200, 0, 320, 0, 0, 0]


def test_an_anuric_patient_scores_as_one(septic):
    septic.add("outputevents", (100, 226559, 10, 400))
    cohort = septic.extract("sepsis").cohort
    row = {variable.name: cohort.column(variable.name) for variable in cohort.task.declared}
    assert np.diff(sofa(row, row["MaxVaso"]))[:2].tolist() == [4, 0]


def test_each_cohort_counts_its_own_source_s_kinds_of_urine(septic):
    septic.add("outputevents", (100, 226559, 5, 1), (100, 226560, 5, 20), (100, 226627, 5, 300))  # Foley, void, theatre
    assert (septic.column("sepsis", "Output4H")[0], septic.column("hypotension", "urine")[0]) == (21, 301)


def test_the_documented_departures_from_the_hypotension_authors(mimic3):
    mimic3.add("chartevents", (100, 220052, -30, 40, 0))
    mimic3.add("outputevents", (100, 226559, -30, 500), (100, 226559, 70, 0))
    mimic3.add(
        "inputevents_mv",
        order(225158, -30, -20, amount=500),
        order(225158, 70, 80, amount=500, status="Rewritten"),
        *[order(225158, 130, 140, amount=500)] * 2,
    )
    cohort = mimic3.extract("hypotension").cohort
    expected = {"MAP": [60, 60, 60], "urine": [0, 0, 0], "urine_m": [0, 1, 0], "fluid_boluses": [0, 0, 1000]}
    assert {name: cohort.column(name)[:3].tolist() for name in expected} == expected


@pytest.mark.parametrize(
    ("drug", "counts"),
    [
        ("Septra DS", True),
        ("Chloramphenicol", True),
        ("Clindamycin 1% Gel", False),
        ("Meropenem Desensitization", False),
    ],
)
def test_antibiotics_are_known_by_brand_but_not_in_local_forms(septic, drug, counts):
    septic.set("prescriptions", drug=drug)
    with nullcontext() if counts else pytest.raises(HealthGymError, match="-1  no antibiotic"):
        assert len(septic.extract("sepsis").cohort) == 1


def test_finger_sticks_count_as_glucose(septic):
    septic.add("chartevents", (100, 225664, 10, 200, 0))
    septic.add("labevents", (1, 50931, 20, 100))
    assert septic.column("sepsis", "Glucose")[0] == 150


def test_the_sepsis_window_runs_from_a_day_before_onset_to_two_days_after(septic):
    septic.set("icustays", outtime=20_000)
    septic.set("prescriptions", startdate=3000)
    septic.set("microbiologyevents", charttime=4000)
    septic.add("labevents", (1, 50813, 3000 - 1440, 4), (1, 50813, 3000 + 2879, 6), (1, 50813, 3000 + 2880, 9))
    septic.add("labevents", (1, 51265, 3000, 90))
    assert septic.column("sepsis", "Lactate") == [4] * 17 + [6]
    assert septic.column("sepsis", "Lactate", relaxed=True) == [4] * 17 + [6, 9, 9]


@pytest.mark.parametrize(
    ("antibiotic", "culture", "route", "suspected"),
    [(0, 1440, "IV", True), (0, 1441, "IV", False), (4320, 0, "PO", True), (4321, 0, "IV", False), (0, 0, "TP", False)],
)
def test_infection_is_suspected_where_an_antibiotic_is_close_to_a_culture(
    septic, antibiotic, culture, route, suspected
):
    septic.set("prescriptions", startdate=antibiotic, route=route)
    septic.set("microbiologyevents", charttime=culture)
    if not suspected:
        with pytest.raises(HealthGymError, match="-1  no antibiotic close to a culture"):
            septic.extract("sepsis")
        septic.add("diagnoses_icd", (10, "0389"))
    assert len(septic.extract("sepsis", relaxed=not suspected).cohort) == 1


def test_a_default_pao2_and_uncharted_urine_do_not_count_towards_the_sofa_rule(mimic3):
    mimic3.tables["chartevents"][1][:] = [(100, 220052, 0, 80, 0), (100, 223835, 0, 100, 0)]
    with pytest.raises(HealthGymError, match="-1  peak SOFA below 2"):
        mimic3.extract("sepsis")


@pytest.mark.parametrize(
    ("table", "row"),
    [("outputevents", (100, 226559, 5, 12_001)), ("inputevents_mv", order(225158, 5, 9, amount=10_001))],
)
def test_impossible_volumes_drop_a_sepsis_stay(septic, table, row):
    septic.add(table, row)
    with pytest.raises(HealthGymError, match="-1  over 12 L"):
        septic.extract("sepsis")


def test_batches_of_stays_give_the_same_rows(mimic3, monkeypatch):
    for stay in range(101, 106):
        mimic3.add("icustays", (1, stay, stay, "metavision", "MICU", 0, 1500 + stay))
        mimic3.add("chartevents", *((stay, 220052, 70 * hour, stay - 50 - hour, 0) for hour in range(9)))
    whole = mimic3.extract("hypotension").cohort
    monkeypatch.setattr("healthgym_env.sources.rows._BATCH", 12)
    np.testing.assert_array_equal(mimic3.extract("hypotension").cohort.values, whole.values)
    assert whole.column("MAP")[whole.starts].tolist() == [60, 51, 52, 53, 54, 55]
