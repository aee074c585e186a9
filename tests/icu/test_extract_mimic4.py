"""MIMIC-IV in MEDS form, by hand. Rewritten orders are not in MIMIC-IV."""

import numpy as np
import pandas as pd
from pytest import approx

from healthgym_env.sources import extract


def infusion(item, start, end, rate, amount):
    return (1, start, f"INFUSION_START//{item}", rate), (1, end, f"INFUSION_END//{item}", amount)


def test_vasopressors_run_from_each_start_to_the_next_end(mimic4):
    mimic4.add(
        "events",
        *infusion(221906, 45, 90, 0.1, 0.36),
        *infusion(221906, 90, 135, 0.2, 0.72),
        *infusion(222315, 240, 270, 2.4, 1.2),  # U/h
        *infusion(221749, 300, 320, 1, 1.6),
    )
    cohort = mimic4.extract("hypotension").cohort
    assert cohort.column("vasopressors")[:7] == approx([1.5, 9, 3, 0, 6, 9, 0])
    assert cohort.lengths.tolist() == [31]


def test_bags_that_run_at_once_are_told_apart_by_their_rates(mimic4):
    mimic4.add(
        "events",
        *infusion(225158, 0, 330, 60, 330),  # a drip that ends soon after a bolus starts
        *infusion(225158, 110, 140, 1000, 500),
        *infusion(225158, 310, 340, 2000, 1000),
        *infusion(225828, 419, 420, None, 250),
    )
    assert mimic4.column("hypotension", "fluid_boluses")[:8] == [0, 500, 0, 0, 0, 1000, 250, 0]
    assert mimic4.column("sepsis", "Input4H")[:3] == approx([240 + 500, 90 + 1000 + 250, 0])


def test_readings_belong_to_the_stay_that_they_fall_in(mimic4):
    mimic4.add("icustays", (1, 10, 101, "Coronary Care Unit (CCU)", 4000, 4500))
    mimic4.add(
        "events",
        (1, 10, "LAB//223761//°F", 100.4),
        (1, 20, "SUBJECT_FLUID_OUTPUT//226559//ml", 120),
        (1, 4010, "LAB//50912//mg/dL", 2.2),
        (1, None, "GENDER//M", None),
    )
    cohort = mimic4.extract("sepsis").cohort
    assert cohort.ids.tolist() == [100]
    assert [cohort.column(name)[-1] for name in ("Temp", "OutputTotal", "Creatinine", "Age")] == [38, 120, 1, 60]


def test_a_sharded_dataset_and_the_demo_s_column_name_give_the_same(mimic4):
    mimic4.add("events", *infusion(221906, 45, 90, 0.1, 0.36))
    expected = mimic4.extract("hypotension").cohort.values
    events = pd.read_csv(mimic4.path / "events.csv", parse_dates=["time"]).astype({"numeric_value": "float32"})
    (mimic4.path / "events.csv").unlink()
    (mimic4.path / "icu").mkdir()
    (mimic4.path / "icustays.csv").rename(mimic4.path / "icu" / "icustays.csv")
    for split, part in {"train": events[:4], "held_out": events[4:]}.items():
        (mimic4.path / "data" / split).mkdir(parents=True)
        part.rename(columns={"numeric_value": "value"}).to_parquet(mimic4.path / "data" / split / "0.parquet")
    np.testing.assert_array_equal(extract("hypotension", "mimic4-meds", mimic4.path).cohort.values, expected)
