"""Model and task files that release 0.1.0 saved open whole, and draw what they drew then. See `make.py`."""

import json
import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from healthgym_env import load_model, load_task
from healthgym_env.models.stepwise import StepwiseModel

make = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("make.py"))))
FILES = make.FILES
TASKS = json.loads((FILES / "tasks.json").read_text(encoding="utf-8"))

# Fresh patients, of another seed, stand against the 2,000 recorded ones, so that the noise itself may change.
PATIENTS, SEED = 6000, 1
MAX_KS = 0.064  # which chance passes once in 100,000 comparisons
MAX_CORRELATION_GAP = 0.12  # 4.6 standard errors

every_model = pytest.mark.parametrize("name", make.MODELS)


@cache
def model_of(name):
    return load_model(FILES / f"{name}.hgym")


@cache
def sample_of(name):
    return model_of(name).sample(PATIENTS, SEED).to_frame()


@cache
def episodes_of(name):
    model, action, effects = make.EPISODES[name]
    return make.play(FILES / f"{model}.hgym", action, effects, PATIENTS, SEED)


def recorded(name):
    return pd.read_parquet(FILES / f"{name}.parquet")


def changes(then, now, where=""):
    """Where `now` lacks or alters something that `then` held. It may hold more."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [found for key in then for found in changes(then[key], now.get(key, "absent"), f"{where}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [found for key, part in enumerate(then) for found in changes(part, now[key], f"{where}/{key}")]
    return [] if then == now else [f"{where}: {then!r} became {now!r}"]


def traits_of(table):
    """Of each stay: its length, and each column's first, last and mean value, movement and share of blanks."""
    columns = table.drop(columns=["stay", "person"], errors="ignore")
    numbers = pd.get_dummies(columns).astype(float)
    stays, moves = numbers.groupby(table["stay"]), numbers.groupby(table["stay"]).diff().abs()
    traits = {
        "first": stays.first(),
        "last": stays.last(),
        "mean": stays.mean(),
        "movement": moves.groupby(table["stay"]).mean(),
        "blanks": columns.isna().groupby(table["stay"]).mean(),
        "length": stays.size().to_frame("stay"),
    }
    return pd.concat(traits, axis=1).round(4).fillna(-1e9)


def differences(then, now):
    """The traits of stays whose distribution, or whose rank correlation with another, is past its tolerance."""
    assert list(now.columns) == list(then.columns)
    then, now = traits_of(then), traits_of(now)
    found = {trait for trait in then if ks_2samp(then[trait], now[trait], method="asymp").statistic > MAX_KS}
    gaps = (then["mean"].corr("spearman") - now["mean"].corr("spearman")).abs().stack()
    return found | set(gaps.index[gaps > MAX_CORRELATION_GAP])


@every_model
def test_a_model_opens_whole_and_stays_whole_when_saved_again(name, tmp_path):
    then = json.loads((FILES / f"{name}.json").read_text(encoding="utf-8"))
    model_of(name).save(tmp_path / "again.hgym")
    again = load_model(tmp_path / "again.hgym")
    assert changes(then, make.contents_of(model_of(name))) == []
    assert changes(then, make.contents_of(again)) == []
    assert np.array_equal(again.sample(20).values, model_of(name).sample(20).values)


@pytest.mark.parametrize("name", TASKS)
def test_a_task_file_opens_whole(name):
    assert changes(TASKS[name], make.fields_of(load_task(FILES / name))) == []


@every_model
def test_a_model_samples_the_same_distribution(name):
    assert differences(recorded(name), sample_of(name)) == set()


@pytest.mark.parametrize("name", make.EPISODES)
def test_episodes_have_the_same_distribution(name):
    assert differences(recorded(name), episodes_of(name)) == set()


def test_samples_keep_the_rules_of_the_task():
    table = sample_of("ward-stepwise")
    pressures = table[["diastolic", "mean", "systolic"]].dropna().to_numpy(float)
    assert (np.diff(pressures) >= 0).all()
    assert np.allclose(table["given"], table.groupby("stay")["pressor"].cumsum())


def test_a_subgroup_is_sampled():
    table = model_of("ward-stepwise").sample(50, static={"site": "île", "age": (70, 100)}).to_frame()
    assert set(table["site"]) == {"île"}
    assert table["age"].min() >= 70


def test_the_declared_effects_show():
    treated, untreated = (episodes_of(name).groupby("stay") for name in ("ward-treated", "ward-untreated"))
    rise = treated["mean"].nth(1).to_numpy() - untreated["mean"].nth(1).to_numpy()
    assert np.median(rise) == 12  # what the task declares for a dose of 15
    assert treated["reward"].sum().mean() > untreated["reward"].sum().mean() + 0.05


@pytest.mark.parametrize("name", ["ward-treated", "ward-as-learned", "clinic-treated"])
def test_a_single_environment_steps_as_the_vector_one(name):
    model, action, effects = make.EPISODES[name]
    env = gym.make("HealthGym-Custom-v0", model=FILES / f"{model}.hgym", effects=effects, reward=make.survival)
    for seed in range(5):
        values, over = [env.reset(seed=seed)[1]["values"]], False
        while not over:
            _, _, terminated, truncated, info = env.step(action)
            values.append(info["values"])
            over = terminated or truncated
        expected = make.play(model_of(model), action, effects, 2, seed).query("stay == 0")
        assert np.allclose(values, expected[list(env.unwrapped.observation_names)])


def misread(name, change):
    file = model_of("ward-stepwise").file
    arrays = file.arrays | {name: change(file.arrays[name])}
    return StepwiseModel(replace(file, arrays=arrays)).sample(PATIENTS, SEED).to_frame()


def test_the_tolerances_catch_a_misread_model():
    then = recorded("ward-stepwise")
    assert ("length", "stay") in differences(then, misread("end_log_odds", lambda odds: odds + np.float32(0.5)))
    assert differences(then, misread("noise.step.kinds", np.zeros_like))


@every_model
def test_the_tolerances_catch_a_shifted_column(name):
    table, column = sample_of(name), "marker" if name.startswith("clinic") else "mean"
    shifted = table.assign(**{column: table[column] + 0.25 * table[column].std()})
    assert ("mean", column) in differences(recorded(name), shifted)


def test_the_tolerances_catch_a_lost_correlation_and_a_lost_effect():
    table = sample_of("ward-stepwise")
    others = np.random.default_rng(0).permutation(table.groupby("stay")["died"].first())
    assert ("died", "mean") in differences(recorded("ward-stepwise"), table.assign(died=others[table["stay"]]))
    assert ("mean", "mean") in differences(recorded("ward-treated"), episodes_of("ward-as-learned"))


def test_a_lost_or_altered_field_is_noticed():
    then = {"card": {"seed": 0, "rows": [1, 2]}}
    assert changes(then, {"card": {"seed": 0, "rows": [1, 2], "new": 1}}) == []
    assert changes(then, {"card": {"rows": [1, 3]}}) == ["/card/seed: 0 became 'absent'", "/card/rows/1: 2 became 3"]
