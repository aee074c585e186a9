"""Units, gaps, flags and rhythms that real tables have."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import diffusion
from healthgym_env import draft_task, read_cohort
from healthgym_env.tasks import Task, Variable


def ward(stays, rows, **columns):
    return pd.DataFrame({"id": np.arange(stays).repeat(rows), "t": np.tile(np.arange(rows), stays), **columns})


def drafted(frame, **options):
    return read_cohort(frame, draft_task(frame, id="id", time="t", **options))


def test_no_sample_depends_on_a_column_s_unit(small):
    values = np.random.default_rng(0).lognormal(size=600)
    samples = [
        diffusion.fit(drafted(ward(100, 6, x=values * unit)), updates=5, **small).sample(200).column("x") / unit
        for unit in (1, 1e-9, 1e12)
    ]
    assert len(np.unique(samples[0])) > 200
    np.testing.assert_allclose(samples[1], samples[0], rtol=1e-6)
    np.testing.assert_allclose(samples[2], samples[0], rtol=1e-6)


def test_an_empty_stretch_stays_empty(small):
    rng = np.random.default_rng(0)
    age = rng.normal(66, 16, 400).clip(18)
    age = np.where(age >= 90, rng.uniform(300, 303, 400), age).round(2)
    frame = ward(400, 2, age=age.repeat(2), pulse=rng.normal(85, 10, 800).round())
    drawn = diffusion.fit(drafted(frame), updates=30, **small).sample(4000).column("age")
    assert not ((drawn > 95) & (drawn < 295)).any()
    assert (drawn > 295).mean() == pytest.approx((age > 295).mean(), abs=0.015)


def test_an_action_that_never_varies_never_does(small):
    variables = (Variable("x", range=(-5.0, 5.0)), Variable("drug", "categorical", "action", codes=(0.0, 1.0, 2.0)))
    frame = ward(60, 5, x=np.random.default_rng(0).normal(size=300), drug=1)
    cohort = read_cohort(frame, Task(name="t", id="id", time="t", horizon=5, variables=variables))
    assert (diffusion.fit(cohort, updates=5, **small).sample(20_000).column("drug") == 1).all()


def test_a_flagged_dose_changes_only_where_it_is_recorded(small):
    """Before its first record the table holds 0.21, which is not the task's default and lies in another bin."""
    rng = np.random.default_rng(0)
    recorded = rng.random((300, 8)) < 0.25
    set_to = np.where(recorded, rng.integers(30, 101, (300, 8)) / 100, np.nan)
    frame = ward(300, 8, oxygen=pd.DataFrame(set_to).ffill(axis=1).fillna(0.21).to_numpy().ravel())
    frame = frame.assign(m=recorded.ravel().astype(int), x=rng.normal(size=2400))
    dose = {"range": (0.2, 1.0), "edges": (0.35, 0.7), "doses": (0.3, 0.5, 0.8), "default": 0.5, "blank": "previous"}
    variables = (
        Variable("x", range=(-5.0, 5.0)),
        Variable("oxygen", role="action", flag="m", **dose),
        Variable("m", "binary", "co-treatment"),
    )
    cohort = read_cohort(frame, Task(name="t", id="id", time="t", horizon=8, variables=variables))
    model = diffusion.fit(cohort, updates=60, **small)
    sample = model.sample(3000)
    oxygen, is_recorded = sample.column("oxygen").reshape(-1, 8), sample.column("m").reshape(-1, 8) == 1
    assert not np.diff(oxygen, prepend=0.21)[~is_recorded].any()
    assert is_recorded[:, 0].mean() == pytest.approx(recorded[:, 0].mean(), abs=0.04)
    assert is_recorded.mean() == pytest.approx(recorded.mean(), abs=0.02)

    env = gym.make("HealthGym-Custom-v0", model=model, reward=lambda row, action, following, done: following["x"])
    bins = [place for place, name in enumerate(env.unwrapped.observation_names) if "oxygen" in name][:3]
    assert env.reset(seed=0)[1]["values"][bins].tolist() == [0, 1, 0]  # the default's, as in a dataset


def test_a_reading_is_carried_from_a_placeholder_that_is_not_the_default(small):
    rng = np.random.default_rng(0)
    recorded = rng.random((200, 6)) < 0.3
    lab = pd.DataFrame(np.where(recorded, rng.lognormal(size=(200, 6)).round(1) + 1, np.nan)).ffill(axis=1).fillna(0.5)
    frame = ward(200, 6, lab=lab.to_numpy().ravel(), m=recorded.ravel().astype(int))
    variables = (Variable("lab", range=(0.0, 50.0), flag="m", default=2.0), Variable("m", "binary"))
    cohort = read_cohort(frame, Task(name="t", id="id", time="t", horizon=6, variables=variables))
    sample = diffusion.fit(cohort, updates=5, **small).sample(500)
    assert not np.diff(sample.column("lab").reshape(-1, 6), prepend=0.5).ravel()[sample.column("m") == 0].any()


def test_a_test_taken_daily_at_six_stays_daily(small):
    rng = np.random.default_rng(0)
    frame = ward(120, 48, pulse=rng.normal(80, 10, 120 * 48).round())
    hours = frame["t"] + rng.integers(0, 24 * 300, 120).repeat(48)
    frame["t"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, unit="h")
    frame["lab"] = np.where(hours % 24 == 6, rng.normal(5, 1, len(frame)).round(1), np.nan)
    sample = diffusion.fit(drafted(frame, step="1h"), updates=60, **small).sample(500)
    hour = (sample.column(sample.task.start_hour.name) + sample.steps) % 24
    assert sample.measured("lab")[hour == 6].mean() > 0.97
    assert sample.measured("lab")[hour != 6].mean() < 0.002


def test_a_rhythm_is_kept_without_a_clock(small):
    rng = np.random.default_rng(0)
    is_due = (np.tile(np.arange(30), 150) + rng.integers(0, 7, 150).repeat(30)) % 7 == 0
    frame = ward(150, 30, lab=np.where(is_due, rng.normal(5, 1, 4500).round(1), np.nan), x=rng.normal(size=4500))
    measured = diffusion.fit(drafted(frame), updates=60, **small).sample(500).measured("lab").reshape(-1, 30)
    assert measured[:, 7:][measured[:, :-7]].mean() > 0.95


@pytest.mark.parametrize("share", [0, 0.5])
def test_readings_come_back_to_earlier_ones_as_often_as_in_the_data(small, share):
    rng = np.random.default_rng(0)
    values = rng.normal(100, 15, (300, 8)).round(1)
    for step in range(2, 8):
        values[:, step] = np.where(rng.random(300) < share, values[:, step - 2], values[:, step])

    def distinct(table):
        return table.groupby("id")["x"].nunique().mean()

    real = ward(300, 8, x=values.ravel())
    sample = diffusion.fit(drafted(real), updates=60, **small).sample(2000).to_frame()
    assert distinct(sample) == pytest.approx(distinct(real), abs=0.5)
