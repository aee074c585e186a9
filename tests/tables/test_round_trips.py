"""Tables come back as they came."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from evaluation import check_privacy
from healthgym_env import HealthGymError, draft_task, read_cohort

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


def trial(times, people=30):
    rng = np.random.default_rng(0)
    who = np.repeat(range(people), len(times))
    return pd.DataFrame({"id": who, "t": np.tile(times, people), "y": rng.normal(5, 1, len(who)).round(2)})


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    ("times", "unit"),
    [([1, 2, 3, 4], None), ([-2, 0, 2, 4], "week"), ([0.5, 1.5, 2.5], "hour"), ([2019, 2020, 2021], "year")],
)
def test_times_start_where_they_did(times, unit, is_long):
    wide = table = trial(times).assign(z=lambda own: own.y[::-1].to_numpy() * 30)
    if is_long:
        table = wide.melt(["id", "t"], var_name="test")
    task = draft_task(table, "id", "t", time_unit=unit)
    back = read_cohort(table, task).to_frame()
    assert task.first_time == times[0]
    pd.testing.assert_frame_equal(back[list(wide)], wide)


def test_visits_start_where_most_did(make_task):
    table = trial([3, 4, 9, 20]).drop([0, 4])
    task = make_task('name = "y"', head='time = "t"\nstep = "visit"')
    assert read_cohort(table, task).to_frame()["t"].tolist()[:10] == [3, 8, 19, 3, 8, 19, 3, 4, 9, 20]
    task = make_task('name = "y"', head='time = "t"\nstep = "visit"\nfirst_time = 0')
    assert read_cohort(table, task).to_frame()["t"].tolist()[:3] == [0, 5, 16]


def test_a_start_that_is_few_peoples_or_a_date_stays_out_of_the_task(make_task):
    table = trial([1, 2, 3])
    assert draft_task(table.assign(t=table.t + table.id // 9), "id", "t").first_time is None
    assert draft_task(table.assign(t=table.t + 45_000), "id", "t", time_unit="day").first_time is None
    with pytest.raises(HealthGymError, match="first_time"):
        make_task('name = "y"', head='time = "t"\nfirst_time = 0.5')


@pytest.mark.parametrize("answers", [("0_no", "1_yes"), ("Yes", "No"), ("F", "M"), (False, True), (0, 1)])
def test_a_rare_answer_keeps_its_name(answers):
    table = trial([0], 60).drop(columns="t").assign(answer=[answers[1]] * 3 + [answers[0]] * 57)
    pd.testing.assert_series_equal(read_cohort(table, draft_task(table, "id")).to_frame()["answer"], table["answer"])


def test_a_rare_answer_keeps_its_code_but_another_rare_level_is_merged(tmp_path):
    table = trial([0], 60).drop(columns="t").assign(answer=[2] * 3 + [1] * 57, illness=["kuru"] * 3 + ["no"] * 57)
    pyreadstat.write_sav(table, path := tmp_path / "a.sav", variable_value_labels={"answer": {1: "No", 2: "Yes"}})
    task = draft_task(path, "id")
    assert (task.variable("answer").codes, task.variable("answer").labels) == ((1, 2), ("No", "Yes"))
    assert task.variable("illness").labels == ("no", "other")


def test_booleans_are_the_same_variable_when_a_sample_spells_them_out(tmp_path):
    table = trial([0], 60).drop(columns="t").assign(answer=[True, False] * 30)
    cohort = read_cohort(table, task := draft_task(table, "id"))
    cohort.save(tmp_path / "sample.csv")
    assert read_cohort(tmp_path / "sample.csv", task).task == cohort.task


def test_the_row_numbers_of_a_flat_table_are_no_shared_people():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(68, 4)).round(3), columns=list("abcd"))
    task = draft_task(table)
    real, holdout, tainted = (read_cohort(part, task) for part in (table[:60], table[60:], table[40:]))
    assert check_privacy(real, real, holdout).passed is False
    with pytest.raises(HealthGymError, match="20 stays are in both, such as row 40"):
        check_privacy(real, real, tainted)
