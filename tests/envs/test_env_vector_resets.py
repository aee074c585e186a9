"""Lists of seeds and partial resets, against Gymnasium's own loop over single environments."""

import gymnasium as gym
import numpy as np
import pytest

from healthgym_env import HealthGymError

pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
every_kind = pytest.mark.parametrize("kind", ["", "-Replay"])
MASK = np.array([True, False, False, True, False, True])
ONES = np.ones(6, dtype=int)


def assert_same_steps(ours, theirs):
    for _ in range(12):
        for own, other in zip(ours.step(ONES)[:4], theirs.step(ONES)[:4], strict=True):
            np.testing.assert_array_equal(own, other)


@every_kind
def test_a_list_of_seeds_gives_each_place_a_single_environments_patients(toy, kind):
    ours, theirs = toy(6, kind), gym.vector.SyncVectorEnv([lambda: toy(kind=kind)] * 6)
    for seeds in ([5, 5, 0, 9, 2**70, 1], [None, 3, None, 3, 8, None]):
        np.testing.assert_array_equal(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0])
        assert_same_steps(ours, theirs)


def test_an_array_of_seeds_is_a_list_of_them(toy):
    np.testing.assert_array_equal(toy(3).reset(seed=np.arange(3))[0], toy(3).reset(seed=[0, 1, 2])[0])


def test_places_without_a_seed_get_patients_of_their_own(toy):
    first, second = (toy(3).reset(seed=[None, None, 0])[0] for _ in range(2))
    assert len(np.unique([*first, *second], axis=0)) == 5


@pytest.mark.skipif(not hasattr(gym.vector, "AutoresetMode"), reason="Gymnasium 1.0 has no reset_mask")
@every_kind
@pytest.mark.parametrize("seeds", [None, [7, 8, 9, None, 11, 12]])
def test_a_partial_reset_is_gymnasiums(toy, kind, seeds):
    ours = toy(6, kind, history=2, max_episode_steps=3)
    theirs = gym.vector.SyncVectorEnv([lambda: toy(kind=kind, history=2, max_episode_steps=3)] * 6)
    for envs in (ours, theirs):
        envs.reset(seed=list(range(6)))
        envs.step(ONES)
    for mask in (MASK, ~MASK, MASK):
        (own, info), (other, their_info) = (e.reset(seed=seeds, options={"reset_mask": mask}) for e in (ours, theirs))
        np.testing.assert_array_equal(own, other)
        np.testing.assert_array_equal(info["_values"], their_info["_values"])
        assert_same_steps(ours, theirs)


@every_kind
def test_a_partial_reset_begins_its_places_anew_and_leaves_the_others(toy, kind):
    reset, untouched, fresh = (toy(6, kind, max_episode_steps=2) for _ in range(3))
    for envs in (reset, untouched):
        envs.reset(seed=0)
        envs.step(ONES)
        before, _, terminated, truncated, _ = envs.step(ONES)
    assert (terminated | truncated)[MASK].any() and (terminated | truncated)[~MASK].any()

    options = {"reset_mask": MASK}
    observations, info = reset.reset(seed=4, options=options)
    np.testing.assert_array_equal(observations, np.where(MASK[:, None], fresh.reset(seed=4)[0], before))
    np.testing.assert_array_equal(info["_action_mask"], MASK)
    assert list(options) == ["reset_mask"]
    for _ in range(12):
        steps = (envs.step(ONES)[0] for envs in (reset, fresh, untouched))
        np.testing.assert_array_equal(next(steps), np.where(MASK[:, None], *steps))


def test_each_place_keeps_the_options_of_its_own_reset(toy):
    envs = toy(6, start={"static": {"age": (0, 20)}})
    age = envs.unwrapped.observation_names.index("age")
    envs.reset(seed=0, options={"static": {"age": (60, 80)}})
    envs.reset(options={"reset_mask": MASK, "static": {"age": (40, 59)}})
    envs.reset(options={"reset_mask": np.arange(6) == 0})
    for _ in range(20):
        assert (envs.step(ONES)[4]["values"][:, age] // 20).tolist() == [0, 3, 3, 2, 3, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": [1, 2]}, "a list of 6; this one has 2"),
        ({"seed": [0, 1, 2, 3, 4, -1]}, "whole number from 0, not -1"),
        ({"options": {"reset_mask": MASK[:2]}}, "6 booleans"),
        ({"options": {"reset_mask": MASK.astype(int)}}, "6 booleans"),
        ({"options": {"reset_mask": MASK & ~MASK}}, "one or more are True"),
        ({"seed": 1, "options": {"reset_mask": MASK, "patient": 3}}, "options of reset"),
    ],
)
def test_a_refused_reset_changes_nothing(toy, arguments, message):
    envs, untouched = toy(6), toy(6)
    envs.reset(seed=0)
    untouched.reset(seed=0)
    with pytest.raises(HealthGymError, match=message):
        envs.reset(**arguments)
    assert_same_steps(envs, untouched)


def test_the_first_reset_is_of_every_place(toy):
    with pytest.raises(HealthGymError, match="reset every place"):
        toy(6).reset(options={"reset_mask": MASK})
