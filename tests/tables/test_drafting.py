import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthgym_env import HealthGymError, Notice, draft_task, load_task, read_cohort
from healthgym_env.cli import main
from healthgym_env.disclosure import summaries
from healthgym_env.tables.drafting import make_draft
from healthgym_env.tasks import Task, Variable, format_task, parse_task

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


def person_of(visits):
    return visits["id"].str[1:].astype(int)


def test_types_and_roles(visits):
    task = draft_task(visits, "ID", "Date")
    assert {v.name: (v.type, v.role, v.labels) for v in task.variables} == {
        "sex": ("binary", "static", ("F", "M")),
        "age": ("numeric", "static", ()),
        "smoker": ("categorical", "static", ("no", "yes", "")),
        "load": ("numeric", "observed", ()),
        "excess": ("numeric", "observed", ()),
        "dose": ("numeric", "observed", ()),
        "drug": ("binary", "observed", ("aspirin", "héparine")),
        "died": ("binary", "outcome", ()),
    }
    assert (task.step, task.time_unit, task.horizon, task.early_end) == ("visit", "day", 6, "outcome")
    assert (task.quasi_identifiers, task.variable("load").scale, task.person) == (("sex", "age"), "log", None)


def test_a_messy_file_gives_the_clean_draft(visits, save):
    messy = visits.assign(
        date=visits["date"].dt.strftime("%d %b %Y"),
        sex=visits["sex"].where(visits.index % 5 > 0, visits["sex"].str.lower() + " "),
    )
    path = save("Report\n\n" + messy.sample(frac=1, random_state=1).to_csv(sep=";", decimal=",", na_rep="NA"))
    assert draft_task(path, "id", "date") == draft_task(visits, "id", "date")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("c", lambda n: f"Person {n}"),
        ("c", lambda n: 7_000_001 + 7919 * n),
        ("c", lambda n: 500 + n),
        ("c", lambda n: f"{7 * n:05}"),
        ("c", lambda n: f"19{50 + n % 3}-03-04"),
        ("c", lambda n: f"4 March 19{50 + n % 3}"),
        ("c", lambda n: 19500304 + n % 3),
        ("c", lambda n: pd.Timestamp(1950 + n % 3, 3, 4)),
        ("c", lambda n: f"1{n % 3}:30"),
        ("c", lambda n: 4711.5 if n == 3 else None),
        ("c", lambda n: [n]),
        ("c", lambda n: "The patient was seen on the ward and reported no complaints at all today"),
        ("FirstName", lambda n: ["Ann", "Bob"][n % 2]),
        ("Prénom", lambda n: ["Ann", "Bob"][n % 2]),
        ("attending physician", lambda n: ["Dr Ann", "Dr Bob"][n % 2]),
        ("nurse_notes", lambda n: "stable"),
        ("zip", lambda n: 10001 + n % 2),
        ("year_of_birth", lambda n: 1950 + n % 3),
        ("admit_date", lambda n: 45000.5 + n),
        ("case_no", lambda n: 7 * n),
        ("step", lambda n: n % 3),
    ],
)
def test_what_could_identify_someone_is_ignored_with_a_notice(visits, name, cell):
    with pytest.warns(Notice, match=f"ignores '{name}'"):
        task = draft_task(visits.assign(**{name: person_of(visits).map(cell)}), "id", "date")
    assert Variable(name, role="ignored") in task.variables


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("drug_name", lambda rng, n: rng.choice(["a", "b"], n)),
        ("site_id", lambda rng, n: rng.integers(1, 4, n)),
        ("birth_weight", lambda rng, n: rng.integers(2000, 4500, n)),
        ("PT", lambda rng, n: rng.integers(10, 60, n)),
        ("inr_pt", lambda rng, n: rng.normal(1, 0.2, n)),
        ("fluid", lambda rng, n: rng.integers(2000, size=n)),
        ("platelets", lambda rng, n: 1000 * rng.integers(150, 450, n)),
        ("viral load", lambda rng, n: rng.lognormal(9, 3, n).round()),
        ("stage", lambda rng, n: rng.choice(["1", "2", "3a", "3b"], n)),
        ("cut", lambda rng, n: pd.cut(rng.random(n), 3)),
        ("patient", lambda rng, n: rng.choice(["in", "out"], n)),
        ("age band", lambda rng, n: rng.choice(["<40", "40-60", ">60"], n)),
    ],
)
def test_measurements_that_resemble_identifiers_are_kept(name, draw):
    task = draft_task(pd.DataFrame({"key": range(300), name: draw(np.random.default_rng(0), 300)}), "key")
    assert ([v.name for v in task.declared], task.person, task.horizon) == ([name], None, 1)


