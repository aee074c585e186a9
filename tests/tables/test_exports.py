"""Habits of laboratories, wards, statistics packages and spreadsheets."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from healthgym_env import HealthGymError, Notice, draft_task, read_cohort
from healthgym_env.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


def drafted(data, *keys, **options):
    return read_cohort(data, draft_task(data, *keys, **options))


@pytest.fixture
def labs(ward):
    rng = np.random.default_rng(1)
    wide = ward[["stay", "charted"]].assign(K=rng.normal(4, 0.6, 240).round(1), temp=rng.normal(37, 1, 240).round(1))
    long = wide.melt(["stay", "charted"], var_name="test")
    return long.assign(unit=long.test.map({"K": "mmol/L", "temp": "°C"}))


def assert_reads_as(labs, changed):
    cohort = drafted(changed, "stay")
    for name, rows in labs.groupby("test"):
        np.testing.assert_allclose(cohort.column(name), rows.value)


def test_a_result_with_a_flag_is_a_number(labs):
    marks = np.select([labs.value > 38, labs.value.between(4.5, 9), labs.value < 3.5], ["*", " H", " (L)"], "")
    assert_reads_as(labs, labs.assign(value=labs.value.astype(str) + marks))


def test_a_lymph_node_station_is_no_flagged_number(ward):
    task = draft_task(ward.assign(node=["4L", "7", "10L", "4"] * 60), "stay", "charted")
    assert task.variable("node").labels == ("10L", "4", "4L", "7")


def test_urine_is_not_averaged_with_blood(labs):
    blood = labs.assign(specimen=["serum", "serum", "plasma"] * 160)
    urine = labs[:100].assign(specimen="urine", value=lambda rows: 10 * rows.value)
    assert_reads_as(labs, pd.concat([blood, urine]))


def test_fahrenheit_becomes_celsius(labs):
    is_other = (labs.test == "temp") & (labs.stay < "S012")
    changed = labs.assign(value=labs.value.mask(is_other, labs.value * 1.8 + 32), unit=labs.unit.mask(is_other, "degF"))
    assert_reads_as(labs, changed)


def test_units_that_only_a_concept_names_are_kept_apart(labs):
    is_other = (labs.test == "K") & (labs.stay < "S012")
    table = labs.drop(columns="unit").assign(unit_source_value=None, unit_concept_id=np.where(is_other, 8840, 8753))
    cohort = drafted(table, "stay")
    assert cohort.measured("K").tolist() == [False] * 72 + [True] * 168


def test_a_dose_that_was_held_is_not_given(labs, ward):
    doses = ward[["stay", "charted"]].assign(drug="morphine", dose=5, mar_action=["Given", "Held", "Refused"] * 80)
    assert drafted({"labs": labs, "doses": doses}, "stay").column("morphine").tolist() == [5, 0, 0] * 80


@pytest.mark.parametrize(("dose", "unit"), [(30, "mg/day"), (90, "mg")])
def test_a_prescription_includes_its_last_day(dose, unit):
    def table(**days):
        return pd.DataFrame({"stay": range(20)} | {name: f"2024-05-0{day}" for name, day in days.items()})

    drugs = table(start=2, stop=4).assign(drug="prednisone", dose=dose, unit=unit)
    cohort = drafted({"stays": table(admitted=1, discharged=5), "drugs": drugs}, "stay", step="1d")
    np.testing.assert_allclose(cohort.column("prednisone"), [0, 30, 30, 30, 0] * 20)
    assert cohort.task.variable("prednisone").unit == "mg"


def test_ids_that_lost_their_zeros_in_one_table_are_named(labs):
    stays = pd.DataFrame({"stay": [f"{number:03}" for number in range(80, 120)], "sex": ["F", "M"] * 20})
    with pytest.raises(HealthGymError, match=r"'80' and '080'.*zeros in front"):
        drafted({"stays": stays, "labs": labs.assign(stay=labs.stay.str[1:].astype(int) + 80)}, "stay")


def test_ids_with_and_without_zeros_in_one_table_get_a_notice(ward):
    with pytest.warns(Notice, match="zeros in front"):
        draft_task(ward.assign(stay=["7", *ward.stay.str[1:][1:]]), "stay", "charted")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_the_day_and_the_time_of_day_in_two_columns(ward, labs, tmp_path, ending):
    for table, time in ((ward, "day"), (labs, None)):
        parted = table.drop(columns="charted").assign(day=table.charted.dt.date, clock=table.charted.dt.time)
        path, task = tmp_path / f"parted.{ending}", tmp_path / "task.toml"
        (parted.to_csv if ending == "csv" else parted.to_excel)(path, index=False)
        assert not main(["init", str(path), "--id", "stay", *["--time", time] * bool(time), "--out", str(task)])
        cohort = read_cohort(path, task)
        assert cohort.task.time == "day + clock"
        np.testing.assert_allclose(cohort.values, drafted(table, "stay", "charted").values)
        assert not main(["split", str(path), "--task", str(task), "--out", str(tmp_path / ending)])
        assert read_cohort(next((tmp_path / ending).glob("train.*")), task).lengths.tolist() == [6] * 32
        np.testing.assert_allclose(read_cohort(cohort.to_frame(), cohort.task).values, cohort.values)


def test_the_day_and_the_time_of_day_in_linked_tables(labs):
    def parted(name, moments):
        return {f"{name}_date": moments.dt.date, f"{name}_time": moments.dt.time}

    firsts = labs.drop_duplicates("stay")
    times = parted("admit", firsts.charted) | parted("discharge", firsts.charted + pd.Timedelta("23h"))
    stays, events = firsts[["stay"]].assign(**times), labs.drop(columns="charted").assign(**parted("lab", labs.charted))
    assert_reads_as(labs, {"stays": stays, "labs": events})


@pytest.mark.parametrize("spelling", ["%d-%b-%y %I.%M.%S.000000 %p", "%d.%m.%Y %H.%M", "%Y-%m-%d-%H.%M.%S.000000"])
def test_times_with_dots(ward, spelling):
    cohort = drafted(ward.assign(charted=ward.charted.dt.strftime(spelling)), "stay", "charted")
    np.testing.assert_array_equal(cohort.values, drafted(ward, "stay", "charted").values)


@pytest.mark.parametrize(
    ("visits", "times", "unit"),
    [(["V1", "V2", "V3"], [1, 2, 3], "step"), (["Baseline", "Week 4", "week 8"], [0, 4, 8], "week")],
)
def test_visits_by_name(ward, visits, times, unit):
    cohort = drafted(ward.assign(stay=np.arange(240) // 3, charted=visits * 80), "stay", "charted")
    assert (cohort.task.time_unit, cohort.to_frame().charted.tolist()) == (unit, times * 80)


def test_visits_in_two_units_are_refused(ward):
    with pytest.raises(HealthGymError, match="no time"):
        draft_task(ward.assign(stay=np.arange(240) // 2, charted=["Day 7", "Week 2"] * 120), "stay", "charted")


def test_a_code_that_is_labelled_as_missing_is_no_measurement(tmp_path):
    table = pd.DataFrame({"cigarettes": [*range(60), 97, 97, -2], "pain": np.arange(63) % 21})
    labels = {"cigarettes": {97: "Don't know", -2: "Refused"}, "pain": {0: "Not present", 20: "Worst"}}
    pyreadstat.write_sav(table, tmp_path / "survey.sav", variable_value_labels=labels)
    cohort = drafted(tmp_path / "survey.sav")
    assert cohort.measured("cigarettes").tolist() == [True] * 60 + [False] * 3
    assert cohort.measured("pain").all()


def test_thousands_as_text_in_a_workbook(ward, tmp_path):
    ward.assign(cells=ward.cells.map("{:,}".format)).to_excel(tmp_path / "ward.xlsx", index=False)
    assert drafted(tmp_path / "ward.xlsx", "stay", "charted").column("cells").tolist() == ward.cells.tolist()
    ward.assign(cells=["1,010", "1,025"] * 120).to_excel(tmp_path / "ward.xlsx", index=False)
    with pytest.raises(HealthGymError, match="decimals or thousands"):
        draft_task(tmp_path / "ward.xlsx", "stay", "charted")


def test_a_flat_table_under_a_title_and_over_its_totals(save):
    text = "Report,\n\nrisk,age\n" + "".join(f"{('low', 'average')[age % 2]},{age}\n" for age in range(20, 99, 3))
    assert drafted(save(text)).column("age").tolist() == list(range(20, 99, 3))
    with pytest.raises(HealthGymError, match="row of totals"):
        draft_task(save(text + "Total,1593\n"))


def test_the_day_of_birth_is_left_out(ward):
    assert "day_of_birth" not in draft_task(ward.assign(day_of_birth=ward.age % 28 + 1), "stay", "charted").index


def test_a_range_reaches_zero_for_a_count_and_both_answers_for_a_yes_or_no(make_task):
    scores = np.r_[0, 0, 1, 1, 2, 3, np.linspace(4, 45, 94).round()]
    table = pd.DataFrame({"id": range(100), "score": scores, "floored": scores.clip(3).round(-1).clip(3), "yes": 1})
    task = read_cohort(table, make_task(*(f'name = "{name}"' for name in table.columns[1:]), head="")).task
    assert [variable.range[0] for variable in task.declared] == [0, 3, 0]


@pytest.mark.parametrize("declared", ["", ", range = [60, 90]"])
def test_completed_ranges_of_rising_variables_do_not_cross(make_task, declared):
    low = np.linspace(20, 140, 100)
    table = pd.DataFrame({"id": range(100), "t": 0, "low": low, "high": np.where(abs(low - 70) < 10, low + 5, np.nan)})
    task = make_task('name = "low"', f'name = "high"{declared}', head='time = "t"\nrising = ["low", "high"]')
    below, above = (variable.range for variable in read_cohort(table, task).task.declared)
    assert below[0] <= min(20, above[0]) and below[1] == above[1]
    assert above == (60, 90) if declared else above[1] >= 140
