import gymnasium as gym
import numpy as np
import pytest

from healthgym_env import HealthGymError

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")


@pytest.mark.parametrize("kind", ["", "-Replay"])
def test_the_step_after_an_end_only_begins_the_next_episode(toy, kind):
    envs = toy(num_envs=50, kind=kind, history=2)
    step = envs.unwrapped.observation_names.index("step")
    steps, over = envs.reset(seed=0)[1]["values"][:, step], np.zeros(50, dtype=bool)
    for _ in range(20):
        observations, rewards, terminated, truncated, info = envs.step(np.ones(50, dtype=int))
        np.testing.assert_array_equal(info["values"][:, step], np.where(over, 0, steps + 1))
        assert not (rewards[over].any() or terminated[over].any() or truncated[over].any())
        np.testing.assert_array_equal(observations[over, :step], observations[over, step:])
        assert observations in envs.observation_space
        steps, over = info["values"][:, step], terminated | truncated


def test_patients_depend_on_their_place_and_episode_alone(toy):
    def ages(envs, action):
        found, age = [[] for _ in range(3)], envs.unwrapped.observation_names.index("age")
        envs.reset(seed=1)
        for _ in range(30):
            _, _, terminated, _, info = envs.step(np.full(envs.num_envs, action))
            for place in np.flatnonzero(terminated[:3]):
                found[place].append(info["values"][place, age])
        return [tuple(place[:4]) for place in found]

    found = ages(toy(num_envs=3), 0)
    assert found == ages(toy(num_envs=40), 2)
    assert len(np.unique(found)) == 12


def test_a_time_limit_truncates():
    envs = gym.make_vec("HealthGym-HIV-Reference-v0", 2, max_episode_steps=3)
    envs.reset(seed=0)
    assert [envs.step([0, 0])[3][0] for _ in range(8)] == [False, False, True, False] * 2


def test_gymnasiums_vector_wrappers_work(toy):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(toy(num_envs=20))
    envs.reset(seed=0)
    _, _, terminated, _, info = envs.step(np.ones(20, dtype=int))
    assert set(info["episode"]["r"][terminated]) == {1}
    _, infos = gym.wrappers.vector.DictInfoToList(toy(num_envs=2)).reset()
    assert [info["action_mask"].tolist() for info in infos] == [[1, 1, 0]] * 2


@pytest.mark.parametrize(
    ("actions", "message"),
    [([0], "Give 2"), ([0.0, 1.0], "whole"), ([[0], [1]], "shape"), ([0, 3], "3 is out of"), ([-1, 0], "-1 is out of")],
)
def test_bad_actions_are_refused(toy, actions, message):
    envs = toy(num_envs=2)
    envs.reset()
    with pytest.raises(HealthGymError, match=message):
        envs.step(actions)


def test_bad_use_is_named(toy):
    with pytest.raises(HealthGymError, match="num_envs"):
        toy(num_envs=0)
    with pytest.raises(HealthGymError, match="reset"):
        toy(num_envs=2).step([0, 0])


def test_an_autoreset_leaves_the_array_of_a_users_reward_alone(toy):
    ones = np.ones(20)
    envs = toy(num_envs=20, reward=lambda *_: ones)
    envs.reset(seed=0)
    assert min(envs.step(np.zeros(20, dtype=int))[1].min() for _ in range(4)) == 0
    assert ones.all()