def test_levels_are_counted_by_people_and_not_by_stays(visits):
    person = person_of(visits) // 4
    ward = np.select([person < 10, person < 19], ["ten", "nine"], "rest")
    frame = visits.assign(patient_id=person, ward=ward).rename(columns={"id": "stay"})
    task = draft_task(frame, "stay", "date")
    assert (task.person, task.variable("ward").labels) == ("patient_id", ("rest", "ten", "other"))
    assert (read_cohort(frame, task).to_frame()["ward"] == "other").sum() == (ward == "nine").sum()


def test_a_person_column_is_found_by_its_contents_too(visits):
    frame = visits.assign(hash=(person_of(visits) // 2).map("x{}f".format))
    assert draft_task(frame, "id", "date").person == "hash"


def test_one_extreme_patient_changes_nothing_that_the_draft_shows(visits):
    def draft_with(extreme, rows):
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), unit="D")
        planted = visits.iloc[[0] * rows].assign(id="Z", date=days, load=extreme, dose=extreme, age=extreme, drug="zz")
        frame = pd.concat([visits, planted])
        draft = make_draft(frame, "id", "date", "visit")
        assert read_cohort(frame, draft.task).lengths.max() == rows
        return draft.toml

    assert draft_with(987_654.5, 777) == draft_with(55_555_555.5, 3_000)


def test_the_horizon_is_shared_or_rounded():
    people = np.arange(100)
    assert summaries.safe_horizon(np.array([48] * 99 + [500]), people) == 48
    assert summaries.safe_horizon(np.arange(1, 101), people) == 150


@given(st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 3)), min_size=1, max_size=12), st.booleans())
def test_proposed_bins_are_always_valid(doses, has_none):
    values = np.resize(doses, 90) * (1 + np.arange(90) % len(doses) % 2 * np.arange(90) / 1000)
    edges, doses = summaries.safe_bins(values, np.arange(90), has_none)
    task = Task(name="t", id="id", variables=(Variable("x", role="action", edges=edges, doses=doses),))
    assert task.action_count == len(doses) != 1


def test_one_edit_makes_any_column_an_action(visits, save):
    person = person_of(visits)
    frame = visits.assign(
        level=pd.Series(5 * (1 + visits.index % 3)).where(visits.index % 4 > 0),
        vent=(person % 2).where(person > 20),
        arm=(person % 2).map({0: "a", 1: "b"}).where(~visits["id"].duplicated() & (person > 20)),
    )
    draft = make_draft(frame, "id", "date", "1d")
    for name in frame.columns.drop(["id", "date", "died"]):
        cohort = read_cohort(frame, save(draft.toml.replace("actions = []", f'actions = ["{name}"]'), "task.toml"))
        assert [action.name for action in cohort.task.actions] == [name]
        assert set(cohort.actions) == set(range(cohort.task.action_count)) != {0}


def test_a_blank_dose_is_the_first_action(visits, save):
    toml = make_draft(visits, "id", "date").toml
    task = load_task(save(toml.replace('name = "dose"', 'name = "dose"\nrole = "action"'), "task.toml"))
    assert task == draft_task(visits, "id", "date", actions=["dose"])
    assert np.array_equal(read_cohort(visits, task).actions == 0, visits["dose"].isna())


