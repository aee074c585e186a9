from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from healthgym_env import HealthGymError, collect, load_model, rollout
from healthgym_env.offline import transitions
from healthgym_env.policies import Estimate, Policy, Rule, mix, policy_probs

REFERENCE = "HealthGym-HIV-Reference-v0"
DECISIONS = 1 + 1 / 2 + 1 / 4 + 1 / 8  # of a toy patient, on average


class FirstImpression(Policy):
    """Gives dose 1 for good to those whose first level was above 0.5, and counts its calls in a nested memory."""

    def act(self, view, memory):
        first, (calls,) = memory or (view["level"], (np.zeros(len(view)),))
        assert np.array_equal(calls, view.steps)
        return first > 0.5, (first, (calls + 1,))


def covers(estimate, truth):
    """With room to spare, so that no seed is a lucky one."""
    return abs(estimate.mean - truth) < estimate.high - estimate.low


def test_figures_match_closed_forms(toy):
    never, random = rollout("never", toy(), patients=3000), rollout("random", toy(), patients=3000)
    assert covers(random.value, DECISIONS)
    assert covers(rollout("maximum", toy(), patients=3000, discount=0.5).value, 2 * (1 + 1 / 4 + 1 / 16 + 1 / 64))
    assert covers(never.length, DECISIONS + 1)
    assert covers(never.outcomes["Died"], 0.25)
    assert (never.outside, random.outside) == pytest.approx((0, 1 / 3))
    assert "Died 2" in repr(never)


def test_every_policy_meets_the_same_patients(toy):
    one, two = rollout(1, toy(), patients=1100, seed=4), rollout(2, toy(), patients=1100, seed=4)
    assert np.array_equal(two.returns, 2 * one.returns)
    assert np.array_equal(rollout(1, toy(), patients=7, seed=4).returns, one.returns[:7])
    assert not np.array_equal(rollout(1, toy(), patients=1100, seed=5).returns, one.returns)
    assert not np.array_equal(one.returns[1024:], one.returns[:76])
    assert ((two - one).low, (two - one).high) == pytest.approx(
        tuple(stats.ttest_rel(two.returns, one.returns).confidence_interval())
    )
    with pytest.raises(HealthGymError, match="same environment, seed"):
        two - rollout(1, toy(), patients=1100, seed=5)


@pytest.mark.parametrize("events", [0, 3, 20])
def test_a_rate_has_wilsons_interval(events):
    estimate = Estimate.of_share(np.arange(20) < events)
    assert (estimate.low, estimate.high) == pytest.approx(
        tuple(stats.binomtest(events, 20).proportion_ci(method="wilson"))
    )


def test_one_patient_gives_no_bounds(toy):
    assert rollout(1, toy(), patients=1).value.high == np.inf


def test_a_log_is_of_the_patients_that_a_rollout_scores_with_no_false_transition(toy):
    env, policy = toy(), mix("clinician", 2, 0.2)
    log, result = collect(policy, env, patients=1100, seed=2), rollout(policy, env, patients=1100, seed=2)
    found = transitions(log, env.unwrapped.reward)
    assert np.array_equal(found.returns(), result.returns)
    assert log.ids.tolist() == list(range(1100))
    np.testing.assert_allclose(np.diff(log.column("level"))[found.rows], found.actions)
    np.testing.assert_allclose(found.action_probs, np.tile([0.6, 0.2, 0.2], (len(found), 1)))
    assert stats.chisquare(np.bincount(found.actions), len(found) * np.array([0.6, 0.2, 0.2])).pvalue > 0.001


def test_memory_follows_each_patient_as_others_leave(toy):
    log = collect(mix(FirstImpression(), FirstImpression(), 0.5), toy(), patients=200)
    assert np.array_equal(log.actions, (log.column("level")[log.starts] > 0.5)[log.stays])
    assert np.array_equal(policy_probs(FirstImpression(), log), log.action_probs)


def test_a_policy_sees_the_datasets_stacked_observations(toy):
    def policy(observations):
        weights = np.exp(observations[:, [1, 7, 13]] * 5)
        observations[:] = 0  # which must harm nothing
        return weights / weights.sum(axis=1, keepdims=True)

    log = collect(policy, toy(history=3), patients=50)
    expected = policy(transitions(log, lambda *_: 0, history=3).row_observations)
    np.testing.assert_allclose(log.action_probs, expected, rtol=1e-5)
    np.testing.assert_allclose(policy_probs(policy, log, history=3), expected, rtol=1e-5)


