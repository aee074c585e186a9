"""What an agent may know when, on every task."""

from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

import healthgym_env
from healthgym_env.offline import transitions

IDS = {"hiv": "HealthGym-HIV", "hypotension": "HealthGym-Hypotension", "sepsis": "HealthGym-Sepsis"}
every_task = pytest.mark.parametrize("name", IDS)
simulated = pytest.mark.parametrize("env_id", [*(f"{stem}-v0" for stem in IDS.values()), "HealthGym-HIV-Reference-v0"])


@cache
def long_stay(name):
    cohort = healthgym_env.load_cohort(name, patients=10)
    return cohort.take(cohort.lengths.argmax(keepdims=True))


def episode(env, actions, seed=0):
    """Observations, rewards, and the last step's (terminated, truncated)."""
    observations, rewards = [env.reset(seed=seed)[0]], []
    for action in actions:
        observation, reward, *ends, _ = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        if any(ends):
            break
    return np.array(observations), np.array(rewards), tuple(ends)


def replayed(name, stay):
    return episode(gym.make(f"{IDS[name]}-Replay-v0", data=stay), [0] * 100)


@every_task
def test_a_rows_treatment_shows_in_neither_its_observation_nor_the_reward_before_it(name):
    stay, row = long_stay(name), 2
    values = stay.values.copy()
    for place in stay.task.lagged:
        variable = stay.task.columns[place]
        levels = variable.levels if len(variable.levels) else np.array([values[row, place] + 500])
        values[row, place] = levels[np.abs(levels - values[row, place]).argmax()]
    observations, rewards, _ = replayed(name, stay)
    changed, changed_rewards, _ = replayed(name, replace(stay, values=values))
    np.testing.assert_array_equal(changed[: row + 1], observations[: row + 1])
    np.testing.assert_array_equal(changed_rewards[:row], rewards[:row])
    assert (changed[row + 1] != observations[row + 1]).any()


def test_an_outcome_is_never_observed_and_is_paid_on_the_last_transition():
    stay = long_stay("sepsis")
    runs = []
    for died in (0, 1):
        values = stay.values.copy()
        values[:, stay.task.index["Died"]] = died
        runs.append(replayed("sepsis", replace(stay, values=values)))
    (lived, survival, _), (died, death, _) = runs
    np.testing.assert_array_equal(lived, died)
    np.testing.assert_allclose(survival - death, [0] * (len(death) - 1) + [30])


@every_task
def test_a_stay_of_t_rows_gives_one_step_fewer_and_agrees_with_its_dataset(name):
    stay = long_stay(name)
    observations, rewards, ends = replayed(name, stay)
    assert len(rewards) == stay.lengths[0] - 1
    assert ends == (True, False)
    np.testing.assert_array_equal(observations, transitions(stay).row_observations)


@simulated
def test_an_action_shows_in_the_next_observation_and_no_sooner(env_id):
    env = gym.make(env_id)
    seed = next(seed for seed in range(20) if len(episode(env, [0] * 4, seed)[1]) == 4)
    last = env.action_space.n - 1
    (usual, rewards, _), (changed, other_rewards, _) = (episode(env, [0, 0, a], seed) for a in (0, last))
    np.testing.assert_array_equal(usual[:3], changed[:3])
    np.testing.assert_array_equal(rewards[:2], other_rewards[:2])
    shown = dict(zip(env.unwrapped.observation_names, changed[3], strict=True))
    for variable, level in env.unwrapped.task.decode_action(last, labels=True).items():
        assert shown[f"previous {variable}={level}"] == 1


@simulated
@pytest.mark.parametrize("history", [1, 3])
def test_an_environment_and_the_log_of_its_patients_agree(env_id, history):
    envs = gym.make_vec(env_id, 6, history=history)
    logged = transitions(healthgym_env.collect(5, envs, patients=6, seed=2), history=history)
    observations, _ = envs.reset(seed=2)
    np.testing.assert_array_equal(observations, logged.observations[logged.steps == 0])
    for step in range(logged.cohort.lengths.min() - 1):  # after which the log's batch shrinks, and rounds otherwise
        observations, rewards, terminated, truncated, _ = envs.step(np.full(6, 5))
        now = logged.steps == step
        np.testing.assert_array_equal(observations, logged.next_observations[now])
        np.testing.assert_array_equal(rewards, logged.rewards[now])
        np.testing.assert_array_equal([terminated, truncated], [logged.terminated[now], logged.truncated[now]])
    assert terminated.any()


@pytest.mark.parametrize("kind", ["", "-Replay"])
@pytest.mark.parametrize("early_end", ["outcome", "censored"])
@pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
def test_only_censoring_truncates(toy, kind, early_end):
    env = toy(kind=kind, early_end=early_end)
    found = {(len(rewards) == 5, ends) for _, rewards, ends in (episode(env, [0] * 9, seed) for seed in range(30))}
    early = (True, False) if early_end == "outcome" else (False, True)
    assert found == {(True, (True, False)), (False, early)}


def test_a_reward_gets_this_row_the_action_and_the_next_row_in_clinical_units(toy):
    seen = []

    def reward(row, action, next_row, done):
        seen.append([row["level"], row["previous dose"], row["dose"], action, next_row["level"], done])
        return 0.5

    env = toy(reward=reward)
    seed = next(seed for seed in range(30) if len(episode(env, [0] * 9, seed)[1]) == 3)
    seen.clear()
    assert episode(env, [2, 1, 2], seed)[1].tolist() == [0.5] * 3
    assert np.squeeze(seen).tolist() == [[0, 0, 2, 2, 2, 0], [2, 2, 1, 1, 3, 0], [3, 1, 2, 2, 5, 1]]