@pytest.mark.parametrize(
    ("name", "times", "step", "expected"),
    [
        ("t", [0, 1, 2], None, ("index", "step")),
        ("hours", [0, 4, 8], None, ("4h", "hour")),
        ("studyday", [0, 3, 10], None, ("visit", "day")),
        ("t", [0, 0.5, 2], "1h", ("1h", "hour")),
        ("time_min", [0, 30, 120], "1h", ("1h", "minute")),
        ("t", [1.7e9, 1.7e9 + 100, 1.7e9 + 7200], "1h", ("1h", "second")),
        ("t", list(pd.period_range("2024-01", periods=3, freq="M")), "1mo", ("1mo", "month")),
        ("t", ["2024-01-01", "2024-01-08", "2024-01-15"], None, ("1w", "week")),
    ],
)
def test_the_step_and_unit_are_judged_from_the_times(name, times, step, expected):
    frame = pd.DataFrame({"id": np.repeat(range(12), 3), name: times * 12, "x": np.arange(36) / 7})
    task = draft_task(frame, "id", name, step)
    assert (task.step, task.time_unit) == expected
    assert set(read_cohort(frame, task).lengths) == {3}


def test_a_time_of_unknown_unit_is_not_stretched():
    frame = pd.DataFrame({"id": np.repeat(range(12), 2), "offset": [0, 60] * 12, "x": 1})
    with pytest.raises(HealthGymError, match="--time-unit"):
        draft_task(frame, "id", "offset", "1h")
    assert draft_task(frame, "id", "offset", "1h", time_unit="minutes").horizon == 2


def test_a_stray_word_among_numbers_is_an_error_until_it_is_called_a_blank(visits):
    frame = visits.assign(load=visits["load"].astype(object).where(visits.index != 0, "clotted"))
    with pytest.raises(HealthGymError, match="column 'load' has 'clotted' for patient P000"):
        draft_task(frame, "id", "date")
    assert not read_cohort(frame, draft_task(frame, "id", "date", blanks=["clotted"])).measured("load")[0]


def test_a_frequent_word_does_not_turn_numbers_into_levels(visits):
    frame = visits.assign(load=visits["load"].astype(object).where(visits.index % 3 == 0, "undetectable"))
    with pytest.raises(HealthGymError, match="'undetectable'"):
        draft_task(frame, "id", "date")


def test_a_measurement_flag_is_tied_to_its_variable(visits):
    frame = visits.assign(load_m=visits["load"].notna(), load=visits.groupby("id")["load"].ffill().fillna(1))
    task = draft_task(frame, "id", "date", actions=["load"])
    assert (task.variable("load").flag, task.variable("excess").flag) == ("load_m", None)
    assert task.variable("load_m").role == "co-treatment"


def test_any_column_name_survives_the_task_file(visits):
    name = 'a "b" \\ \n# é \x7f 😀'
    assert draft_task(visits.rename(columns={"load": name}), "id", "date").variable(name).is_numeric


def test_too_few_people_are_refused(visits):
    with pytest.raises(HealthGymError, match="fewer than 10 people"):
        draft_task(visits[person_of(visits) < 9], "id", "date")


def test_a_sparse_hand_written_task_is_completed_by_the_same_rules(visits, make_task):
    task = make_task(
        'name = "sex", type = "binary", role = "static"',
        'name = "drug", type = "categorical"',
        'name = "site", type = "categorical"',
        'name = "load"',
        'name = "dose", role = "action", blank = "default"',
        head='time = "date"\nstep = "visit"',
    )
    frame = visits.assign(site=np.where(visits["id"] == "P000", 4711, 1 + visits.index % 2))
    frame.loc[frame["id"] == "P000", ["drug", "load", "dose"]] = ["unique", 987654.0, 987654.0]
    completed = read_cohort(frame, task).task
    text = format_task(completed)
    assert parse_task(text, "a model") == completed
    assert not [secret for secret in ("unique", "4711", "9876") if secret in text]
    assert completed.variable("drug").labels == ("aspirin", "héparine", "other")
    assert completed.variable("sex").labels == ("F", "M")
    holdout = read_cohort(frame.assign(drug="unseen", site=9), completed)
    assert holdout.task is completed
    assert set(holdout.to_frame(labels=True)[["drug", "site"]].to_numpy().flat) == {"other"}


