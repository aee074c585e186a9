"""Stacked observations, chosen patients and clones."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, FrameStackObservation
from scipy import stats

from healthgym_env import HealthGymError
from healthgym_env.offline import observations
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.starting import start_episodes, start_from, start_subgroup

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
REFERENCE = "HealthGym-HIV-Reference-v0"
KEYS = patient_keys(0, np.arange(2000))


def shown(env, info, name):
    return info["values"][..., env.unwrapped.observation_names.index(name)]


@pytest.mark.parametrize("env_id", [REFERENCE, "HealthGym-HIV-Replay-v0"])
def test_history_is_gymnasiums_frame_stack(env_id, hiv_cohort):
    data = {"data": hiv_cohort.take(np.arange(5))} if "Replay" in env_id else {}
    ours = gym.make(env_id, history=3, **data)
    theirs = FlattenObservation(FrameStackObservation(gym.make(env_id, **data), 3))
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for action in range(5):
        observation, *_, info = ours.step(action)
        np.testing.assert_array_equal(observation, theirs.step(action)[0])
    assert [shown(ours, info, name) for name in ("step [t-2]", "step [t-1]", "step")] == [3, 4, 5]


def test_the_other_statics_follow_their_conditional_distribution(toy_model):
    simulator = toy_model().simulator()
    women = start_subgroup(simulator, KEYS, {"sex": "f"}).charts
    assert (women[:, 1] == 1).all()
    assert stats.kstest(women[:, 0], lambda age: (age / 80) ** 2).pvalue > 0.01

    young = start_subgroup(simulator, KEYS, {"age": (10, 30)}).charts
    assert stats.kstest(young[:, 0], stats.uniform(10, 20).cdf).pvalue > 0.01
    exact = start_subgroup(simulator, KEYS, {"age": 60}).charts
    assert (exact[:, 0] == 60).all()
    assert [young[:, 1].mean(), exact[:, 1].mean()] == pytest.approx([0.25, 0.75], abs=0.03)


def test_a_redrawn_patient_does_not_depend_on_the_rest_of_the_batch(toy_model):
    simulator, static = toy_model().simulator(), {"age": (0, 1)}
    few, many = (start_episodes(simulator, KEYS[:count], static) for count in (3, 2000))
    np.testing.assert_array_equal(few.charts, many.charts[:3])
    assert len(np.unique(many.keys)) == 2000


def test_only_stays_of_one_row_are_redrawn(toy_model):
    simulator = toy_model().simulator()
    drawn, started = simulator.start(KEYS), start_episodes(simulator, KEYS)
    assert not started.last.any()
    np.testing.assert_array_equal(started.keys != KEYS, drawn.last)


def test_a_history_is_lived_through(toy_model):
    model = toy_model()
    cohort = model.sample(200)
    cohort = cohort.take(cohort.lengths < 6)
    patients = start_from(model.simulator(), KEYS[: len(cohort)], cohort)
    assert not patients.last.any()
    np.testing.assert_array_equal(patients.steps, cohort.lengths - 1)
    np.testing.assert_array_equal(patients.hidden["given"], cohort.column("level")[cohort.ends])


@pytest.mark.parametrize("kind", ["", "-Replay"])
def test_a_subgroup_holds_across_autoresets_and_until_the_next_reset(toy, kind):
    envs = toy(num_envs=30, kind=kind)
    envs.reset(seed=0, options={"static": {"sex": "f", "age": (50, 70)}})
    for _ in range(10):
        info = envs.step(np.zeros(30, dtype=int))[-1]
        assert (shown(envs, info, "sex") == 1).all()
        assert (np.abs(shown(envs, info, "age") - 60) <= 10).all()
    assert (shown(envs, envs.reset()[1], "sex") == 0).any()


def test_start_gives_the_options_of_every_reset(toy):
    env = toy(start={"static": {"age": 33}})
    assert [shown(env, env.reset()[1], "age") for _ in range(3)] == [33] * 3


@pytest.mark.parametrize("env_id", [REFERENCE, "HealthGym-HIV-v0"])
def test_an_episode_goes_on_from_a_logged_patient_or_from_given_rows(env_id, hiv_cohort):
    env, stay = gym.make(env_id, history=4, render_mode="ansi"), hiv_cohort.take(np.array([7]))
    by_id = env.reset(seed=0, options={"data": hiv_cohort, "patient": 7, "step": 12})[0], env.render(), env.step(3)[0]
    by_rows = env.reset(seed=0, options={"history": stay.to_frame()[:13]})[0], env.render(), env.step(3)[0]
    np.testing.assert_array_equal(by_id[0], observations(stay, history=4)[12])
    np.testing.assert_equal(by_id, by_rows)
    assert [env.step(3)[2] for _ in range(46)] == [False] * 45 + [True]


def test_a_vector_environment_takes_one_patient_a_place_or_draws_from_a_pool(hiv_cohort):
    envs, logged = gym.make_vec(REFERENCE, 3), observations(hiv_cohort.take(np.arange(10)))
    found, _ = envs.reset(seed=0, options={"data": hiv_cohort, "patient": [9, 2, 4], "step": 5})
    np.testing.assert_array_equal(found, logged[[545, 125, 245]])
    found, _ = envs.reset(seed=0, options={"data": hiv_cohort, "patient": 2})
    np.testing.assert_array_equal(found, logged[[120] * 3])


def test_a_clone_keeps_the_past_and_changes_the_future():
    def future(env):
        return [env.step(3)[1] for _ in range(30)]

    env = gym.make(REFERENCE, render_mode="ansi")
    env.reset(seed=0)
    env.step(3)
    untouched = copy.deepcopy(env)
    first, again, second, unseeded = (env.unwrapped.clone(seed) for seed in (1, 1, 2, None))
    assert first.render() == env.render()
    futures = [future(each) for each in (first, second, unseeded, env)]
    assert (future(again), future(untouched)) == (futures[0], futures[3])
    assert len(set(map(tuple, futures))) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statics": {}}, "any of"),
        ({"patient": 1}, "'data'"),
        ({"static": "f"}, "maps the names"),
        ({"static": {"weight": 1}}, "no variable 'weight'"),
        ({"static": {"level": 1}}, "not static"),
        ({"static": {"sex": "x"}}, "cannot be 'x'"),
        ({"static": {"age": None}}, "takes a code"),
        ({"static": {"age": 95}}, "Hardly any"),
        ({"static": {"age": (30, 20)}}, "lower end first"),
    ],
)
def test_impossible_starts_are_named(toy, options, message):
    with pytest.raises(HealthGymError, match=message):
        toy().reset(options=options)


def test_impossible_logged_starts_are_named(toy, hiv_cohort):
    env, stays = gym.make(REFERENCE), hiv_cohort.take(np.arange(3))
    for options, message in (
        ({"data": stays, "patient": 8}, "no patient 8"),
        ({"data": stays, "patient": 1, "step": 59}, "patient 1 has no row after step 59"),
        ({"data": stays, "step": -1}, "whole number"),
        ({"history": stays}, "no step left"),
    ):
        with pytest.raises(HealthGymError, match=message):
            env.reset(options=options)
    with pytest.raises(HealthGymError, match="no column 'age'"):
        toy().reset(options={"data": stays})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": None}, "needs model="),
        ({"model": "absent.hgym"}, "no such model file"),
        ({"history": 0}, "history is"),
        ({"reward": None}, "names no reward"),
        ({"kind": "-Replay", "model": None}, "needs data="),
    ],
)
def test_bad_settings_are_named(toy, settings, message):
    with pytest.raises(HealthGymError, match=message):
        toy(**settings)
