"""MIMIC-IV in MEDS form, by hand."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from healthgym_env import HealthGymError, Notice, load_task
from healthgym_env.sources import extract
from healthgym_env.sources.mimic import ITEMS
from healthgym_env.sources.pairing import pair

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")


def infusion(item, start, end, rate, amount):
    return (1, start, f"INFUSION_START//{item}", rate), (1, end, f"INFUSION_END//{item}", amount)


def test_vasopressors_run_from_each_start_to_its_end(meds):
    meds.add(
        "events",
        *infusion(221906, 45, 90, 0.1, 0.36),
        *infusion(221906, 90, 135, 0.2, 0.72),
        *infusion(222315, 240, 270, 2.4, 1.2),  # U/h
        *infusion(221749, 300, 320, 1, 1.6),
    )
    cohort = meds.extract("hypotension").cohort
    assert cohort.column("vasopressors")[:7] == approx([1.5, 9, 3, 0, 6, 9, 0])
    assert cohort.lengths.tolist() == [31]


def test_bags_that_run_at_once_are_told_apart_by_their_rates(meds):
    meds.add(
        "events",
        *infusion(225158, 0, 330, 60, 330),  # a drip that ends soon after a bolus starts
        *infusion(225158, 110, 140, 1000, 500),
        *infusion(225158, 310, 340, 2000, 1000),
        *infusion(225828, 419, 420, None, 250),
    )
    assert meds.column("hypotension", "fluid_boluses")[:8] == [0, 500, 0, 0, 0, 1000, 250, 0]
    assert meds.column("sepsis", "Input4H")[:3] == approx([240 + 500, 90 + 1000 + 250, 0])


def test_pumps_that_overlap_are_told_apart_by_their_amounts(meds):
    meds.add(
        "events",
        *infusion(221906, 0, 180, 0.1, 1.44),  # mg, at 80 kg
        *infusion(221906, 30, 60, 0.5, 1.2),
        *infusion(221906, 240, 270, 0.2, 0.48),
        (1, 20, "INFUSION_END//221749", 1),  # without a start
        (1, 330, "INFUSION_START//221289", 0.1),  # without an end
    )
    assert meds.column("hypotension", "vasopressors")[:7] == approx([21, 6, 6, 0, 6, 3, 6])


def test_the_true_pairs_of_the_mimic3_demo_are_found_without_their_ids(open_data):
    orders = pd.read_csv(open_data / "mimic3_demo" / "INPUTEVENTS_MV.csv.gz", parse_dates=["starttime", "endtime"])
    orders = orders[orders.statusdescription != "Rewritten"]
    orders[["start", "end"]] = (orders[["starttime", "endtime"]] - orders.starttime.min()) / pd.Timedelta(minutes=1)
    for kind, least in {"vasopressors": 430, "fluids": 2061}.items():  # of 430 and 2,065
        found = 0
        for _, own in orders[orders.itemid.isin(np.hstack(list(ITEMS[kind].values())))].groupby(
            ["icustay_id", "itemid"]
        ):
            ends = own[["end", "amount"]].to_numpy()
            by_time = ends[ends[:, 0].argsort(kind="stable")]
            firsts, lasts = pair(own[["start", "rate"]].to_numpy(), by_time, kind == "fluids")
            found += np.isclose(ends[firsts], by_time[lasts], rtol=0, atol=0.01).all(axis=1).sum()
        assert found >= least


def test_readings_belong_to_the_stay_that_they_fall_in(meds):
    meds.add("icustays", (1, 10, 101, "Coronary Care Unit (CCU)", 4000, 4500))
    meds.add(
        "events",
        (1, 10, "LAB//223761//°F", 100.4),
        (1, 20, "SUBJECT_FLUID_OUTPUT//226559//ml", 120),
        (1, 4010, "LAB//50912//mg/dL", 2.2),
        (1, None, "GENDER//M", None),
    )
    cohort = meds.extract("sepsis").cohort
    assert cohort.ids.tolist() == [100]
    assert [cohort.column(name)[-1] for name in ("Temp", "OutputTotal", "Creatinine", "Age")] == [38, 120, 1, 60]


@pytest.mark.parametrize("kind", ["LAB", "LAB//RESULT"])
def test_every_laboratory_variable_is_read_in_both_codings(meds, kind):
    task = load_task("sepsis")
    expected = {name: round(1.01 * task.variable(name).initial + 0.01, 2) for name in ITEMS["labevents"]}
    for name, (item, *_) in ITEMS["labevents"].items():
        meds.add("events", (1, 10, f"LAB//SPECIMEN_COLLECTED//{item}//STAT", None))
        meds.add("events", (1, 30, f"{kind}//{item}//mg/dL", expected[name]))
    cohort = meds.extract("sepsis").cohort
    assert {name: cohort.column(name)[0] for name in expected} == expected


def test_a_variable_without_any_reading_is_named(meds):
    meds.add("events", (1, 30, "LAB//A_NEW_CODING//51265//K/uL", 90), (1, 30, "LAB//RESULT//50912//mg/dL", 2))
    with pytest.warns(Notice, match="no stay has a reading of") as notices:
        meds.extract("sepsis")
    named = set(re.findall(r"\w+", str(notices[0].message).split("reading of")[1]))
    assert {"PlateletsCount", "Output4H"} <= named
    assert not {"Creatinine", "MeanBP"} & named


@pytest.fixture
def ordered(meds):
    """Adds an order with the columns that MIMIC_IV_MEDS gives it."""
    meds.widen("events", "order_id", "unit", "statusdescription")

    def add(item, start, end, rate, amount, units, status="FinishedRunning"):
        (first, last), number = infusion(item, start, end, rate, amount), len(meds.tables["events"][1])
        meds.add("events", (*first, number, units[0], None), (*last, number, units[1], status))

    return add


def test_order_ids_units_and_statuses_are_used(meds, ordered):
    ordered(221906, 0, 120, 0.1, 1, ("mcg/kg/min", "mg"))
    ordered(221906, 30, 60, 8, 1, ("mcg/min", "mg"))  # a second pump, which ends first
    ordered(221906, 120, 180, 0.5, 1, ("mcg/kg/min", "mg"), "Rewritten")
    ordered(222315, 180, 240, 0.12, 1, ("units/hour", "units"))  # low enough to pass for one per minute
    ordered(225158, 10, 130, None, 300, (None, "ml"))  # no rate shows which start is whose
    ordered(225158, 70, 100, None, 0.5, (None, "L"))
    ordered(225158, 180, 190, None, 500, (None, "ml"), "Rewritten")
    cohort = meds.extract("hypotension").cohort
    assert cohort.column("vasopressors")[:4] == approx([9, 6, 0, 0.6])
    assert cohort.column("fluid_boluses")[:4].tolist() == [0, 500, 0, 0]


def test_a_rate_in_an_unknown_unit_drops_the_stay(meds, ordered):
    ordered(221906, 0, 120, 3, 6, ("mL/hour", "ml"))
    with pytest.raises(HealthGymError, match="-1  a vasopressor was given in an unknown dose"):
        meds.extract("hypotension")


def test_texts_and_stay_ids_are_used(meds):
    meds.widen("events", "text_value", "icustay_id")
    meds.add(
        "events",
        (1, 10, "LAB//226732//UNK", None, "Non-rebreather", 100),
        (1, 10, "LAB//223834//L/min", 15, "15", 100),
        (1, -60, "LAB//220045//bpm", 150, "150", 99),
    )
    cohort = meds.extract("sepsis").cohort
    assert (cohort.column("FiO2")[0], cohort.measured("HR")[0]) == (1, False)


def test_a_sharded_dataset_and_the_demo_s_column_name_give_the_same(meds):
    meds.add("events", *infusion(221906, 45, 90, 0.1, 0.36))
    expected = meds.extract("hypotension").cohort.values
    events = pd.read_csv(meds.path / "events.csv", parse_dates=["time"]).astype({"numeric_value": "float32"})
    (meds.path / "events.csv").unlink()
    (meds.path / "icu").mkdir()
    (meds.path / "icustays.csv").rename(meds.path / "icu" / "icustays.csv")
    for split, part in {"train": events[:4], "held_out": events[4:]}.items():
        (meds.path / "data" / split).mkdir(parents=True)
        part.rename(columns={"numeric_value": "value"}).to_parquet(meds.path / "data" / split / "0.parquet")
    np.testing.assert_array_equal(extract("hypotension", "mimic4-meds", meds.path).cohort.values, expected)


def test_the_folder_that_mimic_iv_meds_fills_is_read_as_it_is(meds, tmp_path):
    meds.add("events", *infusion(221906, 45, 105, 0.1, 0.48), (1, 10, "LAB//226732//UNK", None))
    meds.add("events", (1, 10, "LAB//223834//L/min", 12))
    meds.path = tmp_path / "raw_input" / "hosp"
    events = pd.read_csv(meds.write() / "events.csv", parse_dates=["time"])
    (meds.path / "events.csv").unlink()
    shards = tmp_path / "MEDS_output" / "data"
    for path, table in {
        tmp_path / "pre_MEDS/hosp/patients.parquet": pd.DataFrame({"subject_id": [1], "year_of_birth": ["2040"]}),
        shards / "held_out/0.parquet": events[:9],  # without the column of texts
        shards / "train/0.parquet": events[9:].assign(text_value=["Non-rebreather", "12"]),
    }.items():
        path.parent.mkdir(parents=True)
        table.to_parquet(path)
    (shards / "train" / "._0.parquet").write_bytes(b"Mac OS X")
    cohort = extract("hypotension", "mimic4-meds", tmp_path).cohort
    assert cohort.column("vasopressors")[:3] == approx([1.5, 4.5, 0])
    assert cohort.column("FiO2")[0] == 0.9

    shutil.copytree(shards.parent, tmp_path / "MEDS_older")
    with pytest.raises(HealthGymError, match="just one MEDS dataset"):
        extract("hypotension", "mimic4-meds", tmp_path)


def test_raw_tables_are_not_taken_for_meds(mimic4):
    with pytest.raises(HealthGymError, match="the source is mimic4"):
        extract("hypotension", "mimic4-meds", mimic4.write())
