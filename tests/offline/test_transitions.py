from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import msgspec
import numpy as np
import pytest

from healthgym_env import HealthGymError, Notice, collect, load_task, to_arrays
from healthgym_env.filling import fill_gaps
from healthgym_env.offline import observations, transitions

pytestmark = pytest.mark.filterwarnings("ignore:.*stays have one row")
TASKS = ["hiv", "hypotension", "sepsis", pytest.param(Path(__file__).parents[2] / "examples/icu48.toml", id="icu48")]


def test_a_hand_worked_cohort(ward, ward_reward):
    with pytest.warns(Notice, match="1 of 4 stays have one row"):
        found = transitions(ward(), ward_reward)
    assert found.stays.tolist() == [0, 0, 0, 2, 2, 3]
    assert found.steps.tolist() == [0, 1, 2, 0, 1, 0]
    assert found.actions.tolist() == [0, 2, 3, 3, 0, 2]
    assert found.rewards == pytest.approx([20, 30.2, -959.7, 70.3, 80, 100.2])
    assert found.terminated.tolist() == [0, 0, 1, 0, 0, 0]
    assert found.truncated.tolist() == [0, 0, 0, 0, 1, 1]
    assert found.returns(0.5) == pytest.approx([20 + 15.1 - 959.7 / 4, 0, 110.3, 100.2])
    # The step, the pressure, and the previous dose's bin.
    assert found.observations[2] == pytest.approx([1 / 3, -0.4, 0, 0, 1, 0, 0])
    assert found.next_observations[4] == pytest.approx([1 / 3, 0.6, 1, 0, 0, 0, 0])
    assert found.observations[3] == pytest.approx([-1, 0.2, 1, 0, 0, 0, 0])


def test_an_early_outcome_terminates_and_is_paid_on_the_last_transition(ward, ward_reward):
    found = transitions(ward("outcome"), ward_reward)
    assert found.terminated.tolist() == [0, 0, 1, 0, 1, 1]
    assert not found.truncated.any()
    assert found.rewards[3:5] == pytest.approx([70.3, -920])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("row", [0, 3, 5])
def test_a_treatment_changes_neither_its_observation_nor_earlier_rewards(scrambled, task, row):
    task = load_task(task)
    cohort, other = scrambled(task, [6] * 30), scrambled(task, [6] * 30, seed=1)
    values, cells = cohort.values.copy(), np.ix_(cohort.steps == row, task.places("action", "co-treatment"))
    values[cells] = other.values[cells]
    values[:, [variable.total_of is not None for variable in task.columns]] = np.nan
    changed = replace(cohort, values=fill_gaps(task, values, cohort.lengths))
    before, after = transitions(cohort, history=2), transitions(changed, history=2)

    differs = (before.row_observations != after.row_observations).any(axis=1)
    assert not differs[cohort.steps <= row].any()
    assert differs[cohort.steps == row + 1].any() == (row < 5)
    assert np.array_equal(before.rewards[before.steps < row], after.rewards[before.steps < row])


def test_no_observation_holds_an_outcome(ward):
    cohort = ward("outcome")
    values = cohort.values.copy()
    values[:, 2] = 1 - values[:, 2]
    assert np.array_equal(observations(cohort), observations(replace(cohort, values=values)))


def test_observations_are_scaled_by_the_task_and_not_by_the_data(ward):
    cohort = ward()
    assert np.array_equal(observations(cohort.take(np.array([2]))), observations(cohort)[5:8])


def test_history_never_reaches_into_another_stay(ward):
    pressures = observations(ward(), history=3)[:, 1::7] * 50 + 50
    assert pressures[3:7].round().tolist() == [[20, 30, 40], [50, 50, 50], [60, 60, 60], [60, 60, 70]]


@pytest.mark.parametrize("name", ["HIV-Reference", "HIV", "Hypotension", "Sepsis"])
def test_a_log_holds_what_the_environment_shows_and_pays(name):
    envs = gym.make_vec(f"HealthGym-{name}-v0", num_envs=12, history=3)
    found = transitions(collect("clinician", envs, patients=12, seed=5), history=3)
    seen, info = envs.reset(seed=5)
    for step in range(found.steps.max() + 1):
        now = found.steps == step
        stays, actions = found.stays[now], np.zeros(12, dtype=int)
        actions[stays] = found.actions[now]
        np.testing.assert_allclose(seen[stays], found.observations[now], atol=1e-6)
        np.testing.assert_allclose(info["clinician_probs"][stays], found.action_probs[now], atol=1e-5)
        seen, rewards, terminated, truncated, info = envs.step(actions)
        np.testing.assert_allclose(seen[stays], found.next_observations[now], atol=1e-6)
        np.testing.assert_allclose(rewards[stays], found.rewards[now])
        assert np.array_equal(terminated[stays], found.terminated[now])
        assert np.array_equal(truncated[stays], found.truncated[now])


def test_arrays_have_d4rl_names(ward, ward_reward):
    arrays = to_arrays(ward(), ward_reward, history=2)
    assert arrays["observations"].shape == arrays["next_observations"].shape == (6, 14)
    assert arrays["observations"].dtype == arrays["rewards"].dtype == np.float32
    assert arrays["terminals"].tolist() == [0, 0, 1, 0, 0, 0]
    assert arrays["timeouts"].tolist() == [0, 0, 0, 0, 1, 1]
    assert "action_probs" not in arrays
    logged = to_arrays(collect("random", "HealthGym-HIV-Reference-v0", patients=2))
    np.testing.assert_allclose(logged["action_probs"], np.full((118, 24), 1 / 24))


def test_what_gives_no_transitions_is_refused(ward, ward_reward):
    cohort = ward()
    with pytest.raises(HealthGymError, match="every stay has one row"):
        transitions(cohort.take(np.array([1])), ward_reward)
    with pytest.raises(HealthGymError, match="names no reward"):
        transitions(cohort)
    with pytest.raises(HealthGymError, match="history"):
        transitions(cohort, ward_reward, history=0)
    pressure, _, died = cohort.task.variables
    watched = msgspec.structs.replace(pressure, name="dose")
    task = msgspec.structs.replace(cohort.task, variables=(pressure, watched, died))
    with pytest.raises(HealthGymError, match="role 'action'"):
        transitions(replace(cohort, task=task), ward_reward)
