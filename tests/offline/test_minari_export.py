from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from healthgym_env import (
    HealthGymError,
    Notice,
    collect,
    from_minari,
    load_dataset,
    load_model,
    normalized_score,
    to_minari,
)
from healthgym_env.offline import transitions

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::healthgym_env.Notice")
REFERENCE = "HealthGym-HIV-Reference-v0"


@pytest.fixture(autouse=True)
def own_minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def assert_same(cohort, other):
    assert (cohort.task, cohort.source) == (other.task, other.source)
    for name in ("values", "lengths", "ids", "persons", "action_probs"):
        assert np.array_equal(getattr(cohort, name), getattr(other, name)), name


@pytest.mark.parametrize("task", ["hiv", "hypotension", "sepsis"])
def test_a_dataset_goes_there_and_back_and_d3rlpy_sees_the_same(task):
    log = load_dataset(f"{task}/clinician-v0").take(np.arange(5, 13))
    to_minari(log, f"{task}/copy-v0")
    back, stored = from_minari(f"{task}/copy-v0"), minari.load_dataset(f"{task}/copy-v0")
    assert_same(back, log)
    assert stored.recover_environment().unwrapped.task == log.task
    for theirs, ours in zip(stored, back.to_d3rlpy().episodes, strict=True):
        assert np.array_equal(theirs.observations[:-1], ours.observations)
        assert np.array_equal(theirs.actions, ours.actions[:, 0])
        assert np.array_equal(theirs.rewards.astype(np.float32), ours.rewards[:, 0])
        assert theirs.terminations[-1] == ours.terminated


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_unequal_and_censored_stays(ward, ward_reward, data_format):
    cohort = replace(ward(), persons=np.array([7, 8, 7, 9]))
    dataset, found = (
        to_minari(cohort, "ward-v0", reward=ward_reward, data_format=data_format),
        transitions(cohort, ward_reward),
    )
    for theirs, ours in [
        ("actions",) * 2,
        ("rewards",) * 2,
        ("terminations", "terminated"),
        ("truncations", "truncated"),
    ]:
        assert np.array_equal(np.concatenate([getattr(episode, theirs) for episode in dataset]), getattr(found, ours))
    assert np.array_equal(np.concatenate([episode.observations[1:] for episode in dataset]), found.next_observations)
    assert_same(from_minari(dataset), cohort.take(cohort.lengths > 1))
    assert from_minari(dataset.filter_episodes(lambda episode: episode.truncations[-1])).ids.tolist() == ["c", "d"]


def test_the_recovered_environment_replays_the_log():
    dataset = to_minari(collect("random", REFERENCE, patients=1, seed=3), "hiv/mine-v0", history=2)
    env, episode = minari.load_dataset(dataset.id).recover_environment(), dataset[0]
    assert env.observation_space == dataset.observation_space
    assert np.array_equal(env.reset(seed=3)[0], episode.observations[0])
    assert [env.step(action)[1] for action in episode.actions] == pytest.approx(episode.rewards)


def test_a_log_of_another_model_is_not_given_the_shipped_one():
    log = collect("random", "hiv", patients=1, model="hiv-reference")
    with pytest.warns(Notice, match="pass env="):
        assert to_minari(log, "unknown-v0").env_spec is None
    named = to_minari(log, "named-v0", gym.make("HealthGym-HIV-v0", model="hiv-reference", history=2))
    assert named.recover_environment().spec.kwargs["model"] == "hiv-reference"
    assert named[0].observations.shape[1:] == named.observation_space.shape


def test_a_reward_function_is_used_but_not_stored():
    with pytest.warns(Notice, match="reward=f"):
        dataset = to_minari(collect(0, REFERENCE, patients=1), "ones-v0", reward=lambda *_: 1)
    assert dataset[0].rewards.sum() == 59


@pytest.mark.parametrize("task", ["hiv", "hypotension", "sepsis"])
def test_minari_scores_an_export_on_our_scale(task):
    to_minari(load_dataset(f"{task}/expert-v0").take(np.arange(2)), "scored-v0", history=2)
    returns = np.array([-3.0, 100.0])
    scores = minari.get_normalized_score(minari.load_dataset("scored-v0"), returns)
    assert 100 * scores == pytest.approx(normalized_score(task, returns))


