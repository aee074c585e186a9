from dataclasses import replace

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from evaluation.ope import ward
from evaluation.policies import TabularConfig, train_agent
from evaluation.policies.states import fit_states, pls_rotation
from healthgym_env import HealthGymError
from healthgym_env.offline import transitions
from healthgym_env.simulation.hiv_reference import reference_cohort


def test_pls_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 8)) @ rng.normal(size=(8, 8))
    x -= x.mean(axis=0)
    actions = (x[:, :4] + rng.normal(size=(500, 4))).argmax(axis=1)
    expected = PLSRegression(5, scale=False, tol=1e-16, max_iter=5000).fit(x, np.eye(4)[actions]).x_rotations_
    found = pls_rotation(x, actions, 5)
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-5)


def test_a_state_is_the_nearest_of_100_centres():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(3000, 9)).astype(np.float32)
    states = fit_states(frames, np.arange(3000), frames[:, :6].argmax(axis=1), 100, 5, seed=0)
    distances = np.linalg.norm((frames @ states.projection)[:, None] - states.centres, axis=2)
    assert states.centres.shape == (100, 5)
    np.testing.assert_allclose(distances[np.arange(3000), states(frames)], distances.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("config", [TabularConfig(discount=1.0), TabularConfig(), TabularConfig(step=0.01)])
def test_it_finds_the_optimum_of_the_ward(config):
    values, q = np.zeros(len(ward.STATES)), []
    for _ in range(ward.TASK.horizon - 1):
        q.insert(0, ward.q_values(values, config.discount))
        values = q[0].max(axis=1)
    best = np.argmax(q, axis=2)  # (step, state)
    assert best[0, :3].tolist() == [0, 1, 0] and best[-1, 1] == 0, "treating must pay in the long run only"

    cohort = ward.log(30_000)
    log = transitions(cohort, ward.reward)
    chosen = train_agent(cohort, config, reward=ward.reward).predict(log.observations)
    np.testing.assert_array_equal(chosen, best[log.steps, cohort.column("state")[log.rows].astype(int)])


@pytest.mark.parametrize("shift", [-100, 100])
def test_it_never_picks_an_action_that_its_data_lacks(shift):
    """Whatever the rewards' sign: an untried action's first value of 0 must not look good."""
    cohort = ward.log(2000, chances=(0.5, 0.0, 0.5))
    agent = train_agent(cohort, "tabular", reward=lambda *step: ward.reward(*step) + shift)
    log = transitions(cohort, ward.reward)
    assert not agent.predict(log.observations)[cohort.column("state")[log.rows] == 1].any()


def test_strange_observations_get_logged_actions_too():
    cohort = reference_cohort(12, seed=0)
    agent = train_agent(cohort, TabularConfig(min_count=1))
    strange = np.random.default_rng(0).uniform(-5, 5, (5000, len(agent.states.projection))).astype(np.float32)
    assert set(agent.predict(strange)) <= set(cohort.actions) < set(range(24))


@pytest.mark.parametrize("config", [TabularConfig(min_count=200), TabularConfig(min_count=1, threshold=0.2)])
def test_the_support_threshold_bars_a_good_but_rare_action(config):
    cohort = ward.log(3000, chances=(0.02, 0.02, 0.02))
    observations = transitions(cohort, ward.reward).observations

    def share_treated(config):
        return train_agent(cohort, config, reward=lambda row, action, *_: action).predict(observations).mean()

    assert share_treated(TabularConfig(min_count=1)) > 0.9
    assert share_treated(config) < 0.02


def test_a_cohort_of_one_action_gives_that_action():
    cohort = ward.log(50, chances=(1, 1, 1))
    observations = transitions(cohort, ward.reward).observations
    assert train_agent(cohort, "tabular", reward=ward.reward).predict(observations).all()


def test_a_constant_added_to_the_reward_changes_nothing_where_stays_have_one_length():
    cohort = reference_cohort(100, seed=0)
    one, other = (
        train_agent(cohort, "tabular", reward=lambda r, a, after, d, shift=shift: shift - np.log(after["VL"])).q
        for shift in (0, 1000)
    )
    np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize("wrong", [{"states": 0}, {"min_count": 0}, {"discount": 1.1}, {"step": 0}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(HealthGymError, match="must"):
        replace(TabularConfig(), **wrong)
