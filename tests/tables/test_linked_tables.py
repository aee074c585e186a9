"""Long tables, and folders of tables."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from healthgym_env import HealthGymError, Notice, draft_task, load_task, read_cohort
from healthgym_env.binning import cut_spans
from healthgym_env.cli import main
from healthgym_env.tables.drafting import make_draft
from healthgym_env.tables.reading.formats import columnar
from healthgym_env.tables.reading.linked.units import conversion

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
HOUR = pd.Timedelta("1h")


def melt(ward, item="test", value="result"):
    long = ward.melt(["stay", "charted", "age"], ["glucose", "cells"], var_name=item, value_name=value)
    return long.dropna().sample(frac=1, random_state=0)


def assert_same(cohort, expected):
    assert (cohort.lengths.tolist(), cohort.ids.tolist()) == (expected.lengths.tolist(), expected.ids.tolist())
    for name in ["glucose", "cells", "age", *["charted start hour"] * expected.task.time_of_day]:
        assert np.array_equal(cohort.measured(name), expected.measured(name))
        np.testing.assert_allclose(cohort.column(name), expected.column(name))


@pytest.mark.parametrize("step", [None, "8h", "visit"])
@pytest.mark.parametrize("names", [("test", "result"), ("Untersuchung", "Zahl")])
def test_a_long_table_gives_the_cohort_of_the_wide_one(ward, monkeypatch, step, names):
    expected = read_cohort(ward, draft_task(ward, "stay", "charted", step))
    task = draft_task(melt(ward, *names), "stay", "charted", step)
    monkeypatch.setattr(columnar, "_BATCH_ROWS", 37)
    cohort = read_cohort(melt(ward, *names), task)
    assert_same(cohort, expected)
    assert np.array_equal(read_cohort(cohort.to_frame(), task).values, cohort.values)


def test_a_long_table_with_jitter_keeps_its_schedule(ward):
    late = ward.assign(charted=ward["charted"] + pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 240), "min"))
    assert_same(
        read_cohort(melt(late), draft_task(melt(late), "stay")), read_cohort(ward, draft_task(ward, "stay", "charted"))
    )


def test_items_at_times_of_their_own_are_told_from_classes_of_one_measurement(ward):
    rng = np.random.default_rng(0)
    item, noise = rng.integers(3, size=240), rng.lognormal(0, 0.1, 240)
    long = ward[["stay", "charted"]].assign(examen=np.array(["K", "Na", "CK"])[item], mesure=noise * 10.0**item)
    assert {variable.name for variable in draft_task(long, "stay", "charted").declared} == {"K", "Na", "CK"}
    classed = long.assign(mesure=noise**20, examen=pd.qcut(noise, 3, labels=["low", "usual", "high"]))
    assert not draft_task(classed, "stay", "charted").tables


def test_a_time_is_preferred_to_the_bare_date_beside_it(hospital):
    stays = hospital["stays"].rename(columns={"intime": "start_datetime", "outtime": "end_datetime"})
    dates = pd.DataFrame({f"{end}_date": stays[f"{end}_datetime"].dt.date for end in ("start", "end")})
    listed = draft_task(hospital | {"stays": dates.join(stays)}, "stay_id").tables[0]
    assert (listed.time, listed.stop) == ("start_datetime", "end_datetime")


def test_a_wide_table_with_a_drug_and_its_dose_is_not_long(visits):
    assert not draft_task(visits, "id", "date").tables


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        ("mg/L", "mg/dL", 0.1),
        ("MCG", "mg", 1e-3),
        ("mL/min", "ml/hour", 60),
        ("SECONDS", "sec", 1),
        ("mmol/L", "mg/dL", None),
    ],
)
def test_units_convert_only_where_no_substance_matters(unit, target, expected):
    assert conversion(unit, target) == (expected and (expected, 0))


def test_mixed_units_are_converted_or_left_out_until_a_factor_is_given(ward, save):
    long = melt(ward).assign(unit="mmol/L")
    is_odd = (long["test"] == "glucose") & (np.arange(len(long)) % 5 == 0)
    expected = read_cohort(long, draft_task(long, "stay"))

    def mixed(unit, size):
        return long.assign(
            unit=long["unit"].mask(is_odd, unit), result=long["result"].mask(is_odd, long["result"] * size)
        )

    assert_same(read_cohort(mixed("umol/l", 1_000), expected.task), expected)
    with pytest.warns(Notice, match=f"{is_odd.sum()} of 'glucose' are in 'mg/dL', not 'mmol/L'"):
        draft = make_draft(mixed("mg/dL", 18), "stay")
    assert read_cohort(mixed("mg/dL", 18), draft.task).column("glucose").max() < 20
    toml = draft.toml.replace('items = ["glucose"]', f'items = ["glucose"], factors = [["mg/dL", {1 / 18}]]')
    cohort = read_cohort(mixed("mg/dL", 18), save(toml, "task.toml"))
    np.testing.assert_allclose(*(c.column("glucose")[c.measured("glucose")] for c in (cohort, expected)))


def test_words_and_missing_codes_among_results_are_no_values(ward):
    long = melt(ward).astype({"result": object})
    rows = long.index[long["test"] == "glucose"][:4]
    long.loc[rows, "result"] = ["clotted", -999, -999, "clotted"]
    with pytest.warns(Notice, match="2 are words"):
        cohort = read_cohort(long, draft_task(long, "stay"))
    assert cohort.measured("glucose").sum() == ward["glucose"].count() - 4


def test_an_item_that_few_people_have_stays_out_of_the_task(ward):
    long = pd.concat([melt(ward), ward[:54].assign(test="rare marker", result=1.5)[list(melt(ward))]])
    assert "rare" not in make_draft(long, "stay").toml


def test_spans_are_cut_at_the_steps():
    spans, steps, lengths = cut_spans(np.array([0.5, -1, 2, 3.5, 9]), np.array([2.25, 0.5, 2, 7, 10]), np.full(5, 4.0))
    assert list(zip(spans, steps, lengths, strict=True)) == [
        (0, 0, 0.5),
        (0, 1, 1),
        (0, 2, 0.25),
        (1, 0, 0.5),
        (2, 2, 0),
        (3, 3, 0.5),
    ]


@pytest.fixture
def hospital():
    """30 invented people with two stays of 6 hours each. Labs name the person only; drugs name the stay."""
    stay = np.arange(60)
    intime = pd.Timestamp("2024-01-01 07:30") + pd.to_timedelta(stay * 50, unit="h")
    stays = pd.DataFrame(
        {"stay_id": 900 + stay, "patient_id": stay // 2, "intime": intime, "outtime": intime + 6 * HOUR}
    )
    labs = [
        {
            "patient_id": own.patient_id,
            "charttime": own.intime + hours * HOUR,
            "itemid": 71,
            "value": value + own.Index / 8,
        }
        for own in stays.itertuples()
        for hours, value in ((-1, 50), (0.2, 2), (0.7, 4), (4.5, 7), (6.5, 50))
    ]
    drugs = [
        {"stay_id": own.stay_id, "start": own.intime + start * HOUR, "end": own.intime + end * HOUR, "drug": "heparin"}
        | {"rate": rate, "rate_unit": unit, "status": status}
        for own in stays.itertuples()
        for start, end, rate, unit, status in (
            (-1, 1.5, 10, "mL/h", "done"),
            (1, 2, 0.5, "mL/min", "done"),
            (5.5, 9, 4, "mL/h", "done"),
            (3, 4, 80, "mL/h", "Cancelled"),
        )
    ]
    born = pd.Timestamp("1990-09-01") - pd.to_timedelta(366 * np.arange(30), unit="D")
    return {
        "patients": pd.DataFrame({"id": range(30), "sex": ["F", "M"] * 15, "birth_date": born}),
        "stays": stays,
        "labs": pd.DataFrame(labs),
        "infusions": pd.DataFrame(drugs),
        "d_items": pd.DataFrame({"itemid": [70, 71], "label": ["Sodium", "Lactate"]}),
    }


def test_linked_tables_give_hand_worked_steps(hospital):
    with pytest.warns(Notice, match="120 lie outside every stay"):
        cohort = read_cohort(hospital, draft_task(hospital, "stay_id", step="1h"))
    task = cohort.task
    assert (task.person, [v.name for v in task.declared]) == ("patient_id", ["sex", "age", "Lactate", "heparin"])
    assert (cohort.lengths.tolist(), cohort.people.tolist()) == ([6] * 60, np.repeat(range(30), 2).tolist())
    third = cohort.take(np.array([2]))
    assert third.column("Lactate").tolist() == [3.25] * 4 + [7.25] * 2
    assert third.measured("Lactate").tolist() == [True, False, False, False, True, False]
    np.testing.assert_allclose(third.column("heparin"), [10, 5 + 30, 0, 0, 0, 2])
    assert third.to_frame().loc[0, ["time", "sex", "age"]].tolist() == [11, "M", 34]
    assert (task.variable("heparin").unit, task.variable("heparin").role) == ("mL", "co-treatment")


def test_a_table_of_one_drug_and_a_wide_table_of_readings(hospital):
    vitals = (
        hospital["labs"]
        .assign(pulse=lambda labs: labs["value"] * 10, drug="a", dose=1.5)
        .drop(columns=["itemid", "value"])
    )
    vitals["vitalid"] = 70_001 + 997 * np.arange(len(vitals))
    tables = {"stays": hospital["stays"], "vitals": vitals, "heparin": hospital["infusions"].drop(columns="drug")}
    cohort = read_cohort(tables, draft_task(tables, "stay_id", step="1h"))
    assert (cohort.column("pulse")[:6].tolist(), "vitalid" in cohort.task.index) == ([30] * 4 + [70] * 2, False)
    np.testing.assert_allclose(cohort.column("heparin")[:6], [10, 35, 0, 0, 0, 2])


def test_an_amount_is_spread_over_its_time_or_given_at_once(hospital):
    drugs = hospital["infusions"].rename(columns={"rate": "amount"}).assign(rate_unit="mg")
    drugs.loc[drugs["amount"] == 4, "end"] = pd.NaT
    tables = hospital | {"infusions": drugs}
    doses = read_cohort(tables, draft_task(tables, "stay_id", step="1h")).column("heparin")
    np.testing.assert_allclose(doses[:6], [4, 2 + 0.5, 0, 0, 0, 4])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("labs", lambda labs: labs.assign(patient_id=labs["patient_id"].map("P{}".format)), "none of its rows belongs"),
        ("labs", lambda labs: labs.assign(charttime=labs["charttime"].dt.tz_localize("UTC")), "time_zone"),
        ("labs", lambda labs: labs.assign(charttime=1.5), "its times are"),
        ("labs", lambda labs: labs.drop(columns="value"), "no column 'value'"),
        ("patients", lambda patients: pd.concat([patients, patients[:1]]), "another row has the same"),
        ("stays", lambda stays: pd.concat([stays, stays[:1]]), "id is repeated"),
    ],
)
def test_tables_that_do_not_fit_each_other_are_refused(hospital, name, change, message):
    task = draft_task(hospital, "stay_id", step="1h")
    with pytest.raises(HealthGymError, match=message):
        read_cohort(hospital | {name: change(hospital[name])}, task)


def test_a_name_that_no_table_has_is_refused(hospital):
    assert "age" not in draft_task(hospital, "stay_id", ignore=["birth_date"]).index
    for option in ({"ignore": ["birthday"]}, {"person": "patient"}, {"tables": ["lab"]}, {"actions": ["insulin"]}):
        with pytest.raises(HealthGymError, match=r"(no table|has no)"):
            draft_task(hospital, "stay_id", **option)


def test_every_command_takes_the_folder(hospital, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("export").mkdir()
    for name, table in hospital.items():
        table.to_parquet(f"export/{name}.parquet") if name == "labs" else table.to_csv(
            f"export/{name}.csv", index=False
        )
    for command in (
        "init export --id stay_id --step 1h --actions heparin --out task.toml",
        "split export --task task.toml --out parts --holdout 0.3",
        "train parts/train --task task.toml --out m.hgym --generator bayes",
        "sample m.hgym --patients 50 --out sample.csv",
        "evaluate parts/train sample.csv --task task.toml --holdout parts/holdout --agent none --out report",
    ):
        assert main(command.split()) == 0
    sides = read_cohort("export", "task.toml").split(0.3, seed=0)
    for side, name in zip(sides, ("train", "holdout"), strict=True):
        assert np.array_equal(read_cohort(f"parts/{name}", "task.toml").values, side.values)
        assert set(pd.read_parquet(f"parts/{name}/labs.parquet")["patient_id"]) == set(side.persons)
    assert list(pd.read_csv("sample.csv")) == ["patient_id", "stay_id", "time", "sex", "age", "Lactate", "heparin"]


def test_a_lifetime_of_events_falls_into_stays():
    rows = [
        row
        for person in range(12)
        for row in [
            (person, None, f"GENDER//{'F' if person else 'X'}", None),
            (person, pd.Timestamp("1960-06-01"), "MEDS_BIRTH", None),
            *(
                (person, pd.Timestamp(year, 1, 1, hour), "LAB//K", hour + person)
                for year in (2010, 2020)
                for hour in range(3)
            ),
        ]
    ]
    events = pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value"])
    draft = make_draft(events)
    cohort = read_cohort(events, draft.task)
    assert (cohort.lengths.tolist(), cohort.people.max() + 1, cohort.task.step) == ([3] * 24, 12, "1h")
    assert cohort.column("age")[cohort.starts].tolist() == [49, 59] * 12
    assert cohort.task.variable("GENDER").labels == ("GENDER//F", "")
    assert "GENDER//X" not in draft.toml


@pytest.fixture
def open_data():
    if "HEALTHGYM_OPEN_DATA" not in os.environ:
        pytest.skip("HEALTHGYM_OPEN_DATA names no folder of open data")
    return Path(os.environ["HEALTHGYM_OPEN_DATA"])


def test_four_tables_of_mimic_give_an_environment(open_data, tmp_path):
    folder, toml, model = str(open_data / "mimic3_demo"), tmp_path / "task.toml", str(tmp_path / "m.hgym")
    tables = ["--tables", "PATIENTS", "ICUSTAYS", "LABEVENTS", "INPUTEVENTS_MV"]
    assert main(["init", folder, "--id", "icustay_id", *tables, "--step", "4h", "--top", "8", "--out", str(toml)]) == 0
    text = toml.read_text("utf-8").replace("actions = []", 'actions = ["NaCl 0.9%"]')
    toml.write_text(text.replace("stays = true", 'stays = true\nskip = { dbsource = ["carevue"] }'), "utf-8")

    stays = pd.read_csv(f"{folder}/ICUSTAYS.csv.gz", parse_dates=["intime", "outtime"]).query("dbsource != 'carevue'")
    given = pd.read_csv(f"{folder}/INPUTEVENTS_MV.csv.gz", parse_dates=["starttime", "endtime"]).merge(
        stays, on="icustay_id"
    )
    given = given.query("itemid == 225158 and statusdescription != 'Rewritten'")
    inside = given[["endtime", "outtime"]].min(axis=1) - given[["starttime", "intime"]].max(axis=1)
    amounts = given["amount"] * (inside / (given["endtime"] - given["starttime"])).clip(lower=0)
    cohort = read_cohort(folder, toml)
    assert (len(cohort), cohort.column("NaCl 0.9%").sum()) == (len(stays), pytest.approx(amounts.sum()))

    assert main(["train", folder, "--task", str(toml), "--updates", "1", "--out", model]) == 0
    env = gym.make("HealthGym-Custom-v0", model=model, reward=lambda row, action, after, done: -after["Potassium"])
    env.reset(seed=0)
    assert env.action_space.n == load_task(toml).action_count == 4
    assert env.step(3)[1] < 0
