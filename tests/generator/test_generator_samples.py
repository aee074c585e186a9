import tracemalloc
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ks_2samp

import diffusion
from healthgym_env import HealthGymError, read_cohort
from healthgym_env.tasks import Task, Variable


@pytest.fixture(scope="module")
def sample(model):
    return model.sample(13_000, seed=0)


def test_marginals_lengths_and_blanks_match(cohort, sample):
    for name in ("age", "pressure", "lab", "dose", "given"):
        assert ks_2samp(cohort.column(name), sample.column(name)).statistic < 0.05, name
    assert ks_2samp(cohort.lengths, sample.lengths).statistic < 0.05
    assert sample.measured("lab").mean() == pytest.approx(0.3, abs=0.02)


def test_the_outcome_depends_on_the_patient(sample):
    first = sample.to_frame().groupby("id").first()
    assert first["died"][first["age"] > 70].mean() > first["died"][first["age"] < 50].mean() + 0.25


def test_the_environment_responds_as_the_source_did(model):
    envs = gym.make_vec("HealthGym-Custom-v0", num_envs=1000, model=model, reward=lambda r, a, n, d: n["pressure"])
    means = []
    for action in range(3):
        envs.reset(seed=0)
        means.append(envs.step(np.full(1000, action))[1].mean())
    np.testing.assert_allclose(means, [70, 70, 90], atol=2.5)


def test_unmeasured_values_carry_forward_exactly(sample):
    carried = ~sample.measured("lab") & (sample.steps > 0)
    assert (np.diff(sample.column("lab"), prepend=0)[carried] == 0).all()


def test_ids_times_and_totals_are_constructed(sample):
    frame = sample.to_frame()
    assert not frame.duplicated(["id", "hour"]).any()
    assert (frame["hour"] == frame.groupby("id").cumcount()).all()
    np.testing.assert_allclose(frame["given"], frame["dose"].fillna(0).groupby(frame["id"]).cumsum())


def test_values_lie_on_the_recording_grid(sample):
    assert (sample.column("pressure") % 1 == 0).all()
    assert (sample.column("lab") == sample.column("lab").round(1)).all()


def test_every_declared_level_is_reachable(sample):
    assert 0.002 < (sample.column("band")[sample.starts] == 2).mean() < 0.03


def test_samples_do_not_pile_up_at_their_limits(sample):
    pressure = sample.column("pressure")
    assert max((pressure == pressure.min()).mean(), (pressure == pressure.max()).mean()) < 0.003


def test_an_extreme_patient_is_in_neither_the_file_nor_a_sample(saved, model, sample, extreme):
    assert len(sample.values) >= 100_000
    assert sample.values.max() < 1000
    assert np.setdiff1d(model.file.arrays["vocabulary.values"], model.task.initial_chart).max() < 1000
    with zipfile.ZipFile(saved) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    for value in extreme.values():
        assert str(int(value)).encode() not in content
        assert np.float64(value).tobytes() not in content
        assert np.float32(value).tobytes() not in content


def test_a_seed_fixes_the_sample_across_saving(model, saved):
    first, again, other = model.sample(50, seed=1), diffusion.load(saved).sample(50, seed=1), model.sample(50, seed=2)
    np.testing.assert_array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


def test_a_fit_repeats_in_any_column_order_and_leaves_global_state_alone(frames, task, small, tmp_path):
    frame, state = frames(100, seed=2), torch.get_rng_state()
    for name, table in (("first", frame), ("second", frame.iloc[:, ::-1])):
        diffusion.fit(read_cohort(table, task), seed=3, updates=20, **small).save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert torch.equal(state, torch.get_rng_state())


def test_values_that_change_in_spite_of_their_flag_are_drawn_on_every_row(small):
    rng = np.random.default_rng(0)
    variables = (Variable("x", range=(-5.0, 5.0), flag="m"), Variable("m", type="binary"))
    columns = {
        "id": np.arange(500) // 5,
        "t": np.arange(500) % 5,
        "x": rng.normal(size=500),
        "m": rng.integers(0, 2, 500),
    }
    cohort = read_cohort(pd.DataFrame(columns), Task(name="t", id="id", time="t", horizon=5, variables=variables))
    sample = diffusion.fit(cohort, updates=60, **small).sample(200)
    assert (np.diff(sample.column("x"))[sample.column("m")[1:] == 0] != 0).mean() > 0.8


