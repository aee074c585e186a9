"""A setting is honoured or refused: none is ignored, or read as a truth value."""

import numpy as np
import pytest

from healthgym_env import HealthGymError

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
alone_and_together = pytest.mark.parametrize("num_envs", [None, 2])


@alone_and_together
@pytest.mark.parametrize("effects", [0.5, 0, 1, None, "False", {}, {"dose": 2}])
def test_effects_are_on_or_off(toy, num_envs, effects):
    with pytest.raises(HealthGymError, match="effects is True or False"):
        toy(num_envs, effects=effects)


def test_numpys_booleans_and_integers_are_taken(toy):
    assert toy(np.int64(2), effects=np.False_, history=np.int32(2)).reset(seed=np.uint8(1))[0].shape[0] == 2


@alone_and_together
@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("", {"histroy": 2}, "no setting 'histroy'. It has: model, reward, history, effects, start, render_mode"),
        ("", {"data": "ward.csv"}, "no setting 'data'"),
        ("", {"count": 3}, "no setting 'count'"),
        ("-Replay", {"effects": False}, "no setting 'effects'. It has: model, data, task, patients, reward, history"),
        ("-Replay", {"task": "hiv"}, "task= says how to read data="),
        ("-Replay", {"patients": 0.5}, "patients is a whole number"),
        ("-Replay", {"data": "ward.csv", "patients": 5}, "data= brings its own"),
        ("", {"model": 0}, "model is a path"),
        ("-Replay", {"model": ["hiv"]}, "model is a path"),
        ("", {"reward": {"name": "hiv"}}, "no reward named"),
        ("", {"history": True}, "history is a whole number"),
        ("", {"start": False}, "start is a dict"),
        ("", {"start": "female"}, "start is a dict"),
        ("", {"start": {"static": 0}}, "static maps"),
        ("-Replay", {"start": {"static": ""}}, "static maps"),
    ],
)
def test_a_faulty_setting_is_named(toy, num_envs, kind, settings, message):
    with pytest.raises(HealthGymError, match=message):
        toy(num_envs, kind, **settings)


@pytest.mark.parametrize("limit", [0, 0.5, True, "3"])
def test_a_time_limit_is_a_count(toy, limit):
    with pytest.raises(HealthGymError, match="max_episode_steps is a whole number"):
        toy(2, max_episode_steps=limit)


@alone_and_together
@pytest.mark.parametrize("arguments", [{"options": 0}, {"options": []}, {"seed": True}, {"seed": -1}, {"seed": 0.5}])
def test_a_faulty_reset_is_named(toy, num_envs, arguments):
    with pytest.raises(HealthGymError, match=next(iter(arguments))):
        toy(num_envs).reset(**arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "sepsis"}, "is a cohort of task 'toy' already"),
        ({"start": {"step": True}}, "'step' is a whole number"),
        ({"start": {"patient": np.arange(9) > 3}}, "not a mask"),
    ],
)
def test_a_faulty_choice_among_logged_stays_is_named(toy, toy_model, settings, message):
    with pytest.raises(HealthGymError, match=message):
        toy(kind="-Replay", data=toy_model().sample(9), **settings)