@pytest.mark.parametrize(
    "settings",
    [
        {"effects": False},
        {"reward": lambda *_: 1},
        {"start": {"static": {"Gender": "female"}}},
        {"max_episode_steps": 3},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_patients_or_rewards_get_no_reference_scores(settings):
    dataset = to_minari(collect(0, "hiv", patients=1), "other-v0", gym.make("HealthGym-HIV-v0", **settings))
    assert not dataset.storage.metadata.keys() & {"ref_min_score", "ref_max_score"}


def test_a_users_own_reference_scores_are_kept():
    dataset = to_minari(collect(0, "hiv", patients=1), "own-v0", ref_min_score=10.0, ref_max_score=30.0)
    assert minari.get_normalized_score(dataset, np.array([15.0])) == [0.25]


def test_a_models_path_names_the_environment(tmp_path):
    load_model("hiv").save(tmp_path / "mine.hgym")
    dataset = to_minari(collect(0, "hiv", patients=1), "path-v0", tmp_path / "mine.hgym")
    assert dataset.recover_environment().spec.kwargs["model"] == str(tmp_path / "mine.hgym")


def test_d3rlpys_own_reader_fails_rather_than_misalign_an_export():
    """If it stops failing, check that it pairs each action with its observation, and revise docs/offline.md."""
    from d3rlpy.datasets import get_minari

    episode = to_minari(collect(0, "hiv", patients=2), "paired-v0")[0]
    assert len(episode.observations) == len(episode.actions) + 1
    with pytest.raises(AssertionError):
        get_minari("paired-v0")
    assert from_minari("paired-v0").to_d3rlpy().transition_count == 2 * len(episode.actions)


def test_nothing_is_overwritten_or_left_half_written():
    log = collect("random", REFERENCE, patients=2)
    to_minari(log, "kept-v0")
    with pytest.raises(HealthGymError, match="already"):
        to_minari(log.take(np.array([0])), "kept-v0")
    assert_same(from_minari("kept-v0"), log)
    with pytest.raises(HealthGymError, match="finite"):
        to_minari(log, "broken-v0", reward=lambda *_: np.nan)
    assert list(minari.list_local_datasets()) == ["kept-v0"]
    assert len(to_minari(log, "broken-v0")) == 2


def test_bad_input(ward):
    log = collect("random", REFERENCE, patients=1)
    for arguments, message in [
        ((log, "no version"), "not a Minari id"),
        ((log, "unversioned"), "not a Minari id"),
        ((ward(), "a-v0", REFERENCE), "is not the environment's"),
        ((log, "a-v0", gym.wrappers.FrameStackObservation(gym.make(REFERENCE), 2)), "wrapper"),
    ]:
        with pytest.raises(HealthGymError, match=message):
            to_minari(*arguments)
    with pytest.raises(HealthGymError, match="no local dataset"):
        from_minari("absent-v0")


def test_numpy_settings_and_paths_are_recovered(tmp_path):
    log = collect("random", "hiv", patients=3)
    log.to_frame().to_parquet(tmp_path / "log.parquet")
    start = {"data": tmp_path / "log.parquet", "patient": np.array([2]), "step": np.int64(5)}
    env = gym.make("HealthGym-HIV-v0", history=np.int64(2), effects=np.True_, start=start)
    to_minari(log, "swept-v0", env)
    recovered = minari.load_dataset("swept-v0").recover_environment()
    assert np.array_equal(recovered.reset(seed=0)[0], env.reset(seed=0)[0])


def test_an_environment_that_could_not_be_recovered_is_refused():
    log = collect("random", "hiv", patients=2)
    with pytest.raises(HealthGymError, match="cannot store the environment's start"):
        to_minari(log, "lost-v0", gym.make("HealthGym-HIV-v0", start={"data": log}))
    with pytest.raises(HealthGymError, match="env is a single environment"):
        to_minari(log, "lost-v0", gym.make_vec("HealthGym-HIV-v0", 2))