@pytest.mark.parametrize(
    ("name", "draw", "is_kept"),
    [
        ("futime", lambda rng: rng.integers(40, 5_200, 300), True),
        ("time", lambda rng: rng.integers(2_500, 4_000, 300), True),
        ("minutes_to_event", lambda rng: rng.integers(1, 99_000, 300), True),
        ("year", lambda rng: rng.integers(1978, 2020, 300), True),
        ("time", lambda rng: rng.integers(43_000, 46_000, 300), False),
        ("entry_date", lambda rng: rng.integers(3_000, 9_000, 300), False),
        ("seen_at", lambda rng: rng.integers(1.5e9, 1.7e9, 300), False),
    ],
)
def test_follow_up_times_and_years_are_kept_and_dates_are_not(name, draw, is_kept):
    frame = pd.DataFrame({"key": range(300), "x": np.arange(300) / 7, name: draw(np.random.default_rng(0))})
    assert (name in draft_task(frame, "key").index) == is_kept


@pytest.mark.parametrize("factor", [1e-15, 1e-6, 1e3])
def test_a_draft_does_not_depend_on_the_unit(visits, factor):
    def constants(frame):
        task = draft_task(frame, "id", "date", actions=["dose"])
        dose, load = task.variable("dose"), task.variable("load")
        return np.array([*dose.range, *dose.edges, *dose.doses, *load.range, load.default])

    scaled = visits.assign(dose=visits["dose"] * factor, load=visits["load"] * factor)
    np.testing.assert_allclose(constants(scaled), factor * constants(visits), rtol=1e-9)


def test_columns_may_be_named_by_numbers():
    frame = pd.DataFrame({1: np.repeat(range(20), 3), 0: [0, 1, 2] * 20, 2: np.arange(60) / 7})
    task = draft_task(frame, id=1, time=0, actions=[2])
    assert (task.keys, task.actions[0].name, list(read_cohort(frame, task).lengths)) == (("1", "0"), "2", [3] * 20)


def test_drafting_again_loses_no_edit(visits, tmp_path):
    visits.to_csv(tmp_path / "visits.csv", index=False)
    out = tmp_path / "task.toml"
    command = ["init", str(tmp_path / "visits.csv"), "--id", "id", "--time", "date", "--out", str(out)]
    for edit, step in enumerate(["1d", "2d", "3d"]):
        out.write_text(f"# edit {edit}")
        assert main([*command, "--step", step]) == main(command) == 0
    assert {f"# edit {edit}" for edit in range(3)} <= {path.read_text("utf-8") for path in tmp_path.glob("task.*")}


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times,
        lambda times: times.dt.tz_localize("Asia/Kolkata"),
        lambda times: times.dt.tz_localize("America/St_Johns").astype(str),
        lambda times: (times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
)
def test_the_time_of_day_is_kept_and_reads_back(spell, tmp_path):
    stay = np.repeat(range(24), 3)
    times = pd.Series(pd.Timestamp("2024-07-01 00:40") + pd.to_timedelta(25 * stay + [0, 4, 8] * 24, unit="h"))
    frame = pd.DataFrame({"id": stay, "time": spell(times), "x": np.arange(72) / 7})
    cohort = read_cohort(frame, draft_task(frame, "id", "time", "4h"))
    task = cohort.task
    assert (task.step_hours, task.start_hour.role) == (4, "static")
    assert np.array_equal(cohort.column(task.start_hour.name), stay)
    cohort.save(tmp_path / "out.csv")
    hours = pd.read_csv(tmp_path / "out.csv")["time"] * task.unit_seconds / 3600
    np.testing.assert_allclose(hours[-3:], [23, 27, 31])
    assert np.array_equal(read_cohort(tmp_path / "out.csv", task).values, cohort.values)
    assert draft_task(frame, "id", "time", "1d").start_hour is None