def test_the_clinician_can_follow_a_log():
    log = collect("clinician", REFERENCE, patients=20)
    np.testing.assert_allclose(policy_probs("clinician", log, env=REFERENCE), log.action_probs, rtol=1e-6)
    given = policy_probs(mix("clinician", "random", 0.5), log, clinician_probs=log.action_probs)
    np.testing.assert_allclose(given, (log.action_probs + 1 / 24) / 2, rtol=1e-6)
    with pytest.raises(HealthGymError, match="of shape"):
        policy_probs("clinician", log, clinician_probs=log.action_probs[1:])
    with pytest.raises(HealthGymError, match="Pass env="):
        policy_probs("clinician", log)


def test_a_clinician_who_follows_a_log_does_not_end_its_stays_early(toy):
    log = collect("clinician", toy(), patients=100, seed=1)
    assert (np.delete(policy_probs("clinician", log, env=toy()), log.ends, axis=0) == [0.75, 0.25, 0]).all()


def test_the_mask_is_public_to_a_policy(toy):
    within = Rule(lambda view: view.action_mask / view.action_mask.sum(axis=1, keepdims=True))
    assert set(collect(within, toy(), patients=50).actions) == {0, 1}


def test_a_subgroup_is_honoured(toy):
    assert collect(0, toy(start={"static": {"group": 1}}), patients=50).column("group").all()


def test_a_model_is_an_environment_too(toy_model):
    result = rollout(0, toy_model, patients=9, reward=lambda *_: 1)
    assert np.array_equal(result.returns, result.lengths - 1)


def test_what_would_give_a_wrong_return_is_refused(toy):
    log = collect(0, REFERENCE, patients=2)
    for env, message in [
        (gym.wrappers.TransformReward(toy(), abs), "wrapper TransformReward"),
        (toy(max_episode_steps=2), "wrapper TimeLimit"),
        (gym.make_vec(REFERENCE, 2, max_episode_steps=2), "whole stays"),
        (gym.make(REFERENCE, start={"data": log, "step": 3}), "whole stays"),
        (gym.make("HealthGym-HIV-Replay-v0", data=log), "scores no policy"),
        ("CartPole-v1", "wrapper|not a Health Gym"),
        ("diabetes", "no environment id"),
    ]:
        with pytest.raises(HealthGymError, match=message):
            rollout(0, env)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patients": 0}, "patients is"),
        ({"patients": 2.5}, "patients is"),
        ({"patients": 10**9}, "patients is"),
        ({"seed": -1}, "seed"),
        ({"discount": 1.5}, "discount"),
        ({"history": 2}, "already made"),
    ],
)
def test_bad_settings(toy, settings, message):
    with pytest.raises(HealthGymError, match=message):
        rollout(0, toy(), **settings)


def test_a_difference_needs_one_model(tmp_path):
    load_model("hiv").save(learned := tmp_path / "learned.hgym")
    assert (rollout(3, learned, 4) - rollout(3, load_model("hiv"), 4, history=2)).mean == 0
    with pytest.raises(HealthGymError, match="the models or subgroups differ"):
        rollout(3, learned, 4) - rollout(3, "hiv-reference", 4)


def test_a_difference_needs_one_subgroup(toy):
    first, second = (rollout(1, toy(start={"static": {"group": group}}), 20) for group in (0, 1))
    with pytest.raises(HealthGymError, match="the models or subgroups differ"):
        first - second


def test_a_difference_needs_one_reward_and_discount(toy_model):
    def scaled(row, *_, factor):
        return factor * row["dose"]

    def run(factor, discount):
        return rollout(1, toy_model, 20, discount=discount, reward=partial(scaled, factor=factor))

    assert (run(2, 0.9) - run(2, 0.9)).mean == 0
    for other in (run(3, 0.9), run(2, 1)):
        with pytest.raises(HealthGymError, match="one reward and discount"):
            run(2, 0.9) - other


@pytest.mark.parametrize("discount", [True, "0.9", None])
def test_a_discount_is_a_number(toy, discount):
    with pytest.raises(HealthGymError, match="discount must lie between"):
        rollout(1, toy(), 2, discount=discount)
