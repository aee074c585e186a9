"""Time columns, binning, and what fills the gaps."""

import pandas as pd
import pytest

from healthgym_env import HealthGymError, Notice, read_cohort

X = 'name = "x", range = [0, 10], default = 5'
VISIT = 'time = "t"\nstep = "visit"\ntime_unit = "day"'


def table(times, **columns):
    return pd.DataFrame({"id": "a", "t": times, "x": 1.0} | columns)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024-01-31T00:00:00", "2024-02-03 00:00"],
        ["2024-01-31T00:00:00Z", "2024-02-03T05:30:00+05:30"],
        ["31/01/2024", "3/2/2024"],
        ["1/31/24 3:00 PM", "2/3/24 15:00"],
        ["01.02.2024", "04.02.2024"],
        ["2024/1/31", "2024/02/03"],
        ["31 Jan 2024", "03-FEB-24"],
        ["January 31, 2024", "Feb 3, 2024"],
        [20240131, 20240203],
        ["0 days", "3 days 00:00:00"],
        [-1, 2],
        pd.to_datetime(["2024-01-31", "2024-02-03"]),
        pd.to_datetime(["2024-01-31", "2024-02-03"]).date,
        pd.to_datetime(["2024-01-31", "2024-02-03"]).tz_localize("UTC"),
        pd.to_timedelta([24, 96], unit="h"),
    ],
)
def test_every_spelling_of_three_days(make_task, times):
    cohort = read_cohort(table(times).iloc[::-1], make_task(X, head=VISIT))
    assert cohort.column("t gap").tolist() == [0, 3]
    assert cohort.to_frame()["t"].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/04/2024", "05/04/2024"], "'03/04/2024' for patient a .*ambiguous"),
        (["13/04/2024", "14/04/2024", "04/15/2024"], "'04/15/2024' .*day first"),
        (["24-01-31", "24-02-03"], "four digits"),
        (["2024-01-31", "2024-01-30", "2024-13-01"], "'2024-13-01'"),
        (["2024-01-31", "2024-01-30", "2024-02-30"], "'2024-02-30'"),
        (["2024-01-31", "2024-01-30", "20244-02-03"], "'20244-02-03'"),
        (["2024-01-31", "2024-01-30", "12"], "'12'"),
        (["2024-01-31 10:00Z", "2024-01-31 12:00"], "no time zone"),
        (["10:30", "11:30"], "whole dates"),
    ],
)
def test_an_unclear_date_is_never_guessed(make_task, times, message):
    with pytest.raises(HealthGymError, match=message):
        read_cohort(table(times), make_task(X, head=VISIT))


@pytest.mark.parametrize(("day_first", "gap"), [("true", 2), ("false", 61)])
def test_the_task_settles_the_order_of_day_and_month(make_task, day_first, gap):
    cohort = read_cohort(table(["03/04/2024", "05/04/2024"]), make_task(X, head=f"{VISIT}\nday_first = {day_first}"))
    assert cohort.column("t gap")[1] == gap


def test_spreadsheet_serials_are_not_taken_for_hours(make_task):
    task = make_task(X, head='time = "t"\nstep = "1h"\ntime_unit = "hour"\ndated = true')
    assert read_cohort(table([45000.0, 45000.5]), task).lengths.tolist() == [13]
    with pytest.raises(HealthGymError, match="expects dates"):
        read_cohort(table([450.0, 450.5]), task)


@pytest.mark.parametrize(
    ("aggregate", "first"), [("mean", 4), ("sum", 12), ("min", 1), ("max", 8), ("first", 3), ("last", 1)]
)
def test_rows_are_binned_from_the_start_of_the_stay(make_task, aggregate, first):
    task = make_task(f'{X}, aggregate = "{aggregate}"', head='time = "t"\nstep = "2h"\ntime_unit = "minute"')
    cohort = read_cohort(table([270, 149, 30, 60, 100], x=[7, 1, 3, None, 8]), task)
    assert cohort.column("x").tolist() == [first, first, 7]
    assert cohort.measured("x").tolist() == [True, False, True]
    assert cohort.to_frame()["t"].tolist() == [0, 120, 240]


