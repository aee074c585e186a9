from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from evaluation.ope import estimate_value, estimate_values, ward
from evaluation.ope.behaviour import calibration_error, estimate_behaviour
from evaluation.ope.features import features
from evaluation.ope.fitted import FittedQ
from evaluation.ope.importance import weighted_sum
from healthgym_env import HealthGymError, Notice, collect, rollout
from healthgym_env.offline import transitions
from healthgym_env.policies import mix, policy_probs

NEAR, FAR = (0.2, 0.7, 0.5), (0, 1, 0)


def estimate(cohort, chances=NEAR, **settings):
    return estimate_value(cohort, ward.policy(chances), **{"reward": ward.reward} | settings)


def test_the_wards_exact_values_are_its_mean_returns():
    returns = transitions(ward.log(50_000, chances=NEAR), ward.reward).returns(0.8)
    assert returns.mean() == pytest.approx(ward.exact_value(NEAR, 0.8), abs=3 * stats.sem(returns))


@pytest.mark.parametrize(("discount", "recorded"), [(1.0, True), (0.7, True), (1.0, False)])
def test_each_estimator_recovers_the_exact_value(discount, recorded):
    cohort = ward.log(30_000)
    found = estimate(cohort if recorded else replace(cohort, action_probs=None), discount=discount)
    exact = ward.exact_value(NEAR, discount)
    assert abs(found.logged - exact) > 0.2 and (found.calibration is None) == recorded
    for _, one in found.items():
        assert one.value == pytest.approx(exact, abs=0.08) and not one.flagged


def test_intervals_cover_the_exact_value_in_about_95_percent_of_seeds():
    exact = ward.exact_value(NEAR)
    covered = [[e.low <= exact <= e.high for _, e in estimate(ward.log(400, seed)).items()] for seed in range(300)]
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 4, abs=0.03)


def test_the_logging_policy_gets_the_plain_mean():
    cohort = ward.log(500)
    found, returns = estimate(cohort, ward.CLINICIAN), transitions(cohort, ward.reward).returns()
    for one in (found.wis, found.pdis):
        assert (one.value, one.effective_patients) == pytest.approx((returns.mean(), 500))
        assert (one.low, one.high) == pytest.approx(
            stats.t.interval(0.95, 499, returns.mean(), stats.sem(returns)), abs=0.005
        )


def test_a_worked_case_in_which_a_stay_ends_early():
    """Weights 2 and 1/2, then 2 and 2: the first stay has ended, and still counts."""
    steps = [(np.array([0, 1]), np.log([2, 0.5]), np.array([1.0, 6.0])), (np.array([1]), np.log([4]), np.array([10.0]))]
    found = weighted_sum(steps, np.arange(2))
    assert found.value == pytest.approx((2 * 1 + 0.5 * 6) / 2.5 + 2 * 10 / 4)
    assert found.effective_patients == pytest.approx(3 / (2 * 4.25 / 6.25 + 1 / 2))


def test_weights_far_beyond_floating_point_still_work():
    found = weighted_sum([(np.arange(3), np.array([900.0, 900, -900]), np.array([1.0, 3, 50]))] * 2, np.arange(3))
    assert found.value == pytest.approx(4)


def test_an_estimate_that_rests_on_a_handful_of_patients_is_flagged():
    found = estimate(ward.log(60), FAR)
    assert found.wis.effective_patients < 20 and all(one.flagged for _, one in found.items())
    assert "DO NOT RELY ON THIS: rests on about" in str(found)


def test_a_policy_that_the_log_never_follows_has_no_weighted_estimate():
    found = estimate(ward.log(500, chances=(0, 0, 0)), (1, 1, 1))
    assert np.isnan([found.wis.value, found.pdis.value]).all() and np.isfinite([found.dr.value, found.fqe.value]).all()
    assert (found.dr.low, found.dr.high, found.dr.effective_patients) == (-np.inf, np.inf, 0)
    assert "100% of its actions" in found.fqe.doubts[-1]