def test_constant_and_empty_columns_stay_so(small):
    variables = tuple(Variable(name, range=(0.0, 10.0)) for name in ("constant", "empty"))
    frame = pd.DataFrame({"id": np.arange(400) // 4, "t": np.arange(400) % 4, "constant": 3.0, "empty": np.nan})
    cohort = read_cohort(frame, Task(name="t", id="id", time="t", horizon=4, variables=variables))
    sample = diffusion.fit(cohort, updates=100, **small).sample(500).to_frame()
    assert (sample["constant"] == 3).all()
    assert sample["empty"].isna().all()


def test_50_000_stays_of_45_rows_train_and_sample_in_bounded_memory(small):
    rows = np.arange(50_000 * 45)
    frame = pd.DataFrame({"id": rows // 45, "t": rows % 45, "x": np.random.default_rng(0).integers(0, 100, len(rows))})
    task = Task(name="t", id="id", time="t", horizon=45, variables=(Variable("x", range=(0.0, 100.0)),))
    cohort = read_cohort(frame, task)
    tracemalloc.start()
    model = diffusion.fit(cohort, updates=3, **small)
    training = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    held = tracemalloc.get_traced_memory()[0]
    assert sum(len(part) for part in model.batches(10_000)) == 10_000
    sampling = tracemalloc.get_traced_memory()[1] - held
    tracemalloc.stop()
    assert training < 10 * cohort.values.nbytes
    assert sampling < 100e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minutes": 1, "updates": 1}, "not both"),
        ({"minutes": -1}, "positive"),
        ({"widht": 8}, "widht"),
        ({"seed": -1}, "seed"),
        ({"generator": "magic"}, "no generator named"),
    ],
)
def test_bad_arguments_are_named(cohort, arguments, message):
    with pytest.raises(HealthGymError, match=message):
        diffusion.fit(cohort, **arguments)


def test_too_few_people_are_refused(cohort):
    with pytest.raises(HealthGymError, match="too few"):
        diffusion.fit(cohort.take(np.arange(5)))


def test_values_that_follow_from_others_and_rows_without_a_reading_keep_their_shares(small):
    rng, rows = np.random.default_rng(0), np.arange(8000)
    low = rng.normal(55, 4, len(rows)).round()
    high = (low + rng.normal(55, 5, len(rows))).round()
    mean = ((high + 2 * low) / 3).round(2)
    mean = np.where(rows // 8 % 2, mean, (mean + rng.normal(0, 3, len(rows))).round())
    frame = pd.DataFrame({"mean": mean, "low": low, "high": high})
    frame[(rng.random(len(rows)) < 0.2) & (rows % 8 > 0)] = np.nan
    variables = tuple(Variable(name, range=(0.0, 250.0)) for name in frame)
    task = Task(name="t", id="id", time="t", horizon=8, variables=variables)
    real = read_cohort(frame.ffill().assign(id=rows // 8, t=rows % 8), task)

    def shares(cohort):
        mean, low, high = values = cohort.values[:, :3].T
        return np.mean(np.abs(mean - (high + 2 * low) / 3) < 1), (np.diff(values) == 0).all(axis=0).mean()

    np.testing.assert_allclose(shares(diffusion.fit(real, updates=200, **small).sample(2000)), shares(real), atol=0.05)


def test_a_small_cohort_keeps_its_distributions(frames, task):
    cohort = read_cohort(frames(250, seed=3), task)
    sample = diffusion.fit(cohort, updates=100, width=32, memory=8, progress=False).sample(3000)
    for name in ("age", "pressure", "lab", "dose"):
        assert ks_2samp(cohort.column(name), sample.column(name)).statistic < 0.07, name