def test_monthly_steps_follow_the_calendar(make_task):
    task = make_task(X, head='time = "t"\nstep = "1mo"\ntime_unit = "month"')
    cohort = read_cohort(table(["2023-01-15", "2023-02-15", "2023-03-15", "2023-05-20"], x=[1, 2, 3, 4]), task)
    assert cohort.column("x").tolist() == [1, 2, 3, 3, 4]


def test_rows_at_one_time_are_one_visit(make_task):
    cohort = read_cohort(table([0, 0, 5], x=[1, 3, 7]), make_task(X, head=VISIT))
    assert cohort.column("x").tolist() == [2, 7]


@pytest.mark.parametrize("step", ["1h", "1d", "visit"])
@pytest.mark.parametrize("year", ["2023", "2042", "2204", "0224"])
def test_a_mistyped_year_names_the_patient(make_task, visits, step, year):
    frame = visits.assign(t=visits["date"].astype(str), x=1)
    row = frame.index[frame["id"] == "P007"][1]
    frame.loc[row, "t"] = year + frame.loc[row, "t"][4:]
    with pytest.raises(HealthGymError, match="patient P007"):
        read_cohort(frame, make_task(X, head=f'time = "t"\nstep = "{step}"'))


def test_max_gap_lets_a_true_absence_through(make_task, visits):
    frame = visits.assign(t=visits["date"], x=1)
    frame.loc[len(frame) - 1, "t"] += pd.Timedelta(days=700)
    assert read_cohort(frame, make_task(X, head=f"{VISIT}\nmax_gap = 1000")).column("t gap").max() > 700


def test_a_skipped_index_is_a_step_with_nothing_recorded(make_task):
    with pytest.warns(Notice, match="1 skipped steps"):
        cohort = read_cohort(table([1, 3], x=[2, 4]), make_task(X))
    assert cohort.column("x").tolist() == [2, 2, 4]


def test_nothing_is_filled_from_the_future_or_another_stay(make_task):
    frame = table([0, 1, 0, 1], id=["a", "a", "b", "b"], x=[1, None, None, 9])
    assert read_cohort(frame, make_task(X)).column("x").tolist() == [1, 1, 5, 9]


def test_the_task_must_say_what_a_blank_treatment_means(make_task):
    dose, frame = 'name = "x", role = "action", edges = [1], doses = [0, 2]', table([0, 1], x=[3, None])
    assert read_cohort(frame, make_task(f'{dose}, blank = "default"')).column("x").tolist() == [3, 0]
    assert read_cohort(frame, make_task(f'{dose}, blank = "previous"')).column("x").tolist() == [3, 3]
    with pytest.raises(HealthGymError, match="treatment 'x' has a blank for patient a"):
        read_cohort(frame, make_task(dose))


def test_an_absent_total_is_computed_from_readings_alone(make_task):
    cohort = read_cohort(table([0, 1, 2], x=[1, None, 2]), make_task(X, 'name = "sum", total_of = "x"'))
    assert cohort.column("sum").tolist() == [1, 1, 3]


def test_a_static_keeps_its_first_value_and_an_outcome_its_last(make_task):
    task = make_task('name = "x", role = "static"', 'name = "y", role = "outcome"')
    with pytest.warns(Notice, match="yet changes for patient a"):
        cohort = read_cohort(table([0, 1, 2], x=[None, 40, 41], y=[0, 1, None]), task)
    assert cohort.values[:, :2].tolist() == [[40, 1]] * 3


def test_a_stay_belongs_to_one_person(make_task):
    task = make_task(X, head='time = "t"\nperson = "who"')
    frame = table([0, 1, 0, 0], id=["a", "a", "b", "c"], who=["p", None, "p", None])
    with pytest.warns(Notice, match="1 stays have no 'who'"):
        assert read_cohort(frame, task).people.tolist() == [0, 0, 1]
    with pytest.raises(HealthGymError, match="names another person"):
        read_cohort(frame.assign(who=["p", "q", "p", "q"]), task)


def test_without_a_time_column_an_id_has_one_row(make_task):
    with pytest.raises(HealthGymError, match="id is repeated"):
        read_cohort(table([0, 1]), make_task(X, head=""))
