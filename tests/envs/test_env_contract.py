"""What holds for every registered id."""

import copy
import json
import pickle
import subprocess
import sys
import warnings
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from healthgym_env import HealthGymError

IDS = [name for name in gym.registry if name.startswith("HealthGym-")]
every_id = pytest.mark.parametrize("env_id", IDS)


def settings(env_id):
    return ({"model": "hiv"} if "Custom" in env_id else {}) | ({"patients": 20} if "Replay" in env_id else {})


@cache
def shared(env_id):
    return gym.make(env_id, **settings(env_id))


def play(env, steps, first=0):
    """Under fixed actions, across episodes."""
    results = []
    for step in range(first, first + steps):
        results.append(env.step(step * 7 % env.action_space.n))
        if any(results[-1][2:4]):
            results.append(env.reset())
    return tuple(results)


def same(first, second):
    return data_equivalence(first, second, exact=True)


def test_the_ids():
    tasks = ["HIV", "Hypotension", "Sepsis", "Custom"]
    names = [*tasks, *(f"{task}-Replay" for task in tasks), "HIV-Reference"]
    assert sorted(IDS) == sorted(f"HealthGym-{name}-v0" for name in names)


@every_id
def test_gymnasiums_checker_passes_without_a_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id, **settings(env_id)).unwrapped)


@every_id
def test_a_seed_repeats_its_episodes_and_another_does_not(env_id):
    env = shared(env_id)
    first, again, other = ((env.reset(seed=seed), play(env, 65)) for seed in (3, 3, 4))
    assert same(first, again)
    assert not same(first, other)


@every_id
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_goes_on_alike(env_id, duplicate):
    env = shared(env_id)
    env.reset(seed=0)
    play(env, 3)
    twin = duplicate(env)
    assert same(play(env, 60, first=3), play(twin, 60, first=3))


@every_id
def test_info_is_alike_at_every_step_and_masks_are_never_empty(env_id):
    env = shared(env_id)
    first = env.reset(seed=0)
    for observation, *_, info in (first, *play(env, 65)):
        assert observation in env.observation_space
        assert {name: np.asarray(x).dtype for name, x in info.items()} == {
            name: np.asarray(x).dtype for name, x in first[1].items()
        }
        assert len(info["values"]) == len(observation) == len(env.unwrapped.observation_names)
        assert info["clinician_probs"].sum() == pytest.approx(1)
        assert info["action_mask"][info["clinician_probs"].argmax()] == 1
    assert same(env.unwrapped.action_masks(), info["action_mask"])
    assert info["action_mask"][env.action_space.sample(mask=info["action_mask"])]


@every_id
def test_writing_into_what_was_returned_changes_nothing(env_id):
    env = shared(env_id)
    expected = env.reset(seed=0), env.step(1)
    expected = copy.deepcopy(expected)
    for _ in range(2):
        for found, wanted in zip((lambda: env.reset(seed=0), lambda: env.step(1)), expected, strict=True):
            observation, *_, info = result = found()
            assert same(result, wanted)
            for array in (observation, info["values"], info["clinician_probs"], info["action_mask"]):
                array[:] = 0


@every_id
def test_bad_actions_and_a_step_after_the_end_are_refused(env_id):
    env = shared(env_id)
    env.reset(seed=0)
    env.step(0)
    env.reset(seed=0)
    for action, message in ((-1, "out of range"), (env.action_space.n, "out of range"), (1.5, "whole"), ([1], "whole")):
        with pytest.raises(HealthGymError, match=message):
            env.step(action)
    while not any(env.step(0)[2:4]):
        pass
    with pytest.raises(HealthGymError, match="episode is over"):
        env.step(0)


@every_id
def test_the_spec_is_plain_and_sets_no_time_limit(env_id):
    spec = gym.spec(env_id)
    assert json.loads(spec.to_json())["max_episode_steps"] is None
    assert gym.envs.registration.EnvSpec.from_json(spec.to_json()) == spec


@every_id
def test_the_single_environment_is_the_first_place_of_the_vector_one(env_id):
    env = shared(env_id)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        envs = gym.make_vec(env_id, 1, **settings(env_id))
    assert same(env.reset(seed=5)[0], envs.reset(seed=5)[0][0])
    over = False
    for step in range(70):
        observations, *results, _ = envs.step([step % 3])
        observation, *expected, _ = (env.reset()[0], 0, False, False, None) if over else env.step(step % 3)
        assert same(observation, observations[0])
        assert [result[0] for result in results] == expected
        over = any(expected[1:])


@every_id
def test_renders_have_one_size_and_show_the_step(env_id):
    env = gym.make(env_id, render_mode="rgb_array", **settings(env_id))
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    assert env.render().shape == before.shape
    assert (env.render() != before).any()


@pytest.mark.parametrize("context", ["spawn"] if sys.platform == "win32" else ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_worker_processes_give_the_same_episodes(context):
    env_ids = ["HealthGym-HIV-v0", "HealthGym-HIV-Replay-v0"]
    for env_id in env_ids:
        env = shared(env_id)
        expected = env.reset(seed=8)[0], env.step(2)[0]  # so that a fork finds the network already open
        envs = gym.make_vec(f"healthgym_env:{env_id}", 2, "async", {"context": context}, **settings(env_id))
        try:
            assert same((envs.reset(seed=7)[0][1], envs.step(np.array([2, 2]))[0][1]), expected)
        finally:
            envs.close()


def test_stepping_imports_nothing_heavy_and_works_beside_a_users_own_modules(tmp_path):
    for name in ("diffusion", "evaluation"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the user has a module of this name')")
    (tmp_path / "run.py").write_text(f"""
import sys
import gymnasium as gym
for env_id, settings in {[(env_id, settings(env_id)) for env_id in IDS]}:
    env = gym.make("healthgym_env:" + env_id, **settings)
    env.reset(seed=0)
    env.step(0)
print(sorted({{"torch", "d3rlpy", "pandas", "scipy", "matplotlib", "sklearn"}} & set(sys.modules)))
""")
    done = subprocess.run([sys.executable, "run.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.stdout.strip(), done.stderr) == ("[]", "")