def test_many_equal_weights_do_not_hide_that_the_log_lacks_the_policys_actions():
    found = estimate(ward.log(1000, chances=(0, 0, 0)), (0.5, 0.5, 0.5))
    assert found.pdis.effective_patients > 100 and "of the policy's paths" in found.pdis.doubts[0]


def test_a_log_that_lacks_its_heaviest_weights_gives_no_confident_wrong_answer():
    exact, found = ward.exact_value(FAR), [estimate(ward.log(2000, seed), FAR).wis for seed in range(20)]
    steady = [one for one in found if one.effective_patients > 100 and abs(one.value - exact) > 1]
    assert steady and all(one.flagged for one in steady)


def test_one_persons_stays_do_not_count_as_independent():
    cohort = ward.log(300)
    repeated = cohort.take(np.repeat(np.arange(300), 4))
    once, fourfold = estimate(cohort), estimate(replace(repeated, persons=repeated.ids))
    for (_, one), (_, other) in zip(once.items(), fourfold.items(), strict=True):
        assert other.high - other.low == pytest.approx(one.high - one.low, rel=0.15)
        assert other.effective_patients == pytest.approx(one.effective_patients, rel=0.15)


def test_the_fitted_weights_reproduce_the_fitted_value():
    log = transitions(ward.log(200), ward.reward)
    model, probs = FittedQ(log, 0.9), policy_probs(ward.policy(FAR), log.cohort)[log.rows]
    expected = model.weights(probs) @ (0.9**log.steps * log.rewards)
    assert model.values([probs, probs.argmax(axis=1)]) == pytest.approx([expected] * 2)


def test_the_estimated_behaviour_is_near_the_true_one_and_calibrated():
    log = transitions(ward.log(5000), ward.reward)
    probs, calibration = estimate_behaviour(log, features(log), log.stays % 2 == 0, seed=0)
    assert np.abs(probs - log.action_probs).mean() < 0.03 and calibration.error < 0.02
    assert calibration_error(np.tile([0.9, 0.1], (4, 1)), np.array([0, 0, 0, 1])) == pytest.approx(0.15)


def test_estimates_match_rollouts_in_the_hiv_simulator():
    env, near = "HealthGym-HIV-Reference-v0", mix("clinician", 11, 0.002)
    cohort = collect("clinician", env, 600, seed=0)
    found, far = estimate_values(cohort, [near, "random"])
    truth = rollout(near, env, 2000, seed=1).value
    assert all(one.low < truth.high and truth.low < one.high for _, one in found.items())
    assert all(one.flagged for _, one in far.items())


def test_the_clinician_is_whoever_treated_the_cohort_unless_an_environment_names_one():
    unrecorded = estimate_value(replace(ward.log(200), action_probs=None), "clinician", reward=ward.reward)
    assert (unrecorded.wis.value, unrecorded.wis.effective_patients) == pytest.approx((unrecorded.logged, 200))
    env = "HealthGym-HIV-Reference-v0"
    assert estimate_value(collect("random", env, 20), "clinician", env=env).wis.effective_patients < 2


def test_stays_of_one_row_change_nothing():
    cohort = ward.log(100)
    extended = replace(
        cohort,
        values=np.vstack([cohort.values[:1], cohort.values]),
        lengths=np.append(1, cohort.lengths),
        ids=np.arange(101),
        action_probs=np.vstack([cohort.action_probs[:1], cohort.action_probs]),
    )
    with pytest.warns(Notice, match="one row"):
        assert estimate(extended) == estimate(cohort)


def test_wrong_input_is_refused():
    cohort = ward.log(20)
    with pytest.raises(HealthGymError, match="needs 4 people"):
        estimate(ward.log(3))
    with pytest.raises(HealthGymError, match="discount"):
        estimate(cohort, discount=2)
    with pytest.raises(HealthGymError, match="seed"):
        estimate(cohort, seed=-1)
    with pytest.raises(HealthGymError, match="patient 0 got an action whose recorded probability is 0"):
        estimate(replace(cohort, action_probs=np.eye(2)[1 - cohort.actions]))
