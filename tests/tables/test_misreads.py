"""Times, numbers, codes and ids that could be read as something else without a word."""

import numpy as np
import pandas as pd
import pytest

from healthgym_env import HealthGymError, Notice, draft_task, read_cohort
from healthgym_env.tables.reading.numbers import missing_codes

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
PLACE = np.tile(np.arange(6), 40)  # of each of the ward's rows in its stay


def read(frame, step=None, **options):
    return read_cohort(frame, draft_task(frame, "stay", "charted", step, **options))


def assert_one_step_a_row(cohort, ward):
    assert cohort.lengths.tolist() == [6] * 40
    assert np.array_equal(cohort.column("cells"), ward["cells"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: ((times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")).round(6),
        lambda times: (times - pd.Timestamp("1960-01-01")) / pd.Timedelta("1D"),
        lambda times: (times - pd.Timestamp("1582-10-14").as_unit("s")).dt.total_seconds(),
        lambda times: times.dt.as_unit("ms").astype("int64"),
        lambda times: times.dt.as_unit("ns").astype("int64"),
        lambda times: times.dt.strftime("%d%b%Y:%H:%M:%S").str.upper(),
        lambda times: times.dt.strftime("%d%b%y:%H:%M"),
        lambda times: times.dt.strftime("%Y%m%d%H%M").astype("int64"),
        lambda times: times.dt.strftime("%Y%m%dT%H%M%S"),
        lambda times: times.dt.strftime("%Y-%m-%d %H:%M:%S CEST"),
        lambda times: times.dt.strftime("%m/%d/%Y %I:%M %p"),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_steps(ward, spell):
    frame, clean = ward.assign(charted=spell(ward["charted"].dt.as_unit("s"))), read(ward, "4h")
    assert np.array_equal(read(frame, "4h").values, clean.values)
    assert np.array_equal(read_cohort(frame, clean.task).values, clean.values)


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M%z", "%Y-%m-%d %H:%M %Z", "%Y-%m-%d %H:%M", None])
@pytest.mark.parametrize("by_clock", [True, False])
def test_daily_rows_stay_daily_over_a_clock_change(ward, start, form, by_clock):
    days = pd.date_range(start, periods=6, freq="D" if by_clock else "24h", tz="Europe/Berlin")[PLACE]
    assert_one_step_a_row(read(ward.assign(charted=days.strftime(form) if form else days), "1d"), ward)


@pytest.mark.parametrize("start", ["2024-03-30 23:00", "2024-10-27 00:00"])
def test_hourly_rows_over_a_clock_change_need_their_zone(ward, start):
    hours = pd.date_range(start, periods=6, freq="h", tz="Europe/Berlin")[PLACE]
    frame = ward.assign(charted=hours.tz_localize(None))
    with pytest.warns(Notice, match="clocks change"):
        read(frame, "1h")
    assert_one_step_a_row(read(frame, "1h", time_zone="Europe/Berlin"), ward)


@pytest.mark.parametrize(("step", "low", "high"), [("4h", -20, 20), ("1d", -90, 90), ("1d", 0, 15 * 60)])
def test_rows_that_come_early_or_late_keep_their_own_step(ward, step, low, high):
    slips = pd.to_timedelta(np.random.default_rng(0).integers(low, high, 240), unit="min")
    frame = ward.assign(charted=pd.Timestamp("2024-07-01 06:00") + PLACE * pd.Timedelta(step.replace("d", "D")) + slips)
    assert_one_step_a_row(read(frame, step), ward)
    assert_one_step_a_row(read_cohort(frame, read(ward, step).task), ward)
    if step == "4h":
        assert set(read(frame, step).column("charted start hour")) == {6}


@pytest.mark.parametrize(("step", "cause"), [("12h", "several share a step"), ("1h", "more than the step")])
def test_many_merged_or_skipped_rows_are_explained(ward, step, cause):
    with pytest.warns(Notice, match=f"usually 4 hours apart, .*{cause}"):
        draft_task(ward, "stay", "charted", step)


@pytest.mark.parametrize(
    ("periods", "step"),
    [
        ([202310, 202311, 202312, 202401, 202402, 202403], "1mo"),
        ([2023.10, 2023.11, 2023.12, 2024.01, 2024.02, 2024.03], "1mo"),
        (["10/2023", "11/2023", "12/2023", "1/2024", "2/2024", "3/2024"], "1mo"),
        (["Oct 2023", "Nov 2023", "Dec 2023", "Jan 2024", "Feb 2024", "Mar 2024"], "1mo"),
        ([202351, 202352, 202401, 202402, 202403, 202404], "1w"),
        (["2020-W52", "2020-W53", "2021-W01", "2021-W02", "2021-W03", "2021-W04"], "1w"),
        ([20233, 20234, 20241, 20242, 20243, 20244], "3mo"),
        (["2023Q3", "2023Q4", "2024Q1", "2024Q2", "2024Q3", "2024Q4"], "3mo"),
        ([f"{year}-03-01" for year in range(2019, 2025)], "12mo"),
        (list(range(2019, 2025)), "index"),
    ],
)
def test_periods_follow_the_calendar(ward, periods, step):
    cohort = read(ward.assign(charted=periods * 40))
    assert cohort.task.step == step
    assert_one_step_a_row(cohort, ward)


def test_times_that_wrap_around_are_refused(ward):
    clock = 100 * (8 + PLACE) + 15 * (ward.index % 4)
    with pytest.raises(HealthGymError, match="jump at every hundred"):
        read(ward.assign(charted=clock))
    frame = ward.assign(month=[10, 11, 12, 1, 2, 3] * 40, year=2023 + PLACE // 3)
    with pytest.raises(HealthGymError, match="start again in each 'year'"):
        draft_task(frame, "stay", "month")
    with pytest.raises(HealthGymError, match="each stay into one step"):
        read(ward.assign(charted=PLACE / 6), "4h")


def test_dates_that_a_spreadsheet_half_swapped_are_refused(ward):
    times = ward["charted"].dt
    mixed = times.strftime("%d/%m/%Y %H:%M").where(times.day > 12, times.strftime("%Y-%d-%m %H:%M"))
    with pytest.raises(HealthGymError, match="swapped"):
        read(ward.assign(charted=mixed))


def test_a_row_without_a_time_gives_statics_only(ward):
    heads = ward.drop_duplicates("stay").assign(charted=pd.NaT, glucose=99.5)
    frame = pd.concat([ward.assign(age=np.nan), heads, heads[:1].assign(stay="lost")])
    with pytest.warns(Notice, match="41 rows have no 'charted'.* 1 stays have no other row"):
        cohort = read(frame)
    assert cohort.task.variable("age").role == "static"
    assert np.array_equal(cohort.values, read(ward).values)


@pytest.mark.parametrize(("mark", "other"), [(".", ","), (",", ".")])
@pytest.mark.parametrize("has_decimals", [False, True])
def test_thousands_are_read_or_asked_about(ward, save, mark, other, has_decimals):
    frame = ward.assign(cells=ward["cells"].map("{:,}".format).str.replace(",", mark))
    text = (frame if has_decimals else frame.drop(columns="glucose")).to_csv(index=False, sep=";", decimal=other)
    if not has_decimals:
        with pytest.raises(HealthGymError, match=r"column 'cells' .*decimals or thousands"):
            read(save(text))
    assert_one_step_a_row(read(save(text), decimal=None if has_decimals else other), ward)


@pytest.mark.parametrize(
    ("rest", "extra", "codes"),
    [
        ([3.5, 4.2, 5.1], [-999], (-999,)),
        ([-12.5, 0, 8], [-99, -99, 999.9], (-99, 999.9)),
        (range(50, 100), [9999], (9999,)),
        (range(20, 90), [-1, -1, -1, -9, -9], (-9, -1)),
        (range(-8, 9), [-9, -9], ()),
        (range(12), [-1] * 5, ()),
        (range(0, 900, 7), [999] * 5, ()),
        (range(90, 99), [99] * 5, ()),
    ],
)
def test_a_missing_code_is_one_that_lies_apart(rest, extra, codes):
    assert missing_codes(np.array([*rest, *extra], dtype=float)) == codes


def test_a_missing_code_is_blanked_by_the_draft_and_refused_by_a_task_without_it(ward):
    frame, clean = ward.assign(glucose=ward["glucose"].fillna(-999)), read(ward)
    assert np.array_equal(read(frame).values, clean.values)
    with pytest.raises(HealthGymError, match=r"column 'glucose' has '-999.0' for patient S0.*blanks = \[-999\]"):
        read_cohort(frame, clean.task)


@pytest.mark.parametrize("unit", ["%", " %", " mmol/L", "mg", " °C"])
def test_a_number_with_its_unit_is_a_number(ward, unit):
    frame = ward.assign(glucose=ward["glucose"].map(f"{{}}{unit}".format, na_action="ignore"))
    frame.loc[:9, "glucose"] = ward["glucose"][:10].map(str).fillna("NA")
    cohort = read(frame)
    assert (cohort.task.variable("glucose").unit, cohort.values.tolist()) == (unit.strip(), read(ward).values.tolist())
    with pytest.raises(HealthGymError, match="the task expects"):
        read_cohort(ward.assign(glucose=ward["cells"].map("{} g".format)), cohort.task)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("x", ["007", "012", "104"]),
        ("x", ["038.9", "250.0", "250.00", "401.9"]),
        ("icd", ["250.0", "428.0", "401.9"]),
        ("x", [*map(str, range(4010, 4025)), "V45", "E88"]),
        ("x", [f"level {number}" for number in range(300)]),
        ("hospital_id", [f"H{number}" for number in range(300)]),
        ("procedure_code", [str(10_007 + 13 * number) for number in range(300)]),
    ],
)
def test_codes_stay_codes_as_written(save, tmp_path, name, codes):
    frame = pd.DataFrame({name: codes * 15, "y": np.arange(15 * len(codes)) / 7})
    path = save(frame.to_csv(index=False))
    cohort = read_cohort(path, draft_task(path))
    cohort.save(tmp_path / "out.csv")
    assert len(cohort.task.variable(name).levels) == len(codes)
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)[name].tolist() == codes * 15


def test_columns_come_back_in_their_types(ward):
    rng, blank = np.random.default_rng(0), ward["glucose"].isna()
    frame = ward.drop(columns=["stay", "charted"]).assign(
        whole=ward["cells"].astype("Int64").mask(blank),
        rounded=ward["cells"].astype(float),
        pain=pd.Series(rng.integers(5, size=240), dtype="Int64").mask(blank),
        fever=rng.random(240) < 0.3,
        sedated=pd.Series(rng.random(240) < 0.3, dtype="boolean").mask(blank),
        rhythm=pd.Series(rng.choice(["AF", "paced", "sinus"], 240), dtype="category").mask(blank),
        grade=pd.Categorical(rng.integers(1, 4, 240)),
    )
    cohort = read_cohort(frame, draft_task(frame))
    pd.testing.assert_frame_equal(cohort.to_frame(), frame)
    assert np.array_equal(read_cohort(cohort.to_frame(), cohort.task).values, cohort.values)


@pytest.mark.parametrize("form", ["same times", "own times", "no sex", "long"])
def test_ids_that_start_again_in_each_centre_need_both_columns(ward, form):
    number = ward.index // 6
    frame = ward.assign(site=number // 20, stay=number % 20, sex=np.where(number % 3, "F", "M"))
    frame = {
        "same times": frame.assign(charted=PLACE),
        "no sex": frame.drop(columns="sex"),
        "long": frame.melt(["site", "stay", "charted", "age"], ["glucose", "cells"]),
    }.get(form, frame)
    with pytest.raises(HealthGymError, match="start again in each 'site': 40 patients would become 20"):
        read(frame)
    cohort = read_cohort(frame, draft_task(frame, ["site", "stay"], "charted"))
    assert (len(cohort), cohort.ids[0], cohort.task.variable("site").role) == (40, "0/0", "static")


def test_patients_who_move_between_centres_are_no_shared_ids(ward):
    assert len(read(ward.assign(site=PLACE // 3, beds=200 + 50 * (PLACE // 3)))) == 40


def test_a_table_without_an_id_must_not_repeat_its_patients(ward):
    with pytest.raises(HealthGymError, match="'patient_id' repeats"):
        draft_task(ward.rename(columns={"stay": "patient_id"}))


def test_an_id_that_a_float_cannot_hold_is_refused(ward):
    with pytest.raises(HealthGymError, match="rounded this id"):
        read(ward.assign(stay=(30_000_001 + ward.index // 6).astype("float32")))
